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

enum quantity_kind {
    QUANTITY_COUNT,
    QUANTITY_SIZE,
    QUANTITY_DURATION,
    QUANTITY_MILLISECONDS, /* a duration, or a plain number as Kafka writes it */
};

struct quantity {
    enum quantity_kind kind;
    int64_t min;
    int64_t max;
};

/* Out of range, the hint gives the nearest value within it. */
bool units_parse_quantity(const char *text, const struct quantity *quantity, int64_t *out,
                          struct error *err);
/* `*out` becomes an index into `choices`, which ends with NULL. Letter case does not count. */
bool units_parse_choice(const char *text, const char *const *choices, int *out, struct error *err);
