#include "sql/postgres/value.h"

#include <ctype.h>
#include <strings.h>

#include "sql/postgres/message.h"
#include "sql/postgres/numeric.h"

/* Whether DuckDB hands it over as it holds it. It spells all others. */
static bool is_native(const struct pg_value *value)
{
    enum pg_kind kind = value->typing.type->kind;
    return kind == PG_BOOL || kind == PG_BYTEA ||
           (value->is_binary && kind != PG_NUMERIC && kind != PG_UUID && kind != PG_TEXT);
}

void pg_value_cast(const struct pg_value *value, struct buffer *sql)
{
    const struct pg_type *type = value->typing.type;
    const char *array = value->typing.is_array ? "[]" : "";
    if (type->kind == PG_JSON) {
        buffer_printf(sql, "::%s", shape_text_type(value->shape));
        return;
    }
    if (is_native(value) || type->kind == PG_TIMESTAMP)
        buffer_printf(sql, "::%s%s", type->duck, array);
    if (!is_native(value))
        buffer_printf(sql, "::VARCHAR%s", array);
}

void pg_value_load(struct pg_value *value, duckdb_vector vector)
{
    if (value->typing.type->kind == PG_JSON)
        shape_load(value->shape, vector);
    for (int depth = 0; depth <= value->typing.is_array; depth++) {
        vector = depth ? duck.list_vector_get_child(vector) : vector;
        value->data[depth] = duck.vector_get_data(vector);
        value->validity[depth] = duck.vector_get_validity(vector);
    }
}

/* ---- As text ---- */

static void write_hex(struct bytes data, struct buffer *out)
{
    static const char digits[] = "0123456789abcdef";
    buffer_text(out, "\\x");
    for (size_t i = 0; i < data.size; i++) {
        buffer_byte(out, digits[data.data[i] >> 4]);
        buffer_byte(out, digits[data.data[i] & 15]);
    }
}

/* From "0044-03-15 (BC) 12:00:00" to "0044-03-15 12:00:00 BC". */
static void write_moment_text(struct bytes text, struct buffer *out)
{
    static const char era[] = " (BC)";
    const uint8_t *at = memmem(text.data, text.size, era, strlen(era));
    size_t head = at ? (size_t)(at - text.data) : text.size;
    buffer_append(out, text.data, head);
    if (at) {
        buffer_append(out, at + strlen(era), text.size - head - strlen(era));
        buffer_text(out, " BC");
    }
}

static void write_text(enum pg_kind kind, const void *data, idx_t row, struct buffer *out)
{
    if (kind == PG_BOOL) {
        buffer_byte(out, ((const bool *)data)[row] ? 't' : 'f');
        return;
    }
    struct bytes text = duck_bytes(data, row);
    if (kind == PG_BYTEA)
        write_hex(text, out);
    else if (kind == PG_DATE || kind == PG_TIMESTAMP || kind == PG_TIMESTAMPTZ)
        write_moment_text(text, out);
    else if (kind == PG_NUMERIC)
        shape_format_number(text, out);
    else if (kind == PG_FLOAT && !isdigit(text.data[text.size - 1]))
        buffer_text(out, shape_name_real(text));
    else
        buffer_append(out, text.data, text.size);
}

/* Puts the array's element that starts at `start` in quotes, if it needs them. */
static void quote_element(struct buffer *out, size_t start)
{
    size_t size = out->size - start;
    const char *text = buffer_string(out) + start;
    if (size > 0 && strcspn(text, "{},\"\\ \t\r\n\v\f") == size && strcasecmp(text, "null") != 0)
        return;
    struct buffer plain = {0};
    buffer_append(&plain, text, size);
    out->size = start;
    buffer_byte(out, '"');
    for (size_t i = 0; i < plain.size; i++) {
        if (plain.data[i] == '"' || plain.data[i] == '\\')
            buffer_byte(out, '\\');
        buffer_byte(out, plain.data[i]);
    }
    buffer_byte(out, '"');
    buffer_free(&plain);
}

static void write_text_array(const struct pg_value *value, duckdb_list_entry list,
                             struct buffer *out)
{
    buffer_byte(out, '{');
    for (idx_t row = list.offset; row < list.offset + list.length; row++) {
        buffer_text(out, row > list.offset ? "," : "");
        size_t start = out->size;
        if (duck_is_null(value->validity[1], row)) {
            buffer_text(out, "NULL");
            continue;
        }
        write_text(value->typing.type->kind, value->data[1], row, out);
        quote_element(out, start);
    }
    buffer_byte(out, '}');
}

/* ---- In binary ---- */

static void write_swapped(const void *value, size_t size, struct buffer *out)
{
    uint8_t *to = buffer_extend(out, size);
    for (size_t i = 0; i < size; i++)
        to[i] = ((const uint8_t *)value)[size - 1 - i];
}

/* DuckDB's infinities are `most` and its negative. */
static int64_t rebase(int64_t value, int64_t epoch, int64_t most)
{
    return value == most ? most : value <= epoch - most ? -most - 1 : value - epoch;
}

static void write_uuid(struct bytes text, struct buffer *out)
{
    unsigned byte = 1;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t digit = text.data[i];
        if (digit != '-')
            byte = byte << 4 | (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
        if (byte > UINT8_MAX) {
            buffer_byte(out, (uint8_t)byte);
            byte = 1;
        }
    }
}

static void write_binary(const struct pg_type *type, const void *data, idx_t row,
                         struct buffer *out)
{
    if (type->kind == PG_NUMERIC) {
        numeric_encode(duck_bytes(data, row), out);
    } else if (type->kind == PG_UUID) {
        write_uuid(duck_bytes(data, row), out);
    } else if (type->kind == PG_DATE) {
        pg_put32(out, rebase(((const int32_t *)data)[row], PG_EPOCH_DAYS, INT32_MAX));
    } else if (type->kind == PG_TIMESTAMP || type->kind == PG_TIMESTAMPTZ) {
        store_be64(buffer_extend(out, 8),
                   (uint64_t)rebase(((const int64_t *)data)[row], PG_EPOCH_US, INT64_MAX));
    } else if (type->kind == PG_INTERVAL) {
        const duckdb_interval *interval = (const duckdb_interval *)data + row;
        store_be64(buffer_extend(out, 8), (uint64_t)interval->micros);
        pg_put32(out, interval->days);
        pg_put32(out, interval->months);
    } else if (type->size > 0) {
        write_swapped((const uint8_t *)data + row * (size_t)type->size, (size_t)type->size, out);
    } else {
        struct bytes bytes = duck_bytes(data, row);
        buffer_append(out, bytes.data, bytes.size);
    }
}

/* ---- Either ---- */

static void write_sized(const struct pg_value *value, int depth, idx_t row, struct buffer *out);

static void write_binary_array(const struct pg_value *value, duckdb_list_entry list,
                               struct buffer *out)
{
    bool has_nulls = false;
    for (idx_t i = 0; i < list.length; i++)
        has_nulls |= duck_is_null(value->validity[1], list.offset + i);
    pg_put32(out, list.length > 0);
    pg_put32(out, has_nulls);
    pg_put32(out, value->typing.type->oid);
    if (list.length > 0) {
        pg_put32(out, (int64_t)list.length);
        pg_put32(out, 1);
    }
    for (idx_t i = 0; i < list.length; i++)
        write_sized(value, 1, list.offset + i, out);
}

static void write_sized(const struct pg_value *value, int depth, idx_t row, struct buffer *out)
{
    const struct pg_type *type = value->typing.type;
    const void *data = value->data[depth];
    pg_put32(out, -1);
    size_t start = out->size;
    if (duck_is_null(value->validity[depth], row))
        return;
    if (type->kind == PG_JSON)
        shape_format(value->shape, row, out);
    else if (depth < value->typing.is_array && value->is_binary)
        write_binary_array(value, ((const duckdb_list_entry *)data)[row], out);
    else if (depth < value->typing.is_array)
        write_text_array(value, ((const duckdb_list_entry *)data)[row], out);
    else if (value->is_binary)
        write_binary(type, data, row, out);
    else
        write_text(type->kind, data, row, out);
    store_be32(out->data + start - 4, (uint32_t)(out->size - start));
}

void pg_value_write(const struct pg_value *value, idx_t row, struct buffer *out)
{
    write_sized(value, 0, row, out);
}
