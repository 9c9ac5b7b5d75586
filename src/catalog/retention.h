/* retention.h: how long a topic's log keeps the exact bytes of its records. Any thread.
 *
 * The log itself is never compacted. A compacted topic's old records leave it, and each key's last
 * one is then replayed from the table. So without replay, cleanup.policy=compact keeps them all. */
#pragma once

#include "catalog/catalog.h"

struct log_retention {
    int64_t ms;    /* -1 for ever */
    int64_t bytes; /* of each partition; -1 for no limit */
};

/* `replays`: whether consumers can read on from the table. */
struct log_retention retention_of(struct catalog *catalog, const struct topic *topic, bool replays);

/* Fails, with the cause and the remedy, for a topic that is only compacted and yet will keep every
 * record. That is worth a warning and no refusal: its consumers end with the right state. */
bool retention_check_compacts(struct catalog *catalog, const struct topic *topic,
                              struct error *err);
