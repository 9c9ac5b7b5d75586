/* keys.h: finds rows by their key's values. `{0}` is empty. */
#pragma once

#include "catalog/settings.h"
#include "columns/rows.h"

/* The columns of a key. Two can be compared if their types are equal, or one promotes to the other.
 */
struct key_columns {
    const struct column *items[KEY_COLUMNS_MAX];
    size_t count;
};

struct key_set {
    struct key_columns columns;
    uint32_t *slots; /* a row plus one, or 0 */
    size_t slot_count;
    uint64_t seed;
};

enum { KEY_SET_NONE = -1 };

/* The key of the rows' schema, in its order. */
struct key_columns key_columns_of(const struct rows *rows);

/* Empties the set, for up to `count` rows of these columns. */
void key_set_begin(struct key_set *set, const struct key_columns *columns, size_t count);
/* Adds the row unless one with its key is there. Gives whichever the set then has. */
uint32_t key_set_add(struct key_set *set, uint32_t row);
/* The set's row with the key that `columns` have in `row`, or KEY_SET_NONE. */
int64_t key_set_find(const struct key_set *set, const struct key_columns *columns, uint32_t row);
void key_set_free(struct key_set *set);
