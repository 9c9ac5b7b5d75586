#include "catalog/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <xxhash.h>

#include "base/memory.h"

#define NAME_RULE "Use letters from A to Z, digits, \".\", \"_\" and \"-\"."

void names_split(const char *topic, struct flat_name *out)
{
    const char *dot = strchr(topic, '.');
    if (dot)
        snprintf(out->namespace_name, NAME_BYTES, "%.*s", (int)(dot - topic), topic);
    else
        snprintf(out->namespace_name, NAME_BYTES, "%s", NAMESPACE_DEFAULT);
    snprintf(out->table, NAME_BYTES, "%s", dot ? dot + 1 : topic);
    for (char *at = out->table; (at = strchr(at, '.'));)
        *at = '_';
}

size_t names_stem_size(const char *topic)
{
    size_t size = strlen(topic);
    for (enum companion companion = 0; companion < COMPANION_COUNT; companion++) {
        const char *suffix = companion_suffix(companion);
        if (size > strlen(suffix) && strcmp(topic + size - strlen(suffix), suffix) == 0)
            return size - strlen(suffix);
    }
    return size;
}

static size_t fold(const char *name, uint8_t *out)
{
    size_t size = strnlen(name, NAME_BYTES - 1);
    for (size_t i = 0; i < size; i++)
        out[i] = name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i];
    out[size] = '\0';
    return size + 1;
}

struct bytes names_key(const char *namespace_name, const char *table, struct name_key *key)
{
    size_t size = fold(namespace_name, key->data);
    return bytes_make(key->data, size + fold(table, key->data + size));
}

struct bytes names_flat_key(const char *topic, struct name_key *key)
{
    struct flat_name name;
    names_split(topic, &name);
    return names_key(name.namespace_name, name.table, key);
}

static bool is_legal(uint8_t byte)
{
    return byte < 0x80 && (isalnum(byte) || byte == '.' || byte == '_' || byte == '-');
}

/* Leaves a namespace's separators as dots. */
static void escape(struct buffer *out, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (*at == *NAMESPACE_SEPARATOR)
            buffer_byte(out, '.');
        else if (is_legal(*at) && *at != '.')
            buffer_byte(out, *at);
        else
            buffer_printf(out, "_%02x", *at);
    }
}

void names_topic(struct identifier identifier, char out[NAME_BYTES])
{
    enum { CUT_BYTES = 110 };
    struct buffer space = {0}, table = {0};
    if (strcmp(identifier.namespace_name, NAMESPACE_DEFAULT) != 0)
        escape(&space, identifier.namespace_name);
    escape(&table, identifier.name);
    const char *dot = space.size ? "." : "";
    if (space.size + strlen(dot) + table.size <= TOPIC_NAME_BYTES_MAX) {
        snprintf(out, NAME_BYTES, "%s%s%s", buffer_string(&space), dot, buffer_string(&table));
    } else {
        struct name_key storage;
        struct bytes key = names_key(identifier.namespace_name, identifier.name, &storage);
        snprintf(out, NAME_BYTES, "%.*s%s%.*s-%016" PRIx64, CUT_BYTES, buffer_string(&space), dot,
                 CUT_BYTES, buffer_string(&table), (uint64_t)XXH3_64bits(key.data, key.size));
    }
    buffer_free(&space);
    buffer_free(&table);
}

bool names_check_suffix(const char *name, const char *table, struct error *err)
{
    static const char *const reserved[] = {DEAD_LETTERS_SUFFIX, CHANGELOG_SUFFIX};
    size_t size = strlen(table);
    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++) {
        size_t suffix_size = strlen(reserved[i]);
        if (size >= suffix_size && strcasecmp(table + size - suffix_size, reserved[i]) == 0) {
            error_set(err, ERROR_INVALID, "the name \"%s\" gives a table that ends in \"%s\"", name,
                      reserved[i]);
            return error_hint(err, "tarn makes such topics itself; choose another ending.");
        }
    }
    return true;
}

bool catalog_check_name(struct bytes name, struct error *err)
{
    if (name.size == 0) {
        error_set(err, ERROR_INVALID, "the topic name is empty");
        return error_hint(err, NAME_RULE);
    }
    if (name.size > TOPIC_NAME_BYTES_MAX) {
        error_set(err, ERROR_INVALID, "topic name \"%.40s...\" has %zu bytes", name.data,
                  name.size);
        return error_hint(err, "Use at most %d.", TOPIC_NAME_BYTES_MAX);
    }
    char text[NAME_BYTES] = {0};
    memcpy(text, name.data, name.size);
    for (size_t i = 0; i < name.size; i++) {
        if (!is_legal(name.data[i])) {
            error_set(err, ERROR_INVALID, "topic name \"%s\" has an illegal character at byte %zu",
                      text, i + 1);
            return error_hint(err, NAME_RULE);
        }
    }
    if (text[0] == '.' || text[name.size - 1] == '.') {
        error_set(err, ERROR_INVALID, "topic name \"%s\" starts or ends with a dot", text);
        return error_hint(err, "A dot goes between a namespace and a table, as in web.clicks.");
    }
    /* In the table's name dots have become underscores. No topic may take a companion's table. */
    struct flat_name flat;
    names_split(text, &flat);
    return names_check_suffix(text, flat.table, err);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *names_sorted(const char **names, size_t count)
{
    json_t *array = json_array();
    if (count > 1)
        qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_string(names[i]));
    return array;
}

void *names_pack(size_t head_bytes, const char **const *strings, size_t count)
{
    size_t size = head_bytes;
    for (size_t i = 0; i < count; i++)
        size += strlen(*strings[i]) + 1;
    char *block = mem_alloc(size);
    char *next = block + head_bytes;
    for (size_t i = 0; i < count; i++) {
        const char *copy = next;
        next = mempcpy(next, *strings[i], strlen(*strings[i]) + 1);
        *strings[i] = copy;
    }
    return block;
}

struct bytes names_stem_key(const char *name, struct name_key *key)
{
    char table[NAME_BYTES];
    snprintf(table, sizeof table, "%.*s", (int)names_stem_size(name), name);
    return names_flat_key(table, key);
}
