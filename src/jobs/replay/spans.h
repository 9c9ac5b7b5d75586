/* spans.h: the cache of rebuilt batches. A bale is one file, with a span for each of some of a
 * topic's partitions. All of it is the loop's. */
#pragma once

#include <jansson.h>

#include "base/map.h"
#include "stream/history.h"

struct span {
    struct bale *bale;
    int32_t partition;
    int64_t first, end;
    struct history_batch *batches;
    size_t batch_count;
    bool is_spent; /* a consumer has read to its end */
};

struct bale {
    struct call removal;
    struct io *io;
    uint64_t topic_id;
    char *path;
    uint64_t size_bytes;
    struct span *spans; /* by partition */
    size_t span_count;
    size_t loan_count, spent_count;
    int64_t used_ms; /* steady */
};

/* Zero it and set the first two. */
struct spans {
    const struct runtime *runtime;
    uint64_t bytes_max;
    uint64_t size_bytes;
    struct bale **bales;
    size_t count;
};

/* Takes `path`, and keeps the file that a worker has written there, as its `answer` to an order for
 * `ranges` describes it. With a NULL answer the file is removed. Returns its size. */
uint64_t spans_add(struct spans *spans, char *path, const struct history_range *ranges,
                   size_t range_count, const json_t *answer);
/* The span with the range's first offset, or NULL. */
struct span *spans_find(const struct spans *spans, struct history_range range);
/* Keeps it for a while longer. */
void spans_touch(const struct spans *spans, struct span *span);
void spans_lend(const struct spans *spans, struct span *span, int64_t offset,
                struct history_loan *out);
void spans_give_back(const struct history_loan *loan, size_t used_count);
/* Removes what has not been used lately, and then the least useful until `room_bytes` are free. */
void spans_sweep(struct spans *spans, uint64_t room_bytes);
/* Lends none of those that it has again, and lets the next sweep remove them. */
void spans_disown(struct spans *spans);
bool spans_has_disowned(const struct spans *spans);
/* Blocks. */
void spans_free(struct spans *spans);
