/* How every command prints an error, and JSON. */
#include <stdio.h>

#include "base/buffer.h"
#include "base/log.h"
#include "cli/command.h"

static const char *error_type(enum error_code code)
{
    static const char *const types[] = {
        [ERROR_NONE] = "failed",
        [ERROR_INVALID] = "invalid",
        [ERROR_NOT_FOUND] = "not_found",
        [ERROR_EXISTS] = "exists",
        [ERROR_CONFLICT] = "conflict",
        [ERROR_FORBIDDEN] = "forbidden",
        [ERROR_LIMIT] = "limit",
        [ERROR_UNSUPPORTED] = "unsupported",
        [ERROR_PROTOCOL] = "protocol",
        [ERROR_CORRUPT] = "corrupt",
        [ERROR_IO] = "io",
        [ERROR_FULL] = "full",
        [ERROR_UNAVAILABLE] = "unavailable",
    };
    return types[code];
}

/* Messages quote users' data, which must not steer the terminal. */
static void append_line(struct buffer *out, const char *label, const char *text)
{
    buffer_text(out, label);
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            buffer_printf(out, "\\u%04x", *++at);
        else if ((*at < ' ' && *at != '\n' && *at != '\t') || *at == 0x7f)
            buffer_printf(out, "\\x%02x", *at);
        else
            buffer_byte(out, *at);
    }
    buffer_byte(out, '\n');
}

void command_print_error(const struct invocation *call, const struct error *err)
{
    struct buffer out = {0};
    if (call->json) {
        buffer_text(&out, "{\"error\": {\"message\": ");
        buffer_json_string(&out, bytes_of(err->message));
        buffer_text(&out, ", \"hint\": ");
        buffer_json_string(&out, bytes_of(err->hint));
        buffer_printf(&out, ", \"type\": \"%s\"}}\n", error_type(err->code));
    } else {
        append_line(&out, "tarn: ", err->message);
        if (*err->hint)
            append_line(&out, "hint: ", err->hint);
    }
    fflush(stdout);
    fputs(buffer_string(&out), stderr);
    buffer_free(&out);
}

enum exit_status command_fail(const struct invocation *call, const struct error *err)
{
    if (log_is_json()) /* Only a node's and a worker's is. */
        log_error(err, "exiting");
    else
        command_print_error(call, err);
    return EXIT_FAILED;
}

enum exit_status command_misuse(const struct invocation *call, const struct error *err)
{
    struct error shown = *err;
    if (!*shown.hint && call->command)
        error_hint(&shown, "See `tarn %s --help`.", call->command->name);
    else if (!*shown.hint)
        error_hint(&shown, "See `tarn --help`.");
    command_print_error(call, &shown);
    return EXIT_MISUSE;
}

void command_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    putchar('\n');
}
