#include "columns/rows.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/wire.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "columns are stored as Parquet's values");

enum { CAPACITY_SLOTS_MIN = 8 };

static bool has_data(const struct column *column)
{
    return column->field->type.id == TYPE_STRING || column->field->type.id == TYPE_BINARY;
}

static bool has_elements(const struct column *column)
{
    return column->field->type.id == TYPE_LIST || column->field->type.id == TYPE_MAP;
}

static bool has_offsets(const struct column *column)
{
    return has_data(column) || has_elements(column);
}

static uint8_t *value_at(const struct column *column, size_t slot)
{
    return (uint8_t *)column->values + slot * column->width;
}

/* The children's first slot for `slot`, which is at most `count` in a list or map. */
static uint32_t child_slot(const struct column *column, uint32_t slot)
{
    return has_elements(column) ? column->offsets[slot] : slot;
}

static uint32_t type_width(struct type type)
{
    switch (type.id) {
    case TYPE_STRUCT:
        return 0;
    case TYPE_BOOLEAN:
        return 1;
    case TYPE_INT:
    case TYPE_FLOAT:
    case TYPE_DATE:
    case TYPE_STRING:
    case TYPE_BINARY:
    case TYPE_LIST:
    case TYPE_MAP:
        return 4;
    case TYPE_DECIMAL:
    case TYPE_UUID:
        return 16;
    case TYPE_FIXED:
        return type.length;
    default:
        return 8;
    }
}

static void column_init(struct column *column, const struct field *field)
{
    *column = (struct column){.field = field, .width = type_width(field->type)};
    if (field->child_count)
        column->children = mem_zalloc(field->child_count, sizeof *column->children);
    for (size_t i = 0; i < field->child_count; i++)
        column_init(&column->children[i], field->children[i]);
}

static void column_free(struct column *column)
{
    for (size_t i = 0; column->children && i < column->field->child_count; i++)
        column_free(&column->children[i]);
    free(column->children);
    free(column->valid);
    free(column->values);
    buffer_free(&column->data);
}

void rows_init(struct rows *rows, const struct schema *schema)
{
    *rows = (struct rows){.schema = schema};
    column_init(&rows->root, &schema->root);
}

void rows_free(struct rows *rows)
{
    column_free(&rows->root);
    *rows = (struct rows){0};
}

static void column_reserve(struct column *column, size_t slots)
{
    if (slots <= column->capacity)
        return;
    size_t grown = (size_t)column->capacity + column->capacity / 2 + CAPACITY_SLOTS_MIN;
    size_t capacity = slots > grown ? slots : grown;
    assert(capacity < UINT32_MAX);
    column->valid = mem_resize(column->valid, capacity, 1);
    if (column->width) /* One more, for the last offset. */
        column->values = mem_resize(column->values, capacity + 1, column->width);
    if (has_offsets(column) && column->capacity == 0)
        column->offsets[0] = 0;
    column->capacity = (uint32_t)capacity;
}

static uint32_t count_nulls(const struct column *column, uint32_t first, uint32_t end)
{
    uint32_t nulls = 0;
    for (uint32_t slot = first; slot < end; slot++)
        nulls += !column->valid[slot];
    return nulls;
}

static void truncate_children(struct column *column, uint32_t slot)
{
    for (size_t i = 0; i < column->field->child_count; i++)
        column_truncate(&column->children[i], slot);
}

void column_truncate(struct column *column, uint32_t slot)
{
    if (slot >= column->count)
        return;
    if (slot == 0)
        column->null_count = 0;
    else if (column->null_count)
        column->null_count -= count_nulls(column, slot, column->count);
    column->count = slot;
    if (has_data(column))
        column->data.size = column->offsets[slot];
    truncate_children(column, child_slot(column, slot));
}

void rows_truncate(struct rows *rows, uint32_t count)
{
    truncate_children(&rows->root, count);
    if (count < rows->count)
        rows->count = count;
}

void column_seek(struct column *column, uint32_t slot)
{
    column_reserve(column, (size_t)slot + 1);
    if (slot <= column->count) {
        column_truncate(column, slot);
        return;
    }
    uint32_t first = column->count;
    memset(column->valid + first, 0, slot - first);
    if (has_offsets(column)) {
        uint32_t end = column->offsets[first];
        for (uint32_t i = first; i < slot; i++)
            column->offsets[i + 1] = end;
    } else if (column->width) {
        memset(value_at(column, first), 0, (size_t)(slot - first) * column->width);
    }
    column->null_count += slot - first;
    column->count = slot;
}

static size_t column_size(const struct column *column)
{
    size_t size = (size_t)column->count * (1 + column->width) + column->data.size;
    for (size_t i = 0; column->children && i < column->field->child_count; i++)
        size += column_size(&column->children[i]);
    return size;
}

static size_t column_allocated(const struct column *column)
{
    size_t size = (size_t)column->capacity * (1 + column->width) + column->data.capacity;
    for (size_t i = 0; column->children && i < column->field->child_count; i++)
        size += sizeof *column + column_allocated(&column->children[i]);
    return size;
}

size_t rows_size(const struct rows *rows)
{
    return column_size(&rows->root);
}

size_t rows_allocated(const struct rows *rows)
{
    return column_allocated(&rows->root);
}

/* Of slots [first, end). */
static uint32_t span_size(const struct column *column, uint32_t first, uint32_t end)
{
    end = end < column->count ? end : column->count;
    if (first >= end)
        return 0;
    uint32_t size = (end - first) * (1 + column->width);
    if (has_data(column))
        size += column->offsets[end] - column->offsets[first];
    for (size_t i = 0; i < column->field->child_count; i++)
        size += span_size(&column->children[i], child_slot(column, first), child_slot(column, end));
    return size;
}

/* Adds what differs from row to row to `sizes`, and returns what does not. */
static uint32_t measure_children(const struct column *parent, uint32_t *sizes)
{
    uint32_t shared = 0;
    for (size_t i = 0; i < parent->field->child_count; i++) {
        const struct column *column = &parent->children[i];
        if (column->count == 0)
            continue;
        if (has_elements(column) && column->offsets[column->count] > 0) {
            for (uint32_t row = 0; row < column->count; row++)
                sizes[row] += span_size(column, row, row + 1);
            continue;
        }
        shared += 1 + column->width + measure_children(column, sizes);
        for (uint32_t row = 0; column->data.size > 0 && row < column->count; row++)
            sizes[row] += column->offsets[row + 1] - column->offsets[row];
    }
    return shared;
}

void rows_measure(const struct rows *rows, uint32_t *sizes)
{
    memset(sizes, 0, rows->count * sizeof *sizes);
    uint32_t shared = measure_children(&rows->root, sizes);
    for (uint32_t row = 0; row < rows->count; row++)
        sizes[row] += shared;
}

struct column *rows_column(const struct rows *rows, const struct field *field)
{
    if (!field->parent)
        return (struct column *)&rows->root;
    struct column *column = rows_column(rows, field->parent)->children;
    for (size_t i = 0; field->parent->children[i] != field; i++)
        column++;
    assert(column->field->id == field->id);
    return column;
}

static bool is_null(const struct column *column, uint32_t slot)
{
    return slot >= column->count || !column->valid[slot];
}

struct value column_get(const struct column *column, uint32_t slot)
{
    if (is_null(column, slot))
        return (struct value){.is_null = true};
    const void *at = value_at(column, slot);
    switch (column->field->type.id) {
    case TYPE_BOOLEAN:
        return (struct value){.integer = *(const uint8_t *)at};
    case TYPE_INT:
    case TYPE_DATE:
        return (struct value){.integer = *(const int32_t *)at};
    case TYPE_FLOAT:
        return (struct value){.real = *(const float *)at};
    case TYPE_DOUBLE:
        return (struct value){.real = *(const double *)at};
    case TYPE_DECIMAL:
        return (struct value){.unscaled = *(const int128 *)at};
    case TYPE_UUID:
    case TYPE_FIXED:
        return (struct value){.bytes = bytes_make(at, column->width)};
    case TYPE_STRING:
    case TYPE_BINARY:
        return (struct value){.bytes = column_bytes(column, slot)};
    default:
        assert(!type_is_nested(column->field->type));
        return (struct value){.integer = *(const int64_t *)at};
    }
}

void column_put(struct column *column, uint32_t slot, struct value value)
{
    if (value.is_null) {
        column_truncate(column, slot);
        return;
    }
    if (has_data(column)) {
        column_put_bytes(column, slot, value.bytes);
        return;
    }
    column_open(column, slot);
    void *at = value_at(column, slot);
    switch (column->field->type.id) {
    case TYPE_BOOLEAN:
        *(uint8_t *)at = value.integer != 0;
        break;
    case TYPE_INT:
    case TYPE_DATE:
        *(int32_t *)at = (int32_t)value.integer;
        break;
    case TYPE_FLOAT:
        *(float *)at = (float)value.real;
        break;
    case TYPE_DOUBLE:
        *(double *)at = value.real;
        break;
    case TYPE_DECIMAL:
        *(int128 *)at = value.unscaled;
        break;
    case TYPE_UUID:
    case TYPE_FIXED:
        assert(value.bytes.size == column->width);
        memcpy(at, value.bytes.data, column->width);
        break;
    default:
        assert(!type_is_nested(column->field->type));
        *(int64_t *)at = value.integer;
    }
}

/* The slots of a source column to copy, and the slot where the first one goes. */
struct gather {
    const uint32_t *picks;
    size_t count;
    uint32_t base;
};

static void gather_column(struct column *column, const struct column *source, struct gather gather);

static void gather_children(struct column *column, const struct column *source,
                            struct gather gather)
{
    for (size_t i = 0; i < column->field->child_count; i++)
        gather_column(&column->children[i], &source->children[i], gather);
}

/* Inlined, so that a constant `width` makes each copy one move. */
static inline __attribute__((always_inline)) void gather_values(struct column *column,
                                                                const struct column *source,
                                                                struct gather gather, size_t width)
{
    uint8_t *out = value_at(column, gather.base);
    const uint8_t *values = source->values;
    uint32_t stored = source->count;
    for (size_t i = 0; i < gather.count; i++, out += width) {
        if (gather.picks[i] < stored)
            memcpy(out, values + gather.picks[i] * width, width);
        else
            memset(out, 0, width);
    }
}

/* Returns the bytes or elements that the picked slots hold. */
static uint32_t gather_offsets(struct column *column, const struct column *source,
                               struct gather gather)
{
    uint32_t *offsets = column->offsets + gather.base;
    const uint32_t *from = source->offsets;
    uint32_t stored = source->count;
    uint32_t end = offsets[0];
    for (size_t i = 0; i < gather.count; i++) {
        uint32_t pick = gather.picks[i];
        if (pick < stored)
            end += from[pick + 1] - from[pick];
        offsets[i + 1] = end;
    }
    return end - offsets[0];
}

/* A short value is copied with what follows it, in one move; the next value overwrites that. */
static void gather_data(struct column *column, const struct column *source, struct gather gather)
{
    enum { SHORT_BYTES = 32 };
    uint32_t total = gather_offsets(column, source, gather);
    buffer_reserve(&column->data, (size_t)total + SHORT_BYTES);
    column->data.size += total;
    uint8_t *out = column->data.data;
    const uint32_t *offsets = column->offsets + gather.base;
    const uint32_t *starts = source->offsets;
    struct bytes in = buffer_bytes(&source->data);
    for (size_t i = 0; i < gather.count; i++) {
        uint32_t size = offsets[i + 1] - offsets[i];
        if (size == 0)
            continue;
        size_t start = starts[gather.picks[i]];
        if (size <= SHORT_BYTES && start + SHORT_BYTES <= in.size)
            memcpy(out + offsets[i], in.data + start, SHORT_BYTES);
        else
            memcpy(out + offsets[i], in.data + start, size);
    }
}

static void gather_elements(struct column *column, const struct column *source,
                            struct gather gather)
{
    uint32_t total = gather_offsets(column, source, gather);
    if (total == 0)
        return;
    uint32_t *picks = mem_resize(NULL, total, sizeof *picks);
    const uint32_t *offsets = column->offsets + gather.base;
    size_t count = 0;
    for (size_t i = 0; i < gather.count; i++)
        for (uint32_t j = 0; j < offsets[i + 1] - offsets[i]; j++)
            picks[count++] = source->offsets[gather.picks[i]] + j;
    gather_children(column, source, (struct gather){picks, count, offsets[0]});
    free(picks);
}

static void gather_column(struct column *column, const struct column *source, struct gather gather)
{
    if (source->count == 0)
        return;
    while (gather.count && is_null(source, gather.picks[gather.count - 1]))
        gather.count--;
    if (gather.count == 0)
        return;
    column_reserve(column, gather.base + gather.count);
    column_seek(column, gather.base);
    column->count += (uint32_t)gather.count;
    uint8_t *valid = column->valid + gather.base;
    const uint8_t *was_valid = source->null_count ? source->valid : NULL;
    uint32_t stored = source->count;
    uint32_t nulls = 0;
    for (size_t i = 0; i < gather.count; i++) {
        uint32_t pick = gather.picks[i];
        bool null = pick >= stored || (was_valid && !was_valid[pick]);
        valid[i] = !null;
        nulls += null;
    }
    column->null_count += nulls;

    if (has_data(column))
        gather_data(column, source, gather);
    else if (has_elements(column))
        gather_elements(column, source, gather);
    else if (column->width == 0)
        gather_children(column, source, gather);
    else if (column->width == 8)
        gather_values(column, source, gather, 8);
    else if (column->width == 4)
        gather_values(column, source, gather, 4);
    else
        gather_values(column, source, gather, column->width);
}

void rows_gather(struct rows *rows, const struct rows *source, const uint32_t *picks, size_t count)
{
    gather_children(&rows->root, &source->root, (struct gather){picks, count, rows->count});
    rows->count += (uint32_t)count;
}

/* SERIALIZED ROWS. These never outlive the process, so they have no version.
 *
 * The row count as a varint, then each top-level column:
 *
 *   varint  slots stored; if 0, nothing more for this column or its children
 *   varint  nulls among them
 *   bytes   `valid`, unless there are no nulls
 *   bytes   `values`, or `offsets` without the first
 *   bytes   `data`, for string and binary
 *           each child, in the same way */

static void serialize_children(const struct column *parent, struct buffer *out)
{
    for (size_t i = 0; i < parent->field->child_count; i++) {
        const struct column *column = &parent->children[i];
        buffer_varint(out, column->count);
        if (column->count == 0)
            continue;
        buffer_varint(out, column->null_count);
        if (column->null_count)
            buffer_append(out, column->valid, column->count);
        if (column->width)
            buffer_append(out, value_at(column, has_offsets(column)),
                          (size_t)column->count * column->width);
        buffer_append(out, column->data.data, column->data.size);
        serialize_children(column, out);
    }
}

void rows_serialize(const struct rows *rows, struct buffer *out)
{
    buffer_varint(out, rows->count);
    serialize_children(&rows->root, out);
}

static const uint8_t *take_checked(struct wire *wire, size_t size)
{
    const uint8_t *start = wire_take(wire, size);
    assert(start);
    return start;
}

static void deserialize_offsets(struct column *column, uint32_t base, struct wire *wire)
{
    size_t count = column->count - base;
    const uint8_t *stored = take_checked(wire, count * sizeof(uint32_t));
    uint32_t *offsets = column->offsets + base;
    uint32_t start = offsets[0];
    for (size_t i = 0; i < count; i++)
        offsets[i + 1] = start + load_le32(stored + i * sizeof(uint32_t));
    if (has_data(column))
        buffer_append(&column->data, take_checked(wire, offsets[count] - start),
                      offsets[count] - start);
}

static void deserialize_children(struct column *parent, uint32_t base, struct wire *wire)
{
    for (size_t i = 0; i < parent->field->child_count; i++) {
        struct column *column = &parent->children[i];
        size_t count = wire_varint(wire);
        if (count == 0)
            continue;
        uint32_t nulls = (uint32_t)wire_varint(wire);
        column_reserve(column, base + count);
        column_seek(column, base);
        column->count += (uint32_t)count;
        column->null_count += nulls;
        if (nulls)
            memcpy(column->valid + base, take_checked(wire, count), count);
        else
            memset(column->valid + base, 1, count);
        size_t size = count * column->width;
        if (has_offsets(column))
            deserialize_offsets(column, base, wire);
        else if (size)
            memcpy(value_at(column, base), take_checked(wire, size), size);
        deserialize_children(column, child_slot(column, base), wire);
    }
}

void rows_deserialize(struct rows *rows, struct bytes bytes)
{
    struct wire wire = wire_make(bytes);
    uint32_t count = (uint32_t)wire_varint(&wire);
    deserialize_children(&rows->root, rows->count, &wire);
    assert(!wire.failed && wire.left == 0);
    rows->count += count;
}
