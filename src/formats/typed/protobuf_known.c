/* The well-known messages that stand for one value. */
#include <inttypes.h>

#include "formats/moment.h"
#include "formats/typed/protobuf.h"

#define GOOGLE "google.protobuf."

enum {
    PARTS_MAX = 4,
    NANOS_PER_SECOND = 1000000000,
    DURATION_DIGITS = 21, /* 10,000 years of nanoseconds */
};

static const struct known {
    const char *name;
    uint8_t op;
    enum protobuf_type wrapped;
} knowns[] = {
    {GOOGLE "Timestamp", .op = PROTOBUF_OP_TIMESTAMP},
    {GOOGLE "Duration", .op = PROTOBUF_OP_DURATION},
    {GOOGLE "Struct", .op = PROTOBUF_OP_STRUCT},
    {GOOGLE "ListValue", .op = PROTOBUF_OP_LIST_VALUE},
    {GOOGLE "Value", .op = PROTOBUF_OP_VALUE},
    {GOOGLE "DoubleValue", PROTOBUF_OP_WRAPPER, PROTOBUF_DOUBLE},
    {GOOGLE "FloatValue", PROTOBUF_OP_WRAPPER, PROTOBUF_FLOAT},
    {GOOGLE "Int64Value", PROTOBUF_OP_WRAPPER, PROTOBUF_INT64},
    {GOOGLE "UInt64Value", PROTOBUF_OP_WRAPPER, PROTOBUF_UINT64},
    {GOOGLE "Int32Value", PROTOBUF_OP_WRAPPER, PROTOBUF_INT32},
    {GOOGLE "UInt32Value", PROTOBUF_OP_WRAPPER, PROTOBUF_UINT32},
    {GOOGLE "BoolValue", PROTOBUF_OP_WRAPPER, PROTOBUF_BOOL},
    {GOOGLE "StringValue", PROTOBUF_OP_WRAPPER, PROTOBUF_STRING},
    {GOOGLE "BytesValue", PROTOBUF_OP_WRAPPER, PROTOBUF_BYTES},
    {"google.type.Decimal", PROTOBUF_OP_WRAPPER, PROTOBUF_STRING},
    {"google.type.Date", .op = PROTOBUF_OP_DATE},
    {"google.type.TimeOfDay", .op = PROTOBUF_OP_TIME},
    {"confluent.type.Decimal", .op = PROTOBUF_OP_DECIMAL},
};

static void make(struct form_builder *builder, struct form *form, const struct known *known)
{
    const struct protobuf_field *field = form->protobuf.field;
    form->op = known->op;
    switch (known->op) {
    case PROTOBUF_OP_WRAPPER:
        return protobuf_make_scalar(builder, form, known->wrapped);
    case PROTOBUF_OP_TIMESTAMP:
        return form_make_leaf(builder, form, CAST_TIMESTAMP, (struct type){.id = TYPE_TIMESTAMPTZ},
                              6);
    case PROTOBUF_OP_DURATION:
        return form_make_decimal(builder, form, DURATION_DIGITS, 9);
    case PROTOBUF_OP_DATE:
        return form_make_leaf(builder, form, CAST_DAYS, (struct type){.id = TYPE_DATE}, 0);
    case PROTOBUF_OP_TIME:
        return form_make_leaf(builder, form, CAST_TIME, (struct type){.id = TYPE_TIME}, 6);
    case PROTOBUF_OP_DECIMAL:
        return form_make_decimal(builder, form, field->precision, field->scale);
    default:
        form->cast = CAST_TEXT;
        form->field->type.id = TYPE_STRING;
        form->is_json = form->twin && type_is_nested(form->twin->type);
    }
}

bool known_make(struct form_builder *builder, struct form *form,
                const struct protobuf_message *message)
{
    for (size_t i = 0; i < ARRAY_COUNT(knowns); i++) {
        if (strcmp(message->name, knowns[i].name) == 0) {
            make(builder, form, &knowns[i]);
            return true;
        }
    }
    return false;
}

/* Fields 1 to 4, of which only the first may be other than a varint. */
struct parts {
    struct protobuf_value first;
    int32_t small[PARTS_MAX];
};

static bool split(struct reading *reading, struct bytes message, enum wire_type first_type,
                  uint32_t count, struct parts *out)
{
    struct wire wire = wire_make(message);
    *out = (struct parts){0};
    for (struct protobuf_item item; protobuf_next(&wire, &item);) {
        if (item.number > count || item.type != (item.number == 1 ? first_type : WIRE_VARINT)) {
            reading->report.has_unknown = true;
            continue;
        }
        out->small[item.number - 1] = (int32_t)item.value.bits;
        out->first = item.number == 1 ? item.value : out->first;
    }
    return !wire.failed || reading_fail(reading, READING_MALFORMED);
}

/* The usual spelling of seconds and nanoseconds: each at most once, and in that order. */
static inline bool split_seconds(struct bytes message, struct parts *out)
{
    TRY(message.size > 0);
    const uint8_t *at = message.data;
    const uint8_t *end = at + message.size;
    uint64_t nanos = 0;
    out->first.bits = 0;
    if (*at == (1 << 3 | WIRE_VARINT))
        at = reading_varint(at + 1, &out->first.bits);
    if (at && at < end && *at == (2 << 3 | WIRE_VARINT))
        at = reading_varint(at + 1, &nanos);
    out->small[1] = (int32_t)nanos;
    return at == end;
}

static void put_seconds_misfit(struct reading *reading, const struct form *form, uint32_t slot,
                               const struct parts *parts)
{
    reading->text.size = 0;
    buffer_printf(&reading->text, "{\"seconds\":%" PRId64 ",\"nanos\":%" PRId32 "}",
                  (int64_t)parts->first.bits, parts->small[1]);
    reading_put_misfit(reading, form, slot);
}

static void put_instant(struct reading *reading, const struct form *form, uint32_t slot,
                        const struct parts *parts)
{
    uint32_t nanos = (uint32_t)parts->small[1];
    int128 micros = (int128)(int64_t)parts->first.bits * MICROS_PER_SECOND + nanos / 1000;
    if (UNLIKELY(nanos >= NANOS_PER_SECOND || !moment_in_range(micros)))
        return put_seconds_misfit(reading, form, slot, parts);
    reading_keep_nanos(reading, form, (int32_t)(nanos % 1000));
    reading_put_integer(reading, form, slot, (int64_t)micros);
}

static void put_duration(struct reading *reading, const struct form *form, uint32_t slot,
                         const struct parts *parts)
{
    int128 nanos = (int128)(int64_t)parts->first.bits * NANOS_PER_SECOND + parts->small[1];
    if (nanos % NANOS_PER_SECOND != parts->small[1])
        put_seconds_misfit(reading, form, slot, parts);
    else
        reading_put_other_integer(reading, form, slot, nanos);
}

/* One with no year or no day is valid, but is not a date. */
static void put_date(struct reading *reading, const struct form *form, uint32_t slot,
                     const int32_t *parts)
{
    int64_t days;
    if (moment_days_of((unsigned)parts[0], (unsigned)parts[1], (unsigned)parts[2], &days))
        return reading_put_integer(reading, form, slot, days);
    reading->text.size = 0;
    buffer_printf(&reading->text, "{\"year\":%d,\"month\":%d,\"day\":%d}", parts[0], parts[1],
                  parts[2]);
    reading_put_misfit(reading, form, slot);
}

static void put_time(struct reading *reading, const struct form *form, uint32_t slot,
                     const int32_t *parts)
{
    if ((uint32_t)parts[0] < 24 && (uint32_t)parts[1] < 60 && (uint32_t)parts[2] < 60 &&
        (uint32_t)parts[3] < NANOS_PER_SECOND) {
        int64_t seconds = (parts[0] * 60 + parts[1]) * 60 + parts[2];
        reading_keep_nanos(reading, form, parts[3] % 1000);
        return reading_put_integer(reading, form, slot,
                                   seconds * MICROS_PER_SECOND + parts[3] / 1000);
    }
    reading->text.size = 0;
    buffer_printf(&reading->text, "{\"hours\":%d,\"minutes\":%d,\"seconds\":%d,\"nanos\":%d}",
                  parts[0], parts[1], parts[2], parts[3]);
    reading_put_misfit(reading, form, slot);
}

void known_read(struct reading *reading, const struct form *form, struct bytes message,
                uint32_t slot)
{
    struct parts parts;
    switch (form->op) {
    case PROTOBUF_OP_MARK:
        if (split(reading, message, WIRE_VARINT, 0, &parts))
            reading_put_boolean(form, slot, true);
        break;
    case PROTOBUF_OP_WRAPPER:
        if (split(reading, message, protobuf_wire_type(form->protobuf.scalar), 1, &parts))
            protobuf_put_scalar(reading, form, slot, parts.first);
        break;
    case PROTOBUF_OP_TIMESTAMP:
        if (split_seconds(message, &parts) || split(reading, message, WIRE_VARINT, 2, &parts))
            put_instant(reading, form, slot, &parts);
        break;
    case PROTOBUF_OP_DURATION:
        if (split_seconds(message, &parts) || split(reading, message, WIRE_VARINT, 2, &parts))
            put_duration(reading, form, slot, &parts);
        break;
    case PROTOBUF_OP_DATE:
        if (split(reading, message, WIRE_VARINT, 3, &parts))
            put_date(reading, form, slot, parts.small);
        break;
    case PROTOBUF_OP_TIME:
        if (split(reading, message, WIRE_VARINT, 4, &parts))
            put_time(reading, form, slot, parts.small);
        break;
    case PROTOBUF_OP_DECIMAL:
        if (split(reading, message, WIRE_SIZED, 3, &parts))
            reading_put_scaled(reading, form, slot,
                               parts.first.bytes.size ? parts.first.bytes : bytes_make("", 1),
                               parts.small[2]);
        break;
    default:
        reading->text.size = 0;
        struct_to_json(reading, form->op, message);
        if (!reading->report.fault && reading_charge(reading, reading->text.size))
            column_put_bytes(form->column, slot, buffer_bytes(&reading->text));
    }
}

static void write_varints(struct buffer *out, uint32_t first_number, const int64_t *values,
                          uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (values[i] != 0)
            protobuf_put(out, first_number + i, WIRE_VARINT,
                         (struct protobuf_value){.bits = (uint64_t)values[i]});
}

static void write_moment(struct writing *writing, const struct form *form, uint32_t slot)
{
    int64_t count = (int64_t)writing_get_integer(writing, form, slot, INT64_MIN / 2, INT64_MAX / 2);
    int64_t seconds = floor_divide(count, MICROS_PER_SECOND);
    int64_t nanos =
        floor_remainder(count, MICROS_PER_SECOND) * 1000 + writing_get_nanos(writing, form);
    if (form->op == PROTOBUF_OP_TIMESTAMP)
        return write_varints(writing->out, 1, (int64_t[]){seconds, nanos}, 2);
    if (form->op == PROTOBUF_OP_TIME)
        return write_varints(writing->out, 1,
                             (int64_t[]){seconds / 3600, seconds / 60 % 60, seconds % 60, nanos},
                             4);
    struct civil_date date = civil_date_of((int32_t)count);
    write_varints(writing->out, 1, (int64_t[]){date.year, date.month, date.day}, 3);
}

void known_write(struct writing *writing, const struct form *form, uint32_t slot)
{
    struct protobuf_value value = {0};
    int128 nanos;
    int scale;
    switch (form->op) {
    case PROTOBUF_OP_MARK:
        break;
    case PROTOBUF_OP_WRAPPER:
        value = protobuf_get_scalar(writing, form, slot);
        if (value.bits || value.bytes.size)
            protobuf_put(writing->out, 1, protobuf_wire_type(form->protobuf.scalar), value);
        break;
    case PROTOBUF_OP_TIMESTAMP:
    case PROTOBUF_OP_DATE:
    case PROTOBUF_OP_TIME:
        write_moment(writing, form, slot);
        break;
    case PROTOBUF_OP_DURATION:
        nanos =
            writing_get_integer(writing, form, slot, ((int128)INT64_MIN - 1) * NANOS_PER_SECOND + 1,
                                ((int128)INT64_MAX + 1) * NANOS_PER_SECOND - 1);
        write_varints(
            writing->out, 1,
            (int64_t[]){(int64_t)(nanos / NANOS_PER_SECOND), (int64_t)(nanos % NANOS_PER_SECOND)},
            2);
        break;
    case PROTOBUF_OP_DECIMAL:
        value.bytes = writing_get_scaled(writing, form, slot, &scale);
        protobuf_put(writing->out, 1, WIRE_SIZED, value);
        write_varints(writing->out, 2, (int64_t[]){form->protobuf.field->precision, scale}, 2);
        break;
    default:
        if (!struct_from_json(form->op, column_get(form->column, slot).bytes, writing->out))
            writing_fail(writing, form);
    }
}
