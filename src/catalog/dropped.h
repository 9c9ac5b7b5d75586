/* dropped.h: topics that have lost their names, and can still be brought back. Any thread.
 *
 * Such a topic keeps its id, its row and its files. The row's name becomes "dropped:MS:ID:NAME",
 * with the wall time of the drop, or "unregistered:MS:ID:NAME" if its files are to stay for good.
 * No topic's name has a colon. */
#pragma once

#include "base/arena.h"
#include "catalog/catalog.h"

enum { DROPPED_MAX = 1000 }; /* companions aside; past it the oldest goes early */

struct dropped {
    const struct topic *topic; /* under the name that it had */
    int64_t dropped_ms;
    bool keeps_files;
};

struct dropped_list {
    struct dropped *items;
    size_t count;
};

/* The name of the row of a topic that is dropped as `how` says. */
const char *dropped_format_name(struct arena *arena, struct dropped how, uint64_t topic_id,
                                const char *name);
/* If that is the name of a dropped topic's row: moves `*name` to the one that it had. */
bool dropped_parse_name(const char **name, struct dropped *out);

/* The newest first, and each topic before its companions. */
struct dropped_list catalog_list_dropped(struct catalog *catalog);
void dropped_list_free(struct dropped_list *list);
/* Whether there is a topic with this id, dropped or not. */
bool catalog_keeps(struct catalog *catalog, uint64_t topic_id);
/* A number that rises whenever a dropped topic goes for good. */
uint64_t catalog_purge_count(struct catalog *catalog);

/* These block. ERROR_IO leaves the outcome unknown. */

/* Drops the topic and its companions, or fails as catalog_drop does. */
bool catalog_set_aside(struct catalog *catalog, uint64_t topic_id, bool keeps_files,
                       struct error *err);
/* Brings them back, under `name` or for NULL their own. Fails as catalog_check_create does; also
 * ERROR_NOT_FOUND. */
bool catalog_undrop(struct catalog *catalog, uint64_t topic_id, const char *name,
                    struct error *err);
/* Ends them as catalog_drop or catalog_unregister would have. ERROR_NOT_FOUND. */
bool catalog_purge(struct catalog *catalog, uint64_t topic_id, struct error *err);
