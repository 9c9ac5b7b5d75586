#include "table/event_times.h"

#include <sys/param.h>

#include "catalog/keying.h"
#include "formats/zone.h"
#include "iceberg/calendar.h"

enum { QUARTER_MS = 15 * 60 * 1000, DAY_MS = 86400000 };

/* Beyond any time that counts, and safe to add to. */
#define FAR_MS (INT64_C(1) << 50)

void event_reader_bind(struct event_reader *reader, const struct settings *settings,
                       const struct schema *schema)
{
    grain_free(&reader->grain);
    grain_init(&reader->grain, settings, schema);
    reader->settings = settings;
    reader->quarter = INT64_MIN;
}

void event_reader_free(struct event_reader *reader)
{
    grain_free(&reader->grain);
    arrivals_free(&reader->arrivals);
}

static void reach_from(struct event_reader *reader, int64_t ms)
{
    ms = MAX(ms, reader->watermark_ms);
    reader->reach_ms = ms == WATERMARK_NONE ? ms : ms + reader->leap_ms;
}

void event_reader_begin(struct event_reader *reader, const struct watermark *watermark,
                        int32_t partition, int64_t stored_ms)
{
    const struct settings *settings = reader->settings;
    const struct inputs *inputs = &watermark->inputs;
    reader->is_reading = reader->grain.field && (*settings->event_time || watermark->sources);
    if (!reader->is_reading)
        return;
    reader->partition = partition;
    reader->stored_ms = stored_ms;
    reader->watermark_ms = watermark->ms;
    /* A database or a view changes its recent rows as a matter of course. */
    reader->counts_only_complete = watermark->sources && settings_is_keyed(settings);
    reader->first_ms = INT64_MAX;
    reader->has_times = false;
    arrivals_free(&reader->arrivals);

    struct input *input = &reader->input;
    *input = (size_t)partition < inputs->count
                 ? inputs->items[partition]
                 : (struct input){WATERMARK_NONE, WATERMARK_NONE, stored_ms};
    /* Time passes while an input is silent, and other inputs vouch for its first row. */
    reader->leap_ms = settings->max_leap_ms ? settings->max_leap_ms : FAR_MS;
    int64_t from_ms = input->high_ms + MAX(stored_ms - input->heard_ms, 0);
    reach_from(reader, input->high_ms == WATERMARK_NONE ? inputs_latest_ms(inputs) : from_ms);
    if (!settings->max_leap_ms)
        reader->reach_ms = FAR_MS;
}

static inline void believe(struct event_reader *reader, int64_t ms)
{
    reader->input.doubted_ms = WATERMARK_NONE;
    reader->first_ms = MIN(reader->first_ms, ms);
    if (ms > reader->input.high_ms) {
        reader->input.high_ms = ms;
        reach_from(reader, ms);
    }
}

/* Of two rows in a row that leap, the earlier time is believed, and the later is measured from it.
 */
static inline void take_time(struct event_reader *reader, int64_t ms)
{
    int64_t doubted_ms = reader->input.doubted_ms;
    bool is_second = reader->input.high_ms == WATERMARK_NONE || ms > reader->reach_ms;
    if (UNLIKELY(doubted_ms != WATERMARK_NONE && is_second)) {
        believe(reader, MIN(ms, doubted_ms));
        if (doubted_ms <= reader->reach_ms)
            believe(reader, doubted_ms);
    }
    if (ms <= reader->reach_ms)
        believe(reader, ms);
    else
        reader->input.doubted_ms = ms;
}

static inline int64_t instant_of(struct event_reader *reader, int64_t local_ms)
{
    int64_t quarter = local_ms / QUARTER_MS;
    if (UNLIKELY(quarter != reader->quarter)) {
        int64_t start_ms = quarter * QUARTER_MS;
        reader->quarter = quarter;
        reader->offset_ms =
            start_ms - zone_first_instant(reader->grain.zone, start_ms * 1000) / 1000;
    }
    return local_ms - reader->offset_ms;
}

/* NULL for a partition that is too old to be listed. */
static struct arrival *arrival_at(struct event_reader *reader, int64_t ms)
{
    struct arrivals *arrivals = &reader->arrivals;
    struct arrival *arrival = arrivals_find(arrivals, ms);
    if (arrival || arrivals_are_past(arrivals, ms))
        return arrival;
    arrivals_add(arrivals, &(struct arrival){.period = grain_partition_at(&reader->grain, ms)});
    return arrivals_find(arrivals, ms);
}

static inline void count_row(struct event_reader *reader, int64_t ms, struct arrival **last)
{
    struct arrival *arrival = *last;
    if (UNLIKELY(!arrival || ms < arrival->period.start_ms || ms >= arrival->period.end_ms))
        arrival = *last = arrival_at(reader, ms);
    bool is_late = ms < reader->watermark_ms && (!reader->counts_only_complete || !arrival ||
                                                 arrival->period.end_ms <= reader->watermark_ms);
    reader->arrivals.late_rows += is_late;
    if (arrival) {
        arrival->rows++;
        arrival->late_rows += is_late;
    }
}

void event_reader_add_rows(struct event_reader *reader, const struct rows *rows, uint32_t first_row)
{
    const struct field *field = reader->is_reading && reader->grain.field
                                    ? schema_find_id(rows->schema, reader->grain.field->id)
                                    : NULL;
    if (!field)
        return;
    const struct column *column = rows_column(rows, field);
    bool is_date = field->type.id == TYPE_DATE;
    bool is_local = reader->grain.zone && field->type.id != TYPE_TIMESTAMPTZ;
    int64_t limit_ms = reader->stored_ms + EVENT_AHEAD_MS_MAX;
    struct arrival *last = NULL;
    for (uint32_t row = first_row; row < MIN(column->count, rows->count); row++) {
        int64_t ms = is_date ? ((const int32_t *)column->values)[row] * (int64_t)DAY_MS
                             : floor_divide(((const int64_t *)column->values)[row], 1000);
        if (!column->valid[row] || ms < 0 || ms > limit_ms + DAY_MS)
            continue;
        ms = is_local ? instant_of(reader, ms) : ms;
        if (ms > limit_ms)
            continue;
        count_row(reader, ms, &last);
        take_time(reader, MIN(ms, reader->stored_ms));
        reader->has_times = true;
    }
}

/* An input's only row is borne out by another input that has come about as far. */
static void believe_first_rows(struct event_reader *reader, struct inputs *inputs)
{
    int64_t high_ms = reader->input.high_ms;
    for (struct input *at = inputs->items; at < inputs->items + inputs->count; at++) {
        if (at->high_ms != WATERMARK_NONE || at->doubted_ms == WATERMARK_NONE ||
            at->doubted_ms > high_ms + reader->leap_ms)
            continue;
        reader->first_ms = MIN(reader->first_ms, at->doubted_ms);
        at->high_ms = at->doubted_ms;
        at->doubted_ms = WATERMARK_NONE;
    }
}

void event_reader_end(struct event_reader *reader, struct watermark *watermark,
                      int32_t partition_count)
{
    struct inputs *inputs = &watermark->inputs;
    arrivals_take(&watermark->arrivals, &reader->arrivals);
    if (!reader->has_times || watermark->sources)
        return;
    /* Whatever the wall clock does, an input that has just been heard is not idle. */
    reader->input.heard_ms = MAX(reader->stored_ms, inputs->idle_before_ms);
    inputs_grow(inputs, (size_t)MAX(partition_count, reader->partition + 1),
                reader->input.heard_ms);
    inputs->items[reader->partition] = reader->input;
    believe_first_rows(reader, inputs);
    if (watermark->settled_ms == WATERMARK_NONE && reader->first_ms != INT64_MAX)
        watermark->settled_ms = reader->first_ms;
}
