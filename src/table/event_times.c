#include "table/event_times.h"

#include <sys/param.h>

#include "formats/moment.h"
#include "formats/zone.h"

void event_span_add(struct event_span *span, struct event_span more)
{
    span->first_ms = MIN(span->first_ms, more.first_ms);
    span->last_ms = MAX(span->last_ms, more.last_ms);
}

bool field_holds_row_time(const struct field *field)
{
    for (const struct field *at = field->parent; at; at = at->parent)
        if (at->type.id != TYPE_STRUCT)
            return false;
    return field->type.id == TYPE_DATE || field->type.id == TYPE_TIMESTAMP ||
           field->type.id == TYPE_TIMESTAMPTZ;
}

static const struct column *find_column(const struct rows *rows, const char *path)
{
    const struct field *field = schema_find_path(rows->schema, path);
    return field && field_holds_row_time(field) ? rows_column(rows, field) : NULL;
}

void event_span_add_rows(struct event_span *span, const struct settings *settings,
                         const struct rows *rows, uint32_t first_row, int64_t stored_ms)
{
    const struct column *column = find_column(rows, settings->event_time);
    if (!column)
        return;
    enum type_id type = column->field->type.id;
    struct zone *zone = type == TYPE_TIMESTAMPTZ ? NULL : zone_open(settings->time_zone);
    int64_t limit_us = (stored_ms + EVENT_AHEAD_MS_MAX) * 1000;
    int64_t unit_us = type == TYPE_DATE ? MICROS_PER_DAY : 1;
    int64_t highest = (zone ? zone_local(zone, limit_us) : limit_us) / unit_us;
    int64_t first = INT64_MAX;
    int64_t last = INT64_MIN;
    for (uint32_t row = first_row; row < MIN(column->count, rows->count); row++) {
        int64_t time = type == TYPE_DATE ? ((const int32_t *)column->values)[row]
                                         : ((const int64_t *)column->values)[row];
        if (column->valid[row] && time >= 0 && time <= highest) {
            first = MIN(first, time);
            last = MAX(last, time);
        }
    }
    if (first <= last) {
        int64_t first_us = zone ? zone_first_instant(zone, first * unit_us) : first * unit_us;
        int64_t last_us = zone ? zone_first_instant(zone, last * unit_us) : last * unit_us;
        event_span_add(span, (struct event_span){MIN(first_us / 1000, stored_ms),
                                                 MIN(last_us / 1000, stored_ms)});
    }
    zone_close(zone);
}
