#include "cli/definition.h"

#include <stdio.h>

#include "base/utf8.h"

bool definition_put(json_t *object, const char *name, const char *typed, struct error *err)
{
    if (!utf8_valid(bytes_of(name)) || (typed && !utf8_valid(bytes_of(typed))))
        return error_set(err, ERROR_INVALID, "the text for %s is not UTF-8", name);
    if (json_object_get(object, name))
        return error_set(err, ERROR_INVALID, "%s is given twice", name);
    json_object_set_new(object, name, typed ? json_string(typed) : json_null());
    return true;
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
    return true;
}

void definition_print_result(json_t *answer, struct arena *arena)
{
    (void)arena;
    const char *result = answer_text(answer, "result");
    if (strcmp(result, "valid") == 0)
        result = "the change is valid; nothing was changed";
    printf("%s: %s\n", answer_text(answer, "name"), result);
}
