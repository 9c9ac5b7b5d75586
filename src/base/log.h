/* log.h: one line on standard error for each event. Any thread.
 * Control characters are escaped, so users' text cannot forge a line. */
#pragma once

#include "base/error.h"

enum log_format { LOG_FORMAT_TEXT, LOG_FORMAT_JSON };
enum log_level { LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR };

struct log_options {
    enum log_format format;
    enum log_level level; /* the lowest that is written */
};

bool log_parse_format(const char *text, enum log_format *out, struct error *err);
bool log_parse_level(const char *text, enum log_level *out, struct error *err);

/* Call either before there is another thread. A child process takes its parent's options with
 * log_inherit. */
void log_configure(struct log_options options);
void log_inherit(void);
bool log_is_json(void);

PRINTF(1) void log_info(const char *format, ...);
PRINTF(1) void log_warn(const char *format, ...);
/* Logs what failed, then the error's message and hint. */
PRINTF(2) void log_error(const struct error *err, const char *format, ...);
