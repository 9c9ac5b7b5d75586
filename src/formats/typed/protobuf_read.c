/* A column's last slot stays open until its message ends. So Protobuf's rules need no tree: a later
 * scalar replaces the slot, a later element joins it, and a later message fills more of it. */
#include "formats/typed/protobuf.h"

static bool read_message(struct reading *reading, const struct form *form, struct bytes message,
                         uint32_t slot);

static void put_enum(struct reading *reading, const struct form *form, uint32_t slot,
                     int32_t number)
{
    const struct symbol *symbols = form->symbols;
    size_t count = form->symbol_count;
    if (LIKELY((uint32_t)number < count && symbols[number].number == number))
        return reading_put_symbol(reading, form, slot, &symbols[number]);
    for (; count > 1; count -= count / 2)
        symbols += symbols[count / 2].number <= number ? count / 2 : 0;
    if (count > 0 && symbols->number == number)
        return reading_put_symbol(reading, form, slot, symbols);
    reading->text.size = 0;
    buffer_integer(&reading->text, number);
    column_put_bytes(form->column, slot, buffer_bytes(&reading->text));
}

static inline __attribute__((always_inline)) void
put_bits(struct reading *reading, const struct form *form, uint32_t slot, uint64_t bits)
{
    int64_t integer = (int64_t)bits;
    switch (form->protobuf.scalar) {
    case PROTOBUF_DOUBLE:
        return reading_put_double(form, slot, bits);
    case PROTOBUF_FLOAT:
        return reading_put_float(form, slot, (uint32_t)bits);
    case PROTOBUF_BOOL:
        return reading_put_boolean(form, slot, bits != 0);
    case PROTOBUF_ENUM:
        return put_enum(reading, form, slot, (int32_t)bits);
    case PROTOBUF_INT32:
    case PROTOBUF_SFIXED32:
        integer = (int32_t)bits;
        break;
    case PROTOBUF_UINT32:
        integer = (uint32_t)bits;
        break;
    case PROTOBUF_SINT32:
        integer = unzigzag((uint32_t)bits);
        break;
    case PROTOBUF_SINT64:
        integer = unzigzag(bits);
        break;
    case PROTOBUF_UINT64:
    case PROTOBUF_FIXED64:
        if (integer < 0)
            return reading_put_other_integer(reading, form, slot, bits);
        break;
    default:
        break;
    }
    reading_put_integer(reading, form, slot, integer);
}

void protobuf_put_scalar(struct reading *reading, const struct form *form, uint32_t slot,
                         struct protobuf_value value)
{
    static const uint8_t nothing[BUFFER_SLACK_BYTES];
    if (form->protobuf.scalar != PROTOBUF_STRING && form->protobuf.scalar != PROTOBUF_BYTES)
        put_bits(reading, form, slot, value.bits);
    else
        reading_put_bytes(reading, form, slot,
                          value.bytes.data ? value.bytes : bytes_make(nothing, 0));
}

static bool put_value(struct reading *reading, const struct form *form, uint32_t slot,
                      struct protobuf_value value)
{
    if (form->op == PROTOBUF_MESSAGE)
        return read_message(reading, form, value.bytes, slot);
    if (form->op < PROTOBUF_OP_LIST) {
        protobuf_put_scalar(reading, form, slot, value);
        return true;
    }
    /* These messages are replaced where they should be merged. */
    reading->report.is_inexact |= form->column->count > slot;
    if (form->op == PROTOBUF_OP_OPAQUE)
        column_put_bytes(form->column, slot, value.bytes);
    else
        known_read(reading, form, value.bytes, slot);
    return reading->report.fault == READING_OK;
}

static bool read_entry(struct reading *reading, const struct form *map, struct bytes entry)
{
    struct protobuf_value parts[2] = {0};
    struct wire wire = wire_make(entry);
    for (struct protobuf_item item; protobuf_next(&wire, &item);) {
        if (item.number > 2 || item.type != map->children[item.number - 1]->protobuf.wire_type) {
            reading->report.has_unknown = true;
            continue;
        }
        reading->report.is_inexact |= parts[item.number - 1].bytes.data != NULL;
        parts[item.number - 1] = item.value;
    }
    uint32_t slot;
    return !wire.failed && reading_add_element(reading, map, &slot) &&
           put_value(reading, map->children[0], slot, parts[0]) &&
           put_value(reading, map->children[1], slot, parts[1]);
}

/* For the wire types of numbers. May pass the end of its message by a few bytes. */
static inline const uint8_t *read_bits(const uint8_t *at, enum wire_type type, uint64_t *out)
{
    if (type == WIRE_VARINT)
        return reading_varint(at, out);
    *out = type == WIRE_FIXED64 ? load_le64(at) : load_le32(at);
    return at + (type == WIRE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t));
}

static bool read_packed(struct reading *reading, const struct form *list, struct bytes values)
{
    const struct form *element = list->children[0];
    const uint8_t *end = values.data + values.size;
    for (const uint8_t *at = values.data; at < end;) {
        uint64_t bits;
        uint32_t slot;
        at = read_bits(at, list->protobuf.wire_type, &bits);
        TRY(at && at <= end && reading_add_element(reading, list, &slot));
        put_bits(reading, element, slot, bits);
    }
    return true;
}

static bool put_item(struct reading *reading, const struct form *form, uint32_t slot,
                     const struct protobuf_item *item)
{
    if (form->op == PROTOBUF_OP_LIST || form->op == PROTOBUF_OP_MAP) {
        if (form->column->count <= slot)
            column_open_list(form->column, slot);
        if (form->op == PROTOBUF_OP_MAP)
            return read_entry(reading, form, item->value.bytes);
        if (item->type != form->protobuf.wire_type)
            return read_packed(reading, form, item->value.bytes);
        return reading_add_element(reading, form, &slot) &&
               put_value(reading, form->children[0], slot, item->value);
    }
    const struct protobuf_field *field = form->protobuf.field;
    if (protobuf_fills_default(field)) /* The way back takes it for one that was left out. */
        reading->report.is_inexact |= protobuf_value_equal(item->value, field->fallback);
    return put_value(reading, form, slot, item->value);
}

static bool switch_oneof(struct reading *reading, struct form *form, uint32_t slot)
{
    const struct form *last = *form->protobuf.oneof;
    *form->protobuf.oneof = form;
    if (LIKELY(!last || last == form || last->column->count <= (slot & last->slot_mask)))
        return true;
    reading->report.is_inexact = true; /* It may have left nanoseconds behind. */
    column_truncate(last->column, slot & last->slot_mask);
    return reading_charge(reading, last->slot_bytes);
}

static struct form *find_field(const struct form *message, uint32_t number)
{
    if (number < message->protobuf.number_count)
        return message->protobuf.by_number[number];
    struct form *const *fields = message->children;
    size_t count = message->child_count;
    for (; count > 1; count -= count / 2)
        fields += fields[count / 2]->protobuf.field->number <= number ? count / 2 : 0;
    return count > 0 && (*fields)->protobuf.field->number == number ? *fields : NULL;
}

static bool takes(const struct form *field, enum wire_type type)
{
    return type == field->protobuf.wire_type ||
           (type == WIRE_SIZED && field->op == PROTOBUF_OP_LIST &&
            field->protobuf.wire_type != WIRE_GROUP);
}

/* Reads any field, from its tag. */
static const uint8_t *read_field(struct reading *reading, const struct form *message,
                                 const uint8_t *at, const uint8_t *end, uint32_t slot)
{
    struct wire wire = wire_make(bytes_make(at, (size_t)(end - at)));
    struct protobuf_item item;
    if (!protobuf_next(&wire, &item))
        return NULL;
    struct form *field = find_field(message, item.number);
    if (!field || !takes(field, item.type))
        reading->report.has_unknown = true;
    else if ((field->protobuf.oneof && !switch_oneof(reading, field, slot)) ||
             !put_item(reading, field, slot & field->slot_mask, &item))
        return NULL;
    return wire.next;
}

/* Reads the value of a plain field. */
static inline const uint8_t *read_plain(struct reading *reading, const struct form *field,
                                        const uint8_t *at, const uint8_t *end, uint32_t slot)
{
    uint64_t bits;
    enum wire_type type = field->protobuf.plain_tag & 7;
    at = type == WIRE_SIZED ? reading_varint(at, &bits) : read_bits(at, type, &bits);
    if (UNLIKELY(!at || at > end))
        return NULL;
    if (type != WIRE_SIZED) {
        put_bits(reading, field, slot, bits);
        return at;
    }
    if (UNLIKELY(bits > (size_t)(end - at)))
        return NULL;
    if (field->op == PROTOBUF_STRING)
        reading_put_bytes(reading, field, slot, bytes_make(at, bits));
    else if (field->op > PROTOBUF_OP_OPAQUE && field->column->count <= slot)
        known_read(reading, field, bytes_make(at, bits), slot);
    else if (!put_item(reading, field, slot,
                       &(struct protobuf_item){.type = type, .value.bytes = {at, bits}}))
        return NULL;
    return at + bits;
}

static void fill(struct reading *reading, const struct form *field, uint32_t slot)
{
    struct protobuf_value fallback = field->protobuf.field->fallback;
    if (field->protobuf.field->is_repeated)
        column_open_list(field->column, slot);
    else if (reading_charge(reading, fallback.bytes.size))
        protobuf_put_scalar(reading, field, slot, fallback);
}

static bool read_message(struct reading *reading, const struct form *form, struct bytes message,
                         uint32_t slot)
{
    bool is_again = form->column && form->column->count > slot;
    if (form->column && !is_again)
        column_open(form->column, slot);
    const uint8_t *at = message.data;
    const uint8_t *end = message.size ? at + message.size : at;
    struct form *const *by_number = form->protobuf.by_number;
    size_t number_count = form->protobuf.number_count;
    while (at < end) {
        uint64_t tag;
        const uint8_t *value = reading_varint(at, &tag);
        const struct form *field = tag >> 3 < number_count ? by_number[tag >> 3] : NULL;
        if (LIKELY(value && field && field->protobuf.plain_tag == tag))
            at = read_plain(reading, field, value, end, slot & field->slot_mask);
        else
            at = read_field(reading, form, at, end, slot);
        TRY(at);
    }
    /* Its maps are not searched again, which many small parts could make slow. */
    reading->report.is_irregular |= is_again;
    for (size_t i = 0; !is_again && i < form->protobuf.fill_count; i++) {
        const struct form *field = form->protobuf.fills[i];
        if (field->column->count <= (slot & field->slot_mask))
            fill(reading, field, slot & field->slot_mask);
    }
    for (size_t i = 0; !is_again && form->protobuf.has_map && i < form->child_count; i++) {
        const struct form *map = form->children[i];
        if (map->op == PROTOBUF_OP_MAP && map->column->count > (slot & map->slot_mask))
            reading_check_keys(reading, map, slot & map->slot_mask);
    }
    return true;
}

void protobuf_read(struct reading *reading, const struct form *root, struct bytes value,
                   uint32_t slot)
{
    if (!read_message(reading, root, value, slot))
        reading_fail(reading, READING_MALFORMED);
}
