/* source.h: a node's files as they are stored, wherever they are read from: its own disk and
 * bucket, its HTTP port, or a backup. A name is what store_name gives. Calls block; one thread at a
 * time. */
#pragma once

#include "storage/s3/s3.h"

enum { SOURCE_PIECE_BYTES = 4 << 20 };

/* `rest` is what follows the listed folder and its slash. */
typedef void source_visit(void *context, const char *rest);

struct source {
    /* Appends up to `size` bytes, at most SOURCE_PIECE_BYTES, and fewer only at the file's end.
     * ERROR_NOT_FOUND. */
    bool (*read)(struct source *source, const char *name, uint64_t offset, size_t size,
                 struct buffer *out, struct s3_stat *stat, struct error *err);
    /* Visits every file below the folder, in no order. That there are none is no error. */
    bool (*list)(struct source *source, const char *folder, source_visit *visit, void *context,
                 struct error *err);
    /* Optional: a quicker way to source_checksum. */
    bool (*checksum)(struct source *source, const char *name, uint64_t size, uint32_t *out,
                     struct error *err);
};

bool source_stat(struct source *source, const char *name, struct s3_stat *out, struct error *err);
/* Appends exactly `size` bytes: ERROR_CORRUPT if the file ends first. */
bool source_read_exact(struct source *source, const char *name, uint64_t offset, uint64_t size,
                       struct buffer *out, struct error *err);
/* Appends the whole file: ERROR_LIMIT past `size_max`. */
bool source_get(struct source *source, const char *name, size_t size_max, struct buffer *out,
                struct error *err);
/* The CRC-32C of its first `size` bytes. */
bool source_checksum(struct source *source, const char *name, uint64_t size, uint32_t *out,
                     struct error *err);

/* The disk and the bucket themselves, past any cache. */
struct direct_source {
    struct source source;
    struct io *io;
    struct s3 *s3; /* or NULL */
};

struct direct_source direct_source_make(struct io *io, struct s3 *s3);
