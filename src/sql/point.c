#include "sql/point.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/moment.h"
#include "formats/zone.h"

static bool parse_id(const char *text, int64_t *out)
{
    const char *digits = text + (*text == '-');
    errno = 0;
    *out = strtoll(text, NULL, 10);
    return *digits && !digits[strspn(digits, "0123456789")] && errno == 0;
}

static bool to_instant(const char *text, const char *time_zone, int64_t *micros, struct error *err)
{
    struct zone *zone = zone_open(time_zone);
    if (!zone)
        return error_set(err, ERROR_INVALID, "the time zone \"%s\" is unknown", time_zone);
    bool ok = zone_instant(zone, *micros, micros);
    zone_close(zone);
    if (ok)
        return true;
    error_set(err, ERROR_INVALID, "clocks in %s skip %s, or show it twice", time_zone, text);
    return error_hint(err, "Add an offset, as in 2024-10-27T02:30+02:00.");
}

bool point_read_time(const char *text, const char *time_zone, int64_t *micros, struct error *err)
{
    return moment_parse(bytes_of(text), micros) == MOMENT_ZONED ||
           to_instant(text, time_zone, micros, err);
}

bool point_find(const struct metadata *metadata, const char *text, unsigned kinds,
                const char *time_zone, struct snapshot *out, struct error *err)
{
    if (kinds & POINT_TAG && travel_find_ref(metadata, text, out, err))
        return true;
    TRY(kinds & POINT_SNAPSHOT_OR_TIME);
    int64_t number = 0;
    if (parse_id(text, &number))
        return travel_find_id(metadata, number, out, err);
    if (moment_parse(bytes_of(text), &number) != MOMENT_NONE)
        return point_read_time(text, time_zone, &number, err) &&
               travel_find_time(metadata, floor_divide(number, 1000), out, err);
    if (kinds & POINT_TAG)
        return false;
    error_set(err, ERROR_INVALID, "\"%s\" is neither a snapshot's id nor a time", text);
    return error_hint(err, "Give an id from `tarn history`, or a time such as 2024-06-01T10:00Z. "
                           "A tag goes in --tag.");
}

bool point_is_time(const char *text)
{
    int64_t number = 0;
    return !parse_id(text, &number) && moment_parse(bytes_of(text), &number) != MOMENT_NONE;
}
