/* harvest.h: records that come in any order, kept within a budget and written as batches. When the
 * budget is passed the ranges get shorter. One thread at a time. */
#pragma once

#include "jobs/replay/archive.h"

struct sheaf {
    struct range *range;
    int64_t lowest, highest; /* of the offsets that it has */
    bool is_shuffled;
    struct grain *grains;
    size_t count;
};

struct harvest {
    struct sheaf *sheaves; /* one for each range */
    size_t sheaf_count;
    struct sheaf **by_partition;
    size_t partition_count;
    size_t bytes_max, grain_count;
    size_t review_bytes;  /* at which the budget is next looked at */
    bool is_reviewed;     /* from then on the ranges seldom get shorter */
    double share_read;    /* of the rows that will be offered: the caller keeps it up to date */
    struct buffer bodies; /* of the records: key, value and headers, as a batch has them */
};

/* It lowers the `end` of `ranges`, and never leaves the first one empty. */
void harvest_init(struct harvest *harvest, struct range *ranges, size_t count, size_t bytes_max);
void harvest_free(struct harvest *harvest); /* takes a zeroed one */

/* Where a record belongs, or NULL if it is not wanted. */
static inline struct sheaf *harvest_find(const struct harvest *harvest, int32_t partition,
                                         int64_t offset)
{
    struct sheaf *sheaf =
        (uint32_t)partition < harvest->partition_count ? harvest->by_partition[partition] : NULL;
    return sheaf && offset >= sheaf->range->first && offset < sheaf->range->end ? sheaf : NULL;
}

/* Adds the record whose body has been appended to `bodies`, from `start`. */
void harvest_add(struct harvest *harvest, struct sheaf *sheaf, int64_t offset, int64_t time_ms,
                 size_t start);

/* Writes batches that cover each range without a hole, and gives the answer of order.h. */
bool harvest_write(struct harvest *harvest, struct io *io, const char *path, bool is_append_time,
                   json_t **out, struct error *err);
