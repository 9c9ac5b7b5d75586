/* spelling.h: numbers, dates and times as people and spreadsheets write them. Text comes trimmed.
 */
#pragma once

#include "cli/load/plan.h"

struct numeral {
    struct bytes whole; /* with any marks between its thousands */
    struct bytes fraction;
    struct bytes exponent; /* with its "e" */
    size_t digit_count;    /* in `whole` */
    bool negative;
    bool has_mark; /* a point or a comma, in either role */
    bool is_weak;  /* as likely a code or a telephone number: +49, (12), 12-, 555 123, 12E3 */
};

/* False for anything else, and for a leading zero, which a number would lose. */
bool numeral_parse(struct bytes text, enum decimal_mark mark, struct numeral *out);
/* Appends it in JSON's syntax, digit for digit. */
void numeral_format(const struct numeral *numeral, struct buffer *out);

static inline bool numeral_is_integer(const struct numeral *numeral)
{
    return numeral->fraction.size == 0 && numeral->exponent.size == 0;
}

enum { ISO_BYTES_MAX = 64 };

struct spelled_date {
    char iso[ISO_BYTES_MAX];
    bool needs_order;    /* day and month are both numbers, and no long year comes first */
    bool has_short_year; /* taken to lie from 1969 to 2068 */
};

/* A date, with or without a time and a zone, as ISO 8601. False unless there is such a day when
 * its numbers are read in `order`. */
bool date_parse(struct bytes text, enum date_order order, struct spelled_date *out);
/* A time of day, such as "1:05 PM", as ISO 8601. */
bool time_parse(struct bytes text, char out[ISO_BYTES_MAX]);
/* A spreadsheet's count of days, as ISO 8601. False if it is not from 1970 to 2099. */
bool serial_parse(const struct numeral *numeral, char out[ISO_BYTES_MAX]);

/* Without spaces, tabs and no-break spaces at either end. */
struct bytes text_trim(struct bytes text);
/* Whether it is this ASCII word, in any letter case. */
bool text_is(struct bytes text, const char *word);
