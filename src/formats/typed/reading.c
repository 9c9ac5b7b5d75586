#include "formats/typed/reading.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/utf8.h"
#include "formats/moment.h"
#include "formats/number.h"

enum {
    VALUES_FREE = 1 << 16,
    VALUES_FOR_A_BYTE = 16,
    MISFIT_BYTES = 128,
    KEYS_COMPARED_MAX = 8,
    PROBES_MAX = 64,
};

#define EXACT_DOUBLE_MAX (INT64_C(1) << 53)

void reading_begin(struct reading *reading, size_t value_bytes)
{
    reading->report =
        (struct reading_report){.values_left = VALUES_FREE + VALUES_FOR_A_BYTE * value_bytes};
    reading->nanos.size = 0;
    if (UNLIKELY(reading->misfits.count))
        map_free(&reading->misfits, free);
}

void reading_free(struct reading *reading)
{
    converter_free(&reading->converter);
    map_free(&reading->misfits, free);
    buffer_free(&reading->nanos);
    buffer_free(&reading->text);
    buffer_free(&reading->table);
}

void reading_keep_nanos(struct reading *reading, const struct form *form, int32_t nanos)
{
    /* A value that is inexact has its bytes kept, and may have a field any number of times. */
    reading->report.is_inexact |= nanos && (form->is_repeated || !form->twin);
    if (nanos && !reading->report.is_inexact)
        buffer_append(&reading->nanos, &(struct cut_nanos){form->twin->id, nanos},
                      sizeof(struct cut_nanos));
}

void reading_put_misfit(struct reading *reading, const struct form *form, uint32_t slot)
{
    struct misfit_place place = {form->column, slot};
    reading->report.is_irregular = reading->report.is_inexact = true;
    column_truncate(form->column, slot);
    column_seek(form->column, slot + 1);
    if (reading_charge(reading, MISFIT_BYTES + reading->text.size))
        free(map_put(&reading->misfits, MAP_KEY(place),
                     mem_copy(reading->text.data, reading->text.size)));
}

static void put_base64_misfit(struct reading *reading, const struct form *form, uint32_t slot,
                              struct bytes value)
{
    reading->text.size = 0;
    buffer_text(&reading->text, "{\"base64\":\"");
    buffer_base64(&reading->text, value);
    buffer_text(&reading->text, "\"}");
    reading_put_misfit(reading, form, slot);
}

/* The number is in `reading->text`. */
static void put_numeral(struct reading *reading, const struct form *form, uint32_t slot)
{
    struct json_token token = {JSON_KIND_NUMBER, .text = buffer_bytes(&reading->text)};
    struct value value;
    if (!convert(&reading->converter, form->field->type, &token, &value))
        reading_put_misfit(reading, form, slot);
    else if (reading_charge(reading, form->field->type.id == TYPE_STRING ? token.text.size : 0))
        column_put(form->column, slot, value);
}

static void put_number(struct reading *reading, const struct form *form, uint32_t slot,
                       int128 unscaled, int64_t scale)
{
    struct type type = form->field->type;
    if (type.id == TYPE_DECIMAL && type.scale == scale && decimal_fits(unscaled, type.precision)) {
        column_open(form->column, slot);
        ((int128 *)form->column->values)[slot] = unscaled;
    } else if (type.id == TYPE_DOUBLE && unscaled >= -EXACT_DOUBLE_MAX &&
               unscaled <= EXACT_DOUBLE_MAX) {
        column_put(form->column, slot, (struct value){.real = (double)unscaled});
    } else {
        uint8_t bytes[sizeof unscaled];
        store_be64(bytes, (uint64_t)((uint128)unscaled >> 64));
        store_be64(bytes + sizeof(uint64_t), (uint64_t)unscaled);
        reading->text.size = 0;
        reading->report.is_inexact |= !decimal_fits(unscaled, DECIMAL_PRECISION_MAX);
        if (number_format_big(bytes_make(bytes, sizeof bytes), scale, &reading->text))
            put_numeral(reading, form, slot);
        else
            put_base64_misfit(reading, form, slot, bytes_make(bytes, sizeof bytes));
    }
}

static void put_big_number(struct reading *reading, const struct form *form, uint32_t slot,
                           struct bytes unscaled, int64_t scale)
{
    struct value value;
    reading->text.size = 0;
    if (value_deserialize((struct type){.id = TYPE_DECIMAL}, unscaled, &value)) {
        put_number(reading, form, slot, value.unscaled, scale);
    } else if (number_format_big(unscaled, scale, &reading->text)) {
        reading->report.is_inexact = true;
        put_numeral(reading, form, slot);
    } else {
        put_base64_misfit(reading, form, slot, unscaled);
    }
}

void reading_put_scaled(struct reading *reading, const struct form *form, uint32_t slot,
                        struct bytes unscaled, int64_t scale)
{
    struct type type = form->field->type;
    reading->report.is_inexact |= type.id == TYPE_STRING ? scale < 0 : scale != type.scale;
    put_big_number(reading, form, slot, unscaled, scale);
}

static void put_count(struct reading *reading, const struct form *form, uint32_t slot,
                      int64_t count)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    int64_t micros = floor_divide(count, 1000);
    if (form->scale == 9 && (form->cast == CAST_TIMESTAMP || (uint64_t)micros < MICROS_PER_DAY)) {
        reading_keep_nanos(reading, form, (int32_t)floor_remainder(count, 1000));
        column_put_i64(form->column, slot, micros);
        return;
    }
    /* As a bare number it might convert after all, in another unit. */
    reading->text.size = 0;
    buffer_printf(&reading->text, "\"%" PRId64 " %s\"", count,
                  form->cast == CAST_DAYS ? "days" : units[form->scale / 3]);
    reading_put_misfit(reading, form, slot);
}

void reading_put_other_integer(struct reading *reading, const struct form *form, uint32_t slot,
                               int128 value)
{
    int64_t micros;
    if (form->cast == CAST_INTEGER || form->cast == CAST_DECIMAL) {
        put_number(reading, form, slot, value, form->scale);
    } else if (form->cast != CAST_EPOCH) {
        put_count(reading, form, slot, (int64_t)value);
    } else if (convert_epoch(reading->converter.epoch_unit, (int64_t)value, &micros)) {
        reading->report.is_inexact |= micros != value * 1000; /* The way back counts in those. */
        column_put_i64(form->column, slot, micros);
    } else {
        reading->text.size = 0;
        buffer_integer(&reading->text, (int64_t)value);
        reading_put_misfit(reading, form, slot);
    }
}

static bool is_usual_uuid(struct bytes text)
{
    TRY(text.size == UUID_TEXT_BYTES - 1);
    uint8_t has_capital = 0;
    for (size_t i = 0; i < UUID_TEXT_BYTES - 1; i++)
        has_capital |= (uint8_t)(text.data[i] - 'A') < 6;
    return !has_capital;
}

static void put_spelled(struct reading *reading, const struct form *form, uint32_t slot,
                        struct bytes text)
{
    struct type type = form->field->type;
    struct json_token token = {JSON_KIND_STRING, .text = text};
    struct value value;
    if (form->has_false_zone && type.id != TYPE_TIMESTAMPTZ && text.size > 0)
        token.text.size -= text.data[text.size - 1] == 'Z';
    reading->report.is_inexact |= type.id != TYPE_UUID || !is_usual_uuid(text);
    if (convert(&reading->converter, type, &token, &value)) {
        column_put(form->column, slot, value);
        return;
    }
    reading->text.size = 0;
    buffer_json_string(&reading->text, text);
    reading_put_misfit(reading, form, slot);
}

static void put_text(struct reading *reading, const struct form *form, uint32_t slot,
                     struct bytes text)
{
    bool is_valid = padded_is_ascii(text) || utf8_valid(text);
    if (!is_valid && form->cast == CAST_BINARY_TEXT)
        put_base64_misfit(reading, form, slot, text);
    else if (!is_valid)
        reading_fail(reading, READING_NOT_UTF8);
    else if (form->cast == CAST_SPELLED)
        put_spelled(reading, form, slot, text);
    else
        column_put_bytes(form->column, slot, text);
}

void reading_put_other_bytes(struct reading *reading, const struct form *form, uint32_t slot,
                             struct bytes value)
{
    if (form->cast == CAST_DECIMAL)
        put_big_number(reading, form, slot, value, form->scale);
    else if (form->cast == CAST_BINARY)
        column_put(form->column, slot, (struct value){.bytes = value});
    else
        put_text(reading, form, slot, value);
}

static struct bytes key_at(const struct column *keys, uint32_t slot)
{
    if (keys->field->type.id != TYPE_STRING)
        return bytes_make((const uint8_t *)keys->values + (size_t)slot * keys->width, keys->width);
    return bytes_make(keys->data.data + keys->offsets[slot],
                      keys->offsets[slot + 1] - keys->offsets[slot]);
}

/* May also be true for keys that were chosen to collide. */
static bool may_repeat(struct buffer *table, const struct column *keys, uint32_t first,
                       uint32_t end)
{
    size_t size = (size_t)4 << (31 - __builtin_clz(end - first));
    table->size = 0;
    uint32_t *slots = memset(buffer_reserve(table, size * sizeof *slots), 0, size * sizeof *slots);
    for (uint32_t slot = first; slot < end; slot++) {
        struct bytes key = key_at(keys, slot);
        size_t at = XXH3_64bits(key.data, key.size);
        for (unsigned probes = 0; slots[at &= size - 1]; at++)
            if (++probes > PROBES_MAX || bytes_equal(key, key_at(keys, slots[at] - 1)))
                return true;
        slots[at] = slot + 1;
    }
    return false;
}

void reading_check_keys(struct reading *reading, const struct form *map, uint32_t slot)
{
    const struct column *keys = map->children[0]->column;
    uint32_t first = map->column->offsets[slot];
    uint32_t end = map->column->offsets[slot + 1];
    bool *is_irregular = &reading->report.is_irregular;
    if (*is_irregular || reading->report.fault)
        return;
    if (end - first > KEYS_COMPARED_MAX) {
        *is_irregular = may_repeat(&reading->table, keys, first, end);
        return;
    }
    for (uint32_t i = first + 1; i < end; i++)
        for (uint32_t j = first; j < i; j++)
            *is_irregular |= bytes_equal(key_at(keys, i), key_at(keys, j));
}
