/* log.h: one line on standard error for each event. Any thread.
 * Control characters are escaped, so users' text cannot forge a line. */
#pragma once

#include "base/error.h"

PRINTF(1) void log_info(const char *format, ...);
PRINTF(1) void log_warn(const char *format, ...);
/* Logs what failed, then the error's message and hint. */
PRINTF(2) void log_error(const struct error *err, const char *format, ...);
