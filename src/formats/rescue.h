/* rescue.h: the values of one record that fit no column, on their way into COLUMN_RESCUED.
 *
 * A value is rescued where it is found, and learns its path as the decoder returns from each
 * object and array around it. A record that needs no rescue so pays for no paths. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "columns/schema.h"

struct rescue {
    struct bytes source; /* the value as written */
    /* The column that it did not fit; or, if it has none, the struct that it was in. */
    const struct field *field;
    bool has_column;
    bool superseded; /* by a later field of the same name */
    struct step *path;
};

/* `{0}` is empty. */
struct rescues {
    struct rescue *items;
    size_t count;
    size_t room_bytes; /* how much more they may take */
    bool overflowed;   /* some were left out for lack of room */
    struct map members;
    struct buffer key;
    struct arena arena;
};

/* Forgets the last record's. */
void rescues_reset(struct rescues *rescues);
void rescues_free(struct rescues *rescues);

void rescues_add(struct rescues *rescues, const struct field *field, bool has_column,
                 struct bytes source);
/* Once there are any, call after each member of an object, and after each element that added some.
 * `first` is what `count` was before it, and `object` is where its object's text starts. A field of
 * a struct ignores letter case; a key of a map does not. */
void rescues_leave_member(struct rescues *rescues, size_t first, const uint8_t *object,
                          struct bytes name, bool ignore_case);
void rescues_leave_element(struct rescues *rescues, size_t first, size_t index);

/* Appends a JSON object from path to value, and returns the number of its members. */
size_t rescues_format(struct rescues *rescues, struct buffer *out);
