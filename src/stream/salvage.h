/* salvage.h: what backups, checks and rebuilding need to know of the stream's stored state. Any
 * thread. */
#pragma once

#include "base/map.h"
#include "journal/journal.h"

struct stream;

/* After all that has been acknowledged. */
struct position stream_durable_end(struct stream *stream);

/* ERROR_UNSUPPORTED if a newer tarn wrote it. The second is for entries that a start replays. */
bool stream_check_state(struct bytes state, struct error *err);
bool stream_check_entry(const struct journal_entry *entry, struct error *err);

/* What a journal tells of its topics. `{0}` is empty. */
struct topic_census {
    struct map partition_counts; /* int32_t by id, of those that it does not know to be gone */
    uint64_t last_id;
    uint32_t last_epoch;
};

/* For a survey of the journal, with a census as its context. */
bool census_take_state(void *census, struct bytes state, struct error *err);
bool census_take_entry(void *census, const struct journal_entry *entry, bool is_replayed,
                       struct error *err);
void topic_census_free(struct topic_census *census);

struct seeded_topic {
    uint64_t id;
    struct position position; /* of its table */
    const int64_t *next_offsets;
    int32_t partition_count;
};

/* Blocks. Makes a journal, in place of a lost one, in which these topics go on. */
bool stream_seed(struct io *io, const char *folder, const struct seeded_topic *topics, size_t count,
                 struct error *err);
