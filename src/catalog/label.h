/* label.h: what a table's own files say of its topic, so that a lost metastore can be rebuilt.
 * Nothing else reads it.
 *
 * LABEL, version 1. Each metadata file has one as its member "tarn-label":
 *
 *   {"version": 1, "cluster-id", "epoch", "id", "uuid", "name", "namespace", "table", "partitions",
 *    "source-id", "settings": {}, "position", "writer-state": {}, "offsets": [next, ...]}
 *
 * A change that writes no metadata, such as a rename, stores one as "tarn-label.json" in the
 * table's folder instead. That adds "ms", the "metadata-file" of that time without its folder, and
 * "dropped". A view's has only "version", "namespace", "table", "ms" and "dropped". */
#pragma once

#include "catalog/catalog.h"

#define MEMBER_LABEL "tarn-label"
#define LABEL_NAME "tarn-label.json"
enum { LABEL_VERSION = 1 };

/* Where a commit takes its table. What is NULL stays as it is. */
struct label_change {
    const json_t *settings;
    const char *writer_state;
    const struct position *position;
    const json_t *offsets;
};

/* Sets the member, in metadata that is about to be written. */
void label_stamp(struct catalog *catalog, const struct topic *topic,
                 const struct label_change *change, struct metadata *metadata);

/* These block, and come after the change. A failure is only logged. */
void label_store(struct catalog *catalog, const struct topic *topic, bool is_dropped);
/* The same for the topic with that id, as it is now. */
void label_refresh(struct catalog *catalog, uint64_t topic_id);
void label_store_view(struct catalog *catalog, const char *own_folder, struct identifier view,
                      bool is_dropped);
