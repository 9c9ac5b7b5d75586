#include "sql/postgres/literal.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/utf8.h"
#include "base/wire.h"
#include "sql/postgres/numeric.h"
#include "sql/text.h"

static bool refuse(const struct pg_type *type, struct error *err)
{
    return error_set(err, ERROR_INVALID, "the value is no valid %s", type->sql_name);
}

static bool write_string(struct bytes text, struct buffer *out, struct error *err)
{
    if (memchr(text.data, '\0', text.size) || !utf8_valid(text)) {
        error_set(err, ERROR_INVALID, "the text has a NUL, or is not UTF-8");
        return error_hint(err, "Send such bytes as a bytea.");
    }
    buffer_byte(out, '\'');
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\'')
            buffer_byte(out, '\'');
        buffer_byte(out, text.data[i]);
    }
    buffer_byte(out, '\'');
    return true;
}

static void write_blob(struct bytes data, struct buffer *out)
{
    buffer_text(out, "from_base64('");
    buffer_base64(out, data);
    buffer_text(out, "')");
}

/* ---- From text ---- */

/* DuckDB gives a bare number the precision that holds it, where a cast would round. */
static bool is_plain_number(struct bytes text)
{
    size_t points = 0;
    size_t digits = 0;
    for (size_t i = text.size > 0 && text.data[0] == '-'; i < text.size; i++) {
        TRY(text.data[i] == '.' || isdigit(text.data[i]));
        points += text.data[i] == '.';
        digits += text.data[i] != '.';
    }
    return digits > 0 && points <= 1;
}

static bool write_text(const struct pg_type *type, struct bytes text, struct buffer *out,
                       struct error *err)
{
    enum pg_kind kind = type ? type->kind : PG_TEXT;
    if (kind == PG_NUMERIC && is_plain_number(text)) {
        buffer_append(out, text.data, text.size);
        buffer_text(out, memchr(text.data, '.', text.size) ? "" : ".");
        return true;
    }
    if (kind == PG_BYTEA && text.size >= 2 && memcmp(text.data, "\\x", 2) == 0) {
        buffer_text(out, "unhex(");
        TRY(write_string(bytes_make(text.data + 2, text.size - 2), out, err));
        buffer_text(out, ")");
        return true;
    }
    TRY(write_string(text, out, err));
    if (kind != PG_TEXT)
        buffer_printf(out, "::%s", kind == PG_NUMERIC ? "DOUBLE" : type->duck);
    return true;
}

static void skip_spaces(struct wire *wire)
{
    while (wire->left > 0 && isspace(*wire->next))
        wire_u8(wire);
}

/* Reads up to the comma or brace after an element. False for NULL. */
static bool read_element(struct wire *wire, struct buffer *out)
{
    skip_spaces(wire);
    bool is_quoted = wire->left > 0 && *wire->next == '"';
    wire_take(wire, is_quoted);
    while (wire->left > 0 && !strchr(is_quoted ? "\"" : ",{}", *wire->next)) {
        uint8_t byte = wire_u8(wire);
        buffer_byte(out, byte == '\\' ? wire_u8(wire) : byte);
    }
    wire_take(wire, is_quoted);
    skip_spaces(wire);
    while (!is_quoted && out->size > 0 && isspace(out->data[out->size - 1]))
        out->size--;
    return strcasecmp(buffer_string(out), "null") != 0 || is_quoted;
}

/* Gives an empty list its type. */
static void end_list(const struct pg_type *element, struct buffer *out)
{
    bool is_empty = out->data[out->size - 1] == '[';
    buffer_byte(out, ']');
    if (element && is_empty)
        buffer_printf(out, "::%s[]", element->duck);
}

bool literal_write_array(const struct pg_type *element, struct bytes text, struct buffer *out,
                         struct error *err)
{
    struct wire wire = wire_make(text);
    struct buffer value = {0};
    bool ok = true;
    uint8_t mark = wire_u8(&wire) == '{' ? ',' : '\0';
    if (mark && wire.left == 1)
        mark = wire_u8(&wire);
    buffer_byte(out, '[');
    while (ok && mark == ',') {
        value.size = 0;
        if (read_element(&wire, &value))
            ok = write_text(element, buffer_bytes(&value), out, err);
        else
            buffer_text(out, "NULL");
        mark = wire_u8(&wire);
        buffer_text(out, mark == ',' ? ", " : "");
    }
    buffer_free(&value);
    end_list(element, out);
    return ok && ((mark == '}' && wire.left == 0) ||
                  error_set(err, ERROR_INVALID, "the value is no array of one dimension"));
}

/* ---- From binary ---- */

static int64_t read_integer(const struct pg_type *type, struct bytes data)
{
    if (data.size == 4 && strcmp(type->name, "oid") == 0)
        return load_be32(data.data);
    return data.size == 2   ? (int16_t)load_be16(data.data)
           : data.size == 4 ? (int32_t)load_be32(data.data)
                            : (int64_t)load_be64(data.data);
}

static double read_float(struct bytes data)
{
    union {
        uint32_t bits;
        float value;
    } single = {load_be32(data.data)};
    union {
        uint64_t bits;
        double value;
    } twice = {data.size == 8 ? load_be64(data.data) : 0};
    return data.size == 8 ? twice.value : single.value;
}

static void write_moment(const struct pg_type *type, int64_t value, struct buffer *out)
{
    int64_t most = type->size == 4 ? INT32_MAX : INT64_MAX;
    if (value == most || value == -most - 1)
        buffer_printf(out, "'%sinfinity'::%s", value < 0 ? "-" : "", type->duck);
    else if (type->kind == PG_DATE)
        buffer_printf(out, "DATE '2000-01-01' + %" PRId64, value);
    else
        buffer_printf(out, "make_%s(%" PRId64 " + %lld)", type->name, value, PG_EPOCH_US);
}

static bool write_numeric(const struct pg_type *type, struct bytes data, struct buffer *out,
                          struct error *err)
{
    struct buffer text = {0};
    bool ok = numeric_decode(data, &text) ? write_text(type, buffer_bytes(&text), out, err)
                                          : refuse(type, err);
    buffer_free(&text);
    return ok;
}

static bool write_binary(const struct pg_type *type, struct bytes data, struct buffer *out,
                         struct error *err)
{
    if (type->kind != PG_TEXT && type->size > 0 && data.size != (size_t)type->size)
        return refuse(type, err);
    switch (type->kind) {
    case PG_JSONB: /* starts with its version */
        return data.size > 0 && data.data[0] == 1
                   ? write_text(type, bytes_make(data.data + 1, data.size - 1), out, err)
                   : refuse(type, err);
    case PG_TEXT:
    case PG_JSON:
        return write_text(type, data, out, err);
    case PG_NUMERIC:
        return write_numeric(type, data, out, err);
    case PG_BOOL:
        buffer_text(out, data.data[0] ? "true" : "false");
        break;
    case PG_INTEGER:
        buffer_printf(out, "'%" PRId64 "'::%s", read_integer(type, data), type->duck);
        break;
    case PG_FLOAT:
        buffer_printf(out, "'%.17g'::%s", read_float(data), type->duck);
        break;
    case PG_BYTEA:
        write_blob(data, out);
        break;
    case PG_DATE:
    case PG_TIMESTAMP:
    case PG_TIMESTAMPTZ:
        write_moment(type, read_integer(type, data), out);
        break;
    case PG_TIME:
        buffer_printf(out, "TIME '00:00' + to_microseconds(%" PRId64 ")", read_integer(type, data));
        break;
    case PG_INTERVAL:
        buffer_printf(out, "to_microseconds(%" PRId64 ") + to_days(%d) + to_months(%d)",
                      (int64_t)load_be64(data.data), (int32_t)load_be32(data.data + 8),
                      (int32_t)load_be32(data.data + 12));
        break;
    case PG_UUID:
        buffer_printf(out, "'%016" PRIx64 "%016" PRIx64 "'::UUID", load_be64(data.data),
                      load_be64(data.data + 8));
        break;
    }
    return true;
}

static bool write_binary_array(const struct pg_type *element, struct bytes data, struct buffer *out,
                               struct error *err)
{
    struct wire wire = wire_make(data);
    uint32_t dimensions = wire_be32(&wire);
    wire_take(&wire, 8); /* whether it has nulls, and the elements' type */
    uint32_t count = dimensions ? wire_be32(&wire) : 0;
    wire_take(&wire, dimensions ? 4 : 0); /* its first index */
    buffer_byte(out, '[');
    for (uint32_t i = 0; i < count && dimensions == 1 && !wire.failed; i++) {
        uint32_t size = wire_be32(&wire);
        struct bytes value = size == UINT32_MAX ? (struct bytes){0} : wire_bytes(&wire, size);
        buffer_text(out, i ? ", " : "");
        TRY(literal_write((struct pg_typing){.type = element}, value, true, out, err));
        /* A numeric of 8 bytes can have 2,000 digits. */
        if (out->size > PG_BOUND_BYTES_MAX)
            return error_set(err, ERROR_LIMIT, "as SQL the array is longer than %d MiB",
                             PG_BOUND_BYTES_MAX >> 20);
    }
    end_list(element, out);
    return (dimensions <= 1 && !wire.failed && wire.left == 0) ||
           error_set(err, ERROR_INVALID, "the value is no array of one dimension");
}

bool literal_write(struct pg_typing typing, struct bytes value, bool is_binary, struct buffer *out,
                   struct error *err)
{
    if (!value.data) {
        buffer_text(out, "NULL");
        if (typing.type)
            buffer_printf(out, "::%s%s", typing.type->duck, typing.is_array ? "[]" : "");
        return true;
    }
    if (!is_binary)
        return typing.is_array ? literal_write_array(typing.type, value, out, err)
                               : write_text(typing.type, value, out, err);
    if (!typing.type) {
        error_set(err, ERROR_UNSUPPORTED, "the value is binary, and of a type that tarn lacks");
        return error_hint(err, "Send it as text.");
    }
    return typing.is_array ? write_binary_array(typing.type, value, out, err)
                           : write_binary(typing.type, value, out, err);
}

/* ---- In a query ---- */

/* The N of a $N at `text`, or 0. */
static size_t read_number(const char *text, const char **end)
{
    *end = text_token_end(text);
    if (text[0] != '$' || !isdigit((unsigned char)text[1]))
        return 0;
    *end = text + 1 + strspn(text + 1, "0123456789");
    return strtoull(text + 1, NULL, 10);
}

size_t parameters_count(const char *query)
{
    size_t most = 0;
    while (*query) {
        size_t number = read_number(query, &query);
        most = number > most ? number : most;
    }
    return most;
}

void parameters_read_casts(const char *query, struct pg_typing *typings, size_t count)
{
    while (*query) {
        size_t number = read_number(query, &query);
        if (number >= 1 && number <= count && !typings[number - 1].type &&
            strncmp(query, "::", 2) == 0)
            typings[number - 1] = pg_typing_of_cast(query + 2);
    }
}

void parameters_fill(const char *query, const char *const *constants, size_t count, size_t size_max,
                     struct buffer *out)
{
    for (const char *end = NULL; *query && out->size <= size_max; query = end) {
        size_t number = read_number(query, &end);
        if (number >= 1 && number <= count)
            buffer_printf(out, "(%s)", constants[number - 1]);
        else
            buffer_append(out, query, (size_t)(end - query));
    }
}
