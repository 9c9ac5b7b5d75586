#include "jobs/flow/view/refresh.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/checksum.h"
#include "catalog/names.h"
#include "catalog/units.h"
#include "jobs/flow/link.h"
#include "sql/engine.h"
#include "sql/text.h"
#include "sql/view.h"

enum {
    NOTE_VERSION = 1,
    INTERVAL_MIN_MS = 100,
    LOOKS_IN_INTERVAL = 10,
    LOOK_GAP_MIN_MS = 1000, /* unless the interval is shorter */
    LOOK_GAP_MAX_MS = 30000,
};

bool refresh_read_interval(const json_t *definition, int64_t *ms, struct error *err)
{
    const char *text = json_text_at(definition, "refresh_interval");
    if (!units_parse_duration(text ? text : REFRESH_INTERVAL_DEFAULT, ms, err))
        return error_wrap(err, "the refresh interval");
    return *ms >= INTERVAL_MIN_MS ||
           error_set(err, ERROR_INVALID, "the refresh interval must be at least %dms",
                     INTERVAL_MIN_MS);
}

/* ---- The difference ---- */

struct attempt {
    struct refresh *refresh;
    struct source old; /* the view's own table; it has no metadata in a plan */
    struct arena arena;
    struct buffer sql;
};

/* A `*` shows these two only while they hold something, and no table can be given them. */
static bool is_left_out(const struct attempt *attempt, const char *name)
{
    return (strcmp(name, COLUMN_RAW) == 0 || strcmp(name, COLUMN_RESCUED) == 0) &&
           !text_find_word(attempt->refresh->survey->statement, name);
}

static bool format_old_keys(struct attempt *attempt, struct duck_session *session,
                            struct error *err)
{
    struct source *old = &attempt->old;
    const struct field *key =
        old->metadata ? schema_find_path(metadata_schema(old->metadata), COLUMN_VIEW_KEY) : NULL;
    if (key) {
        old->filter = filter_group(&attempt->arena, FILTER_AND);
        old->columns = arena_alloc(&attempt->arena, 1, sizeof *old->columns);
        old->columns[old->column_count++].field = key;
        TRY(source_plan(old, session, attempt->refresh->flow->site->store, &attempt->arena, err));
    }
    if (old->file_count > 0)
        return view_format_query(session, old, &attempt->sql, err);
    buffer_text(&attempt->sql, "SELECT '' LIMIT 0");
    return true;
}

static bool format_difference(struct attempt *attempt, struct duck_session *session,
                              const char *query, const struct field *root, struct error *err)
{
    struct buffer *sql = &attempt->sql;
    struct buffer all = {0};
    struct buffer kept = {0};
    buffer_text(sql, "SELECT ");
    for (size_t i = 0; i < root->child_count; i++) {
        buffer_printf(&all, "%sc%zu", i ? ", " : "", i);
        if (is_left_out(attempt, root->children[i]->name))
            continue;
        buffer_printf(&kept, "%sc%zu", kept.size ? ", " : "", i);
        buffer_printf(sql, "fresh.c%zu AS ", i);
        duck_quote_name(sql, root->children[i]->name);
        buffer_text(sql, ", ");
    }
    buffer_printf(
        sql,
        "coalesce(fresh.id, old.id) AS " COLUMN_VIEW_KEY
        ", CASE WHEN fresh.id IS NULL THEN -1 ELSE 1 END::BIGINT AS " OUTLET_MARK
        " FROM (SELECT *, digest || '-' || row_number() OVER (PARTITION BY digest) AS id"
        " FROM (SELECT *, md5(json_array(%s)::VARCHAR) AS digest FROM (%s\n) AS given(%s)))"
        " AS fresh FULL JOIN (",
        buffer_string(&kept), query, buffer_string(&all));
    buffer_free(&all);
    buffer_free(&kept);
    TRY(format_old_keys(attempt, session, err));
    buffer_text(sql, ") AS old(id) ON fresh.id = old.id WHERE fresh.id IS NULL OR old.id IS NULL");
    return true;
}

static bool consume(void *context, struct duck_session *session, const char *query,
                    struct error *err)
{
    struct attempt *attempt = context;
    struct flow *flow = attempt->refresh->flow;
    struct outlet *outlet = attempt->refresh->outlet;
    struct result result = {0};
    bool ok = result_describe(&result, session, query, err) &&
              format_difference(attempt, session, query, &result.schema->root, err) &&
              outlet_plan(outlet, session, buffer_string(&attempt->sql), true, err) &&
              (!attempt->old.metadata ||
               (outlet_open(outlet, flow, err) && outlet_run(outlet, flow, NULL, err)));
    outlet_drop_query(outlet);
    result_free(&result);
    return ok;
}

static bool run_query(struct refresh *refresh, bool writes, struct error *err)
{
    struct flow *flow = refresh->flow;
    struct attempt attempt = {.refresh = refresh};
    bool ok = !writes || link_load(flow->site, flow->name, true, &attempt.old.metadata, err);
    struct sql_request request = {.query = refresh->survey->statement,
                                  .consume = consume,
                                  .context = &attempt,
                                  .also_reads = attempt.old.metadata};
    ok = ok && sql_engine_run(flow->engine, &request, err);
    duck_close(&flow->engine->session);
    source_free(&attempt.old);
    arena_free(&attempt.arena);
    buffer_free(&attempt.sql);
    return ok;
}

bool refresh_plan(struct refresh *refresh, struct error *err)
{
    TRY(refresh_read_interval(refresh->flow->definition, &refresh->interval_ms, err));
    int64_t gap_ms =
        MAX(refresh->interval_ms / LOOKS_IN_INTERVAL, MIN(refresh->interval_ms, LOOK_GAP_MIN_MS));
    refresh->flow->wait_ms = MIN(gap_ms, LOOK_GAP_MAX_MS);
    return run_query(refresh, false, err);
}

/* ---- When ---- */

/* Records move a topic's ends, and every other change makes a snapshot or a schema. */
static bool look_at(const struct job_site *site, const char *topic, json_t *seen, struct error *err)
{
    json_t *ends = NULL;
    struct metadata *metadata = NULL;
    bool ok = link_call_table(site, topic, "/ends", NULL, &ends, err) &&
              link_load(site, topic, false, &metadata, err);
    if (ok) {
        struct snapshot snapshot = {0};
        metadata_current_snapshot(metadata, &snapshot);
        json_int_t offsets = 0;
        static const char *const kinds[] = {"end", "high"};
        for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
            for (size_t j = 0; j < json_array_size(json_object_get(ends, kinds[i])); j++)
                offsets += json_integer_value(json_array_get(json_object_get(ends, kinds[i]), j));
        json_object_set_new(
            seen, topic,
            json_pack("[I, I, i]", offsets, (json_int_t)snapshot.id, metadata_schema_id(metadata)));
    }
    metadata_free(metadata);
    json_decref(ends);
    return ok;
}

/* One that has been replaced may read other tables, so the survey must be made again. */
static bool look_at_view(struct flow *flow, const char *name, const json_t *sql, json_t *seen,
                         struct error *err)
{
    const struct sql_library *library = flow->site->library;
    struct flat_name flat;
    names_split(name, &flat);
    json_t *view = NULL;
    TRY(library->load_view(library->context, (struct table_name){flat.namespace_name, flat.table},
                           &view, err));
    flow->is_outdated = !json_equal(json_object_get(view, "sql"), sql);
    json_decref(view);
    json_set_integer(seen, name, checksum_crc32c(0, bytes_of(json_string_value(sql))));
    return !flow->is_outdated || error_set(err, ERROR_CONFLICT, "\"%s\" has been replaced", name);
}

static int64_t wall_ms(void)
{
    return io_system()->wall_ms(io_system());
}

static bool refresh_if_changed(struct refresh *refresh, json_t *seen, struct error *err)
{
    struct flow *flow = refresh->flow;
    const json_t *topics = refresh->survey->topics;
    int64_t began_ms = wall_ms();
    const char *name;
    const json_t *sql;
    json_object_foreach(refresh->survey->views, name, sql)
        TRY(look_at_view(flow, name, sql, seen, err));
    for (size_t i = 0; i < json_array_size(topics); i++)
        TRY(look_at(flow->site, json_string_value(json_array_get(topics, i)), seen, err));
    bool is_current =
        !refresh->survey->is_volatile && json_equal(seen, json_object_get(flow->note, "seen"));
    if (is_current &&
        llabs(began_ms - json_integer_at(flow->note, "as_of_ms", 0)) < LOOK_GAP_MIN_MS)
        return true;
    json_set_integer(flow->note, "as_of_ms", began_ms);
    flow->is_dirty = true;
    if (is_current)
        return true;
    TRY(run_query(refresh, true, err));
    json_object_update_new(flow->note,
                           json_pack("{si sI sO}", "version", NOTE_VERSION, "refreshed_ms",
                                     (json_int_t)wall_ms(), "seen", seen));
    json_set_integer(flow->status, "refreshes", ++refresh->count);
    return true;
}

bool refresh_tick(struct refresh *refresh, struct error *err)
{
    struct flow *flow = refresh->flow;
    /* A clock that has been set back makes one due. */
    int64_t age_ms = wall_ms() - json_integer_at(flow->note, "refreshed_ms", 0);
    bool ok = true;
    if (age_ms < 0 || age_ms >= refresh->interval_ms) {
        json_t *seen = json_object();
        ok = refresh_if_changed(refresh, seen, err);
        json_decref(seen);
    }
    json_object_set(flow->status, "refreshed_ms", json_object_get(flow->note, "refreshed_ms"));
    return ok;
}
