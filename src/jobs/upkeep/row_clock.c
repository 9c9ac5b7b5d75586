#include "jobs/upkeep/row_clock.h"

#include <sys/param.h>

#include "formats/zone.h"
#include "table/grain.h"

static const int64_t HOUR_US = 3600LL * 1000 * 1000;

static void add_column(struct row_clock *clock, const struct field *field)
{
    clock->field_ids[clock->count] = field->id;
    clock->types[clock->count++] = field->type.id;
}

static int64_t find_offset(const char *zone_name, int64_t around_us)
{
    struct zone *zone = zone_open(zone_name);
    int64_t offset_us = 0;
    /* Clocks skip or repeat some times, but never for more than a day. */
    for (int64_t local_us = around_us, utc_us = 0; zone && local_us > around_us - 48 * HOUR_US;
         local_us -= HOUR_US) {
        if (zone_instant(zone, local_us, &utc_us)) {
            offset_us = local_us - utc_us;
            break;
        }
    }
    zone_close(zone);
    return offset_us;
}

bool row_clock_init(struct row_clock *clock, const struct schema *schema,
                    const struct settings *settings, int64_t around_us, struct error *err)
{
    *clock = (struct row_clock){.zone_offset_us = find_offset(settings->time_zone, around_us)};
    const struct field *event =
        *settings->event_time ? schema_find_path(schema, settings->event_time) : NULL;
    const struct field *record = schema_find_path(schema, COLUMN_KAFKA ".timestamp");
    /* A misspelt name must not have rows removed by another time than was meant. */
    if (!event && *settings->event_time) {
        error_set(err, ERROR_INVALID, "tarn.event-time names \"%s\", and there is no such column",
                  settings->event_time);
        return error_hint(
            err,
            "No row was removed. Correct the name, or add the column with `tarn alter --add`.");
    }
    if (event && !field_holds_row_time(event)) {
        error_set(err, ERROR_INVALID, "tarn.event-time names \"%s\", which is no date or timestamp",
                  settings->event_time);
        return error_hint(err,
                          "Name another column, or change this one with `tarn alter --retype`.");
    }
    if (event)
        add_column(clock, event);
    if (record && record != event && field_holds_row_time(record))
        add_column(clock, record);
    return true;
}

static int64_t to_time(const struct row_clock *clock, size_t index, struct value value)
{
    int128 time = value.integer;
    if (clock->types[index] == TYPE_DATE)
        time = (time + 1) * 24 * HOUR_US - 1;
    if (clock->types[index] != TYPE_TIMESTAMPTZ)
        time -= clock->zone_offset_us;
    return (int64_t)MAX(MIN(time, INT64_MAX), INT64_MIN);
}

int64_t row_clock_read(const struct row_clock *clock, const struct column *const *columns,
                       uint32_t row)
{
    for (size_t i = 0; i < clock->count; i++) {
        struct value value = column_get(columns[i], row);
        if (!value.is_null)
            return to_time(clock, i, value);
    }
    return ROW_TIME_NONE;
}

static int64_t read_bound(const struct row_clock *clock, size_t index, struct bytes bound,
                          int64_t unknown)
{
    struct value value;
    bool is_known =
        bound.data && value_deserialize((struct type){.id = clock->types[index]}, bound, &value);
    return is_known ? to_time(clock, index, value) : unknown;
}

struct time_range row_clock_range(const struct row_clock *clock, const struct data_file *file)
{
    struct time_range range = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < clock->count; i++) {
        const struct column_stats *stats = data_file_stats(file, clock->field_ids[i]);
        if (!stats)
            return (struct time_range){INT64_MIN, INT64_MAX};
        if (stats->null_count == file->record_count)
            continue;
        range.oldest = MIN(range.oldest, read_bound(clock, i, stats->lower, INT64_MIN));
        range.newest = MAX(range.newest, read_bound(clock, i, stats->upper, INT64_MAX));
        /* Some engines count no null for a field whose struct is null. */
        if (stats->null_count == 0 && stats->value_count == file->record_count)
            return range;
    }
    range.newest = ROW_TIME_NONE;
    return range;
}
