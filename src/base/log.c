#include "base/log.h"

#include <stdio.h>
#include <time.h>

#include "base/buffer.h"

static void write_line(const char *level, const struct error *err, const char *format,
                       va_list arguments)
{
    struct buffer text = {0};
    buffer_vprintf(&text, format, arguments);
    if (err)
        buffer_printf(&text, ": %s%s%s", err->message, err->hint[0] ? ". " : "", err->hint);

    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));

    struct buffer line = {0};
    buffer_printf(&line, "%s.%03ldZ %s ", stamp, now.tv_nsec / 1000000, level);
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < 0x20 || text.data[i] == 0x7f)
            buffer_printf(&line, "\\x%02x", text.data[i]);
        else
            buffer_byte(&line, text.data[i]);
    }
    buffer_byte(&line, '\n');
    fwrite(line.data, 1, line.size, stderr);
    buffer_free(&line);
    buffer_free(&text);
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("info", NULL, format, arguments);
    va_end(arguments);
}

void log_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("warn", NULL, format, arguments);
    va_end(arguments);
}

void log_error(const struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line("error", err, format, arguments);
    va_end(arguments);
}
