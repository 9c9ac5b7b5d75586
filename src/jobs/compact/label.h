/* label.h: what compaction must remember of its files, and Iceberg has no field for. It is kept in
 * their names, which every engine preserves. A name is a UUID of version 8, big-endian:
 *
 *   bits  field
 *     32  origin
 *     16  order mark
 *      4  8
 *     12  Bloom mark
 *     44  run: the variant, and then random
 *     20  a random number of 19 bits, plus the file's index in the run
 *
 * Only the choice of work depends on a label, never a table's contents. */
#pragma once

#include "iceberg/sort_order.h"

struct label {
    int64_t origin;      /* the sequence number at which its newest rows came into the table */
    uint16_t order_mark; /* 0 if it is not sorted */
    uint16_t bloom_mark; /* 0 if it has no Bloom filters */
    uint64_t run;        /* only read: the same for files that were written together */
};

/* A hash of the order, or of the columns that have Bloom filters; 0 only if there are none. */
uint16_t label_order_mark(const struct sort_order *order);
uint16_t label_bloom_mark(const struct metadata *metadata);

/* The name of a new run's first file. */
void label_make_name(const struct label *label, struct io *io, uint8_t out[UUID_BYTES]);
/* False, with `out` untouched, for a file that compaction did not write. */
bool label_parse(const char *uri, struct label *out);
