/* Each function takes the position of a value, which is at most `end`. It returns the position
 * after it, at most `end` too, or NULL. */
#include "avro/skip.h"
#include "formats/typed/avro.h"

static const uint8_t *read_other(struct reading *reading, const struct form *form,
                                 const uint8_t *at, const uint8_t *end, uint32_t slot);

static inline const uint8_t *read_long(const uint8_t *at, const uint8_t *end, int64_t *out)
{
    uint64_t bits;
    at = reading_varint(at, &bits);
    *out = unzigzag(bits);
    return LIKELY(at && at <= end) ? at : NULL;
}

static inline const uint8_t *read_bytes(const uint8_t *at, const uint8_t *end, struct bytes *out)
{
    int64_t size;
    at = read_long(at, end, &size);
    *out = bytes_make(at, (size_t)size);
    return LIKELY(at && (uint64_t)size <= (size_t)(end - at)) ? at + size : NULL;
}

static inline __attribute__((always_inline)) const uint8_t *
read_value(struct reading *reading, const struct form *form, const uint8_t *at, const uint8_t *end,
           uint32_t slot)
{
    int64_t integer;
    struct bytes bytes;
    if (form->avro.value_branch >= 0) {
        if (UNLIKELY(!(at = read_long(at, end, &integer))))
            return NULL;
        if (integer != form->avro.value_branch)
            return integer == form->avro.null_branch && integer >= 0 ? at : NULL;
    }
    switch (form->op) {
    case AVRO_STRING:
    case AVRO_BYTES:
        if (LIKELY(at = read_bytes(at, end, &bytes)))
            reading_put_bytes(reading, form, slot, bytes);
        return at;
    case AVRO_INT:
    case AVRO_LONG:
        at = read_long(at, end, &integer);
        if (UNLIKELY(!at || (form->op == AVRO_INT && integer != (int32_t)integer)))
            return NULL;
        reading_put_integer(reading, form, slot, integer);
        return at;
    case AVRO_DOUBLE:
        reading_put_double(form, slot, load_le64(at));
        return end - at >= 8 ? at + 8 : NULL;
    case AVRO_FLOAT:
        reading_put_float(form, slot, load_le32(at));
        return end - at >= 4 ? at + 4 : NULL;
    case AVRO_BOOLEAN:
        reading_put_boolean(form, slot, *at & 1);
        return at < end && *at <= 1 ? at + 1 : NULL;
    case AVRO_ENUM:
        at = read_long(at, end, &integer);
        if (UNLIKELY(!at || (uint64_t)integer >= form->symbol_count))
            return NULL;
        reading_put_symbol(reading, form, slot, &form->symbols[integer]);
        return at;
    default:
        return read_other(reading, form, at, end, slot);
    }
}

static const uint8_t *read_record(struct reading *reading, const struct form *record,
                                  const uint8_t *at, const uint8_t *end, uint32_t slot)
{
    struct form *const *fields = record->children;
    for (size_t count = record->child_count; at && count > 0; count--, fields++)
        at = read_value(reading, *fields, at, end, slot & (*fields)->slot_mask);
    return at;
}

static const uint8_t *read_one(struct reading *reading, const struct form *form, const uint8_t *at,
                               const uint8_t *end, uint32_t slot)
{
    return read_value(reading, form, at, end, slot);
}

static const uint8_t *read_choice(struct reading *reading, const struct form *choice,
                                  const uint8_t *at, const uint8_t *end, uint32_t slot)
{
    int64_t index;
    if (!(at = read_long(at, end, &index)) || (uint64_t)index >= choice->child_count)
        return NULL;
    const struct form *branch = choice->children[index];
    if (choice->column && branch->field)
        column_open(choice->column, slot);
    return read_one(reading, branch, at, end, slot & branch->slot_mask);
}

static const uint8_t *read_items(struct reading *reading, const struct form *form,
                                 const uint8_t *at, const uint8_t *end, uint64_t count)
{
    const struct form *item = form->children[form->child_count - 1];
    if (count > reading->report.values_left)
        return NULL;
    reading->report.values_left -= count;
    for (uint32_t slot; at && count > 0; count--) {
        if (!reading_add_element(reading, form, &slot))
            return NULL;
        if (form->op == AVRO_MAP && !(at = read_one(reading, form->children[0], at, end, slot)))
            return NULL;
        at = read_value(reading, item, at, end, slot);
    }
    return at;
}

static const uint8_t *read_blocks(struct reading *reading, const struct form *form,
                                  const uint8_t *at, const uint8_t *end, uint32_t slot)
{
    column_open_list(form->column, slot);
    int64_t count;
    int64_t block_bytes;
    while (at && (at = read_long(at, end, &count)) && count != 0) {
        if (count < 0 && !(at = read_long(at, end, &block_bytes)))
            return NULL;
        at = read_items(reading, form, at, end, count < 0 ? -(uint64_t)count : (uint64_t)count);
    }
    if (at && form->op == AVRO_MAP)
        reading_check_keys(reading, form, slot);
    return at;
}

static const uint8_t *skip(struct reading *reading, const struct avro_schema *schema,
                           const uint8_t *at, const uint8_t *end)
{
    struct wire wire = wire_make(bytes_make(at, (size_t)(end - at)));
    enum avro_skipped skipped = avro_skip(schema, &wire, &reading->report.values_left);
    if (skipped == AVRO_TOO_DEEP)
        return reading_fail(reading, READING_TOO_DEEP);
    return skipped == AVRO_SKIPPED ? end - wire.left : NULL;
}

static const uint8_t *read_scaled(struct reading *reading, const struct form *form,
                                  const uint8_t *at, const uint8_t *end, uint32_t slot)
{
    int64_t scale;
    struct bytes bytes;
    if (form->op == AVRO_OP_VARIABLE_DECIMAL) {
        at = read_long(at, end, &scale);
        at = at ? read_bytes(at, end, &bytes) : NULL;
    } else if ((at = read_bytes(at, end, &bytes))) {
        const uint8_t *inner = read_bytes(bytes.data, at, &bytes);
        at = inner && read_long(inner, at, &scale) == at ? at : NULL;
    }
    if (at)
        reading_put_scaled(reading, form, slot, bytes, scale);
    return at;
}

static const uint8_t *read_other(struct reading *reading, const struct form *form,
                                 const uint8_t *at, const uint8_t *end, uint32_t slot)
{
    const uint8_t *after;
    size_t size;
    switch (form->op) {
    case AVRO_RECORD:
        if (form->column)
            column_open(form->column, slot);
        return read_record(reading, form, at, end, slot);
    case AVRO_UNION:
        return read_choice(reading, form, at, end, slot);
    case AVRO_ARRAY:
    case AVRO_MAP:
        return read_blocks(reading, form, at, end, slot);
    case AVRO_FIXED:
    case AVRO_OP_REST:
        size = form->op == AVRO_FIXED ? form->avro.value->size : (size_t)(end - at);
        if (size > (size_t)(end - at))
            return NULL;
        reading_put_other_bytes(reading, form, slot, bytes_make(at, size));
        return at + size;
    case AVRO_OP_VARIABLE_DECIMAL:
    case AVRO_OP_BIG_DECIMAL:
        return read_scaled(reading, form, at, end, slot);
    default:
        after = skip(reading, form->avro.value, at, end);
        if (after && form->op == AVRO_OP_MARK)
            reading_put_boolean(form, slot, true);
        else if (after && form->op == AVRO_OP_OPAQUE)
            column_put_bytes(form->column, slot, bytes_make(at, (size_t)(after - at)));
        return after;
    }
}

void avro_read(struct reading *reading, const struct form *root, struct bytes value, uint32_t slot)
{
    const uint8_t *end = value.data + value.size;
    const uint8_t *after;
    if (LIKELY(root->avro.schema->type == AVRO_RECORD)) {
        after = read_record(reading, root, value.data, end, slot);
    } else {
        int64_t branch;
        after = read_one(reading, root, value.data, end, slot);
        /* A row of nulls cannot tell a null from a record of them. */
        reading->report.is_inexact |=
            read_long(value.data, end, &branch) && branch == root->avro.null_branch;
    }
    if (UNLIKELY(after != end))
        reading_fail(reading, READING_MALFORMED);
}
