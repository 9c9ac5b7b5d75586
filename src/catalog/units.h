/* units.h: numbers, sizes and durations as people type them in settings and options.
 * Each failure is ERROR_INVALID, with examples in the hint. */
#pragma once

#include "base/buffer.h"

/* "-12". */
bool units_parse_integer(const char *text, int64_t *out, struct error *err);
/* "1048576", "64KiB", "1.5 GiB", "10MB". K, M, G and T alone count in 1,024s. */
bool units_parse_size(const char *text, int64_t *bytes, struct error *err);
/* "500ms", "30s", "1.5h", "1h30m", "7d". Only 0 may lack a unit. */
bool units_parse_duration(const char *text, int64_t *ms, struct error *err);
/* "true" or "false", in any letter case. */
bool units_parse_boolean(const char *text, bool *out, struct error *err);

/* These append the largest unit that leaves a whole number. */
void units_format_size(int64_t bytes, struct buffer *out);
void units_format_duration(int64_t ms, struct buffer *out);
