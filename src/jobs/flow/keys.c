#include "jobs/flow/keys.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/memory.h"

struct key_columns key_columns_of(const struct rows *rows)
{
    struct key_columns key = {0};
    for (size_t i = 0; i < rows->schema->root.child_count && key.count < KEY_COLUMNS_MAX; i++)
        if (rows->schema->root.children[i]->is_key)
            key.items[key.count++] = &rows->root.children[i];
    return key;
}

/* Equal values give equal bytes, which may lie in `value`. */
static struct bytes bytes_at(const struct column *column, uint32_t row, struct value *value)
{
    enum type_id type = column->field->type.id;
    *value = column_get(column, row);
    if (value->is_null)
        return bytes_of("\xff null");
    if (type == TYPE_DECIMAL)
        return bytes_make(&value->unscaled, sizeof value->unscaled);
    return type >= TYPE_STRING ? value->bytes : bytes_make(&value->integer, sizeof value->integer);
}

static bool is_same(const struct key_columns *a, uint32_t a_row, const struct key_columns *b,
                    uint32_t b_row)
{
    struct value values[2];
    for (size_t i = 0; i < a->count; i++)
        TRY(bytes_equal(bytes_at(a->items[i], a_row, &values[0]),
                        bytes_at(b->items[i], b_row, &values[1])));
    return true;
}

/* The slot that has the key, or else the free one where it would go. */
static uint32_t *find_slot(const struct key_set *set, const struct key_columns *columns,
                           uint32_t row)
{
    uint64_t hash = set->seed;
    for (size_t i = 0; i < columns->count; i++) {
        struct value value;
        struct bytes bytes = bytes_at(columns->items[i], row, &value);
        hash = XXH3_64bits_withSeed(bytes.data, bytes.size, hash);
    }
    for (;; hash++) {
        uint32_t *slot = &set->slots[hash & (set->slot_count - 1)];
        if (*slot == 0 || is_same(&set->columns, *slot - 1, columns, row))
            return slot;
    }
}

void key_set_begin(struct key_set *set, const struct key_columns *columns, size_t count)
{
    if (!set->slots)
        io_system()->random(io_system(), &set->seed, sizeof set->seed);
    set->columns = *columns;
    for (set->slot_count = 2; set->slot_count < 2 * count;)
        set->slot_count *= 2;
    free(set->slots);
    set->slots = mem_zalloc(set->slot_count, sizeof *set->slots);
}

uint32_t key_set_add(struct key_set *set, uint32_t row)
{
    uint32_t *slot = find_slot(set, &set->columns, row);
    if (*slot == 0)
        *slot = row + 1;
    return *slot - 1;
}

int64_t key_set_find(const struct key_set *set, const struct key_columns *columns, uint32_t row)
{
    return (int64_t)*find_slot(set, columns, row) - 1;
}

void key_set_free(struct key_set *set)
{
    free(set->slots);
}
