/* copy.h: appends records that have their offsets from another log. As stream.h otherwise.
 *
 * Each partition's end is the next offset to read there. Offsets that hold no record stay gaps, and
 * one at the end gets a marker, so that consumers move past it. */
#pragma once

#include "stream/stream.h"

struct stream_copy_part {
    uint64_t topic_id;
    int32_t partition;
    int64_t from;    /* the partition's end as the copier knows it */
    int64_t to;      /* its end afterwards */
    bool starts_log; /* `to` becomes the log's start too */
    /* Whole and validated, with rising offsets in [from, to), and no producer id. */
    struct bytes batches;
    struct bytes note;
};

struct stream_copy {
    struct stream_request request;
    /* Gets each part's `to` as its offset and `note` as its metadata, in the same append. */
    struct bytes group;
    const struct stream_copy_part *parts; /* each for another partition */
    size_t part_count;
};

/* Stores all parts or none, and copies them before it returns.
 *   ERROR_CONFLICT   a partition does not end at `from`, so a repeat stores nothing twice
 *   ERROR_NOT_FOUND  no such topic or partition */
void stream_copy(struct stream *stream, struct stream_copy *copy);

/* Fails, as a copy to the topic would, while its table is more than journal.backlog-bytes behind.
 */
bool stream_check_backlog(struct stream *stream, uint64_t topic_id, struct error *err);
