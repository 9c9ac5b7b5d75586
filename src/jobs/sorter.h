/* sorter.h: sorts any number of rows by keys of bytes, in bounded memory.
 *
 * Rows gather in a pool. A full pool is sorted, and spilled in small blocks. At the end the blocks
 * come back in the order of their first keys, a pool at a time: whatever is below the next block's
 * first key is then final. Calls block; one thread at a time. After a failure a sorter can only be
 * freed. */
#pragma once

#include "storage/store.h"
#include "table/workbench.h"

struct sorter;

/* `schema` and `bench` must outlive it. It allocates up to twice `pool_bytes`. */
struct sorter *sorter_new(const struct schema *schema, struct store *store, struct workbench *bench,
                          size_t pool_bytes);
void sorter_free(struct sorter *sorter); /* takes NULL */

/* Appends the key of one row. No key may equal another, or be the start of one. */
typedef void sorter_make_key(void *context, uint32_t row, struct buffer *out);
bool sorter_add(struct sorter *sorter, const struct rows *rows, sorter_make_key *make_key,
                void *context, struct error *err);

/* The next rows in order are those of `rows` that `picks` names. `keys` has each row's key. */
struct sorted {
    const struct rows *rows;
    const struct column *keys;
    const uint32_t *picks;
    size_t count;
};

/* After the last sorter_add. `*out` is valid until the next call, and has no rows at the end. */
bool sorter_next(struct sorter *sorter, struct sorted *out, struct error *err);

static inline struct bytes sorter_key(const struct column *keys, uint32_t row)
{
    return bytes_make(keys->data.data + keys->offsets[row],
                      keys->offsets[row + 1] - keys->offsets[row]);
}
