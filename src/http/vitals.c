#include "http/vitals.h"

#include <stdlib.h>
#include <uv.h>

#include "base/memory.h"
#include "http/group_lag.h"
#include "stream/totals.h"
#include "table/pulse.h"

enum { REFUSAL_SAMPLES = 60000 / VITALS_INTERVAL_MS };

enum series {
    SERIES_AT,
    SERIES_RECORDS,
    SERIES_BYTES_IN,
    SERIES_BYTES_OUT,
    SERIES_LAG,
    SERIES_COMMIT_LAG,
    SERIES_CONSUMER_LAG,
    SERIES_JOURNAL,
    SERIES_FREE,
    SERIES_MEMORY,
    SERIES_COUNT,
};

static const char *const series_names[SERIES_COUNT] = {
    "at_ms",         "records_per_s", "bytes_in_per_s", "bytes_out_per_s", "lag_ms",
    "commit_lag_ms", "consumer_lag",  "journal_bytes",  "free_bytes",      "memory_bytes",
};

struct vitals {
    struct io *io;
    struct catalog *catalog;
    struct stream *stream;
    struct tables *tables;
    int64_t samples[VITALS_SAMPLES_MAX][SERIES_COUNT]; /* a ring */
    size_t count;                                      /* ever taken */
    size_t refused_until;                              /* a count */
    int64_t sampled_ms;                                /* on the steady clock */
    struct stream_totals totals;                       /* at that moment */
};

struct vitals *vitals_new(struct io *io, struct catalog *catalog, struct stream *stream,
                          struct tables *tables)
{
    struct vitals *vitals = mem_zalloc(1, sizeof *vitals);
    vitals->io = io;
    vitals->catalog = catalog;
    vitals->stream = stream;
    vitals->tables = tables;
    return vitals;
}

void vitals_free(struct vitals *vitals)
{
    free(vitals);
}

/* Rounded up, so that a trickle does not show as nothing. */
static int64_t per_second(uint64_t now, uint64_t before, int64_t elapsed_ms)
{
    return elapsed_ms > 0 ? ((int64_t)(now - before) * 1000 + elapsed_ms - 1) / elapsed_ms : 0;
}

void vitals_tick(struct vitals *vitals)
{
    struct io *io = vitals->io;
    int64_t now_ms = io->steady_ms(io);
    int64_t elapsed_ms = vitals->count ? now_ms - vitals->sampled_ms : 0;
    if (vitals->count && elapsed_ms < VITALS_INTERVAL_MS)
        return;
    struct stream_totals totals = stream_totals(vitals->stream);
    struct table_pulse worst = tables_worst_pulse(vitals->tables);
    size_t resident_bytes = 0;
    uv_resident_set_memory(&resident_bytes);

    int64_t *sample = vitals->samples[vitals->count++ % VITALS_SAMPLES_MAX];
    sample[SERIES_AT] = io->wall_ms(io);
    sample[SERIES_RECORDS] = per_second(totals.records, vitals->totals.records, elapsed_ms);
    sample[SERIES_BYTES_IN] = per_second(totals.bytes, vitals->totals.bytes, elapsed_ms);
    sample[SERIES_BYTES_OUT] =
        per_second(totals.fetched_bytes, vitals->totals.fetched_bytes, elapsed_ms);
    sample[SERIES_LAG] = worst.lag_ms;
    sample[SERIES_COMMIT_LAG] = worst.commit_lag_ms;
    sample[SERIES_CONSUMER_LAG] = group_lag_of_all(vitals->catalog, vitals->stream);
    sample[SERIES_JOURNAL] = (int64_t)totals.disk_bytes;
    sample[SERIES_FREE] = (int64_t)totals.free_bytes;
    sample[SERIES_MEMORY] = (int64_t)resident_bytes;
    if (totals.refusals > vitals->totals.refusals)
        vitals->refused_until = vitals->count + REFUSAL_SAMPLES;
    vitals->sampled_ms = now_ms;
    vitals->totals = totals;
}

json_t *vitals_history(const struct vitals *vitals, int64_t after_ms)
{
    size_t first = vitals->count > VITALS_SAMPLES_MAX ? vitals->count - VITALS_SAMPLES_MAX : 0;
    json_t *history = json_object();
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        json_t *values = json_array();
        for (size_t i = first; i < vitals->count; i++) {
            const int64_t *sample = vitals->samples[i % VITALS_SAMPLES_MAX];
            if (sample[SERIES_AT] > after_ms)
                json_array_append_new(values, json_integer(sample[series]));
        }
        json_object_set_new(history, series_names[series], values);
    }
    return history;
}

bool vitals_saw_refusals(const struct vitals *vitals)
{
    return vitals->count < vitals->refused_until;
}
