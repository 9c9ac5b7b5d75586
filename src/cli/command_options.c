/* Reads the options of an invocation. */
#include <assert.h>

#include "base/utf8.h"
#include "catalog/units.h"
#include "cli/command.h"

static bool is_declared(const struct command *command, const char *name)
{
    for (const struct command_option *option = command->options; option && option->name; option++)
        if (strcmp(option->name, name) == 0)
            return true;
    return false;
}

const char *option_value_at(const struct invocation *call, const char *name, size_t index)
{
    assert(is_declared(call->command, name));
    for (size_t i = 0; i < call->option_count; i++)
        if (strcmp(call->options[i].option->name, name) == 0 && index-- == 0)
            return call->options[i].value;
    return NULL;
}

const char *option_value(const struct invocation *call, const char *name)
{
    return option_value_at(call, name, 0);
}

bool option_given(const struct invocation *call, const char *name)
{
    return option_value(call, name) != NULL;
}

bool option_integer(const struct invocation *call, const char *name, int64_t min, int64_t max,
                    int64_t *out, struct error *err)
{
    const char *text = option_value(call, name);
    struct quantity range = {QUANTITY_COUNT, min, max};
    return !text || units_parse_quantity(text, &range, out, err) || error_wrap(err, "--%s", name);
}

bool option_choice(const struct invocation *call, const char *name, const char *const *choices,
                   int *out, struct error *err)
{
    const char *text = option_value(call, name);
    return !text || units_parse_choice(text, choices, out, err) || error_wrap(err, "--%s", name);
}

bool option_pairs(const struct invocation *call, const char *name, json_t *object,
                  struct error *err)
{
    const char *pair = NULL;
    for (size_t i = 0; (pair = option_value_at(call, name, i)); i++) {
        const char *equals = strchr(pair, '=');
        if (!equals || equals == pair) {
            error_set(err, ERROR_INVALID, "--%s \"%s\" is not a name and a value", name, pair);
            return error_hint(err, "Write --%s NAME=VALUE.", name);
        }
        if (!utf8_valid(bytes_of(pair)))
            return error_set(err, ERROR_INVALID, "--%s \"%s\" is not UTF-8", name, pair);
        json_object_setn_new(object, pair, (size_t)(equals - pair), json_string(equals + 1));
    }
    return true;
}
