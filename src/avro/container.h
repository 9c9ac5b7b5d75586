/* container.h: Avro's object container files. One thread at a time.
 *
 *   header  "Obj" 1, a map from strings to bytes, a 16-byte marker
 *   block   a count of values, their size, the values under the header's codec, the marker
 *
 * Avro has no checksum of its own, so a sealed file keeps one in its marker, which to other readers
 * is as good as any: "tarn-crc", 4 random bytes, and the little-endian CRC-32C of the whole file
 * without its markers. */
#pragma once

#include "avro/binary.h"
#include "avro/codec.h"

enum { AVRO_MARKER_BYTES = 16 };

struct avro_property {
    const char *name;
    const char *value;
};

struct avro_header {
    const char *schema; /* JSON */
    const struct avro_property *properties;
    size_t property_count;
    bool deflate;
    uint8_t marker[AVRO_MARKER_BYTES]; /* random */
};

struct avro_writer {
    struct buffer block; /* The caller encodes a value here, then calls avro_writer_next. */
    struct buffer out;   /* The file so far. The caller may take the bytes and empty it. */
    struct buffer packed;
    size_t block_count;
    uint64_t size;            /* of the file so far */
    uint64_t *marker_offsets; /* in the file */
    size_t marker_count;
    uint32_t checksum;
    bool deflate;
    uint8_t marker[AVRO_MARKER_BYTES];
};

void avro_writer_init(struct avro_writer *writer, const struct avro_header *header);
/* Counts the value just encoded, and ends the block if it is full. */
void avro_writer_next(struct avro_writer *writer);
/* Ends the block, after which `out` has the rest of a whole file. */
void avro_writer_flush(struct avro_writer *writer);
/* After the last flush: changes `marker` to the one that seals the file, and puts that in `out`.
 * Gives how many of the first `marker_offsets` the caller has taken, and must write it to. */
size_t avro_writer_seal(struct avro_writer *writer);
void avro_writer_free(struct avro_writer *writer);

struct avro_reader {
    const struct avro_schema *schema;
    bool keeps_pairs; /* The caller may set it: see avro_decode_but_pairs. */
    struct avro_value properties;
    struct arena header_arena;
    struct arena value_arena; /* Holds the last value; the caller may add to it. */
    struct avro_value value;
    struct bytes marker;
    avro_expand *expand; /* NULL for the null codec */
    struct wire file;
    struct wire block;
    uint64_t block_count; /* values left in it */
    struct buffer expanded;
};

/* `file` must outlive the reader, which must be freed after a failure too.
 * ERROR_CORRUPT; ERROR_UNSUPPORTED for a codec other than null, deflate, snappy and zstandard. */
bool avro_reader_init(struct avro_reader *reader, struct bytes file, struct error *err);
/* A property of the header; `data` is NULL if there is none. */
struct bytes avro_reader_property(const struct avro_reader *reader, const char *name);
/* The next value, valid until the next call; NULL at the end. */
bool avro_reader_next(struct avro_reader *reader, const struct avro_value **out, struct error *err);
void avro_reader_free(struct avro_reader *reader); /* takes a zeroed one */
