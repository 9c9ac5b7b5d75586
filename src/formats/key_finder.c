#include "formats/key_finder.h"

#include <stdlib.h>

#include "base/utf8.h"

static struct bytes fold(struct key_finder *finder, struct bytes name)
{
    finder->scratch.size = 0;
    name_fold(name, &finder->scratch);
    return buffer_bytes(&finder->scratch);
}

static struct bytes keep_folded(struct key_finder *finder, const char *name)
{
    struct bytes folded = fold(finder, bytes_of(name));
    return bytes_make(arena_copy(&finder->arena, folded.data, folded.size), folded.size);
}

void key_finder_set(struct key_finder *finder, struct name_list key, const char *sequence)
{
    arena_free(&finder->arena);
    finder->alias_count = 0;
    finder->key_count = key.count;
    finder->count = key.count + (sequence != NULL);
    for (size_t i = 0; i < finder->count; i++) {
        finder->names[i] = arena_strdup(&finder->arena, i < key.count ? key.names[i] : sequence);
        finder->spellings[i] = finder->names[i];
        finder->folded[i] = keep_folded(finder, finder->names[i]);
    }
}

void key_finder_add_alias(struct key_finder *finder, size_t index, const char *name)
{
    *ARRAY_PUSH(finder->aliases, finder->alias_count) =
        (struct key_alias){arena_strdup(&finder->arena, name), keep_folded(finder, name), index};
}

void key_finder_free(struct key_finder *finder)
{
    free(finder->aliases);
    arena_free(&finder->arena);
    json_walk_free(&finder->walk);
    buffer_free(&finder->scratch);
}

size_t key_finder_index(struct key_finder *finder, struct bytes name)
{
    struct bytes folded = fold(finder, name);
    for (size_t i = 0; i < finder->count; i++) {
        if (bytes_equal(folded, finder->folded[i])) {
            finder->spellings[i] = finder->names[i];
            return i;
        }
    }
    for (size_t i = 0; i < finder->alias_count; i++) {
        const struct key_alias *alias = &finder->aliases[i];
        if (bytes_equal(folded, alias->folded)) {
            finder->spellings[alias->index] = alias->name;
            return alias->index;
        }
    }
    return finder->count;
}

static void find(struct key_finder *finder, struct bytes object, size_t wanted,
                 struct key_values *out)
{
    memset(out->items, 0, finder->count * sizeof out->items[0]);
    if (!object.data)
        return;
    struct json_walk *walk = &finder->walk;
    struct json_token name;
    struct json_token value;
    json_walk_start(walk, object);
    for (size_t i = 0;
         wanted > 0 && json_walk_member(walk, i, &name) && json_walk_value(walk, &value); i++) {
        size_t index = key_finder_index(finder, name.text);
        if (index == finder->count || name.kind != JSON_KIND_STRING)
            continue;
        wanted -= index < finder->key_count && !out->items[index].data;
        out->items[index] = value.source;
    }
}

bool key_find(struct key_finder *finder, struct bytes object, struct key_values *out)
{
    find(finder, object, SIZE_MAX, out);
    return !object.data || json_walk_end(&finder->walk);
}

void key_find_first(struct key_finder *finder, struct bytes object, struct key_values *out)
{
    find(finder, object, finder->key_count, out);
}

/* A byte that ends the value follows it. */
static bool read_value(struct key_finder *finder, struct bytes value, struct json_token *out)
{
    struct json_scan scan = {.end = value.data + value.size + 1};
    return json_read(&scan, value.data, &finder->scratch, out) == value.data + value.size;
}

void key_read(struct key_finder *finder, struct bytes value, struct json_token *out)
{
    (void)read_value(finder, value, out);
}

void key_write(const struct key_finder *finder, const struct key_values *values, struct buffer *out)
{
    out->size = 0;
    buffer_byte(out, '{');
    for (size_t i = 0; i < finder->count; i++) {
        if (!key_value_is_given(values->items[i]))
            continue;
        if (out->size > 1)
            buffer_byte(out, ',');
        buffer_json_string(out, bytes_of(finder->spellings[i]));
        buffer_byte(out, ':');
        buffer_append(out, values->items[i].data, values->items[i].size);
    }
    buffer_byte(out, '}');
}

static bool copy_object(struct key_finder *finder, struct bytes key, struct buffer *out)
{
    struct bytes text;
    struct json_token token;
    TRY(json_object_text(key, &text));
    buffer_append(out, text.data, text.size);
    *buffer_reserve(out, 1) = '}';
    return read_value(finder, buffer_bytes(out), &token);
}

bool key_to_object(struct key_finder *finder, struct bytes key, struct buffer *out)
{
    out->size = 0;
    if (copy_object(finder, key, out))
        return true;
    TRY(finder->key_count == 1 && utf8_valid(key));
    out->size = 0;
    buffer_byte(out, '{');
    buffer_json_string(out, bytes_of(finder->spellings[0]));
    buffer_byte(out, ':');
    size_t start = out->size;
    buffer_append(out, key.data, key.size);
    buffer_byte(out, '}');
    struct json_token token;
    if (!read_value(finder, bytes_make(out->data + start, key.size), &token) ||
        token.kind == JSON_KIND_ARRAY) {
        out->size = start;
        buffer_json_string(out, key);
        buffer_byte(out, '}');
    }
    return true;
}
