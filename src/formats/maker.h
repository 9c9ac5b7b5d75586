/* maker.h: what the files behind row_maker.h share. */
#pragma once

#include "formats/required.h"
#include "formats/row_maker.h"
#include "formats/shredder.h"
#include "formats/typed/decoder.h"

struct row_maker {
    struct shape *shape;
    struct rows *rows;
    struct shredder *shredder;
    struct typed_decoder typed;
    const struct typed_value *value; /* of the record in hand, if a schema wrote it; or NULL */
    const struct settings *settings;
    enum table_format format;
    bool for_dead_letters;
    struct column *kafka;
    struct column *raw;
    struct column *rescued;
    struct required required; /* the key aside */
    size_t row_bytes;
    uint64_t slot_bytes;
    struct rejection rejection;
    struct buffer scratch;
    struct buffer header; /* the last HEADER_COLUMNS that the shape was given */
    /* Or NULL. With one, row_maker_add serves only a table keyed by record, and keeps each value.
     */
    struct change_maker *keyed;
};

/* Puts what the shredder rescued into slot `rows->count`; or `value`, if that was too much. */
void maker_put_rescues(struct row_maker *maker, struct bytes value, struct mishaps *mishaps);
/* Fills COLUMN_KAFKA in slot `rows->count`, and counts the row. */
void maker_finish_row(struct row_maker *maker, int32_t partition, const struct record *record);

/* Whether the record has a HEADER_COLUMNS that maker_declare_header has yet to see. */
bool maker_has_new_header(const struct row_maker *maker, const struct record *record);
enum shape_change maker_declare_header(struct row_maker *maker, const struct record *record);

/* The required field that slot `rows->count` has no value for, or NULL. */
static inline const struct field *maker_find_null(const struct row_maker *maker)
{
    return UNLIKELY(maker->required.child_count)
               ? required_find_null(&maker->required, maker->rows->count)
               : NULL;
}

/* Counts `rejection`, and returns ROW_REJECTED. */
enum row_outcome maker_reject(const struct row_maker *maker, struct mishaps *mishaps);

/* An object with no members, and JSON_PADDING_BYTES after it. */
struct bytes maker_empty_text(void);

static inline enum row_outcome maker_outcome_of(enum shape_change change)
{
    return change == SHAPE_ADDED ? ROW_NEEDS_NEW_COLUMNS : ROW_NEEDS_NEW_TYPES;
}

struct change_maker *change_maker_new(struct row_maker *maker, const struct settings *settings);
void change_maker_free(struct change_maker *keyed); /* takes NULL */
