/* puffin.h: format 3's deletion vectors, and the Puffin files that hold them.
 *
 *   file    "PFA1", the vectors, "PFA1", a JSON footer, its size (4 bytes, little-endian),
 *           4 bytes of flags (0), "PFA1"
 *   vector  the size of the next two (4 bytes, big-endian), D1 D3 39 64, the bitmap,
 *           the CRC-32 of those two (4 bytes, big-endian)
 *   bitmap  a count of buckets (8 bytes, little-endian), and for each the upper half of its
 *           positions (4 bytes, little-endian) and a portable 32-bit Roaring bitmap
 *
 * One thread at a time; calls with a store block. */
#pragma once

#include <roaring/roaring.h>

#include "iceberg/manifest.h"

enum { PUFFIN_BYTES_MAX = 1 << 30 }; /* of a file that is read */

/* Keeps the last file, since neighbours in a manifest tend to share one. `{0}` has none. */
struct puffin_reader {
    char *uri;
    struct buffer file;
};

/* The positions in `vector`, a manifest's entry for which data_file_is_vector holds, for the caller
 * to free. ERROR_CORRUPT; ERROR_LIMIT for a position past 32 bits. */
bool puffin_read_vector(struct puffin_reader *reader, struct store *store,
                        const struct data_file *vector, roaring_bitmap_t **out, struct error *err);
void puffin_reader_free(struct puffin_reader *reader);

/* `{0}` is a file not yet begun. */
struct puffin_writer {
    uint64_t size_bytes;
    struct buffer footer;
};

struct puffin_span {
    int64_t offset;
    int64_t size_bytes;
};

/* These two append the file's next bytes to `out`, which may be emptied between calls. */
struct puffin_span puffin_add_vector(struct puffin_writer *writer, const char *data_file,
                                     const roaring_bitmap_t *positions, struct buffer *out);
/* After at least one vector. */
void puffin_finish(struct puffin_writer *writer, struct buffer *out);
void puffin_writer_free(struct puffin_writer *writer);
