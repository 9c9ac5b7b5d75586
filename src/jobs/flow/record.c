#include "jobs/flow/record.h"

#include <stdlib.h>

#include "base/memory.h"
#include "formats/moment.h"
#include "formats/value_json.h"

struct record_member {
    struct buffer opening; /* all between the last value and this one */
    const struct column *column;
};

void record_add_member(struct record_speller *speller, const char *name)
{
    struct buffer *opening = &ARRAY_PUSH(speller->members, speller->count)->opening;
    buffer_byte(opening, speller->count == 1 ? '{' : ',');
    buffer_json_string(opening, bytes_of(name));
    buffer_byte(opening, ':');
}

void record_set_column(struct record_speller *speller, size_t member, const struct column *column)
{
    speller->members[member].column = column;
}

static bool is_in_range(enum type_id type, struct value value)
{
    if (type == TYPE_DATE)
        return value.integer >= MOMENT_DAY_FIRST && value.integer < MOMENT_DAY_END;
    if (type == TYPE_TIME)
        return value.integer < MICROS_PER_DAY;
    return (type != TYPE_TIMESTAMP && type != TYPE_TIMESTAMPTZ) || moment_in_range(value.integer);
}

static bool refuse_time(const struct field *field, struct value value, struct error *err)
{
    struct buffer text = {0};
    buffer_text(&text, "column \"");
    field_format_path(field, &text);
    buffer_text(&text, "\" cannot hold ");
    value_format_bare(field->type, value, &text);
    error_format(err, ERROR_INVALID, "%s", buffer_string(&text));
    buffer_free(&text);
    return error_hint(err, "Dates run from year 1 to 9999, and a day's times end before 24:00. "
                           "Leave such rows out, or cast the value to text.");
}

static bool spell_primitive(const struct column *column, uint32_t slot, bool as_name,
                            struct buffer *out, struct error *err)
{
    struct value value = column_get(column, slot);
    if (UNLIKELY(!is_in_range(column->field->type.id, value)))
        return refuse_time(column->field, value, err);
    value_format_json(column->field->type, value, as_name, out);
    return true;
}

static bool spell_nested(const struct column *column, uint32_t slot, struct buffer *out,
                         struct error *err);

static inline bool spell_value(const struct column *column, uint32_t slot, struct buffer *out,
                               struct error *err)
{
    enum type_id type = column->field->type.id;
    if (!column_has(column, slot))
        buffer_text(out, "null");
    else if (type == TYPE_LONG)
        buffer_integer(out, ((const int64_t *)column->values)[slot]);
    else if (type == TYPE_STRING)
        buffer_json_string(out, column_bytes(column, slot));
    else if (type_is_nested(column->field->type))
        return spell_nested(column, slot, out, err);
    else
        return spell_primitive(column, slot, false, out, err);
    return true;
}

static bool spell_nested(const struct column *column, uint32_t slot, struct buffer *out,
                         struct error *err)
{
    const struct field *field = column->field;
    bool is_struct = field->type.id == TYPE_STRUCT;
    bool is_map = field->type.id == TYPE_MAP;
    size_t first = is_struct ? 0 : column->offsets[slot];
    size_t end = is_struct ? field->child_count : column->offsets[slot + 1];
    buffer_byte(out, is_struct || is_map ? '{' : '[');
    for (size_t at = first; at < end; at++) {
        buffer_text(out, at > first ? "," : "");
        if (is_struct)
            buffer_json_string(out, bytes_of(field->children[at]->name));
        TRY(!is_map || spell_primitive(&column->children[0], (uint32_t)at, true, out, err));
        buffer_text(out, is_struct || is_map ? ":" : "");
        TRY(is_struct ? spell_value(&column->children[at], slot, out, err)
                      : spell_value(&column->children[is_map], (uint32_t)at, out, err));
    }
    buffer_byte(out, is_struct || is_map ? '}' : ']');
    return true;
}

bool record_spell(const struct record_speller *speller, uint32_t row, struct buffer *out,
                  struct error *err)
{
    enum { SHORT_BYTES = 32 };
    out->size = 0;
    for (size_t i = 0; i < speller->count; i++) {
        const struct record_member *member = &speller->members[i];
        uint8_t *at = buffer_extend(out, member->opening.size);
        /* Both buffers have slack, and a copy of a fixed size needs no call. */
        if (LIKELY(member->opening.size <= SHORT_BYTES))
            memcpy(at, member->opening.data, SHORT_BYTES);
        else
            memcpy(at, member->opening.data, member->opening.size);
        TRY(spell_value(member->column, row, out, err));
    }
    buffer_byte(out, '}');
    return true;
}

void record_speller_free(struct record_speller *speller)
{
    for (size_t i = 0; i < speller->count; i++)
        buffer_free(&speller->members[i].opening);
    free(speller->members);
}
