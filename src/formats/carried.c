#include "formats/carried.h"

#include <stdlib.h>

#include "base/memory.h"

enum { CACHE_ENTRIES_MAX = 16, COMPUTED_SCALE = 10 };

struct carried_entry {
    struct carried carried;
    carried_parser *parse;
    size_t size;
    uint8_t text[];
};

struct field *carried_add(struct carried *carried, struct field *parent, struct bytes name,
                          struct type type, struct encoding encoding)
{
    unsigned depth = 1;
    for (const struct field *above = parent->parent; above; above = above->parent)
        depth++;
    if (depth > SCHEMA_DEPTH_MAX || carried->types->last_field_id >= SCHEMA_WIDE_COLUMNS_MAX ||
        !shape_can_name(name) || field_find_child(parent, name))
        return NULL;
    *ARRAY_PUSH(carried->encodings, carried->encoding_count) = encoding;
    return schema_add(carried->types, parent, parent->child_count, name, type);
}

struct type carried_decimal(int precision, int scale)
{
    if (scale < 0) {
        precision -= scale;
        scale = 0;
    }
    if (precision < scale)
        precision = scale;
    if (precision < 1 || precision > DECIMAL_PRECISION_MAX)
        return (struct type){.id = TYPE_STRING};
    return (struct type){TYPE_DECIMAL, .precision = (uint8_t)precision, .scale = (uint8_t)scale};
}

static struct encoding suit_column(struct encoding encoding, enum type_id carried,
                                   enum type_id column)
{
    bool is_count = encoding.kind >= ENCODING_DAYS && encoding.kind <= ENCODING_EPOCH;
    bool is_number = column >= TYPE_INT && column <= TYPE_DECIMAL;
    bool is_bytes = column == TYPE_BINARY || column == TYPE_FIXED;
    if ((is_count && is_number) || (encoding.kind == ENCODING_DECIMAL && is_bytes) ||
        (encoding.kind == ENCODING_LATIN1 && !is_bytes) ||
        ((encoding.kind == ENCODING_NUMERAL || encoding.kind == ENCODING_REAL) && !is_number) ||
        (encoding.kind == ENCODING_VARIABLE_DECIMAL && column == TYPE_STRUCT) ||
        (encoding.kind == ENCODING_FALSE_ZONE && column == TYPE_TIMESTAMPTZ))
        encoding.kind = ENCODING_PLAIN;
    else if (encoding.kind == ENCODING_EPOCH && column != TYPE_TIMESTAMPTZ)
        encoding.kind = ENCODING_WALL_CLOCK;
    else if (encoding.kind == ENCODING_PLAIN && carried == TYPE_STRING && column == TYPE_DECIMAL)
        encoding.kind = ENCODING_NUMERAL;
    return encoding;
}

struct type carried_unsized_number(struct shape *shape, const char *name)
{
    return shape_computes_with(shape, name) ? carried_decimal(DECIMAL_PRECISION_MAX, COMPUTED_SCALE)
                                            : (struct type){.id = TYPE_STRING};
}

enum shape_change carried_declare(struct carried *carried, struct shape *shape)
{
    if (carried->is_declared)
        return SHAPE_SAME;
    carried->is_declared = true;
    const struct field *row = &carried->types->root;
    enum shape_change change = shape_declare(shape, row);
    return carried->promotes ? shape_change_max(change, shape_promote(shape, row)) : change;
}

static void keep_numeric(struct shape *shape, struct field *field, enum encoding_kind encoding)
{
    bool is_number = encoding == ENCODING_NUMERAL || encoding == ENCODING_DECIMAL ||
                     encoding == ENCODING_VARIABLE_DECIMAL;
    if (is_number && field->type.id == TYPE_STRING && field->parent->id == 0)
        field->type = carried_unsized_number(shape, field->name);
}

/* A column that is already fixed wins over the carried type, and may want the value as it came.
 * `twin` is the shape's field for `parent`, or NULL. */
static void bind(struct carried *carried, struct shape *shape, const struct field *parent,
                 const struct field *twin)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        struct field *field = parent->children[i];
        const struct field *column =
            twin ? shape_find(shape, twin->id, bytes_of(field->name)) : NULL;
        if (column && shape_is_provisional(shape, column->id))
            column = NULL;
        struct encoding *encoding = &carried->encodings[field->id];
        keep_numeric(shape, field, encoding->kind);
        *encoding = suit_column(*encoding, field->type.id, (column ? column : field)->type.id);
        carried->is_plain &= encoding->kind == ENCODING_PLAIN;
        bind(carried, shape, field, column);
    }
}

void carried_cache_free(struct carried_cache *cache)
{
    for (size_t i = 0; i < cache->count; i++) {
        schema_free(cache->entries[i]->carried.types);
        free(cache->entries[i]->carried.encodings);
        json_decref(cache->entries[i]->carried.defaults);
        free(cache->entries[i]);
    }
    free(cache->entries);
    *cache = (struct carried_cache){0};
}

void carried_cache_trim(struct carried_cache *cache)
{
    if (cache->count > CACHE_ENTRIES_MAX || cache->text_bytes > CARRIED_TEXT_BYTES_MAX)
        carried_cache_free(cache);
}

bool carried_cache_skip(const struct carried_cache *cache, struct json_walk *walk,
                        struct bytes *out)
{
    size_t left = (size_t)(walk->scan.end - walk->at);
    for (size_t i = cache->count; i-- > 0;) {
        const struct carried_entry *entry = cache->entries[i];
        if (entry->size < left && memcmp(entry->text, walk->at, entry->size) == 0) {
            *out = bytes_make(entry->text, entry->size);
            walk->at += entry->size;
            return true;
        }
    }
    struct json_token token;
    TRY(json_walk_value(walk, &token));
    *out = token.kind == JSON_KIND_OBJECT ? token.source : (struct bytes){0};
    return true;
}

struct carried *carried_cache_get(struct carried_cache *cache, struct shape *shape,
                                  carried_parser *parse, struct bytes text)
{
    for (size_t i = cache->count; i-- > 0;) {
        struct carried_entry *entry = cache->entries[i];
        if (entry->parse == parse &&
            (entry->text == text.data || bytes_equal(text, bytes_make(entry->text, entry->size))))
            return &entry->carried;
    }
    struct carried_entry *entry = mem_alloc(sizeof *entry + text.size + JSON_PADDING_BYTES);
    *entry = (struct carried_entry){{.types = schema_new(), .is_plain = true}, parse, text.size};
    memcpy(entry->text, text.data, text.size);
    memset(entry->text + text.size, 0, JSON_PADDING_BYTES);
    *ARRAY_PUSH(cache->entries, cache->count) = entry;
    cache->text_bytes += text.size;

    struct carried *carried = &entry->carried;
    *ARRAY_PUSH(carried->encodings, carried->encoding_count) = (struct encoding){0}; /* the root */
    parse(bytes_make(entry->text, entry->size), carried);
    bind(carried, shape, &carried->types->root, &shape_schema(shape)->root);
    return carried;
}
