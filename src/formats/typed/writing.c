#include "formats/typed/writing.h"

#include "formats/number.h"
#include "formats/value_json.h"

int32_t writing_get_nanos(const struct writing *writing, const struct form *form)
{
    const struct column *map = writing->nanos;
    if (!map || writing->row >= map->count || !form->twin)
        return 0;
    for (uint32_t i = map->offsets[writing->row]; i < map->offsets[writing->row + 1]; i++)
        if (column_get(&map->children[0], i).integer == form->twin->id)
            return (int32_t)column_get(&map->children[1], i).integer;
    return 0;
}

/* Borrows from the column, or from `writing->text`. */
static struct bytes get_text(struct writing *writing, const struct form *form, uint32_t slot)
{
    struct value value = column_get(form->column, slot);
    if (form->field->type.id == TYPE_STRING)
        return value.bytes;
    writing->text.size = 0;
    value_format_bare(form->field->type, value, &writing->text);
    return buffer_bytes(&writing->text);
}

static bool get_unscaled(struct writing *writing, const struct form *form, uint32_t slot, int scale,
                         int128 *out)
{
    struct type type = form->field->type;
    struct value value = column_get(form->column, slot);
    struct number number;
    bool exact;
    if (type.id == TYPE_DECIMAL && type.scale == scale)
        *out = value.unscaled;
    else if ((type.id == TYPE_INT || type.id == TYPE_LONG) && scale == 0)
        *out = value.integer;
    else if (type.id == TYPE_DOUBLE && value.real > -0x1p100 && value.real < 0x1p100)
        return (double)(*out = (int128)value.real) == value.real;
    else
        return number_parse(get_text(writing, form, slot), &number) &&
               number_scale(&number, scale, out, &exact) && exact;
    return true;
}

static bool get_integer(struct writing *writing, const struct form *form, uint32_t slot,
                        int128 *out)
{
    if (form->cast == CAST_INTEGER || form->cast == CAST_DECIMAL)
        return get_unscaled(writing, form, slot, form->scale, out);
    int64_t count = column_get(form->column, slot).integer;
    bool in_millis = form->cast == CAST_EPOCH || form->scale == 3;
    *out = in_millis ? count / 1000 : count;
    if (form->scale == 9)
        *out = *out * 1000 + writing_get_nanos(writing, form);
    return !in_millis || count % 1000 == 0;
}

int128 writing_get_integer(struct writing *writing, const struct form *form, uint32_t slot,
                           int128 low, int128 high)
{
    int128 value;
    if (get_integer(writing, form, slot, &value) && value >= low && value <= high)
        return value;
    writing_fail(writing, form);
    return 0;
}

static struct bytes get_big(struct writing *writing, const struct form *form, uint32_t slot,
                            int scale)
{
    struct value value = {0};
    if (!get_unscaled(writing, form, slot, scale, &value.unscaled))
        writing_fail(writing, form);
    writing->text.size = 0;
    value_serialize((struct type){.id = TYPE_DECIMAL}, value, &writing->text);
    return buffer_bytes(&writing->text);
}

struct bytes writing_get_bytes(struct writing *writing, const struct form *form, uint32_t slot)
{
    if (form->cast == CAST_DECIMAL)
        return get_big(writing, form, slot, form->scale);
    return form->cast == CAST_SPELLED ? get_text(writing, form, slot)
                                      : column_get(form->column, slot).bytes;
}

struct bytes writing_get_scaled(struct writing *writing, const struct form *form, uint32_t slot,
                                int *scale)
{
    struct number number;
    bool is_number = number_parse(get_text(writing, form, slot), &number);
    *scale = is_number ? (int)number.fraction.size - number.exponent : 0;
    return get_big(writing, form, slot, *scale);
}

int32_t writing_get_symbol(struct writing *writing, const struct form *form, uint32_t slot)
{
    struct bytes name = column_get(form->column, slot).bytes;
    for (size_t i = 0; i < form->symbol_count; i++)
        if (bytes_equal(name, form->symbols[i].name))
            return form->symbols[i].number;
    struct number number;
    int64_t value = 0;
    if (!number_parse(name, &number) || !number_to_long(&number, &value) || value != (int32_t)value)
        writing_fail(writing, form);
    return (int32_t)value;
}
