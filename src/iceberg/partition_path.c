/* The folder of a partition. It is for people: engines take the values from manifests. */
#include <ctype.h>
#include <inttypes.h>

#include "base/io.h"
#include "iceberg/calendar.h"
#include "iceberg/partition.h"

enum { FOLDER_NAME_BYTES_MAX = 128, ESCAPE_BYTES = 3 };

static void format_date(int64_t days, struct buffer *out)
{
    struct civil_date date = civil_date_of(days);
    buffer_printf(out, "%04" PRId64 "-%02d-%02d", date.year, date.month, date.day);
}

static void format_time(int64_t micros, struct buffer *out)
{
    int seconds = (int)(micros / MICROS_PER_SECOND);
    buffer_printf(out, "%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (micros % MICROS_PER_SECOND)
        buffer_printf(out, ".%06" PRId64, micros % MICROS_PER_SECOND);
}

static void format_decimal(int128 unscaled, size_t scale, struct buffer *out)
{
    uint8_t digits[DECIMAL_PRECISION_MAX + 2];
    size_t count = 0;
    uint128 rest = unscaled < 0 ? -(uint128)unscaled : (uint128)unscaled;
    for (; rest || count <= scale; rest /= 10)
        digits[count++] = (uint8_t)('0' + rest % 10);
    buffer_text(out, unscaled < 0 ? "-" : "");
    while (count > 0) {
        buffer_text(out, count == scale ? "." : "");
        buffer_byte(out, digits[--count]);
    }
}

static void format_value(struct type type, struct value value, struct buffer *out)
{
    char uuid[UUID_TEXT_BYTES];
    switch (type.id) {
    case TYPE_BOOLEAN:
        buffer_text(out, value.integer ? "true" : "false");
        break;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        buffer_printf(out, "%.*g", type.id == TYPE_FLOAT ? 7 : 15, value.real);
        break;
    case TYPE_DECIMAL:
        format_decimal(value.unscaled, type.scale, out);
        break;
    case TYPE_DATE:
        format_date(value.integer, out);
        break;
    case TYPE_TIME:
        format_time(value.integer, out);
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        format_date(floor_divide(value.integer, MICROS_PER_DAY), out);
        buffer_byte(out, 'T');
        format_time(floor_remainder(value.integer, MICROS_PER_DAY), out);
        buffer_text(out, type.id == TYPE_TIMESTAMPTZ ? "Z" : "");
        break;
    case TYPE_STRING:
        buffer_append(out, value.bytes.data, value.bytes.size);
        break;
    case TYPE_UUID:
        uuid_format(value.bytes.data, uuid);
        buffer_text(out, uuid);
        break;
    case TYPE_FIXED:
    case TYPE_BINARY:
        for (size_t i = 0; i < value.bytes.size && i < FOLDER_NAME_BYTES_MAX; i++)
            buffer_printf(out, "%02x", value.bytes.data[i]);
        break;
    default:
        buffer_printf(out, "%" PRId64, value.integer);
    }
}

static void format_field(const struct partition_field *field, struct value value,
                         struct buffer *out)
{
    if (value.is_null) {
        buffer_text(out, "null");
    } else if (field->transform.id == TRANSFORM_YEAR) {
        buffer_printf(out, "%04" PRId64, EPOCH_YEAR + value.integer);
    } else if (field->transform.id == TRANSFORM_MONTH) {
        buffer_printf(out, "%04" PRId64 "-%02" PRId64, EPOCH_YEAR + floor_divide(value.integer, 12),
                      floor_remainder(value.integer, 12) + 1);
    } else if (field->transform.id == TRANSFORM_HOUR) {
        format_date(floor_divide(value.integer, 24), out);
        buffer_printf(out, "-%02" PRId64, floor_remainder(value.integer, 24));
    } else {
        format_value(field->type, value, out);
    }
}

/* Appends as much of `text` as keeps `out` within `end` bytes. */
static void append_escaped(struct bytes text, size_t end, struct buffer *out)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        bool is_safe = byte < 0x80 && (isalnum(byte) || byte == '-' || byte == '_' || byte == '.');
        if (out->size + (is_safe ? 1 : ESCAPE_BYTES) > end)
            return;
        buffer_printf(out, is_safe ? "%c" : "%%%02X", byte);
    }
}

void partition_key_path(const struct partition_spec *spec, struct bytes key, struct buffer *out)
{
    struct value values[PARTITION_FIELDS_MAX];
    struct buffer text = {0};
    partition_key_values(spec, key, values);
    for (size_t i = 0; i < spec->count; i++) {
        size_t room = PARTITION_PATH_BYTES_MAX / spec->count - 1;
        if (room > FOLDER_NAME_BYTES_MAX)
            room = FOLDER_NAME_BYTES_MAX;
        buffer_text(out, i ? "/" : "");
        size_t start = out->size;
        append_escaped(bytes_of(spec->fields[i].name), start + room / 2, out);
        buffer_byte(out, '=');
        text.size = 0;
        format_field(&spec->fields[i], values[i], &text);
        append_escaped(buffer_bytes(&text), start + room, out);
    }
    buffer_free(&text);
}
