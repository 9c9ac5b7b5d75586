/* view_topics.h: the read-only topics of filter views. Any thread; nothing blocks.
 *
 * A view with VIEW_SUMMARY_FILTERS has a topic of its own name, with the partitions of that
 * source. It is a plain stream that holds no records: slices/ serves the source's in its name. Its
 * `source_id` is the source's, and its `metadata_location` is the view's file. Only the calls below
 * find one. */
#pragma once

#include "catalog/catalog.h"

static inline bool topic_is_view(const struct topic *topic)
{
    return topic->source_id && !topic->settings.has_table;
}

/* ERROR_INVALID, with the reason, unless each of its rows stands for the record at its offset. */
bool topic_check_filterable(const struct topic *source, struct error *err);
/* ERROR_INVALID, with the reason, unless a view of this name could be a topic of that source. */
bool catalog_check_view_topic(struct catalog *catalog, struct identifier view, const char *source,
                              struct error *err);

/* As their namesakes in catalog.h, for all that a consumer can read: views' topics too. */
const struct topic *catalog_find_readable(struct catalog *catalog, struct bytes name);
const struct topic *catalog_find_readable_id(struct catalog *catalog, uint64_t id);
const struct topic *catalog_find_readable_uuid(struct catalog *catalog,
                                               const uint8_t uuid[UUID_BYTES]);
/* The views' topics come last. */
struct topic_list catalog_list_readable(struct catalog *catalog);

/* The views' topics alone. catalog_roster rises when one of them changes in any way. */
struct topic_list catalog_list_view_topics(struct catalog *catalog);
