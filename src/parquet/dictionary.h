/* dictionary.h: numbers the distinct values of one column chunk. One thread at a time. */
#pragma once

#include "parquet/values.h"

enum { DICTIONARY_ENTRIES_MAX = 1 << 15 };

/* `{0}` is ready for dictionary_start. Memory is kept from one chunk to the next. */
struct dictionary {
    struct physical physical;
    size_t value_total; /* that the chunk has */
    size_t value_count; /* seen so far */
    size_t bytes_max;
    size_t count; /* entries */

    /* Open addressing. A slot is an entry's index plus one, or 0. */
    uint16_t *slots;
    unsigned slot_bits;
    uint64_t *keys;    /* for each entry: a number's bits, or a byte array's hash */
    uint32_t *offsets; /* for byte arrays */
    struct buffer data;
};

/* Whether values of this type ever get a dictionary. */
bool dictionary_suits(struct physical physical);

/* Empties the dictionary for a chunk of `value_total` values. Takes time in proportion to that
 * number when it is small. */
void dictionary_start(struct dictionary *dictionary, struct physical physical, size_t value_total,
                      size_t bytes_max);

/* Stores each value's index, adding entries as needed. False when the dictionary has grown too
 * large, or is on course to: it then holds the entries from before this call, and takes no more. */
bool dictionary_encode(struct dictionary *dictionary, const struct values *values,
                       uint16_t *indexes);

struct values dictionary_entries(const struct dictionary *dictionary);
void dictionary_free(struct dictionary *dictionary);
