/* scalars.h: decimals, dates and times, as a binlog has them in rows and in JSON.
 * What is malformed fails the wire. Text is the server's own. */
#pragma once

#include "columns/value.h"
#include "jobs/cdc/mysql/event.h"

enum { BINLOG_TIME_SCALE_MAX = 6, BINLOG_DECIMAL_DIGITS_MAX = 81 };

static inline bool binlog_decimal_is_valid(unsigned precision, unsigned scale)
{
    return precision >= 1 && precision <= BINLOG_DECIMAL_DIGITS_MAX && scale <= precision;
}

/* For at most 38 digits. */
int128 binlog_decimal(struct wire *wire, unsigned precision, unsigned scale);
void binlog_decimal_text(struct wire *wire, unsigned precision, unsigned scale, struct buffer *out);

/* Any part may be zero, and a time's hours go up to 838. */
struct binlog_moment {
    bool is_negative;
    unsigned year, month, day;
    unsigned hour, minute, second, micros;
};

struct binlog_moment binlog_date(struct wire *wire);
struct binlog_moment binlog_time(struct wire *wire, unsigned scale);
struct binlog_moment binlog_datetime(struct wire *wire, unsigned scale);
/* Microseconds since 1970. The zero timestamp is 0. */
int64_t binlog_timestamp(struct wire *wire, unsigned scale);

/* From the 64 bits that JSON keeps. */
struct binlog_moment binlog_unpack_time(int64_t packed);
struct binlog_moment binlog_unpack_datetime(int64_t packed);

void binlog_date_text(struct binlog_moment moment, struct buffer *out);
void binlog_time_text(struct binlog_moment moment, unsigned scale, struct buffer *out);
void binlog_datetime_text(struct binlog_moment moment, unsigned scale, struct buffer *out);
