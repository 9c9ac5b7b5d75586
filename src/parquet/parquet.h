/* parquet.h: rows to Parquet.
 *
 * A file is PARQUET_MAGIC, the bytes of any number of row groups, and a footer. A group's bytes
 * hold no offsets, so they can be copied into any file that has the same schema. */
#pragma once

#include "base/arena.h"
#include "columns/rows.h"
#include "columns/stats.h"

#define PARQUET_MAGIC "PAR1"
enum { PARQUET_MAGIC_BYTES = 4 };

enum parquet_codec { PARQUET_ZSTD, PARQUET_SNAPPY, PARQUET_GZIP, PARQUET_LZ4_RAW, PARQUET_NONE };

/* `{0}` gives the defaults. Numbers out of range are brought to the nearest that works. */
struct parquet_options {
    enum parquet_codec codec;
    int level;               /* for zstd and gzip; 0 means 1 */
    size_t page_bytes;       /* before compression, up to 256 KiB; a page holds at least one row */
    size_t dictionary_bytes; /* a column chunk whose distinct values take more is written plain */
    bool whole_bounds;       /* never cut the bounds of strings and binary */
    bool page_index;         /* column and offset indexes, over pages of at most 20,000 rows */

    /* Or NULL. Gives the rate of false positives for a primitive column's Bloom filter, or 0 for no
     * filter. Booleans get none. A group's filters follow its columns, as part of its bytes. */
    double (*bloom_rate)(const void *context, const struct field *field);
    const void *bloom_context;
    size_t bloom_bytes; /* of one filter, at most; 0 means 1 MiB */
};

/* Takes a row group's bytes in order, at most 256 KiB at a time. They last only for the call. */
struct parquet_sink {
    bool (*write)(void *context, struct bytes piece, struct error *err);
    void *context;
};

/* A sink that appends to `buffer`, and never fails. */
struct parquet_sink parquet_buffer_sink(struct buffer *buffer);

/* What a footer needs to know of one row group. It never changes and does not refer to its rows
 * or schema, so any thread may read, retain or release it. */
struct parquet_group;

uint32_t parquet_group_row_count(const struct parquet_group *group);
/* The bytes that the sink was given. */
uint64_t parquet_group_size_bytes(const struct parquet_group *group);
/* The heap that this description takes. */
size_t parquet_group_allocated(const struct parquet_group *group);
/* Adds a reference, and returns `group`. */
struct parquet_group *parquet_group_retain(struct parquet_group *group);
void parquet_group_release(struct parquet_group *group); /* takes NULL */

/* Scratch memory and compression state, for any schema. One thread at a time. */
struct parquet_encoder;

struct parquet_encoder *parquet_encoder_new(void);
void parquet_encoder_free(struct parquet_encoder *encoder); /* takes NULL */

/* Writes rows [first, first + count) as one row group; `count` is at least 1. Every struct in the
 * schema has a field. `*out` has one reference. Fails only when the sink does, which has then had
 * part of the group; the encoder stays usable. */
bool parquet_encode(struct parquet_encoder *encoder, const struct parquet_options *options,
                    const struct rows *rows, uint32_t first, uint32_t count,
                    struct parquet_sink sink, struct parquet_group **out, struct error *err);

struct parquet_run {
    struct bytes value;
    uint32_t count;
};

enum { PARQUET_RUNS_MAX = 1 << 15 };

/* As parquet_encode for all the rows, with no page index or filter. Their first column is a
 * required string that holds nothing: `runs` gives its values, each of them once, so that a long
 * one need not be copied for each row. */
bool parquet_encode_runs(struct parquet_encoder *encoder, const struct parquet_options *options,
                         const struct rows *rows, const struct parquet_run *runs, size_t run_count,
                         struct parquet_sink sink, struct parquet_group **out, struct error *err);

struct parquet_placement {
    struct parquet_group *group;
    uint64_t offset; /* of the group's first byte, from the start of the file */
};

/* The two calls below take a file's groups in the file's order. Each group was encoded under a
 * schema with the same ids, types, order and requiredness as `schema`; names may differ. */

/* Appends all that follows the last group: page indexes, the metadata, its length and the magic. */
void parquet_footer(const struct schema *schema, const struct parquet_placement *groups,
                    size_t group_count, struct buffer *out);

/* The file's statistics for a manifest, one for each primitive field in the schema's order. They
 * and their bounds live in `arena`. Under a list or a map only the size is known. */
struct column_stats *parquet_stats(const struct schema *schema,
                                   const struct parquet_placement *groups, size_t group_count,
                                   struct arena *arena, size_t *stats_count);
