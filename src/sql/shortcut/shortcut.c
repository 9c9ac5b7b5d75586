/* A view's rows and its position commit together. So it is current if, in this order, the source's
 * end is noted, the view's position is found to have reached that, and its table is loaded. A last
 * look shows that no rerun has emptied it meanwhile. */
#include "sql/shortcut/shortcut.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "iceberg/json.h"
#include "sql/pushdown.h"
#include "sql/shortcut/basis.h"
#include "sql/shortcut/match.h"
#include "sql/tree.h"
#include "sql/view.h"
#include "storage/store.h"

/* Under steady traffic a view is always a moment behind. It is waited for about as long as reading
 * the source would take. */
enum { SOURCE_ROWS_PER_MS = 10000, WAIT_MS_MAX = 1000, POLL_MS = 5 };

struct candidate {
    json_t *first; /* as GET tables/T/views gave it */
    json_t *ends;  /* the offsets that it must have reached */
    const char *obstacle;
    struct syntax syntax;
    struct source source; /* the query's, with the columns that the view names */
    struct rollup rollup;
    struct source table; /* its own */
    struct match match;
};

static struct source *source_of(const struct shortcut *shortcut)
{
    return shortcut->tables->sources;
}

static int64_t row_count(const struct metadata *metadata)
{
    struct snapshot snapshot;
    return metadata && metadata_current_snapshot(metadata, &snapshot)
               ? count_parse(json_text_at(snapshot.summary, "total-records"), 0)
               : 0;
}

static bool rule_out(struct candidate *candidate, const char *obstacle)
{
    candidate->obstacle = obstacle;
    return false;
}

static bool rule_out_for(const struct shortcut *shortcut, struct candidate *candidate,
                         const struct error *err)
{
    return rule_out(candidate, arena_printf(shortcut->tables->arena, "it cannot be read: %.*s",
                                            (int)strcspn(err->message, "\n"), err->message));
}

static bool list_views(const struct shortcut *shortcut, json_t **out, struct error *err)
{
    const struct sql_library *library = shortcut->tables->library;
    return library->list_materialized(library->context, source_of(shortcut)->name, out, err);
}

/* ---- Gathering ---- */

static bool load_table(const struct shortcut *shortcut, struct candidate *candidate,
                       struct error *err)
{
    const struct sql_catalog *catalog = shortcut->tables->catalog;
    struct source *table = &candidate->table;
    source_free(table);
    *table = (struct source){
        .name = {arena_strdup(shortcut->tables->arena, tree_text(candidate->first, "namespace")),
                 arena_strdup(shortcut->tables->arena, tree_text(candidate->first, "table"))},
        .scanned = true,
        .reach = shortcut->reach};
    TRY(catalog->load(catalog->context, table->name, &table->metadata, err));
    source_choose_columns(table, 0, tree_text(candidate->first, "sql"), shortcut->tables->arena);
    return true;
}

static bool read_view(const struct shortcut *shortcut, struct candidate *candidate,
                      struct error *err)
{
    struct resolver *tables = shortcut->tables;
    const char *sql = tree_text(candidate->first, "sql");
    struct source *source = &candidate->source;
    *source = (struct source){.name = source_of(shortcut)->name,
                              .metadata = source_of(shortcut)->metadata,
                              .scanned = true};
    source_choose_columns(source, 0, sql, tables->arena);
    return syntax_read(tables->session, sql, tables->arena, &candidate->syntax, err) &&
           rollup_read(tables->session, &candidate->syntax, source->columns, source->column_count,
                       tables->arena, &candidate->rollup, err);
}

/* A keyed table's changelog may still lack the last changes, but its metadata knows of them. */
static json_t *find_ends(const struct shortcut *shortcut, const json_t *view)
{
    const char *end = metadata_property(source_of(shortcut)->metadata, "tarn.changelog-offset");
    return end ? json_pack("[I]", (json_int_t)count_parse(end, INT64_MAX))
               : json_incref(json_object_get(view, "ends"));
}

static bool consider(const struct shortcut *shortcut, struct candidate *candidate)
{
    const json_t *view = candidate->first;
    if (json_text_at(view, "obstacle"))
        return rule_out(candidate, json_text_at(view, "obstacle"));
    struct error err;
    if (!read_view(shortcut, candidate, &err))
        return rule_out_for(shortcut, candidate, &err);
    int64_t basis = candidate->rollup.obstacle
                        ? BASIS_NONE
                        : basis_of(source_of(shortcut)->metadata, &candidate->rollup);
    if (basis == BASIS_NONE || basis != json_integer_at(view, NOTE_BASIS, BASIS_NONE))
        return rule_out(candidate,
                        "the table's columns or tarn.ttl have changed, so it needs a rerun");
    candidate->obstacle = match_find_obstacle(&shortcut->query, &candidate->rollup);
    candidate->ends = find_ends(shortcut, view);
    return !candidate->obstacle &&
           ((load_table(shortcut, candidate, &err) &&
             reach_add_table(shortcut->reach, shortcut->store, candidate->table.metadata, &err)) ||
            rule_out_for(shortcut, candidate, &err));
}

static int compare_sizes(const void *a, const void *b)
{
    int64_t one = row_count(((const struct candidate *)a)->table.metadata);
    int64_t other = row_count(((const struct candidate *)b)->table.metadata);
    return (one > other) - (one < other);
}

void shortcut_gather(struct shortcut *shortcut, const struct syntax *syntax, const char *obstacle)
{
    const struct source *source = source_of(shortcut);
    struct arena *arena = shortcut->tables->arena;
    json_t *answer = NULL;
    struct error err;
    const json_t *views =
        list_views(shortcut, &answer, &err) ? json_object_get(answer, "views") : NULL;
    if (!obstacle && json_array_size(views) > 0) {
        if (!rollup_read(shortcut->tables->session, syntax, source->columns, source->column_count,
                         arena, &shortcut->query, &err))
            obstacle = "the query cannot be read";
        else if (shortcut->query.obstacle)
            obstacle =
                arena_printf(arena, "no view can answer a query if %s", shortcut->query.obstacle);
    }
    for (size_t i = 0; i < json_array_size(views); i++) {
        struct candidate *candidate = ARRAY_PUSH(shortcut->candidates, shortcut->candidate_count);
        *candidate = (struct candidate){.first = json_incref(json_array_get(views, i)),
                                        .obstacle = obstacle};
        if (!obstacle)
            consider(shortcut, candidate);
    }
    if (shortcut->candidate_count > 0)
        qsort(shortcut->candidates, shortcut->candidate_count, sizeof *shortcut->candidates,
              compare_sizes);
    json_decref(answer);
}

/* ---- Matching ---- */

static const char *sql_name(struct table_name name, struct arena *arena)
{
    struct buffer sql = {0};
    buffer_text(&sql, VIEW_DATABASE ".");
    duck_quote_name(&sql, name.namespace);
    buffer_byte(&sql, '.');
    duck_quote_name(&sql, name.table);
    const char *text = arena_strdup(arena, buffer_string(&sql));
    buffer_free(&sql);
    return text;
}

static bool matches(const struct shortcut *shortcut, struct candidate *candidate, const char *query)
{
    struct duck_session *session = shortcut->tables->session;
    struct arena *arena = shortcut->tables->arena;
    struct match *match = &candidate->match;
    *match = (struct match){.session = session,
                            .arena = arena,
                            .source = sql_name(candidate->source.name, arena),
                            .stored = sql_name(candidate->table.name, arena),
                            .query = &shortcut->query,
                            .view = &candidate->rollup};
    struct buffer view = {0};
    struct error err;
    bool ok = pushdown_create_stand_ins(session, source_of(shortcut), 1, &err) &&
              match_describe(session, query, arena, &match->query_columns, &err) &&
              pushdown_create_stand_ins(session, &candidate->source, 1, &err) &&
              pushdown_create_stand_ins(session, &candidate->table, 1, &err) &&
              syntax_adapt(session, &candidate->syntax, tree_text(candidate->first, "sql"),
                           &candidate->source, 1, arena, &view, &err) &&
              match_describe(session, buffer_string(&view), arena, &match->view_columns, &err) &&
              match_rewrite(match, &err);
    buffer_free(&view);
    if (!ok)
        return rule_out_for(shortcut, candidate, &err);
    return !match->obstacle || rule_out(candidate, match->obstacle);
}

/* ---- Being current ---- */

static int64_t lag_of(const struct candidate *candidate, const json_t *view)
{
    const json_t *offsets = json_object_get(view, "offsets");
    int64_t lag = 0;
    for (size_t i = 0; i < json_array_size(candidate->ends); i++)
        lag += MAX(json_integer_value(json_array_get(candidate->ends, i)) -
                       json_integer_value(json_array_get(offsets, i)),
                   0);
    return lag;
}

/* Asks the node again. False if it is no longer the view that it was. */
static bool look_again(const struct shortcut *shortcut, struct candidate *candidate, int64_t *lag)
{
    static const char *const lasting[] = {"name", "sql", "generation", NOTE_BASIS};
    json_t *answer = NULL;
    struct error err;
    if (!list_views(shortcut, &answer, &err))
        return rule_out_for(shortcut, candidate, &err);
    const json_t *views = json_object_get(answer, "views");
    bool is_same = false;
    for (size_t i = 0; !is_same && i < json_array_size(views); i++) {
        const json_t *view = json_array_get(views, i);
        is_same = !json_text_at(view, "obstacle");
        for (size_t j = 0; j < ARRAY_COUNT(lasting); j++)
            is_same &= json_equal(json_object_get(view, lasting[j]),
                                  json_object_get(candidate->first, lasting[j]));
        *lag = lag_of(candidate, view);
    }
    json_decref(answer);
    return is_same || rule_out(candidate, "it has just been changed");
}

static bool is_current(const struct shortcut *shortcut, struct candidate *candidate,
                       int64_t until_ms)
{
    struct io *io = store_io(shortcut->store);
    int64_t lag = lag_of(candidate, candidate->first);
    bool was_behind = lag > 0;
    bool is_running = json_is_true(json_object_get(candidate->first, "is_running"));
    while (lag > 0 && is_running && io->steady_ms(io) < until_ms) {
        nanosleep(&(struct timespec){.tv_nsec = POLL_MS * 1000000L}, NULL);
        TRY(look_again(shortcut, candidate, &lag));
    }
    if (lag > 0)
        return rule_out(candidate,
                        arena_printf(shortcut->tables->arena,
                                     "it is behind by %" PRId64 " record%s%s", lag,
                                     lag == 1 ? "" : "s",
                                     is_running ? "" : ", and its job is paused or failing"));
    struct error err;
    unsigned shown = 0;
    if ((was_behind && !load_table(shortcut, candidate, &err)) ||
        !source_find_shown(&candidate->table, shortcut->store, shortcut->shown_cache, &shown, &err))
        return rule_out_for(shortcut, candidate, &err);
    if (shown & SHOWS_RESCUED)
        return rule_out(candidate, "some of its values did not fit their columns");
    return look_again(shortcut, candidate, &lag) &&
           (lag == 0 || rule_out(candidate, "it has just been changed"));
}

static void report(struct shortcut *shortcut, const struct candidate *taken)
{
    struct buffer *out = &shortcut->report;
    if (taken)
        buffer_printf(out, "Answered from the materialized view %s, which is current and %s.\n",
                      tree_text(taken->first, "name"),
                      taken->match.regroups ? "rolls up to the query" : "has the query's rows");
    else if (shortcut->candidate_count > 0)
        buffer_text(out, "Answered from the table itself.\n");
    for (size_t i = 0; i < shortcut->candidate_count; i++) {
        const struct candidate *candidate = &shortcut->candidates[i];
        if (candidate->obstacle)
            buffer_printf(out, "Not from the materialized view %s: %s.\n",
                          tree_text(candidate->first, "name"), candidate->obstacle);
    }
}

bool shortcut_take(struct shortcut *shortcut, struct buffer *sql)
{
    if (shortcut->candidate_count == 0)
        return false;
    struct io *io = store_io(shortcut->store);
    struct source *source = source_of(shortcut);
    int64_t wait_ms = MIN(row_count(source->metadata) / SOURCE_ROWS_PER_MS, WAIT_MS_MAX);
    int64_t until_ms = io->steady_ms(io) + wait_ms;
    struct candidate *taken = NULL;
    for (size_t i = 0; !taken && i < shortcut->candidate_count; i++) {
        struct candidate *candidate = &shortcut->candidates[i];
        if (!candidate->obstacle && matches(shortcut, candidate, buffer_string(sql)) &&
            is_current(shortcut, candidate, until_ms))
            taken = candidate;
    }
    report(shortcut, taken);
    TRY(taken);
    sql->size = 0;
    buffer_text(sql, taken->match.sql);
    source_free(source);
    *source = taken->table;
    taken->table = (struct source){0};
    return true;
}

void shortcut_free(struct shortcut *shortcut)
{
    for (size_t i = 0; i < shortcut->candidate_count; i++) {
        struct candidate *candidate = &shortcut->candidates[i];
        json_decref(candidate->first);
        json_decref(candidate->ends);
        syntax_free(&candidate->syntax);
        rollup_free(&candidate->rollup);
        source_free(&candidate->table);
    }
    free(shortcut->candidates);
    rollup_free(&shortcut->query);
    buffer_free(&shortcut->report);
}
