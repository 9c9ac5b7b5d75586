/* history.h: the seam through which offsets before a partition's exact bytes are served by whoever
 * can rebuild them. All of it is the loop's. */
#pragma once

#include "stream/stream.h"

/* Offsets from `first` up to `end`. The topic's table has committed them all. */
struct history_range {
    uint64_t topic_id;
    int32_t partition;
    int64_t first, end;
};

struct history_batch {
    int64_t next_offset;
    uint64_t file_offset;
    uint32_t size;
};

/* Batches that follow one another in a file, from the one that covers the offset asked for. */
struct history_loan {
    const char *path;
    const struct history_batch *batches;
    size_t batch_count; /* 0 if they are not ready */
    void *holder;       /* the history's */
};

struct history_search {
    void (*done)(struct history_search *search); /* never before the call returns */
    struct history_range range;
    int64_t time_ms; /* as in stream_time_search, as are the rest */

    int64_t offset, timestamp_ms;
    struct error error;
};

struct history {
    /* Never waits. If the batches are not ready, stream_history_ready follows. A failure is worth
     * trying again. */
    bool (*borrow)(struct history *history, struct history_range range, struct history_loan *out,
                   struct error *err);
    /* For a loan that has batches, of which the first `used_count` went to a consumer. */
    void (*give_back)(struct history *history, const struct history_loan *loan, size_t used_count);
    void (*search)(struct history *history, struct history_search *search);
    /* Gives up all batches that have been rebuilt, or are being; and tells once they are gone. */
    void (*forget)(struct history *history);
    bool (*has_forgotten)(const struct history *history);
};

/* Call before the loop runs. Without one, a partition's log starts at its exact bytes. */
void stream_set_history(struct stream *stream, struct history *history);
/* Wakes the fetches that wait for the topic's rebuilt batches, or for their failure. */
void stream_history_ready(struct stream *stream, uint64_t topic_id);
