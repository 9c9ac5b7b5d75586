/* scrub.h: every stored batch of a topic, whether or not a consumer could still fetch it: reading
 * them, and taking records out of them for good. As in stream.h, call on the loop. */
#pragma once

#include "base/buffer.h"
#include "journal/scrub.h"
#include "records/decoder.h"
#include "stream/stream.h"

/* Embed one, zeroed, and set the first three. */
struct stream_sift {
    void (*done)(struct stream_sift *sift);
    struct sifting range;
    bool skips_aborted; /* and whatever lies before the log's start */

    /* For each batch its partition (4, little-endian) and its bytes. The caller frees it. */
    struct buffer batches;
    struct error error;

    struct call call;
    struct stream *stream;
};

/* Reads some batches, and moves the range past them. Its `until` is cut to the topic's end. */
void stream_sift(struct stream *stream, struct stream_sift *sift);

struct record_place {
    int64_t partition; /* wide, so that the struct has no padding */
    int64_t offset;
};

/* Embed one, zeroed, and set the first five. All of it must stay in place until `done`. */
struct stream_scrub {
    void (*done)(struct stream_scrub *scrub);
    uint64_t topic_id;
    struct position until; /* its table has committed all up to here */
    struct record_place *places;
    size_t place_count;
    bool is_cancelled; /* the caller's to set: it then soon fails */

    struct error
        error; /* ERROR_NONE on success. After a failure, some of the records may be gone. */

    /* The stream's. */
    struct stream *stream;
    struct stream_scrub *next;
    struct scrubbing scrubbing;
    struct decoder decoder;
    struct call call;
    uint64_t awaited;
    int stage;
    bool is_busy;
    bool holds_shelves;
};

/* Removes those records from the journal and its parcels. It is done once the last file that had
 * them is deleted, and with it every torn tail and every batch that was rebuilt before. */
void stream_scrub(struct stream *stream, struct stream_scrub *scrub);
