/* rescued_set.h: one row's COLUMN_RESCUED, taken apart so that values can leave it and join it.
 * `{0}` is empty. One thread at a time. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "formats/json_walk.h"

struct rescued_value {
    struct bytes name;  /* its path as it was written */
    struct bytes path;  /* the same with the names that its columns have now */
    struct bytes value; /* JSON */
    bool is_taken;
};

struct rescued_set {
    struct rescued_value *values;
    size_t count;
    struct map by_path; /* to an index plus one */
    struct buffer text;
    struct buffer path;
    struct json_walk walk;
    struct arena arena;
};

void rescued_set_clear(struct rescued_set *set);
void rescued_set_free(struct rescued_set *set);

struct field;
/* Gives the child of a struct that has or had this name, or NULL. */
typedef const struct field *rescued_find(void *context, const struct field *parent,
                                         struct bytes name);

/* Adds the members of a JSON object. Any other text, as another engine may have put there, is kept
 * as a string under the name COLUMN_RESCUED. Paths start at `root`, or with NULL stay as they are.
 */
void rescued_set_add(struct rescued_set *set, struct bytes object, const struct field *root,
                     rescued_find *find, void *context);
/* The value at `path`, unless it is taken; or NULL. Valid until more are added. */
struct rescued_value *rescued_set_find(struct rescued_set *set, struct bytes path);
/* Appends an object of the values that are not taken, if there are any. */
void rescued_set_format(struct rescued_set *set, struct buffer *out);
