/* merge.h: turns neighbouring runs into one, a step at a time.
 *
 * Rows stay in their parts unless a part is small, mostly garbage, or one of too many. */
#pragma once

#include "index/cursor.h"
#include "index/run_writer.h"

enum { MERGE_INPUTS_MAX = 8 };

struct merge {
    struct merge *older; /* a merge of older runs, which waits for this one */
    struct run_list inputs;
    /* Deleted keys with an earlier time are dropped. 0 if an older run may hold them. */
    uint32_t forget_before_s;
    const struct index_remapping *remap; /* or NULL */
    struct buffer amended, suffix;

    struct cursor cursor;
    struct run_writer writer;
    struct row_source *sources; /* for each row part of each input */
    size_t source_count;
    size_t first_source[MERGE_INPUTS_MAX];
    size_t window_bytes;
    size_t dropped_slices[MERGE_INPUTS_MAX];
};

/* Where in `list` a merge should start and how many runs it should take, using none before
 * `first_free`. 0 runs if none is due. */
size_t merge_choose(const struct run_list *list, size_t first_free, size_t *first);

/* `remap`, unless NULL, is applied on the way, and must outlast the merge. */
bool merge_start(struct index_run **runs, size_t count, uint32_t forget_before_s,
                 const struct index_remapping *remap, struct merge **out, struct error *err);
/* Takes what it does off `*work_bytes`. After a failure it can only be freed. */
bool merge_step(struct merge *merge, size_t *work_bytes, struct error *err);
void merge_free(struct merge *merge);

/* Then the writer can be finished. */
static inline bool merge_is_done(const struct merge *merge)
{
    return merge->cursor.count == 0;
}

/* The output so far answers for every key whose `high` is below this. The inputs have given up
 * their memory for those keys, so a merge needs next to none of its own. */
static inline uint64_t merge_frontier(const struct merge *merge)
{
    const struct index_run *run = merge->writer.run;
    return run->slice_count ? run->slices[run->slice_count - 1].last.high : 0;
}
