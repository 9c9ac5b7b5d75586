#include "formats/packed_change.h"

#include "base/utf8.h"
#include "formats/change_maker.h"
#include "formats/number.h"
#include "formats/packed.h"
#include "formats/rejection.h"
#include "iceberg/calendar.h"

/* One record on its way into rows. */
struct unpacking {
    struct row_maker *maker;
    struct rows *rows;
    int32_t partition;
    const struct record *record;
    struct changes *changes;
    struct mishaps *mishaps;
};

/* NULL for tarn's own columns too. */
static inline struct column *find_column(const struct unpacking *unpacking, uint64_t id,
                                         size_t *index)
{
    const struct row_maker *maker = unpacking->maker;
    if (!packed_locate(&unpacking->rows->schema->root, (int32_t)id, index))
        return NULL;
    struct column *column = &unpacking->rows->root.children[(*index)++];
    return column == maker->kafka || column == maker->raw || column == maker->rescued ? NULL
                                                                                      : column;
}

static inline bool read_integer(struct bytes value, int64_t *out)
{
    struct wire wire = wire_make(value);
    *out = wire_zigzag(&wire);
    return !wire.failed && wire.left == 0;
}

static bool put_other(struct column *column, uint32_t slot, struct bytes packed);

/* False if it is no value of the column's type. */
static inline bool put_value(struct column *column, uint32_t slot, struct bytes packed)
{
    int64_t integer;
    switch (column->field->type.id) {
    case TYPE_INT:
    case TYPE_DATE:
        TRY(read_integer(packed, &integer) && integer == (int32_t)integer);
        column_put_i32(column, slot, (int32_t)integer);
        return true;
    case TYPE_LONG:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        TRY(read_integer(packed, &integer));
        column_put_i64(column, slot, integer);
        return true;
    case TYPE_STRING:
        TRY(utf8_valid(packed));
        column_put_bytes(column, slot, packed);
        return true;
    default:
        return put_other(column, slot, packed);
    }
}

static bool put_list(struct column *column, uint32_t slot, struct bytes packed)
{
    struct wire elements = wire_make(packed);
    column_open_list(column, slot);
    for (struct bytes value; packed_next_element(&elements, &value);) {
        uint32_t element = column_add_element(column);
        TRY(!value.data || put_value(&column->children[0], element, value));
    }
    return !elements.failed;
}

static bool put_other(struct column *column, uint32_t slot, struct bytes packed)
{
    struct type type = column->field->type;
    if (type_is_nested(type))
        return type.id == TYPE_LIST && put_list(column, slot, packed);
    struct value value = packed_value(type, packed);
    TRY(!value.is_null);
    TRY(type.id != TYPE_TIME || (value.integer >= 0 && value.integer < MICROS_PER_DAY));
    TRY(type.id != TYPE_DECIMAL || decimal_fits(value.unscaled, type.precision));
    TRY(type.id != TYPE_FIXED || value.bytes.size == type.length);
    column_put(column, slot, value);
    return true;
}

/* Adds a member to the object for COLUMN_RESCUED, in the maker's scratch. */
static void rescue(const struct unpacking *unpacking, const struct column *column,
                   struct bytes value, bool is_text)
{
    struct buffer *out = &unpacking->maker->scratch;
    struct bytes name = bytes_of(column->field->name);
    buffer_byte(out, out->size ? ',' : '{');
    buffer_json_string(out, name);
    buffer_byte(out, ':');
    if (is_text && utf8_valid(value)) {
        buffer_json_string(out, value);
    } else {
        buffer_byte(out, '"');
        buffer_base64(out, value);
        buffer_byte(out, '"');
    }
    tally_add(&unpacking->mishaps->rescued, name, 1);
}

/* Fills slot `rows->count`. False, with the rejection set, if it has no whole key. */
static bool put_row(const struct unpacking *unpacking, struct bytes packed)
{
    struct row_maker *maker = unpacking->maker;
    uint32_t slot = unpacking->rows->count;
    struct wire fields = wire_make(packed);
    size_t index = 0;
    for (struct packed_field field; packed_next(&fields, &field);) {
        struct column *column = find_column(unpacking, (uint32_t)field.id, &index);
        if (!column)
            continue;
        if (UNLIKELY(column->field->type.id == TYPE_LIST))
            maker->slot_bytes += field.value.size * sizeof(int128); /* An element takes a byte. */
        if (UNLIKELY(!put_value(column, slot, field.value))) {
            column_truncate(column, slot);
            rescue(unpacking, column, field.value, false);
        }
    }
    if (fields.failed)
        return reject(&maker->rejection, "invalid_change", "The record ends inside a value.");
    const struct change_maker *keyed = maker->keyed;
    for (size_t i = 0; i < keyed->finder.key_count; i++)
        if (!keyed->columns[i] || !column_has(keyed->columns[i], slot))
            return reject(&maker->rejection, "missing_key", "The row has no value for \"%.100s\".",
                          keyed->finder.names[i]);
    return true;
}

static void finish(const struct unpacking *unpacking, size_t first, enum change_op op,
                   const uint64_t *given)
{
    changes_add(unpacking->changes, first, op, unpacking->rows->count, given);
    maker_finish_row(unpacking->maker, unpacking->partition, unpacking->record);
}

/* As `struct change` has it. */
static const uint64_t *read_given(const struct unpacking *unpacking, struct wire *wire)
{
    uint64_t count = wire_varint(wire);
    if (LIKELY(count == 0))
        return NULL;
    size_t word_count = unpacking->rows->schema->root.child_count / 64 + 1;
    uint64_t *given = arena_alloc(&unpacking->changes->arena, word_count, sizeof *given);
    memset(given, 0xff, word_count * sizeof *given);
    for (size_t index = 0; count > 0 && !wire->failed; count--)
        if (find_column(unpacking, wire_varint(wire), &index))
            given[(index - 1) / 64] &= ~(UINT64_C(1) << (index - 1) % 64);
    return given;
}

static void read_misfits(const struct unpacking *unpacking, struct wire *wire)
{
    size_t index = 0;
    for (uint64_t left = wire_varint(wire); left > 0 && !wire->failed; left--) {
        const struct column *column = find_column(unpacking, wire_varint(wire), &index);
        struct bytes text = wire_bytes(wire, wire_varint(wire));
        if (column && !wire->failed)
            rescue(unpacking, column, text, true);
    }
}

static bool add_key(const struct unpacking *unpacking, size_t first, enum change_op op,
                    struct bytes key)
{
    TRY(put_row(unpacking, key));
    finish(unpacking, first, op, NULL);
    return true;
}

static bool reject_form(const struct unpacking *unpacking)
{
    return reject(&unpacking->maker->rejection, "invalid_change",
                  "The record is not a packed change of version %d.", PACKED_CHANGE_VERSION);
}

static bool add_upsert(const struct unpacking *unpacking, size_t first, struct bytes old_key,
                       struct wire *wire)
{
    struct row_maker *maker = unpacking->maker;
    const uint64_t *given = read_given(unpacking, wire);
    if (UNLIKELY(old_key.size)) {
        TRY(add_key(unpacking, first, given ? CHANGE_DEPART : CHANGE_DELETE, old_key));
        TRY(!given || add_key(unpacking, first, CHANGE_RECALL, old_key));
    }
    maker->scratch.size = 0;
    read_misfits(unpacking, wire);
    if (wire->failed)
        return reject_form(unpacking);
    TRY(put_row(unpacking, bytes_make(wire->next, wire->left)));
    const struct field *null_field = maker_find_null(maker);
    if (null_field)
        return reject_null(&maker->rejection, null_field);
    if (UNLIKELY(maker->scratch.size)) {
        buffer_byte(&maker->scratch, '}');
        column_put_bytes(maker->rescued, unpacking->rows->count, buffer_bytes(&maker->scratch));
    }
    finish(unpacking, first, CHANGE_UPSERT, given);
    return true;
}

static bool add_changes(const struct unpacking *unpacking, size_t first)
{
    struct wire wire = wire_make(unpacking->record->value);
    uint8_t version = wire_u8(&wire);
    uint8_t op = wire_u8(&wire);
    struct bytes old_key =
        op == PACKED_TRUNCATE ? (struct bytes){0} : wire_bytes(&wire, wire_varint(&wire));
    if (wire.failed || version != PACKED_CHANGE_VERSION || op > PACKED_TRUNCATE ||
        unpacking->maker->keyed->finder.key_count == 0)
        return reject_form(unpacking);
    if (op == PACKED_UPSERT)
        return add_upsert(unpacking, first, old_key, &wire);
    if (op == PACKED_DELETE)
        return add_key(unpacking, first, CHANGE_DELETE, old_key);
    changes_add(unpacking->changes, first, CHANGE_TRUNCATE, 0, NULL);
    return true;
}

enum row_outcome packed_change_add(struct row_maker *maker, int32_t partition,
                                   const struct record *record, struct changes *changes,
                                   struct mishaps *mishaps)
{
    struct unpacking unpacking = {maker, maker->rows, partition, record, changes, mishaps};
    uint32_t row_count = maker->rows->count;
    size_t first = changes->count;
    if (LIKELY(add_changes(&unpacking, first)))
        return ROW_ADDED;
    rows_truncate(maker->rows, row_count);
    changes->count = first;
    return maker_reject(maker, mishaps);
}
