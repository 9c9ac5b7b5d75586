/* What the tables tell of themselves, in `describe` and the metrics. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/metrics.h"
#include "catalog/keying.h"
#include "stream/notes.h"
#include "table/commit.h"
#include "table/pulse.h"
#include "table/readiness.h"
#include "table/redrive.h"
#include "table/table.h"
#include <stdio.h>

/* How long the oldest record that the writer has not read has waited, at most. */
static int64_t lag_ms(const struct table *table)
{
    struct io *io = table->tables->runtime->io;
    if (!position_before(table->view.position,
                         stream_topic_end(table->tables->context.stream, table->id)))
        return 0;
    int64_t since_ms = table->behind_since_ms > table->view.position_ms ? table->behind_since_ms
                                                                        : table->view.position_ms;
    int64_t lag = io->wall_ms(io) - since_ms;
    return lag > 0 ? lag : 0;
}

/* How long the oldest record that is not in `lake` has waited. */
static int64_t commit_lag_ms(const struct table *table)
{
    struct io *io = table->tables->runtime->io;
    if (!position_before(table->view.topic->position,
                         stream_topic_end(table->tables->context.stream, table->id)))
        return 0;
    return table->view.oldest_ms ? MAX(io->wall_ms(io) - table->view.oldest_ms, 0) : lag_ms(table);
}

/* What holds the table up, or NULL. A commit may wait long for a silent store before it fails. */
static const struct error *find_trouble(const struct table *table, struct error *outage)
{
    const struct topic *topic = table->view.topic;
    bool needs_store = store_is_remote(topic->location) &&
                       position_before(topic->position,
                                       stream_topic_end(table->tables->context.stream, table->id));
    return needs_store && !store_check_answering(table->tables->context.store, outage)
               ? outage
               : table->view.error;
}

static struct table_pulse pulse_of(const struct table *table)
{
    if (!table || !table->view.topic->settings.has_table)
        return (struct table_pulse){0};
    return (struct table_pulse){lag_ms(table), commit_lag_ms(table)};
}

struct table_pulse tables_pulse(struct tables *tables, uint64_t topic_id)
{
    return pulse_of(table_find(tables, topic_id));
}

struct table_pulse tables_worst_pulse(struct tables *tables)
{
    struct table_pulse worst = {0};
    for (size_t i = 0; i < tables->by_id.count; i++) {
        struct table_pulse pulse = pulse_of(tables->by_id.entries[i].value);
        worst.lag_ms = MAX(worst.lag_ms, pulse.lag_ms);
        worst.commit_lag_ms = MAX(worst.commit_lag_ms, pulse.commit_lag_ms);
    }
    return worst;
}

bool tables_check_working(struct tables *tables, uint64_t topic_id, struct error *err)
{
    const struct table *table = table_find(tables, topic_id);
    const struct error *trouble =
        table && table->view.topic->settings.has_table ? find_trouble(table, err) : NULL;
    if (trouble && trouble != err)
        *err = *trouble;
    return !trouble;
}

static void total_mishaps(const struct table *table, struct mishaps *out)
{
    commit_read_mishaps(table->view.topic, out);
    mishaps_add(out, &table->view.uncommitted_mishaps);
}

static json_t *error_to_json(const struct error *err)
{
    return err ? json_pack("{s:s, s:s}", "message", err->message, "hint", err->hint) : json_null();
}

static void discount_redriven(struct tables *tables, uint64_t topic_id, json_t *dead_letters)
{
    char owner[REDRIVE_OWNER_BYTES];
    snprintf(owner, sizeof owner, REDRIVE_OWNER_FORMAT, topic_id);
    const struct map *notes = stream_notes(tables->context.stream, bytes_of(owner));
    const struct buffer *note = notes ? map_get(notes, bytes_of(REDRIVE_COUNTS)) : NULL;
    json_t *counts = note ? json_loadb((const char *)note->data, note->size, 0, NULL) : NULL;
    const char *reason;
    json_t *count;
    json_object_foreach(counts, reason, count) {
        json_int_t left =
            json_integer_value(json_object_get(dead_letters, reason)) - json_integer_value(count);
        if (left > 0)
            json_object_set_new(dead_letters, reason, json_integer(left));
        else
            json_object_del(dead_letters, reason);
    }
    json_decref(counts);
}

json_t *tables_status(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = table_find(tables, topic_id);
    if (!table || !table->view.topic->settings.has_table)
        return NULL;
    struct error outage;
    json_t *status = json_pack(
        "{s:I, s:I, s:o, s:o}", "uncommitted_rows", (json_int_t)table->view.uncommitted_rows,
        "lag_ms", (json_int_t)lag_ms(table), "error", error_to_json(find_trouble(table, &outage)),
        "warning", error_to_json(table->view.warning));
    json_object_set_new(status, "commit_lag_ms", json_integer(commit_lag_ms(table)));
    json_object_set_new(status, "watermark", tables_describe_watermark(tables, topic_id));
    json_object_set_new(status, "readiness", tables_describe_readiness(tables, topic_id));
    json_object_set_new(status, "held_ms", json_integer(table_held_ms(table)));
    json_object_set_new(status, "rebuilding_index", json_boolean(reindex_is_running(table)));
    if (table->view.uncommitted_rows > 0 && settings_is_keyed(&table->view.topic->settings))
        json_object_set_new(status, "rows", json_integer(table->view.keyed_rows));
    struct mishaps mishaps = {0};
    total_mishaps(table, &mishaps);
    mishaps_to_json(&mishaps, status);
    discount_redriven(tables, topic_id, json_object_get(status, "dead_letters"));
    mishaps_free(&mishaps);
    return status;
}

struct table_outlook tables_outlook(struct tables *tables, uint64_t topic_id)
{
    const struct table *table = table_find(tables, topic_id);
    if (!table)
        return (struct table_outlook){.may_differ = true};
    struct mishaps mishaps = {0};
    total_mishaps(table, &mishaps);
    struct position end = stream_topic_end(tables->context.stream, topic_id);
    struct table_outlook outlook = {.may_differ = table->view.is_reshaped ||
                                                  position_before(table->view.position, end),
                                    .has_raw = mishaps.raw_rows > 0,
                                    .has_rescued = mishaps.rescued.counts.count > 0};
    mishaps_free(&mishaps);
    return outlook;
}

enum family {
    FAMILY_UNCOMMITTED,
    FAMILY_LAG,
    FAMILY_COMMIT_LAG,
    FAMILY_FAILING,
    FAMILY_COMMITS,
    FAMILY_RAW,
    FAMILY_RESCUED,
    FAMILY_DEAD_LETTERS,
    FAMILY_LATE,
    FAMILY_WATERMARK,
    FAMILY_READY,
    FAMILY_COUNT,
};

static const struct {
    const char *name;
    enum metric_type type;
    const char *help;
} families[FAMILY_COUNT] = {
    {"tarn_table_uncommitted_rows", METRIC_GAUGE, "Rows that are in live but not yet in lake."},
    {"tarn_table_lag_seconds", METRIC_GAUGE, "How far the table's writer is behind its topic."},
    {"tarn_table_commit_lag_seconds", METRIC_GAUGE,
     "Age of the oldest record that is not in lake."},
    {"tarn_table_failing", METRIC_GAUGE, "1 while the table cannot commit."},
    {"tarn_table_commits_total", METRIC_COUNTER, "Commits since the node started."},
    {"tarn_table_raw_rows_total", METRIC_COUNTER, "Values that were kept whole in _raw."},
    {"tarn_table_rescued_total", METRIC_COUNTER, "Values that were kept in _rescued."},
    {"tarn_table_dead_letters_total", METRIC_COUNTER, "Records that became dead letters."},
    {"tarn_table_late_rows_total", METRIC_COUNTER,
     "Rows that came after the watermark had passed them."},
    {"tarn_table_watermark_seconds", METRIC_GAUGE, "The watermark in lake, as Unix time."},
    {"tarn_table_ready_seconds", METRIC_GAUGE, "The Unix time before which lake is ready."},
};

static void sample_tally(struct buffer *samples, enum family family, const char *topic,
                         const char *label, const struct tally *tally)
{
    for (size_t i = 0; i < tally->counts.count; i++) {
        const struct map_entry *entry = &tally->counts.entries[i];
        metrics_sample(&samples[family], families[family].name,
                       (double)*(const uint64_t *)entry->value, "topic", topic, label,
                       (const char *)entry->key.data, NULL);
    }
}

static void sample_readiness(const struct table_view *view, struct buffer *samples)
{
    const char *topic = view->topic->name;
    if (view->watermark.arrivals.count > 0)
        metrics_sample(&samples[FAMILY_LATE], families[FAMILY_LATE].name,
                       (double)view->watermark.arrivals.late_rows, "topic", topic, NULL);
    const int64_t times_ms[] = {view->committed.ms, level_ready_ms(view->committed)};
    for (size_t i = 0; i < ARRAY_COUNT(times_ms); i++)
        if (times_ms[i] != WATERMARK_NONE)
            metrics_sample(&samples[FAMILY_WATERMARK + i], families[FAMILY_WATERMARK + i].name,
                           (double)times_ms[i] / 1000, "topic", topic, NULL);
}

static void sample_table(const struct table *table, struct buffer *samples)
{
    const char *topic = table->view.topic->name;
    struct mishaps mishaps = {0};
    total_mishaps(table, &mishaps);
    struct error outage;
    const double values[] = {
        [FAMILY_UNCOMMITTED] = (double)table->view.uncommitted_rows,
        [FAMILY_LAG] = (double)lag_ms(table) / 1000,
        [FAMILY_COMMIT_LAG] = (double)commit_lag_ms(table) / 1000,
        [FAMILY_FAILING] = find_trouble(table, &outage) != NULL,
        [FAMILY_COMMITS] = (double)table->view.commit_count,
        [FAMILY_RAW] = (double)mishaps.raw_rows,
    };
    for (size_t i = 0; i < ARRAY_COUNT(values); i++)
        metrics_sample(&samples[i], families[i].name, values[i], "topic", topic, NULL);
    sample_readiness(&table->view, samples);
    sample_tally(samples, FAMILY_RESCUED, topic, "column", &mishaps.rescued);
    sample_tally(samples, FAMILY_DEAD_LETTERS, topic, "reason", &mishaps.dead_letters);
    mishaps_free(&mishaps);
}

void tables_metrics(struct tables *tables, struct buffer *out)
{
    struct buffer samples[FAMILY_COUNT] = {0};
    size_t plain_count = 0;
    for (size_t i = 0; i < tables->by_id.count; i++) {
        struct table *table = tables->by_id.entries[i].value;
        if (table->view.topic->settings.has_table)
            sample_table(table, samples);
        else
            plain_count++;
    }
    metrics_single(out, "tarn_tables", METRIC_GAUGE, "Tables, companions included.",
                   (double)(tables->by_id.count - plain_count));
    metrics_single(out, "tarn_plain_streams", METRIC_GAUGE, "Topics with no table.",
                   (double)plain_count);
    metrics_single(out, "tarn_tables_memory_bytes", METRIC_GAUGE,
                   "Memory that uncommitted rows and key indexes take.",
                   (double)writer_context_bytes(&tables->context));
    metrics_single(out, "tarn_tables_memory_budget_bytes", METRIC_GAUGE,
                   "The part of the node's memory that they may take.",
                   (double)tables->options.memory_bytes);
    metrics_single(out, "tarn_live_budget_bytes", METRIC_GAUGE, "live.budget.",
                   (double)tables->options.live_budget_bytes);
    metrics_single(out, "tarn_index_rebuilds_total", METRIC_COUNTER,
                   "Key indexes rebuilt from their tables.", (double)tables->rebuild_count);
    metrics_single(out, "tarn_live_bytes", METRIC_GAUGE,
                   "Disk that the files of live reads take, against live.budget.",
                   (double)(tables->live_bytes + leases_size_bytes(tables->leases)));
    struct error outage;
    metrics_single(out, "tarn_storage_answering", METRIC_GAUGE, "0 during an outage of the store.",
                   store_check_answering(tables->context.store, &outage));

    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        metrics_family(out, families[i].name, families[i].type, families[i].help);
        buffer_append(out, samples[i].data, samples[i].size);
        buffer_free(&samples[i]);
    }
}
