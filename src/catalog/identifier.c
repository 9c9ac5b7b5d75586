#include "catalog/identifier.h"

#include <stdio.h>

#include "base/utf8.h"
#include "catalog/names.h"

static bool check_size(const char *what, const char *text, struct error *err)
{
    if (strlen(text) <= IDENTIFIER_PART_BYTES_MAX)
        return true;
    error_set(err, ERROR_INVALID, "%s \"%.40s...\" has %zu bytes", what, text, strlen(text));
    return error_hint(err, "Use at most %d.", IDENTIFIER_PART_BYTES_MAX);
}

static bool check_text(const char *what, struct bytes text, struct error *err)
{
    bool ok = text.size > 0 && utf8_valid(text);
    for (size_t i = 0; ok && i < text.size; i++)
        ok = text.data[i] >= ' ' && text.data[i] != 0x7f;
    if (!ok)
        error_set(err, ERROR_INVALID, "%s is empty, is not UTF-8 or has a control character", what);
    else if (bytes_equal(text, bytes_of(".")) || bytes_equal(text, bytes_of("..")))
        error_set(err, ERROR_INVALID, "%s is only dots, which no URL can name", what);
    else
        return true;
    return error_hint(err, "Choose another name.");
}

bool namespace_check(const char *namespace_name, struct error *err)
{
    TRY(check_size("namespace", namespace_name, err));
    const char *level = namespace_name;
    for (int count = 0; count < NAMESPACE_LEVELS_MAX; count++) {
        size_t size = strcspn(level, NAMESPACE_SEPARATOR);
        TRY(check_text("a level of the namespace", bytes_make(level, size), err));
        if (!level[size])
            return true;
        level += size + 1;
    }
    error_set(err, ERROR_INVALID, "the namespace has too many levels");
    return error_hint(err, "Use at most %d.", NAMESPACE_LEVELS_MAX);
}

bool identifier_check(struct identifier identifier, struct error *err)
{
    TRY(namespace_check(identifier.namespace_name, err));
    TRY(check_size("name", identifier.name, err));
    TRY(check_text("the name", bytes_of(identifier.name), err));
    char topic[NAME_BYTES];
    names_topic(identifier, topic);
    return names_check_suffix(identifier.name, identifier.name, err) &&
           catalog_check_name(bytes_of(topic), err);
}

const char *identifier_format(struct identifier identifier, struct identifier_text *out)
{
    snprintf(out->text, sizeof out->text, "%.*s%s%s", IDENTIFIER_PART_BYTES_MAX,
             identifier.namespace_name, identifier.name ? "." : "",
             identifier.name ? identifier.name : "");
    for (char *at = out->text; (at = strchr(at, *NAMESPACE_SEPARATOR));)
        *at = '.';
    return out->text;
}

json_t *namespace_to_json(const char *namespace_name)
{
    json_t *levels = json_array();
    for (const char *level = namespace_name;; level++) {
        size_t size = strcspn(level, NAMESPACE_SEPARATOR);
        json_array_append_new(levels, json_stringn(level, size));
        level += size;
        if (!*level)
            return levels;
    }
}

bool namespace_from_json(const json_t *levels, struct identifier_text *out, struct error *err)
{
    size_t size = 0;
    out->text[0] = '\0';
    for (size_t i = 0; i < json_array_size(levels) && size < sizeof out->text; i++) {
        const char *level = json_string_value(json_array_get(levels, i));
        TRY(check_text("a level of the namespace", bytes_of(level ? level : ""), err));
        size += (size_t)snprintf(out->text + size, sizeof out->text - size, "%s%s",
                                 i ? NAMESPACE_SEPARATOR : "", level);
    }
    if (size > 0)
        return namespace_check(out->text, err);
    error_set(err, ERROR_INVALID, "the namespace is not a list of one or more names");
    return error_hint(err, "Name one, such as \"" NAMESPACE_DEFAULT "\".");
}
