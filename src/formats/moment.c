#include "formats/moment.h"

#include "formats/json_scan.h"

enum { DATE_BYTES = 10, BAD_DIGITS = 10000 };

/* Anything but two digits gives a value that fails every range check. */
static unsigned two_digits(const uint8_t *at)
{
    bool valid = (int)json_is_digit(at[0]) & json_is_digit(at[1]);
    return valid ? (at[0] - '0') * 10U + (at[1] - '0') : BAD_DIGITS;
}

bool moment_days_of(unsigned year, unsigned month, unsigned day, int64_t *days)
{
    static const uint16_t before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    if (year < 1 || year > 9999 || month < 1 || month > 12)
        return false;
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (day < 1 || day > (unsigned)(before[month] - before[month - 1] + (leap && month == 2)))
        return false;
    unsigned past = year - 1;
    unsigned in_year = before[month - 1] + (leap && month > 2) + day - 1;
    *days = (int64_t)(past * 365 + past / 4 - past / 100 + past / 400 + in_year) + MOMENT_DAY_FIRST;
    return true;
}

static __attribute__((flatten)) bool parse_date(const uint8_t *at, int64_t *days)
{
    return at[4] == '-' && at[7] == '-' &&
           moment_days_of(two_digits(at) * 100 + two_digits(at + 2), two_digits(at + 5),
                          two_digits(at + 8), days);
}

/* Returns what follows the time, or NULL. */
static const uint8_t *parse_time(const uint8_t *at, const uint8_t *end, int64_t *micros)
{
    if (end - at < 5 || at[2] != ':')
        return NULL;
    unsigned hour = two_digits(at);
    unsigned minute = two_digits(at + 3);
    unsigned second = 0;
    unsigned fraction = 0;
    at += 5;
    if (end - at >= 3 && *at == ':') {
        second = two_digits(at + 1);
        at += 3;
        if (end - at >= 2 && (*at == '.' || *at == ',') && json_is_digit(at[1])) {
            unsigned weight = MICROS_PER_SECOND / 10;
            for (at++; at < end && json_is_digit(*at); at++, weight /= 10)
                fraction += (*at - '0') * weight;
        }
    }
    if (hour > 23 || minute > 59 || second > 59)
        return NULL;
    *micros = ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + fraction;
    return at;
}

static bool parse_offset(const uint8_t *at, const uint8_t *end, int64_t *micros)
{
    at += *at == ' ';
    size_t size = (size_t)(end - at);
    *micros = 0;
    if ((size == 1 && (*at | 0x20) == 'z') || (size == 3 && memcmp(at, "UTC", 3) == 0))
        return true;
    bool shaped = size == 3 || size == 5 || (size == 6 && at[3] == ':');
    if (!shaped || (*at != '+' && *at != '-'))
        return false;
    unsigned hour = two_digits(at + 1);
    unsigned minute = size == 3 ? 0 : two_digits(end - 2);
    *micros = (int64_t)(hour * 60 + minute) * (*at == '-' ? -60 : 60) * MICROS_PER_SECOND;
    return hour <= 23 && minute <= 59;
}

enum moment_kind moment_parse(struct bytes text, int64_t *micros)
{
    int64_t days;
    if (text.size < DATE_BYTES || !parse_date(text.data, &days))
        return MOMENT_NONE;
    *micros = days * MICROS_PER_DAY;
    if (text.size == DATE_BYTES)
        return MOMENT_DATE;

    const uint8_t *end = text.data + text.size;
    uint8_t separator = text.data[DATE_BYTES];
    int64_t time;
    const uint8_t *zone = parse_time(text.data + DATE_BYTES + 1, end, &time);
    if (!zone || (separator != 'T' && separator != 't' && separator != ' '))
        return MOMENT_NONE;
    *micros += time;
    if (zone == end)
        return MOMENT_LOCAL;

    int64_t offset;
    if (!parse_offset(zone, end, &offset))
        return MOMENT_NONE;
    *micros -= offset;
    return moment_in_range(*micros) ? MOMENT_ZONED : MOMENT_NONE;
}

bool moment_parse_date(struct bytes text, int64_t *days)
{
    return text.size == DATE_BYTES && parse_date(text.data, days);
}

bool moment_parse_time(struct bytes text, int64_t *micros)
{
    const uint8_t *end = text.data + text.size;
    return text.size > 0 && parse_time(text.data, end, micros) == end;
}
