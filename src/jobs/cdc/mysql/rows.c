#include "jobs/cdc/mysql/rows.h"

#include <stdlib.h>

#include "formats/moment.h"
#include "jobs/cdc/mysql/binary_json.h"
#include "jobs/cdc/mysql/charset.h"
#include "jobs/cdc/mysql/inflate.h"
#include "jobs/cdc/mysql/scalars.h"

enum { FLAG_ENDS_STATEMENT = 1, YEAR_ZERO = 1900, TEXT_KEPT_BYTES_MAX = 1 << 20 };

enum cdc_event_kind binlog_rows_kind(uint8_t event_type)
{
    switch (event_type) {
    case BINLOG_INSERT:
    case BINLOG_INSERT_V1:
    case BINLOG_COMPRESSED_INSERT_V1:
        return CDC_INSERT;
    case BINLOG_UPDATE:
    case BINLOG_UPDATE_V1:
    case BINLOG_COMPRESSED_UPDATE_V1:
    case BINLOG_PARTIAL_UPDATE:
        return CDC_UPDATE;
    case BINLOG_DELETE:
    case BINLOG_DELETE_V1:
    case BINLOG_COMPRESSED_DELETE_V1:
        return CDC_DELETE;
    default:
        return CDC_IDLE;
    }
}

bool binlog_rows_peek(const struct binlog_event *event, struct binlog_rows *out, struct error *err)
{
    out->images = wire_make(event->body);
    out->table_id = binlog_le(&out->images, 6);
    out->ends_statement = wire_le16(&out->images) & FLAG_ENDS_STATEMENT;
    return !out->images.failed || binlog_malformed("a row event", err);
}

static bool read_all_set(struct wire *wire, size_t count)
{
    bool all = true;
    for (size_t i = 0; i < count; i += 8) {
        unsigned mask = count - i < 8 ? (1U << (count - i)) - 1 : 0xff;
        all &= (wire_u8(wire) & mask) == mask;
    }
    return all;
}

bool binlog_rows_parse(const struct binlog_event *event, struct buffer *plain,
                       struct binlog_rows *out, struct error *err)
{
    TRY(binlog_rows_peek(event, out, err));
    struct wire *wire = &out->images;
    bool is_compressed = event->type >= BINLOG_COMPRESSED_INSERT_V1;
    if (event->type >= BINLOG_INSERT && !is_compressed)
        wire_take(wire, (size_t)wire_le16(wire) - 2); /* extra data, whose size counts itself */
    out->column_count = binlog_packed(wire);
    if (out->column_count > BINLOG_COLUMNS_MAX)
        return binlog_malformed("a row event", err);
    out->is_whole = read_all_set(wire, out->column_count) && event->type != BINLOG_PARTIAL_UPDATE;
    if (binlog_rows_kind(event->type) == CDC_UPDATE)
        out->is_whole &= read_all_set(wire, out->column_count);
    if (wire->failed)
        return binlog_malformed("a row event", err);
    if (is_compressed) {
        TRY(binlog_inflate(binlog_rest(wire), plain, err));
        *wire = wire_make(buffer_bytes(plain));
    }
    return true;
}

/* ---- Numbers and times ---- */

static void read_integer(const struct binlog_column *column, struct wire *wire,
                         struct cdc_value *out)
{
    uint64_t bits = binlog_le(wire, column->size);
    uint64_t sign = UINT64_C(1) << (8U * column->size - 1) % 64;
    if (!column->is_unsigned)
        out->integer = (int64_t)((bits ^ sign) - sign);
    else if (column->size < 8)
        out->integer = (int64_t)bits;
    else
        out->unscaled = bits;
}

static void read_real(const struct binlog_column *column, struct wire *wire, struct cdc_value *out)
{
    if (column->type == BINLOG_TYPE_DOUBLE) {
        uint64_t bits = wire_le64(wire);
        memcpy(&out->real, &bits, sizeof bits);
    } else {
        uint32_t bits = wire_le32(wire);
        float real;
        memcpy(&real, &bits, sizeof bits);
        out->real = real;
    }
    if (column->has_one_zero && out->real == 0)
        out->real = 0;
}

static int64_t micros_of_day(struct binlog_moment moment)
{
    int64_t seconds = moment.hour * INT64_C(3600) + moment.minute * INT64_C(60) + moment.second;
    return seconds * MICROS_PER_SECOND + moment.micros;
}

static void read_moment(const struct binlog_column *column, struct wire *wire, struct buffer *text,
                        struct cdc_value *out)
{
    struct binlog_moment moment = {0};
    int64_t days;
    if (column->type == BINLOG_TYPE_DATE) {
        moment = binlog_date(wire);
        if (moment_days_of(moment.year, moment.month, moment.day, &out->integer))
            return;
        binlog_date_text(moment, text);
    } else if (column->type == BINLOG_TYPE_TIME) {
        moment = binlog_time(wire, column->scale);
        out->integer = micros_of_day(moment);
        if (!moment.is_negative && out->integer < MICROS_PER_DAY)
            return;
        binlog_time_text(moment, column->scale, text);
    } else if (column->type == BINLOG_TYPE_DATETIME) {
        moment = binlog_datetime(wire, column->scale);
        if (moment_days_of(moment.year, moment.month, moment.day, &days)) {
            out->integer = days * MICROS_PER_DAY + micros_of_day(moment);
            return;
        }
        binlog_datetime_text(moment, column->scale, text);
    } else {
        if ((out->integer = binlog_timestamp(wire, column->scale)))
            return;
        binlog_datetime_text(moment, column->scale, text);
    }
    *out = (struct cdc_value){.state = CDC_UNFIT, .bytes = buffer_bytes(text)};
}

/* ---- Strings ---- */

static struct bytes read_enum(const struct binlog_column *column, struct wire *wire)
{
    uint64_t number = binlog_le(wire, column->size);
    if (number > column->member_count)
        wire_fail(wire);
    return number == 0 || wire->failed ? bytes_of("") : column->members[number - 1];
}

/* As the server does, this writes no comma after a first member that is empty. */
static struct bytes read_set(const struct binlog_column *column, struct wire *wire,
                             struct buffer *text)
{
    uint64_t bits = binlog_le(wire, column->size);
    for (size_t i = 0; bits && i < column->member_count; i++, bits >>= 1) {
        if (bits & 1 && text->size > 0)
            buffer_byte(text, ',');
        if (bits & 1)
            buffer_append(text, column->members[i].data, column->members[i].size);
    }
    return text->size ? buffer_bytes(text) : bytes_of("");
}

/* MariaDB's text differs from the standard's: it shortens even a single group of zeros. */
static void write_inet6(const uint8_t address[16], struct buffer *text)
{
    enum { GROUPS = 8 };
    size_t gap = GROUPS, gap_size = 0;
    for (size_t i = 0, run = 0; i < GROUPS; i++) {
        run = load_be16(address + 2 * i) ? 0 : run + 1;
        if (run > gap_size) {
            gap = i + 1 - run;
            gap_size = run;
        }
    }
    bool holds_inet4 =
        gap == 0 && (gap_size == 6 || (gap_size == 5 && load_be16(address + 10) == 0xffff));
    for (size_t i = 0; i < GROUPS; i++) {
        if (i == gap) {
            buffer_text(text, i == 0 ? "::" : ":");
            i += gap_size - 1;
        } else if (i == 6 && holds_inet4) {
            buffer_printf(text, "%u.%u.%u.%u", address[12], address[13], address[14], address[15]);
            return;
        } else {
            buffer_printf(text, i + 1 < GROUPS ? "%x:" : "%x", load_be16(address + 2 * i));
        }
    }
}

/* A BINARY value is logged without the zeros at its end. */
static struct bytes restore_binary(const struct binlog_column *column, struct bytes logged,
                                   struct buffer *text)
{
    uint8_t address[16] = {0};
    if (column->guise == BINLOG_INET) {
        memcpy(address, logged.data, logged.size);
        if (column->length == sizeof address)
            write_inet6(address, text);
        else
            buffer_printf(text, "%u.%u.%u.%u", address[0], address[1], address[2], address[3]);
        return buffer_bytes(text);
    }
    if (logged.size == column->length)
        return logged;
    memset(buffer_extend(text, column->length), 0, column->length);
    memcpy(text->data, logged.data, logged.size);
    return buffer_bytes(text);
}

static bool read_string(const struct binlog_column *column, struct wire *wire, struct buffer *text,
                        struct buffer *inflated, struct bytes *out, struct error *err)
{
    *out = wire_bytes(wire, binlog_le(wire, column->size));
    if (!out->data || (column->type == BINLOG_TYPE_CHAR && out->size > column->length))
        return binlog_malformed("a string", err);
    if (column->type == BINLOG_TYPE_JSON) {
        TRY(binary_json_text(*out, text) || binlog_malformed("a JSON value", err));
        *out = buffer_bytes(text);
    } else if (column->type == BINLOG_TYPE_CHAR && column->collation == BINLOG_COLLATION_BINARY) {
        *out = restore_binary(column, *out, text);
    } else if (out->size > 0 && (column->type == BINLOG_TYPE_COMPRESSED_BLOB ||
                                 column->type == BINLOG_TYPE_COMPRESSED_VARCHAR)) {
        if (out->data[0] == 0) { /* It was too short to gain. */
            *out = bytes_make(out->data + 1, out->size - 1);
        } else {
            TRY(binlog_inflate(*out, text, err));
            *out = buffer_bytes(text);
            if (column->charset) { /* `text` is needed again. */
                struct buffer plain = *text;
                *text = *inflated;
                *inflated = plain;
            }
        }
    }
    return !column->charset || mysql_charset_convert(column->charset, *out, text, out, err);
}

/* ---- Rows ---- */

static bool read_value(const struct binlog_column *column, struct wire *wire, struct buffer *text,
                       struct buffer *inflated, struct cdc_value *out, struct error *err)
{
    out->state = CDC_SET;
    switch (column->type) {
    case BINLOG_TYPE_TINY:
    case BINLOG_TYPE_SHORT:
    case BINLOG_TYPE_INT24:
    case BINLOG_TYPE_LONG:
    case BINLOG_TYPE_LONGLONG:
        read_integer(column, wire, out);
        return true;
    case BINLOG_TYPE_YEAR:
        out->integer = wire_u8(wire);
        out->integer += out->integer ? YEAR_ZERO : 0;
        return true;
    case BINLOG_TYPE_BIT:
        if (column->length == 64)
            out->unscaled = wire_be64(wire);
        else
            out->integer = (int64_t)binlog_be(wire, column->size);
        return true;
    case BINLOG_TYPE_FLOAT:
    case BINLOG_TYPE_DOUBLE:
        read_real(column, wire, out);
        return true;
    case BINLOG_TYPE_DECIMAL:
        if (column->length <= DECIMAL_PRECISION_MAX) {
            out->unscaled = binlog_decimal(wire, column->length, column->scale);
        } else {
            binlog_decimal_text(wire, column->length, column->scale, text);
            out->bytes = buffer_bytes(text);
        }
        return true;
    case BINLOG_TYPE_DATE:
    case BINLOG_TYPE_TIME:
    case BINLOG_TYPE_DATETIME:
    case BINLOG_TYPE_TIMESTAMP:
        read_moment(column, wire, text, out);
        return true;
    case BINLOG_TYPE_ENUM:
        out->bytes = read_enum(column, wire);
        return true;
    case BINLOG_TYPE_SET:
        out->bytes = read_set(column, wire, text);
        return true;
    default:
        return read_string(column, wire, text, inflated, &out->bytes, err);
    }
}

bool binlog_image_read(struct binlog_image *image, const struct binlog_map *map, struct wire *wire,
                       struct error *err)
{
    if (map->count > image->capacity) {
        binlog_image_free(image);
        image->capacity = map->count;
        image->values = mem_zalloc(map->count, sizeof *image->values);
        image->texts = mem_zalloc(map->count, sizeof *image->texts);
    }
    const uint8_t *nulls = wire_take(wire, (map->count + 7) / 8);
    for (size_t i = 0; nulls && i < map->count; i++) {
        struct buffer *text = &image->texts[i];
        if (UNLIKELY(text->capacity > TEXT_KEPT_BYTES_MAX))
            buffer_free(text);
        text->size = 0;
        if (nulls[i / 8] >> i % 8 & 1)
            image->values[i].state = CDC_NULL;
        else if (!read_value(&map->columns[i], wire, text, &image->inflated, &image->values[i],
                             err))
            return error_wrap(err, "column \"%s\"", map->columns[i].name);
    }
    return !wire->failed || binlog_malformed("a row", err);
}

void binlog_image_free(struct binlog_image *image)
{
    for (size_t i = 0; i < image->capacity; i++)
        buffer_free(&image->texts[i]);
    free(image->texts);
    free(image->values);
    buffer_free(&image->inflated);
    *image = (struct binlog_image){0};
}
