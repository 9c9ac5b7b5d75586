/* Values in a message's own encodings, as plain JSON. A value that is not in the encoding that its
 * type promises is copied as it is. */
#include <inttypes.h>

#include "formats/carried.h"
#include "formats/convert.h"
#include "formats/moment.h"
#include "formats/number.h"
#include "formats/packed.h"

struct rewriter {
    const struct carried *carried;
    struct json_walk *walk;
    struct buffer *out;
    struct buffer bytes;
};

static bool write_decimal(struct rewriter *rewriter, const struct json_token *token, int64_t scale)
{
    struct buffer *bytes = &rewriter->bytes;
    TRY(token->kind == JSON_KIND_STRING && buffer_from_base64(bytes, token->text));
    return number_format_big(buffer_bytes(bytes), scale, rewriter->out);
}

static bool read_count(const struct json_token *token, int64_t *out)
{
    struct number number;
    return token->kind == JSON_KIND_NUMBER && number_parse(token->text, &number) &&
           number_to_long(&number, out);
}

static bool write_variable_decimal(struct rewriter *rewriter, const struct json_token *token)
{
    TRY(token->kind == JSON_KIND_OBJECT);
    struct json_walk walk = {0};
    struct json_token name;
    struct json_token member;
    struct json_token value = {0};
    int64_t scale = 0;
    bool has_scale = false;
    json_walk_start(&walk, token->source);
    for (size_t i = 0; json_walk_member(&walk, i, &name) && json_walk_value(&walk, &member); i++) {
        if (json_token_is(&name, "scale"))
            has_scale = read_count(&member, &scale);
        value = json_token_is(&name, "value") ? member : value;
    }
    bool ok = has_scale && value.kind == JSON_KIND_STRING;
    if (ok) { /* Its text may since have been replaced by another's. */
        json_walk_start(&walk, value.source);
        ok = json_walk_value(&walk, &value) && write_decimal(rewriter, &value, scale);
    }
    json_walk_free(&walk);
    return ok;
}

static bool write_numeral(const struct json_token *token, bool is_real, struct buffer *out)
{
    struct bytes text = token->text;
    struct number number;
    while (text.size > 1 && text.data[0] == '0' && json_is_digit(text.data[1]))
        text = bytes_make(text.data + 1, text.size - 1);
    TRY(token->kind == JSON_KIND_STRING && number_parse(text, &number));
    buffer_append(out, text.data, text.size);
    buffer_text(out, is_real && number.is_integer ? ".0" : "");
    return true;
}

static bool write_count(struct rewriter *rewriter, const struct json_token *token,
                        struct encoding encoding)
{
    static const enum type_id types[] = {[ENCODING_DAYS] = TYPE_DATE,
                                         [ENCODING_TIME] = TYPE_TIME,
                                         [ENCODING_WALL_CLOCK] = TYPE_TIMESTAMP,
                                         [ENCODING_EPOCH] = TYPE_TIMESTAMPTZ};
    static const char *const units[] = {"s", "ms", "us", "ns"};
    int64_t count;
    TRY(read_count(token, &count));
    enum type_id type = types[encoding.kind];
    int unit = encoding.scale / 3;
    int64_t value = count;
    bool fits = type == TYPE_DATE ? moment_in_range((int128)count * MICROS_PER_DAY)
                                  : convert_epoch((enum epoch_unit)(EPOCH_S + unit), count, &value);
    if (!fits || (type == TYPE_TIME && (value < 0 || value >= MICROS_PER_DAY))) {
        /* As a bare number it might convert after all, in another unit. */
        buffer_printf(rewriter->out, "\"%" PRId64 " %s\"", count,
                      type == TYPE_DATE ? "days" : units[unit]);
        return true;
    }
    rewriter->bytes.size = 0;
    buffer_zigzag(&rewriter->bytes, value);
    packed_format_value(&(struct field){.type.id = type}, buffer_bytes(&rewriter->bytes),
                        rewriter->out);
    return true;
}

static bool write_without_zone(const struct json_token *token, struct buffer *out)
{
    struct bytes text = token->text;
    TRY(token->kind == JSON_KIND_STRING && text.size > 0 && text.data[text.size - 1] == 'Z');
    buffer_json_string(out, bytes_make(text.data, text.size - 1));
    return true;
}

static bool write_latin1(struct rewriter *rewriter, const struct json_token *token)
{
    TRY(token->kind == JSON_KIND_STRING);
    struct buffer *bytes = &rewriter->bytes;
    bytes->size = 0;
    for (size_t i = 0; i < token->text.size; i++) {
        uint8_t byte = token->text.data[i];
        TRY(byte <= 0xc3);
        buffer_byte(bytes,
                    byte < 0x80 ? byte : (uint8_t)(byte << 6 | (token->text.data[++i] & 0x3f)));
    }
    buffer_byte(rewriter->out, '"');
    buffer_base64(rewriter->out, buffer_bytes(bytes));
    buffer_byte(rewriter->out, '"');
    return true;
}

static bool write_encoded(struct rewriter *rewriter, struct encoding encoding,
                          const struct json_token *token)
{
    switch (encoding.kind) {
    case ENCODING_PLAIN:
        break;
    case ENCODING_NUMERAL:
    case ENCODING_REAL:
        return write_numeral(token, encoding.kind == ENCODING_REAL, rewriter->out);
    case ENCODING_DECIMAL:
        return write_decimal(rewriter, token, encoding.scale);
    case ENCODING_VARIABLE_DECIMAL:
        return write_variable_decimal(rewriter, token);
    case ENCODING_DAYS:
    case ENCODING_TIME:
    case ENCODING_WALL_CLOCK:
    case ENCODING_EPOCH:
        return write_count(rewriter, token, encoding);
    case ENCODING_FALSE_ZONE:
        return write_without_zone(token, rewriter->out);
    case ENCODING_LATIN1:
        return write_latin1(rewriter, token);
    }
    return false;
}

static bool write_value(struct rewriter *rewriter, const struct field *field);

/* Members nearly always come in the order of their fields. */
static const struct field *find_child(const struct field *parent, size_t index, struct bytes name)
{
    if (parent->type.id == TYPE_MAP)
        return parent->children[1];
    if (index < parent->child_count && bytes_equal(name, bytes_of(parent->children[index]->name)))
        return parent->children[index];
    return field_find_child(parent, name);
}

static bool write_members(struct rewriter *rewriter, const struct field *parent)
{
    struct json_token name;
    buffer_byte(rewriter->out, '{');
    for (size_t i = 0; json_walk_member(rewriter->walk, i, &name); i++) {
        if (i > 0)
            buffer_byte(rewriter->out, ',');
        buffer_append(rewriter->out, name.source.data, name.source.size);
        buffer_byte(rewriter->out, ':');
        TRY(write_value(rewriter, find_child(parent, i, name.text)));
    }
    buffer_byte(rewriter->out, '}');
    return true;
}

static bool write_elements(struct rewriter *rewriter, const struct field *element)
{
    buffer_byte(rewriter->out, '[');
    for (size_t i = 0; json_walk_element(rewriter->walk, i); i++) {
        if (i > 0)
            buffer_byte(rewriter->out, ',');
        TRY(write_value(rewriter, element));
    }
    buffer_byte(rewriter->out, ']');
    return true;
}

/* `field` is NULL for a value that the types do not describe. */
static bool write_value(struct rewriter *rewriter, const struct field *field)
{
    uint8_t first = *rewriter->walk->at;
    enum type_id type = field ? field->type.id : TYPE_STRING;
    if (first == '{' && (type == TYPE_STRUCT || type == TYPE_MAP))
        return write_members(rewriter, field);
    if (first == '[' && type == TYPE_LIST)
        return write_elements(rewriter, field->children[0]);
    struct json_token token;
    TRY(json_walk_value(rewriter->walk, &token));
    if (!field || !write_encoded(rewriter, rewriter->carried->encodings[field->id], &token))
        buffer_append(rewriter->out, token.source.data, token.source.size);
    return rewriter->out->size <= CARRIED_IMAGE_BYTES_MAX;
}

bool carried_rewrite(const struct carried *carried, struct json_walk *walk, struct bytes image,
                     struct buffer *out)
{
    struct rewriter rewriter = {.carried = carried, .walk = walk, .out = out};
    out->size = 0;
    json_walk_start(walk, image);
    bool ok = write_members(&rewriter, &carried->types->root);
    buffer_free(&rewriter.bytes);
    return ok;
}
