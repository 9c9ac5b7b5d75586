#include "jobs/chunk.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/memory.h"

enum { ROW_BYTES_MAX = 1 << 30 };

/* Rows of a vector, which go to a column's slots from 0. */
struct selection {
    const uint32_t *picks; /* NULL for the first `count` */
    uint32_t count;
    const uint8_t *above; /* for each, whether the struct around it is there; or NULL if all are */
};

struct conversion {
    size_t bytes_left;
    struct error *err;
};

static inline uint32_t row_at(struct selection selection, uint32_t slot)
{
    return selection.picks ? selection.picks[slot] : slot;
}

static bool spend(struct conversion *conversion, size_t bytes)
{
    if (bytes > conversion->bytes_left)
        return error_set(conversion->err, ERROR_LIMIT, "a row takes more than a GiB");
    conversion->bytes_left -= bytes;
    return true;
}

static bool has_any(const uint64_t *validity, struct selection selection)
{
    uint64_t any = !validity;
    for (uint32_t word = 0; !any && word <= row_at(selection, selection.count - 1) / 64; word++)
        any = validity[word];
    return any;
}

static void put_validity(struct column *column, const uint64_t *validity,
                         struct selection selection)
{
    uint8_t *valid = column->valid;
    column->null_count = 0;
    if (!validity && !selection.above) {
        memset(valid, 1, selection.count);
        return;
    }
    uint32_t present = 0;
    for (uint32_t slot = 0; slot < selection.count; slot++) {
        valid[slot] = !duck_is_null(validity, row_at(selection, slot)) &&
                      (!selection.above || selection.above[slot]);
        present += valid[slot];
    }
    column->null_count = selection.count - present;
}

/* Inlined, so that a constant `width` makes each copy one move. */
static inline __attribute__((always_inline)) void
put_plain(struct column *column, const uint8_t *data, struct selection selection, size_t width)
{
    uint8_t *values = column->values;
    const uint8_t *valid = column->valid;
    if (!selection.picks && column->null_count == 0) {
        memcpy(values, data, selection.count * width);
        return;
    }
    for (uint32_t slot = 0; slot < selection.count; slot++)
        if (valid[slot])
            memcpy(values + slot * width, data + row_at(selection, slot) * width, width);
}

static int128 read_decimal(const void *data, idx_t row, uint8_t precision)
{
    if (precision <= DIGITS_IN_16_BITS)
        return ((const int16_t *)data)[row];
    if (precision <= DIGITS_IN_32_BITS)
        return ((const int32_t *)data)[row];
    if (precision <= DIGITS_IN_64_BITS)
        return ((const int64_t *)data)[row];
    const duckdb_hugeint *wide = (const duckdb_hugeint *)data + row;
    return (int128)((uint128)(uint64_t)wide->upper << 64 | wide->lower);
}

static void put_decimals(struct column *column, const void *data, struct selection selection)
{
    uint8_t precision = column->field->type.precision;
    for (uint32_t slot = 0; slot < selection.count; slot++)
        if (column->valid[slot])
            ((int128 *)column->values)[slot] =
                read_decimal(data, row_at(selection, slot), precision);
}

/* DuckDB flips the top bit, so that UUIDs sort as signed numbers. */
static void put_uuids(struct column *column, const duckdb_hugeint *data, struct selection selection)
{
    for (uint32_t slot = 0; slot < selection.count; slot++) {
        if (!column->valid[slot])
            continue;
        const duckdb_hugeint *number = &data[row_at(selection, slot)];
        uint8_t *uuid = (uint8_t *)column->values + (size_t)slot * UUID_BYTES;
        store_be64(uuid, (uint64_t)number->upper ^ (uint64_t)1 << 63);
        store_be64(uuid + 8, number->lower);
    }
}

static bool put_fixed(struct column *column, const void *data, struct selection selection,
                      struct error *err)
{
    for (uint32_t slot = 0; slot < selection.count; slot++) {
        if (!column->valid[slot])
            continue;
        struct bytes value = duck_bytes(data, row_at(selection, slot));
        if (value.size != column->width)
            return error_set(err, ERROR_INVALID, "\"%s\" is fixed[%u], and a value has %zu bytes",
                             column->field->name, column->width, value.size);
        memcpy((uint8_t *)column->values + (size_t)slot * column->width, value.data, value.size);
    }
    return true;
}

static bool put_texts(struct column *column, const duckdb_string_t *texts,
                      struct selection selection, struct conversion *conversion)
{
    uint32_t *offsets = column->offsets;
    const uint8_t *valid = column->valid;
    size_t total = 0;
    for (uint32_t slot = 0; slot < selection.count; slot++) {
        total += valid[slot] ? texts[row_at(selection, slot)].value.inlined.length : 0;
        offsets[slot + 1] = (uint32_t)total;
    }
    TRY(spend(conversion, total));
    uint8_t *data = buffer_extend(&column->data, total);
    for (uint32_t slot = 0; slot < selection.count; slot++) {
        const duckdb_string_t *text = &texts[row_at(selection, slot)];
        uint32_t size = offsets[slot + 1] - offsets[slot];
        /* A short one is copied whole: the next overwrites the rest, or the slack takes it. */
        if (size <= sizeof text->value.inlined.inlined)
            memcpy(data + offsets[slot], text->value.inlined.inlined,
                   sizeof text->value.inlined.inlined);
        else
            memcpy(data + offsets[slot], text->value.pointer.ptr, size);
    }
    return true;
}

static bool put_column(struct column *column, duckdb_vector vector, struct selection selection,
                       struct conversion *conversion);

static bool put_members(struct column *column, duckdb_vector vector, struct selection selection,
                        struct conversion *conversion)
{
    for (size_t i = 0; i < column->field->child_count; i++)
        TRY(put_column(&column->children[i], duck.struct_vector_get_child(vector, i), selection,
                       conversion));
    return true;
}

static bool put_elements(struct column *column, duckdb_vector vector, struct selection selection,
                         struct conversion *conversion)
{
    const duckdb_list_entry *entries = duck.vector_get_data(vector);
    uint32_t *offsets = column->offsets;
    size_t total = 0;
    for (uint32_t slot = 0; slot < selection.count; slot++) {
        total += column->valid[slot] ? entries[row_at(selection, slot)].length : 0;
        offsets[slot + 1] = (uint32_t)total;
    }
    TRY(spend(conversion, total * sizeof(uint32_t)));
    if (total == 0)
        return true;
    uint32_t *picks = mem_resize(NULL, total, sizeof *picks);
    for (uint32_t slot = 0; slot < selection.count; slot++)
        for (uint32_t at = offsets[slot]; at < offsets[slot + 1]; at++)
            picks[at] = (uint32_t)entries[row_at(selection, slot)].offset + at - offsets[slot];
    struct selection inner = {picks, (uint32_t)total, NULL};
    duckdb_vector elements = duck.list_vector_get_child(vector);
    bool ok = column->field->type.id == TYPE_MAP
                  ? put_members(column, elements, inner, conversion)
                  : put_column(&column->children[0], elements, inner, conversion);
    free(picks);
    return ok;
}

static bool put_column(struct column *column, duckdb_vector vector, struct selection selection,
                       struct conversion *conversion)
{
    TRY(spend(conversion, (size_t)selection.count * (1 + column->width)));
    column_seek(column, selection.count);
    put_validity(column, duck.vector_get_validity(vector), selection);
    if (column->null_count == selection.count) {
        column_truncate(column, 0);
        return true;
    }
    const void *data = duck.vector_get_data(vector);
    switch (column->field->type.id) {
    case TYPE_STRUCT:
        selection.above = column->null_count ? column->valid : NULL;
        return put_members(column, vector, selection, conversion);
    case TYPE_LIST:
    case TYPE_MAP:
        return put_elements(column, vector, selection, conversion);
    case TYPE_STRING:
    case TYPE_BINARY:
        return put_texts(column, data, selection, conversion);
    case TYPE_FIXED:
        return put_fixed(column, data, selection, conversion->err);
    case TYPE_DECIMAL:
        put_decimals(column, data, selection);
        break;
    case TYPE_UUID:
        put_uuids(column, data, selection);
        break;
    case TYPE_BOOLEAN:
        put_plain(column, data, selection, sizeof(bool));
        break;
    case TYPE_INT:
    case TYPE_DATE:
    case TYPE_FLOAT:
        put_plain(column, data, selection, sizeof(int32_t));
        break;
    default:
        put_plain(column, data, selection, sizeof(int64_t));
    }
    return true;
}

static bool put_rows(const struct chunk_part *part, struct selection selection, size_t bytes_max,
                     struct rows *rows, struct error *err)
{
    struct conversion conversion = {selection.count > 1 ? bytes_max : ROW_BYTES_MAX, err};
    rows_truncate(rows, 0);
    for (size_t i = 0; selection.count > 0 && i < part->column_count; i++) {
        duckdb_vector vector = duck.data_chunk_get_vector(part->chunk, i);
        struct column *column = &rows->root.children[part->columns ? part->columns[i] : i];
        if (has_any(duck.vector_get_validity(vector), selection))
            TRY(put_column(column, vector, selection, &conversion));
    }
    rows->count = selection.count;
    return true;
}

bool chunk_to_rows(const struct chunk_part *part, size_t bytes_max, struct rows *rows,
                   struct error *err)
{
    size_t count = part->count;
    bool are_first = !part->picks || count == 0 || part->picks[count - 1] == count - 1;
    struct selection selection = {are_first ? NULL : part->picks, (uint32_t)count, NULL};
    for (; !put_rows(part, selection, MIN(bytes_max, ROW_BYTES_MAX), rows, err);
         selection.count /= 2)
        TRY(err->code == ERROR_LIMIT && selection.count > 1);
    return true;
}
