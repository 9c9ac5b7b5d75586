#include "sql/engine.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>

#include "iceberg/json.h"
#include "sql/macros.h"
#include "sql/point.h"
#include "sql/pushdown.h"
#include "sql/row_groups.h"
#include "sql/sandbox.h"
#include "sql/shortcut/shortcut.h"
#include "sql/statement.h"
#include "sql/text.h"
#include "sql/tree.h"
#include "sql/view.h"

enum { ATTEMPTS_MAX = 4, KEPT_FOOTERS_MAX = 16 };

/* What one attempt at a request leaves for the next. */
struct attempts {
    struct reach reach;
    bool took_shortcut; /* the last one did */
    bool shuns_shortcuts;
    bool has_answered;
};

struct query {
    struct sql_engine *engine;
    struct duck_session *session;
    struct arena arena;
    const char *requested_zone; /* or NULL */
    const char *statement;      /* or NULL if the request only sets that */
    const char *explain;        /* "EXPLAIN", "EXPLAIN ANALYZE" or NULL */
    struct syntax syntax;
    struct buffer texts; /* of the statement and of all views that it reads */
    bool has_star;       /* in any of them */
    struct resolver tables;
    struct attempts *attempts;
    struct reach *reach;
    struct shortcut shortcut;
    struct buffer time_zone;
    struct buffer sql; /* the statement, as it is run */
    struct buffer plan;
};

/* ---- The request's text ---- */

static bool take_time_zone_words(const char **statement, const char *verb)
{
    const char *at = *statement;
    TRY(text_take_words(&at, verb));
    text_take_words(&at, "session");
    TRY(text_take_words(&at, "timezone") || text_take_words(&at, "time zone"));
    *statement = at;
    return true;
}

/* `rest` follows SET TimeZone. Only a plain name is taken, so DuckDB never runs this statement. */
static bool read_time_zone(struct query *query, const char *rest, struct error *err)
{
    rest = text_skip_blank(rest);
    if (*rest == '=')
        rest++;
    else
        text_take_words(&rest, "to");
    rest = text_skip_blank(rest);
    bool is_quoted = *rest == '\'' || *rest == '"';
    size_t size = strcspn(rest + is_quoted, "'\" \t\r\n");
    const char *end = rest + is_quoted + size;
    if (size == 0 || (is_quoted && *end != *rest) || *text_skip_blank(end + is_quoted)) {
        error_set(err, ERROR_INVALID, "SET TimeZone takes the name of a zone");
        return error_hint(err, "For example: SET TimeZone = 'Europe/Paris'");
    }
    query->requested_zone =
        text_take_words(&rest, "default") ? NULL : arena_copy(&query->arena, end - size, size);
    return true;
}

static const char *quote_default(struct query *query, const char *statement)
{
    struct buffer text = {0};
    text_quote_default(statement, &text);
    const char *quoted = arena_copy(&query->arena, text.data, text.size);
    buffer_free(&text);
    return quoted;
}

static bool split_request(struct query *query, const struct sql_request *request, struct error *err)
{
    query->requested_zone = request->time_zone;
    bool is_empty = true;
    for (const char *at = request->query; *at;) {
        const char *end = text_statement_end(at);
        const char *statement = arena_copy(&query->arena, at, (size_t)(end - at));
        at = *end ? end + 1 : end;
        if (!*text_skip_blank(statement))
            continue;
        if (query->statement) {
            error_set(err, ERROR_INVALID, "a request takes one query, and this has more");
            return error_hint(err, "Send them one at a time. Only SET TimeZone may come first.");
        }
        is_empty = false;
        if (take_time_zone_words(&statement, "set"))
            TRY(read_time_zone(query, statement, err));
        else if (take_time_zone_words(&statement, "reset"))
            query->requested_zone = NULL;
        else
            query->statement = quote_default(query, statement);
    }
    return !is_empty || error_set(err, ERROR_INVALID, "the query is empty");
}

static void take_explain(struct query *query, bool requested)
{
    if (text_take_words(&query->statement, "explain analyze"))
        query->explain = "EXPLAIN ANALYZE";
    else if (text_take_words(&query->statement, "explain") || requested)
        query->explain = "EXPLAIN";
}

/* DuckDB's own SHOW TABLES would list only one namespace, and need each table loaded. */
static bool expand_show_tables(struct query *query, struct error *err)
{
    const char *rest = query->statement;
    if (!text_take_words(&rest, "show tables") || *text_skip_blank(rest))
        return true;
    TRY(resolve_list(&query->tables, err));
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT unnest([");
    const struct resolver *all = &query->tables;
    for (size_t i = 0; i < all->name_count + all->view_name_count; i++) {
        struct table_name name =
            i < all->name_count ? all->names[i] : all->view_names[i - all->name_count];
        duck_quote_string(&sql, table_name_format(name, &query->arena));
        buffer_text(&sql, ", ");
    }
    buffer_text(&sql, "]::VARCHAR[]) AS name ORDER BY name");
    query->statement = arena_strdup(&query->arena, buffer_string(&sql));
    buffer_free(&sql);
    return true;
}

/* ---- Planning ---- */

static bool enter_sandbox(struct query *query, struct error *err)
{
    for (size_t i = 0; i < query->tables.source_count; i++) {
        struct source *source = &query->tables.sources[i];
        source->reach = query->reach;
        if (source->scanned)
            TRY(reach_add_table(query->reach, query->engine->store, source->metadata, err));
    }
    TRY(sandbox_seal(query->session, query->reach, err));
    if (!query->requested_zone || strcmp(query->requested_zone, "UTC") == 0) {
        buffer_text(&query->time_zone, "UTC");
        return true;
    }
    struct buffer sql = {0};
    buffer_text(&sql, "SET TimeZone = ");
    duck_quote_string(&sql, query->requested_zone);
    bool ok = duck_run(query->session, buffer_string(&sql), err);
    buffer_free(&sql);
    if (!ok) {
        err->code = ERROR_INVALID;
        return error_hint(err, "FROM pg_timezone_names() lists the zones.");
    }
    return duck_evaluate(query->session, "current_setting('TimeZone')", NULL, &query->time_zone,
                         err);
}

static bool choose_columns(struct query *query, struct source *source, struct error *err)
{
    unsigned shown = source->scanned ? 0 : SHOWS_RAW | SHOWS_RESCUED;
    if (source->scanned && query->has_star)
        TRY(source_find_shown(source, query->engine->store, &query->engine->shown_cache, &shown,
                              err));
    source_choose_columns(source, shown,
                          query->tables.lists_tables ? NULL : buffer_string(&query->texts),
                          &query->arena);
    return true;
}

/* DuckDB keeps such a schema to itself, and one such topic must not hide the others in a list. */
static bool is_duckdbs(struct table_name name)
{
    return strcasecmp(name.namespace, "information_schema") == 0 ||
           strcasecmp(name.namespace, "pg_catalog") == 0;
}

static bool create_view(struct query *query, struct source *source, struct error *err)
{
    if (source->where) {
        struct filter *both = filter_group(&query->arena, FILTER_AND);
        filter_add(both, source->filter);
        filter_add(both, source->where_filter);
        source->filter = both;
    }
    if (source->scanned)
        return source_plan(source, query->session, query->engine->store, &query->arena, err) &&
               (reach_fell_short(query->reach) || view_create(query->session, source, err));
    return is_duckdbs(source->name) || view_create(query->session, source, err);
}

static bool create_stored_views(struct query *query, struct error *err)
{
    const struct resolver *tables = &query->tables;
    for (size_t i = 0; i < tables->view_count; i++) {
        struct stored_view *view = &tables->views[i];
        if ((view->sql || !is_duckdbs(view->name)) &&
            !stored_view_create(view, query->session, tables->sources, tables->source_count,
                                &query->arena, err))
            return error_wrap(err, "view \"%s\"", table_name_format(view->name, &query->arena));
    }
    return true;
}

static void gather_texts(struct query *query)
{
    buffer_text(&query->texts, query->statement);
    query->has_star = query->syntax.has_star;
    for (size_t i = 0; i < query->tables.view_count; i++) {
        const struct stored_view *view = &query->tables.views[i];
        buffer_printf(&query->texts, "\n%s", view->sql ? view->sql : "");
        query->has_star |= view->syntax.has_star;
    }
}

static bool for_each_source(struct query *query,
                            bool (*step)(struct query *, struct source *, struct error *),
                            struct error *err)
{
    for (size_t i = 0; i < query->tables.source_count; i++) {
        struct source *source = &query->tables.sources[i];
        if (!step(query, source, err))
            return error_wrap(err, "table \"%s\"", table_name_format(source->name, &query->arena));
    }
    return true;
}

static void gather_shortcuts(struct query *query, const struct sql_request *request)
{
    struct resolver *tables = &query->tables;
    if (request->consume || request->narrow || tables->source_count != 1 || tables->lists_tables ||
        (rollup_find_obstacle(&query->syntax) && !query->explain))
        return;
    const char *obstacle = NULL;
    if (query->attempts->shuns_shortcuts)
        obstacle = "reading a view has failed";
    else if (tables->point)
        obstacle = "the query reads an earlier version";
    else if (tables->view_count > 0)
        obstacle = "the query reads a plain view";
    else if (query->requested_zone && strcmp(query->requested_zone, "UTC") != 0)
        obstacle = "it is kept in UTC, and the query has another time zone";
    query->shortcut = (struct shortcut){.tables = tables,
                                        .store = query->engine->store,
                                        .shown_cache = &query->engine->shown_cache,
                                        .reach = query->reach};
    shortcut_gather(&query->shortcut, &query->syntax, obstacle);
}

/* The data files of the table that has most, as far as its snapshot's summary tells. */
static int64_t count_most_files(const struct resolver *tables)
{
    int64_t most = 0;
    for (size_t i = 0; i < tables->source_count; i++) {
        struct snapshot snapshot;
        if (tables->sources[i].scanned &&
            metadata_current_snapshot(tables->sources[i].metadata, &snapshot))
            most = MAX(most,
                       count_parse(json_text_at(snapshot.summary, "total-data-files"), INT64_MAX));
    }
    return most;
}

static bool plan(struct query *query, struct error *err)
{
    struct resolver *tables = &query->tables;
    TRY(syntax_adapt(query->session, &query->syntax, query->statement, tables->sources,
                     tables->source_count, &query->arena, &query->sql, err));
    if (tables->source_count == 0)
        return create_stored_views(query, err);
    query->attempts->took_shortcut = shortcut_take(&query->shortcut, &query->sql);
    TRY(duck_run(query->session, "BEGIN", err));
    int64_t file_count = count_most_files(tables);
    /* A query is bound three times. With many files their footers would take too much memory. */
    TRY(file_count > KEPT_FOOTERS_MAX ||
        duck_run(query->session, "SET parquet_metadata_cache = true", err));
    /* Within a lone file DuckDB prunes by itself. DESCRIBE needs not even that one. */
    bool describes =
        tree_is(json_object_get(tree_query(query->syntax.tree), "from_table"), "type", "SHOW_REF");
    if (file_count <= 1 && !query->explain && !describes) {
        for (size_t i = 0; i < tables->source_count; i++)
            tables->sources[i].filter = filter_group(&query->arena, FILTER_AND);
        return for_each_source(query, create_view, err) &&
               (reach_fell_short(query->reach) || create_stored_views(query, err));
    }
    TRY(pushdown_create_stand_ins(query->session, tables->sources, tables->source_count, err));
    TRY(create_stored_views(query, err));
    bool zone_is_utc = strcmp(buffer_string(&query->time_zone), "UTC") == 0;
    TRY(pushdown_find_filters(query->session, buffer_string(&query->sql), zone_is_utc,
                              tables->sources, tables->source_count, &query->arena, err));
    return for_each_source(query, create_view, err);
}

/* ---- Explaining ---- */

static bool read_plan(struct query *query, struct error *err)
{
    /* Only a query may be explained: EXPLAIN ANALYZE runs what it is given. */
    duckdb_prepared_statement prepared = NULL;
    TRY(statement_prepare(query->session, buffer_string(&query->sql), &prepared, err));
    duck.destroy_prepare(&prepared);
    buffer_text(&query->plan, buffer_string(&query->shortcut.report));
    if (!query->syntax.tree) {
        buffer_text(&query->plan, "A PIVOT has no plan to show unless IN lists its columns.\n");
        return true;
    }
    const char *sql =
        arena_printf(&query->arena, "%s %s", query->explain, buffer_string(&query->sql));
    duckdb_result result;
    return duck_stream(query->session, sql, &result, err) &&
           duck_collect(&result, 1, &query->plan, err);
}

static bool count_row_groups(struct query *query, struct source *source, struct error *err)
{
    return !source->scanned || row_groups_discount(query->session, source, err);
}

/* Puts a query for each table's counts in place of the user's. */
static void select_counts(struct query *query)
{
    struct buffer *sql = &query->sql;
    sql->size = 0;
    buffer_text(sql, "SELECT unnest([");
    for (size_t i = 0; i < query->tables.source_count; i++) {
        const struct source *source = &query->tables.sources[i];
        const struct scan_counts *counts = &source->counts;
        if (!source->scanned)
            continue;
        buffer_text(sql, "(");
        duck_quote_string(sql, table_name_format(source->name, &query->arena));
        const int64_t figures[] = {
            counts->manifests_read, counts->manifests_skipped,  counts->files_read,
            counts->files_skipped,  counts->row_groups_skipped, counts->rows,
            counts->bytes};
        for (size_t j = 0; j < ARRAY_COUNT(figures); j++)
            buffer_printf(sql, ", %" PRId64, figures[j]);
        buffer_text(sql, "), ");
    }
    buffer_text(sql,
                "]::STRUCT(\"table\" VARCHAR, manifests_read BIGINT, manifests_skipped BIGINT, "
                "files_read BIGINT, files_skipped BIGINT, row_groups_skipped BIGINT, "
                "rows BIGINT, bytes BIGINT)[], recursive := true)");
}

/* ---- The interface ---- */

static bool begin_definition(struct query *query, struct sql_definition *definition,
                             struct error *err)
{
    if (query->requested_zone) {
        error_set(err, ERROR_INVALID, "a view has the time zone of the query that reads it");
        return error_hint(err, "Use AT TIME ZONE in place of SET.");
    }
    query->tables.defined = definition->name;
    *definition =
        (struct sql_definition){definition->name, query->statement, &query->syntax, &query->tables};
    return syntax_check_storable(&query->syntax, err);
}

static bool adjust(struct query *query, const struct sql_request *request, struct error *err)
{
    struct buffer changed = {0};
    bool ok = request->adjust(request->context, query->session, &query->syntax, &query->arena,
                              &changed, err);
    if (changed.size > 0)
        query->statement = arena_copy(&query->arena, changed.data, changed.size);
    buffer_free(&changed);
    return ok;
}

static bool run(struct query *query, const struct sql_request *request, struct error *err)
{
    TRY(split_request(query, request, err));
    if (query->statement) {
        take_explain(query, request->explain);
        TRY(expand_show_tables(query, err));
        TRY(macros_expand(query->engine->library, query->session, query->statement, &query->arena,
                          &query->statement, err));
        TRY(syntax_read(query->session, query->statement, &query->arena, &query->syntax, err));
        TRY(!request->adjust || adjust(query, request, err));
        TRY(!request->defines || begin_definition(query, request->defines, err));
        TRY(resolve_tables(&query->tables, &query->syntax, query->statement, err));
    }
    for (size_t i = 0; request->narrow && i < query->tables.source_count; i++)
        TRY(request->narrow(request->context, &query->tables.sources[i], err));
    TRY(!request->also_reads ||
        reach_add_table(query->reach, query->engine->store, request->also_reads, err));
    if (query->statement) {
        gather_texts(query);
        TRY(for_each_source(query, choose_columns, err));
        gather_shortcuts(query, request);
    }
    TRY(enter_sandbox(query, err));
    if (query->statement)
        TRY(plan(query, err));
    if (reach_fell_short(query->reach))
        return error_set(err, ERROR_UNAVAILABLE, "a table keeps gaining files outside its folder");
    if (request->consume)
        return query->statement && !query->explain
                   ? request->consume(request->context, query->session, buffer_string(&query->sql),
                                      err)
                   : error_set(err, ERROR_INVALID,
                               "only a query has rows to write, and not EXPLAIN or SET");
    if (query->explain) {
        TRY(read_plan(query, err) && for_each_source(query, count_row_groups, err));
        select_counts(query);
    }
    struct answer answer = {.query = query->statement ? buffer_string(&query->sql) : NULL,
                            .time_zone = buffer_string(&query->time_zone),
                            .plan = query->explain ? buffer_string(&query->plan) : NULL,
                            .write = query->engine->write,
                            .has_begun = &query->attempts->has_answered};
    return request->send ? request->send(request->context, query->session, &answer, err)
                         : answer_send(query->session, &answer, err);
}

/* DuckDB's advice is about settings that the user cannot reach. */
static void advise(const struct query *query, struct error *err)
{
    resolve_explain_failure(&query->tables, &query->syntax, err);
    if (strstr(err->message, "Out of Memory Error") == err->message) {
        err->message[strcspn(err->message, "\n")] = '\0';
        error_format_context(err, "the query does not fit the worker's memory limit of %zu MiB",
                             query->engine->memory_bytes >> 20);
        error_format_hint(err, "Ask for less at once, or raise the node setting worker.memory.");
    }
}

static bool open_session(struct sql_engine *engine, struct error *err)
{
    return engine->session.connection ||
           sandbox_open(&engine->session, store_io(engine->store), engine->scratch_folder,
                        engine->memory_bytes, true, err);
}

static bool attempt(struct sql_engine *engine, const struct sql_request *request,
                    struct attempts *attempts, struct error *err)
{
    attempts->took_shortcut = attempts->reach.fell_short = false;
    TRY(open_session(engine, err));
    struct query query = {.engine = engine,
                          .session = &engine->session,
                          .attempts = attempts,
                          .reach = &attempts->reach};
    query.tables =
        (struct resolver){.catalog = &engine->catalog,
                          .library = engine->library,
                          .session = &engine->session,
                          .arena = &query.arena,
                          .point = request->tag ? request->tag : request->at,
                          .point_kinds = request->tag ? POINT_TAG : POINT_SNAPSHOT_OR_TIME,
                          .table_zone = request->table_zone};
    bool ok = run(&query, request, err);
    if (!ok)
        advise(&query, err);
    shortcut_free(&query.shortcut);
    resolve_end(&query.tables);
    syntax_free(&query.syntax);
    buffer_free(&query.time_zone);
    buffer_free(&query.texts);
    buffer_free(&query.sql);
    buffer_free(&query.plan);
    arena_free(&query.arena);
    return ok;
}

bool sql_engine_run(struct sql_engine *engine, const struct sql_request *request, struct error *err)
{
    struct attempts attempts = {0};
    bool ok = attempt(engine, request, &attempts, err);
    for (unsigned count = 1; !ok && !attempts.has_answered && count < ATTEMPTS_MAX; count++) {
        if (!attempts.reach.fell_short && !attempts.took_shortcut)
            break;
        attempts.shuns_shortcuts |= !attempts.reach.fell_short;
        duck_close(&engine->session);
        ok = attempt(engine, request, &attempts, err);
    }
    reach_free(&attempts.reach);
    return ok;
}

void sql_engine_reset(struct sql_engine *engine)
{
    duck_close(&engine->session);
    malloc_trim(0);
    struct error ignored; /* the next query tries again, and reports it */
    open_session(engine, &ignored);
}

void sql_engine_free(struct sql_engine *engine)
{
    duck_close(&engine->session);
    map_free(&engine->shown_cache, free);
}
