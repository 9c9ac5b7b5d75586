#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

/* Messages quote users' bytes and travel in JSON, so they must end up as valid UTF-8. */
static void format_text(char *out, size_t size, const char *format, va_list arguments)
{
    vsnprintf(out, size, format, arguments);
    uint8_t *next = (uint8_t *)out;
    for (size_t left = strlen(out); left > 0;) {
        size_t length = utf8_sequence_size(next, left);
        if (length == 0) {
            *next = '?';
            length = 1;
        }
        next += length;
        left -= length;
    }
}

PRINTF(2) static void set_message(struct error *err, const char *format, ...)
{
    char message[sizeof err->message]; /* The arguments may point into `err`. */
    va_list arguments;
    va_start(arguments, format);
    format_text(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(err->message, message, sizeof message);
}

void error_format(struct error *err, enum error_code code, const char *format, ...)
{
    char message[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    format_text(message, sizeof message, format, arguments);
    va_end(arguments);
    set_message(err, "%s", message);
    err->code = code;
    err->hint[0] = '\0';
}

static enum error_code code_of_errno(int number)
{
    switch (number) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EEXIST:
        return ERROR_EXISTS;
    case ENOSPC:
    case EDQUOT:
        return ERROR_FULL;
    default:
        return ERROR_IO;
    }
}

void error_format_errno(struct error *err, int number, const char *format, ...)
{
    char what[sizeof err->message];
    char reason[128];
    va_list arguments;
    va_start(arguments, format);
    format_text(what, sizeof what, format, arguments);
    va_end(arguments);
    error_format(err, code_of_errno(number), "%s: %s", what,
                 strerror_r(number, reason, sizeof reason));
    if (err->code == ERROR_FULL)
        error_format_hint(err, "Free some disk space; tarn then goes on by itself.");
}

void error_format_hint(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_text(err->hint, sizeof err->hint, format, arguments);
    va_end(arguments);
}

void error_format_context(struct error *err, const char *format, ...)
{
    char context[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    format_text(context, sizeof context, format, arguments);
    va_end(arguments);
    set_message(err, "%s: %s", context, err->message);
}
