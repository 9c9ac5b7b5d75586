/* key_finder.h: the values of a key, and of its sequence, among the members of JSON objects.
 * `{0}` is ready. One thread at a time. Each text that it gives has JSON_PADDING_BYTES after it. */
#pragma once

#include "catalog/keying.h"
#include "formats/json_walk.h"

/* Values as written, in the order of their names. `data` is NULL where there is no member. */
struct key_values {
    struct bytes items[KEY_COLUMNS_MAX + 1];
};

struct key_finder {
    size_t key_count;
    size_t count; /* one more if there is a sequence, which comes last */
    const char *names[KEY_COLUMNS_MAX + 1];
    struct bytes folded[KEY_COLUMNS_MAX + 1];
    struct key_alias {
        const char *name;
        struct bytes folded;
        size_t index;
    } * aliases;
    size_t alias_count;
    /* The name that each value last came under: a message's own types know it by that. */
    const char *spellings[KEY_COLUMNS_MAX + 1];
    struct arena arena;
    struct json_walk walk;
    struct buffer scratch;
};

/* Copies the names. `sequence` may be NULL. */
void key_finder_set(struct key_finder *finder, struct name_list key, const char *sequence);
/* Until the next key_finder_set, `name` stands for the one at `index` too. */
void key_finder_add_alias(struct key_finder *finder, size_t index, const char *name);
void key_finder_free(struct key_finder *finder);
/* The index of a name, whatever its letter case; or `count`. */
size_t key_finder_index(struct key_finder *finder, struct bytes name);

/* Looks through a whole object, in which the last of a repeated member stands. False, with the
 * fault in `walk.scan`, if it is not JSON. A NULL object has no members. */
bool key_find(struct key_finder *finder, struct bytes object, struct key_values *out);
/* Looks only until it has the key, in an object that has been checked. */
void key_find_first(struct key_finder *finder, struct bytes object, struct key_values *out);

static inline bool key_value_is_given(struct bytes value)
{
    return value.data && value.data[0] != 'n';
}

/* Reads one of the values. The token's `text` lasts until the finder's next use. */
void key_read(struct key_finder *finder, struct bytes value, struct json_token *out);
/* Replaces `out` with an object of the values that are given. */
void key_write(const struct key_finder *finder, const struct key_values *values,
               struct buffer *out);
/* Replaces `out` with the object that a record's key or a look-up stands for: itself, or for a key
 * of one column its bare value, as a JSON scalar or plain text. False if it is neither. */
bool key_to_object(struct key_finder *finder, struct bytes key, struct buffer *out);
