/* change_maker.h: the keyed half of a row maker.
 *
 * A message is first tried as it comes, which is all that most need. Only if that fails is it
 * checked, then learnt from, and tried again. So a rejected message never changes the shape. */
#pragma once

#include "formats/convert.h"
#include "formats/maker.h"
#include "formats/message.h"

struct change_maker {
    struct row_maker *maker;
    message_decoder *decode; /* NULL for a table keyed by record */
    bool is_partial;
    bool takes_json;  /* as plain upserts */
    bool takes_typed; /* values and keys that a schema wrote */
    struct message message;
    struct key_finder finder;
    /* In the finder's order; NULL for those that the shape lacks. */
    struct column *columns[KEY_COLUMNS_MAX + 1];
    bool key_is_fixed; /* the table has committed all of the key's columns */
    bool key_is_cut;   /* by time, in a column that is not yet fixed */
    struct converter converter;
    struct buffer key_text;
    struct buffer plain_text;
};

/* An image of the message as plain JSON, which lasts until the next. False if it is too large. */
bool change_plain(struct change_maker *keyed, struct bytes image, struct bytes *out);

/* The delete that an edit is, or that an upsert with a new key starts with. */
struct removal {
    struct bytes text; /* plain JSON of its key and sequence; lasts as change_plain's does */
    bool has_sequence;
};

/* False if there is none. */
bool change_removal(struct change_maker *keyed, const struct edit *edit, struct removal *out);

/* Gives the record to the table's decoder, with its value, which is open unless it has no layout,
 * and its key read by their schemas. */
enum typed_outcome change_decode_typed(struct change_maker *keyed, const struct record *record,
                                       struct typed_value *value);

/* Whether the message carries the key that the table has. */
bool change_carries_key(struct change_maker *keyed);
/* False, with the rejection set, if the table cannot take the message. The answer is the same
 * whatever the shape has learnt. */
bool change_check(struct change_maker *keyed, const struct record *record);
/* Makes the shape fit a message that has passed change_check. */
enum shape_change change_learn(struct change_maker *keyed, const struct record *record);
