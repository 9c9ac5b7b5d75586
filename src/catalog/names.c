#include "catalog/names.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define NAME_RULE "Use letters from A to Z, digits, \".\", \"_\" and \"-\"."

void names_split(const char *topic, struct table_name *out)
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

static bool is_legal(uint8_t byte)
{
    return byte < 0x80 && (isalnum(byte) || byte == '.' || byte == '_' || byte == '-');
}

/* Looks at the table's name, where dots have become underscores, so that no topic can ever take
 * the table of another's companion. */
static bool check_suffix(const char *topic, struct error *err)
{
    static const char *const reserved[] = {DEAD_LETTERS_SUFFIX, CHANGELOG_SUFFIX};
    struct table_name name;
    names_split(topic, &name);
    size_t size = strlen(name.table);
    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++) {
        size_t suffix_size = strlen(reserved[i]);
        if (size >= suffix_size && strcasecmp(name.table + size - suffix_size, reserved[i]) == 0) {
            error_set(err, ERROR_INVALID, "topic name \"%s\" gives a table that ends in \"%s\"",
                      topic, reserved[i]);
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
    return check_suffix(text, err);
}
