#include "formats/speller.h"

#include <stdlib.h>

#include "base/memory.h"
#include "formats/packed.h"

enum { KEPT_BYTES_MAX = 16 };

enum showing { SHOWN_ALWAYS, SHOWN_UNLESS_NULL, SHOWN_NEVER };

struct spelling {
    const struct field *field;
    enum showing showing;
    struct bytes value; /* in the row at hand */
    struct buffer text; /* a comma and the name, and then the kept value's JSON */
    size_t name_size;
    size_t kept_size;
    uint8_t kept[KEPT_BYTES_MAX];
};

struct speller {
    const struct field *root;
    size_t count;
    struct spelling columns[];
};

static enum showing showing_of(const struct field *field)
{
    if (strcmp(field->name, COLUMN_RAW) == 0 || strcmp(field->name, COLUMN_RESCUED) == 0)
        return SHOWN_UNLESS_NULL;
    bool is_hidden = field->id == FIELD_ID_ROW_ID || strcmp(field->name, COLUMN_KAFKA) == 0;
    return is_hidden ? SHOWN_NEVER : SHOWN_ALWAYS;
}

struct speller *speller_new(const struct schema *schema)
{
    const struct field *root = &schema->root;
    struct speller *speller =
        mem_zalloc(1, sizeof *speller + root->child_count * sizeof *speller->columns);
    speller->root = root;
    speller->count = root->child_count;
    for (size_t i = 0; i < root->child_count; i++) {
        struct spelling *column = &speller->columns[i];
        column->field = root->children[i];
        column->showing = showing_of(column->field);
        buffer_byte(&column->text, ',');
        buffer_json_string(&column->text, bytes_of(column->field->name));
        buffer_byte(&column->text, ':');
        column->name_size = column->text.size;
    }
    return speller;
}

void speller_free(struct speller *speller)
{
    for (size_t i = 0; speller && i < speller->count; i++)
        buffer_free(&speller->columns[i].text);
    free(speller);
}

/* A copy of fixed size is a few instructions, and both buffers have the slack for it. */
static inline void append_text(const struct buffer *text, size_t size, struct buffer *out)
{
    if (LIKELY(size <= BUFFER_SLACK_BYTES))
        memcpy(buffer_extend(out, size), text->data, BUFFER_SLACK_BYTES);
    else
        buffer_append(out, text->data, size);
}

static inline bool is_kept(const struct spelling *column)
{
    uint8_t difference = column->kept_size != column->value.size;
    for (size_t i = 0; i < column->value.size; i++)
        difference |= column->kept[i] ^ column->value.data[i];
    return difference == 0;
}

static inline void spell(struct spelling *column, struct buffer *out)
{
    const struct field *field = column->field;
    struct bytes value = column->value;
    if (field->type.id == TYPE_STRING && value.data) {
        append_text(&column->text, column->name_size, out);
        buffer_json_string(out, value);
    } else if (!value.data || value.size == 0 || value.size > KEPT_BYTES_MAX) {
        append_text(&column->text, column->name_size, out);
        packed_format_value(field, value, out);
    } else {
        if (!is_kept(column)) {
            memcpy(column->kept, value.data, value.size);
            column->kept_size = value.size;
            column->text.size = column->name_size;
            packed_format_value(field, value, &column->text);
        }
        append_text(&column->text, column->text.size, out);
    }
}

static inline void spell_object(struct speller *speller, struct bytes packed, bool is_key,
                                struct buffer *out)
{
    const struct field *root = speller->root;
    struct wire fields = wire_make(packed);
    size_t index = 0;
    for (struct packed_field field; packed_next(&fields, &field);)
        if (packed_locate(root, field.id, &index))
            speller->columns[index++].value = field.value;
    size_t start = out->size;
    for (size_t i = 0; i < root->child_count; i++) {
        struct spelling *column = &speller->columns[i];
        bool is_shown = column->showing == SHOWN_ALWAYS ||
                        (column->showing == SHOWN_UNLESS_NULL && column->value.data);
        if (is_key ? column->field->is_key : is_shown)
            spell(column, out);
        column->value = bytes_make(NULL, 0);
    }
    if (out->size == start)
        buffer_byte(out, ',');
    out->data[start] = '{';
    buffer_byte(out, '}');
}

void speller_row(struct speller *speller, struct bytes packed, struct buffer *out)
{
    spell_object(speller, packed, false, out);
}

void speller_key(struct speller *speller, struct bytes packed, struct buffer *out)
{
    spell_object(speller, packed, true, out);
}
