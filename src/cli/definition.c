#include "cli/definition.h"

#include <stdio.h>

#include "base/io.h"
#include "base/utf8.h"
#include "catalog/descriptor.h"

enum { DESCRIPTOR_FILE_BYTES_MAX = 64 << 20 };

bool definition_put(json_t *object, const char *name, const char *typed, struct error *err)
{
    if (!utf8_valid(bytes_of(name)) || (typed && !utf8_valid(bytes_of(typed))))
        return error_set(err, ERROR_INVALID, "the text for %s is not UTF-8", name);
    if (json_object_get(object, name))
        return error_set(err, ERROR_INVALID, "%s is given twice", name);
    json_object_set_new(object, name, typed ? json_string(typed) : json_null());
    return true;
}

/* The setting gets only what the message needs of the file. */
static bool read_descriptor(const char *path, const char *name, struct arena *arena,
                            json_t *settings, struct error *err)
{
    struct buffer file = {0};
    struct buffer needed = {0};
    struct protobuf_set set;
    const struct protobuf_message *message;
    bool ok = io_read_file(io_system(), path, DESCRIPTOR_FILE_BYTES_MAX, &file, err) &&
              protobuf_set_parse(buffer_bytes(&file), arena, &set, err) &&
              protobuf_set_find(&set, name, &message, err);
    if (ok) {
        protobuf_set_trim(buffer_bytes(&file), &set, message, &needed);
        file.size = 0;
        buffer_base64(&file, buffer_bytes(&needed));
        ok = definition_put(settings, SETTING_DESCRIPTOR, buffer_string(&file), err) &&
             definition_put(settings, SETTING_MESSAGE, message->name, err);
    }
    if (ok && file.size > SETTING_VALUE_BYTES_MAX) {
        error_format(err, ERROR_LIMIT, "the files that the message needs take %zu bytes, over %d",
                     needed.size, SETTING_VALUE_BYTES_MAX / 4 * 3);
        ok = error_hint(err, "Move the message to a file of its own, or use the Schema Registry.");
    } else if (!ok && !*err->hint) {
        error_format_hint(err, "Make the file with protoc --include_imports --descriptor_set_out.");
    }
    buffer_free(&file);
    buffer_free(&needed);
    return ok || error_wrap(err, "--descriptor");
}

static bool add_descriptor(const struct invocation *call, json_t *settings, struct error *err)
{
    const char *path = option_value(call, "descriptor");
    const char *name = option_value(call, "message");
    if (!path)
        return !name || definition_put(settings, SETTING_MESSAGE, name, err);
    if (!json_object_get(settings, "tarn.format"))
        json_object_set_new(settings, "tarn.format", json_string("protobuf"));
    struct arena arena = {0};
    bool ok = read_descriptor(path, name ? name : "", &arena, settings, err);
    arena_free(&arena);
    return ok;
}

bool definition_read_settings(const struct invocation *call, json_t *settings, struct error *err)
{
    static const struct command_option options[] = {SETTING_OPTIONS};
    TRY(option_pairs(call, "set", settings, err));
    for (size_t i = 0; i < ARRAY_COUNT(options); i++) {
        const char *value = option_value(call, options[i].name);
        char name[64];
        snprintf(name, sizeof name, "tarn.%s", options[i].name);
        TRY(!value || definition_put(settings, name, value, err));
    }
    return add_descriptor(call, settings, err);
}

bool definition_put_list(const struct invocation *call, const char *name, const char *separators,
                         json_t *object, struct error *err)
{
    json_t *list = json_array();
    json_object_set_new(object, name, list);
    const char *text;
    for (size_t i = 0; (text = option_value_at(call, name, i)); i++) {
        do {
            size_t size = strcspn(text, separators);
            if (json_array_append_new(list, json_stringn(text, size)) != 0)
                return error_set(err, ERROR_INVALID, "the text for --%s is not UTF-8", name);
            text += size;
        } while (*text++);
    }
    return true;
}

void definition_print_result(json_t *answer, struct arena *arena)
{
    (void)arena;
    const char *result = answer_text(answer, "result");
    if (strcmp(result, "valid") == 0)
        result = "the change is valid; nothing was changed";
    printf("%s: %s\n", answer_text(answer, "name"), result);
    const json_t *warning = json_object_get(answer, "warning");
    if (warning)
        fprintf(stderr, "warning: %s\nhint: %s\n", answer_text(warning, "message"),
                answer_text(warning, "hint"));
}
