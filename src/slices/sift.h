/* sift.h: turns the parts of a fetch that name a view's topic into reads of its source, and what
 * those bring into batches of the matching records. Call on the loop, unless a comment says
 * otherwise. */
#pragma once

#include "slices/slices.h"
#include "stream/stream.h"

struct sifted_part;

/* `{0}` is a new one. */
struct sift {
    struct sifted_part *parts;
    size_t part_count;
    uint64_t version;    /* of the slices, when it was aimed */
    bool awaits_verdict; /* some part may go on once that version has passed */
    bool was_cut_short;  /* some part has more that it could give at once */
};

/* Call just before stream_fetch, with the parts as the client asked for them. */
void sift_aim(struct sift *sift, struct slices *slices, struct stream *stream,
              struct stream_fetch *fetch);
/* Whether the fetch has brought batches for sift_records. */
bool sift_has_batches(const struct sift *sift, const struct stream_fetch *fetch);
/* Any thread. It may decompress for some milliseconds. */
void sift_records(struct sift *sift, const struct stream_fetch *fetch);
/* Puts the results in the place of the parts' batches, where they last until sift_reset. The
 * fetch's size then counts only records, so that a long poll sits out a stretch with no match. */
void sift_finish(struct sift *sift, struct stream_fetch *fetch);
void sift_reset(struct sift *sift);
