#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/utf8.h"

#define FORMAT_VARIABLE "TARN_LOG_FORMAT"
#define LEVEL_VARIABLE "TARN_LOG_LEVEL"

static const char *const format_names[] = {"text", "json", NULL};
static const char *const level_names[] = {"info", "warn", "error", NULL};

static struct log_options chosen;

/* -1 if `text` is none of them. */
static int find_name(const char *const *names, const char *text)
{
    for (int i = 0; text && names[i]; i++)
        if (strcasecmp(names[i], text) == 0)
            return i;
    return -1;
}

bool log_parse_format(const char *text, enum log_format *out, struct error *err)
{
    int found = find_name(format_names, text);
    if (found < 0)
        return error_set(err, ERROR_INVALID, "\"%.80s\" is neither text nor json", text);
    *out = (enum log_format)found;
    return true;
}

bool log_parse_level(const char *text, enum log_level *out, struct error *err)
{
    int found = find_name(level_names, text);
    if (found < 0)
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not info, warn or error", text);
    *out = (enum log_level)found;
    return true;
}

void log_configure(struct log_options options)
{
    chosen = options;
    setenv(FORMAT_VARIABLE, format_names[options.format], true);
    setenv(LEVEL_VARIABLE, level_names[options.level], true);
}

void log_inherit(void)
{
    int format = find_name(format_names, getenv(FORMAT_VARIABLE));
    int level = find_name(level_names, getenv(LEVEL_VARIABLE));
    if (format >= 0 && level >= 0)
        chosen = (struct log_options){(enum log_format)format, (enum log_level)level};
}

bool log_is_json(void)
{
    return chosen.format == LOG_FORMAT_JSON;
}

struct event {
    enum log_level level;
    const char *format; /* a literal, and so the same for all events of a kind */
    struct buffer message;
    const struct error *err;
};

static void write_time(struct buffer *line)
{
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    buffer_printf(line, "%s.%03ldZ", stamp, now.tv_nsec / 1000000);
}

static void write_text(struct buffer *line, struct event *event)
{
    const struct error *err = event->err;
    struct buffer *text = &event->message;
    if (err)
        buffer_printf(text, ": %s%s%s", err->message, err->hint[0] ? ". " : "", err->hint);
    write_time(line);
    buffer_printf(line, " %s ", level_names[event->level]);
    for (size_t i = 0; i < text->size; i++) {
        if (text->data[i] < 0x20 || text->data[i] == 0x7f)
            buffer_printf(line, "\\x%02x", text->data[i]);
        else
            buffer_byte(line, text->data[i]);
    }
}

static void write_member(struct buffer *line, const char *name, struct bytes text)
{
    buffer_printf(line, ",\"%s\":\"", name);
    for (size_t at = 0, size; at < text.size; at += size ? size : 1) {
        uint8_t byte = text.data[at];
        size = utf8_sequence_size(text.data + at, text.size - at);
        if (size == 0)
            buffer_text(line, "\\ufffd");
        else if (byte < 0x20 || byte == 0x7f)
            buffer_printf(line, "\\u%04x", byte);
        else if (byte == '"' || byte == '\\')
            buffer_printf(line, "\\%c", byte);
        else
            buffer_append(line, text.data + at, size);
    }
    buffer_byte(line, '"');
}

static void write_json(struct buffer *line, const struct event *event)
{
    buffer_text(line, "{\"time\":\"");
    write_time(line);
    buffer_printf(line, "\",\"level\":\"%s\",\"pid\":%d", level_names[event->level], getpid());
    write_member(line, "event", bytes_of(event->format));
    write_member(line, "message", buffer_bytes(&event->message));
    if (event->err)
        write_member(line, "error", bytes_of(event->err->message));
    if (event->err && event->err->hint[0])
        write_member(line, "hint", bytes_of(event->err->hint));
    buffer_byte(line, '}');
}

static void write_line(enum log_level level, const struct error *err, const char *format,
                       va_list arguments)
{
    if (level < chosen.level)
        return;
    struct event event = {.level = level, .format = format, .err = err};
    buffer_vprintf(&event.message, format, arguments);
    struct buffer line = {0};
    if (log_is_json())
        write_json(&line, &event);
    else
        write_text(&line, &event);
    buffer_byte(&line, '\n');
    fwrite(line.data, 1, line.size, stderr);
    buffer_free(&line);
    buffer_free(&event.message);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_LEVEL_INFO, NULL, format, arguments);
    va_end(arguments);
}

void log_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_LEVEL_WARN, NULL, format, arguments);
    va_end(arguments);
}

void log_error(const struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_LEVEL_ERROR, err, format, arguments);
    va_end(arguments);
}
