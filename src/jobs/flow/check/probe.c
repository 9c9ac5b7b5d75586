#include "jobs/flow/check/probe.h"

#include <stdlib.h>
#include <sys/param.h>

#include "catalog/names.h"
#include "formats/zone.h"
#include "iceberg/calendar.h"
#include "iceberg/json.h"
#include "iceberg/travel.h"
#include "jobs/flow/feed/table.h"
#include "sql/statement.h"

/* ---- The query ---- */

bool probe_prepare(struct duck_session *session, const char *sql, duckdb_prepared_statement *out,
                   struct error *err)
{
    /* By itself first, so that a mistake is shown in the user's own text. */
    TRY(statement_prepare(session, sql, out, err));
    duck.destroy_prepare(out);
    char *whole = mem_printf("SELECT json_array(count(*), min(left(to_json(tarn_found)::VARCHAR, "
                             "%d), %d))::VARCHAR FROM (%s\n) tarn_found",
                             SAMPLE_BYTES_MAX / 4, SAMPLE_ROWS_MAX, sql);
    bool ok = statement_prepare(session, whole, out, err);
    free(whole);
    return ok;
}

/* A row that was cut short stays text. */
static json_t *make_sample(const json_t *texts)
{
    json_t *sample = json_array();
    size_t index;
    json_t *text;
    json_array_foreach(texts, index, text) {
        json_t *row = json_loadb(json_string_value(text), json_string_length(text), 0, NULL);
        json_array_append_new(sample, row ? row : json_incref(text));
        if (json_dumpb(sample, NULL, 0, JSON_COMPACT) > SAMPLE_BYTES_MAX)
            json_array_remove(sample, json_array_size(sample) - 1);
    }
    return sample;
}

/* The query's one value, which is JSON. */
static bool read_value(duckdb_result *result, json_t **out, struct error *err)
{
    struct buffer text = {0};
    bool ok = duck_collect(result, 0, &text, err);
    *out = ok ? json_loads(buffer_string(&text), JSON_DECODE_ANY, NULL) : NULL;
    buffer_free(&text);
    return ok && (*out || error_set(err, ERROR_PROTOCOL, "the check's result cannot be read"));
}

bool probe_run(duckdb_prepared_statement prepared, struct finding *out, struct error *err)
{
    duckdb_result result;
    json_t *value = NULL;
    TRY(duck_stream_prepared(prepared, &result, err) && read_value(&result, &value, err));
    out->rows = json_integer_value(json_array_get(value, 0));
    out->sample = out->rows > 0 ? make_sample(json_array_get(value, 1)) : NULL;
    json_decref(value);
    return true;
}

/* ---- Part of a table ---- */

struct run {
    struct flow *flow;
    struct scope scope;
    json_t *reads; /* or NULL */
    bool reads_own;
    struct arena arena;
    struct finding *finding; /* NULL to run nothing */
    json_t *value;
};

static const char *own_topic(const struct flow *flow)
{
    return json_text_at(flow->definition, "on");
}

bool probe_find_grain(const struct flow *flow, const struct metadata *metadata, struct grain *out,
                      struct error *err)
{
    struct settings settings;
    TRY(table_read_settings(flow, metadata, &settings, err));
    grain_init(out, &settings, metadata_schema(metadata));
    if (out->field)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" has no time partitions", own_topic(flow));
    return error_hint(err, "Name a date or timestamp column: tarn alter %s --event-time COLUMN",
                      own_topic(flow));
}

static void quote_field(struct buffer *sql, const struct field *field)
{
    if (field->parent->parent) {
        quote_field(sql, field->parent);
        buffer_byte(sql, '.');
    }
    duck_quote_name(sql, field->name);
}

static bool is_local(const struct grain *grain)
{
    return grain->zone && grain->field->type.id != TYPE_TIMESTAMPTZ;
}

/* A day belongs to the partition in which it begins. */
static void add_bound(struct run *run, const struct grain *grain, enum filter_kind kind, int64_t ms,
                      struct filter *filter, struct buffer *sql)
{
    const struct field *field = grain->field;
    bool is_date = field->type.id == TYPE_DATE;
    int64_t unit_us = is_date ? MICROS_PER_DAY : 1;
    int64_t us = is_local(grain) ? zone_local(grain->zone, ms * 1000) : ms * 1000;
    int64_t bound = floor_divide(us + unit_us - 1, unit_us);
    filter_add(filter, filter_new(&run->arena, kind, field, (struct value){.integer = bound}));
    char text[TRAVEL_TIME_BYTES];
    travel_format_time(bound * unit_us / 1000, text);
    buffer_text(sql, " AND ");
    quote_field(sql, field);
    buffer_printf(sql, " %s '%.*s'", kind == FILTER_BELOW ? "<" : ">=",
                  is_date ? (int)strcspn(text, "T") : TRAVEL_TIME_BYTES, text);
}

static bool add_times(struct run *run, const struct source *source, struct filter *filter,
                      struct buffer *sql, struct error *err)
{
    struct grain grain = {0};
    bool ok = probe_find_grain(run->flow, source->metadata, &grain, err);
    if (ok) {
        add_bound(run, &grain, FILTER_AT_LEAST, run->scope.start_ms, filter, sql);
        add_bound(run, &grain, FILTER_BELOW, run->scope.end_ms, filter, sql);
    }
    grain_free(&grain);
    return ok;
}

static void add_offsets(struct run *run, const struct source *source, struct filter *filter,
                        struct buffer *sql)
{
    const json_t *offsets = run->scope.offsets;
    const struct field *field =
        schema_find_path(metadata_schema(source->metadata), COLUMN_KAFKA ".offset");
    if (!field || json_array_size(offsets) == 0)
        return;
    buffer_text(sql, " AND coalesce(" COLUMN_KAFKA ".\"offset\" >= ");
    json_format(offsets, sql);
    buffer_text(sql, "[" COLUMN_KAFKA ".\"partition\" + 1], true)");
    /* A partition that the offsets lack counts from its start. */
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < json_array_size(offsets); i++)
        least = MIN(least, json_integer_value(json_array_get(offsets, i)));
    const struct field *partition = field_find_child(field->parent, bytes_of("partition"));
    struct value count = {.integer = (int64_t)json_array_size(offsets)};
    struct filter *any = filter_group(&run->arena, FILTER_OR);
    filter_add(any, filter_new(&run->arena, FILTER_IS_NULL, field, (struct value){0}));
    filter_add(any,
               filter_new(&run->arena, FILTER_AT_LEAST, field, (struct value){.integer = least}));
    filter_add(any, filter_new(&run->arena, FILTER_AT_LEAST, partition, count));
    filter_add(filter, any);
}

static bool narrow(void *context, struct source *source, struct error *err)
{
    struct run *run = context;
    struct flat_name flat;
    names_split(own_topic(run->flow), &flat);
    bool is_own =
        table_name_equal(source->name, (struct table_name){flat.namespace_name, flat.table});
    if (!is_own && run->reads)
        json_array_append_new(run->reads,
                              json_string(table_name_format(source->name, &run->arena)));
    run->reads_own |= is_own && source->scanned;
    if (!is_own && !run->scope.is_empty)
        return true;
    struct buffer sql = {0};
    struct filter *filter = filter_group(&run->arena, run->scope.is_empty ? FILTER_OR : FILTER_AND);
    buffer_text(&sql, run->scope.is_empty ? "false" : "true");
    add_offsets(run, source, filter, &sql);
    bool ok = !run->scope.end_ms || add_times(run, source, filter, &sql, err);
    source->where = arena_strdup(&run->arena, buffer_string(&sql));
    source->where_filter = filter;
    buffer_free(&sql);
    return ok;
}

static bool run_engine(struct run *run, const char *query,
                       bool (*consume)(void *, struct duck_session *, const char *, struct error *),
                       struct error *err)
{
    struct sql_request request = {
        .query = query, .consume = consume, .narrow = narrow, .context = run};
    bool ok = sql_engine_run(run->flow->engine, &request, err);
    duck_close(&run->flow->engine->session);
    arena_free(&run->arena);
    return ok;
}

static bool consume_check(void *context, struct duck_session *session, const char *sql,
                          struct error *err)
{
    struct run *run = context;
    if (!run->reads_own) {
        error_set(err, ERROR_INVALID, "the query does not read \"%s\"", own_topic(run->flow));
        return error_hint(err, "Name that table after FROM, or another in --on.");
    }
    duckdb_prepared_statement prepared = NULL;
    TRY(probe_prepare(session, sql, &prepared, err));
    bool ok = !run->finding || probe_run(prepared, run->finding, err);
    duck.destroy_prepare(&prepared);
    return ok;
}

bool probe_table(struct flow *flow, struct scope scope, struct finding *out, struct error *err)
{
    struct run run = {.flow = flow, .scope = scope, .finding = out};
    return run_engine(&run, flow->text, consume_check, err);
}

bool probe_plan(struct flow *flow, json_t *reads, struct error *err)
{
    struct run run = {.flow = flow, .scope.is_empty = true, .reads = reads};
    return run_engine(&run, flow->text, consume_check, err);
}

static bool consume_value(void *context, struct duck_session *session, const char *sql,
                          struct error *err)
{
    duckdb_result result;
    return statement_stream(session, sql, &result, err) &&
           read_value(&result, &((struct run *)context)->value, err);
}

bool probe_first_time(struct flow *flow, const struct grain *grain, int64_t start_ms,
                      int64_t end_ms, int64_t *out, struct error *err)
{
    struct run run = {.flow = flow, .scope = {.start_ms = start_ms, .end_ms = end_ms}};
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT coalesce(epoch_us(min(");
    quote_field(&sql, grain->field);
    buffer_text(&sql, "))::VARCHAR, 'null') FROM ");
    duck_quote_name(&sql, own_topic(flow));
    bool ok = run_engine(&run, buffer_string(&sql), consume_value, err);
    int64_t us = json_integer_value(run.value);
    us = is_local(grain) ? zone_first_instant(grain->zone, us) : us;
    *out = json_is_integer(run.value) ? MAX(floor_divide(us, 1000), start_ms) : end_ms;
    json_decref(run.value);
    buffer_free(&sql);
    return ok;
}
