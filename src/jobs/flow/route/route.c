/* Writes each row to the table that an expression names, or else to the route's own table of
 * unrouted rows. Its note counts those: {"null", "invalid", "forbidden", "cap"}. */
#include <stdlib.h>

#include "base/memory.h"
#include "flows/definition.h"
#include "iceberg/json.h"
#include "jobs/flow/join/joins.h"
#include "jobs/flow/pipeline/rowwise.h"
#include "jobs/flow/route/places.h"
#include "jobs/flow/route/statement.h"

static const char *const reasons[REFUSAL_COUNT] = {[REFUSAL_NULL] = "null",
                                                   [REFUSAL_INVALID] = "invalid",
                                                   [REFUSAL_FORBIDDEN] = "forbidden",
                                                   [REFUSAL_CAP] = "cap"};

struct route {
    const char *unrouted_topic, *places_topic;
    struct syntax syntax;
    json_t *suspects;
    struct joins joins;
    struct flow_query query;
    struct schema *routed; /* the result's, without the route's two columns */
    struct outlets outlets;
    struct outlet *unrouted;
    struct places places;
    int64_t counts[REFUSAL_COUNT];

    /* For the rows at hand. */
    struct map decided; /* `struct decision`, by name */
    struct outlet **used;
    size_t used_count;
};

struct decision {
    struct outlet *outlet;
    enum refusal refusal;
};

static void plan_targets(const struct route *route, struct flow *flow, const struct schema *schema)
{
    json_object_del(flow->plan, "targets");
    flow_plan_target(flow, route->unrouted_topic, schema);
    if (flow->is_keyed)
        places_plan(flow, route->places_topic);
}

/* DuckDB goes on to quote the whole statement, which the user has never seen. */
static bool cut_quote(struct error *err)
{
    char *quote = strstr(err->message, "\n\nLINE ");
    if (quote)
        *quote = '\0';
    return false;
}

static bool prepare(void *state, struct flow *flow, struct error *err)
{
    struct route *route = state;
    route->suspects = json_array();
    if (json_integer_at(flow->definition, "max_tables", 0) > ROUTE_TABLES_MAX)
        return error_set(err, ERROR_INVALID, "a route may write up to %d tables", ROUTE_TABLES_MAX);
    route->unrouted_topic = arena_printf(&flow->arena, "%s__unrouted", flow->name);
    route->places_topic = arena_printf(&flow->arena, "%s__places", flow->name);
    plan_targets(route, flow, &(struct schema){0});
    return (route_read_statement(flow, &route->syntax, err) || cut_quote(err)) &&
           joins_find(&route->joins, flow, &route->syntax, err) &&
           rowwise_check(flow, &route->syntax, route->suspects, err);
}

/* A shell takes one pair of quotes away, and a name is then read as a column's. */
static bool explain_binding(struct error *err)
{
    if (!*err->hint)
        error_format_hint(err, "--to is SQL, so text needs single quotes inside the shell's: --to "
                               "\"'orders.' || country\"");
    return cut_quote(err);
}

static bool mark_key(const struct flow *flow, struct schema *schema, struct error *err)
{
    const struct field *root = &metadata_schema(flow->source.metadata)->root;
    for (size_t i = 0; flow->is_keyed && i < root->child_count; i++) {
        const struct field *given = root->children[i];
        struct field *field = field_find_child(&schema->root, bytes_of(given->name));
        if (given->is_key && !field)
            return error_set(err, ERROR_INVALID, "a route cannot carry the key column \"%s\"",
                             given->name);
        if (given->is_key)
            field->is_key = true;
    }
    return true;
}

static bool plan(void *state, struct flow *flow, struct error *err)
{
    struct route *route = state;
    const char *sql = NULL;
    TRY(joins_keep_order(&route->joins, flow, err));
    TRY(flow_adapt_sql(flow, &route->syntax, &sql, err));
    bool binds = joins_plan(&route->joins, flow, sql, err) &&
                 flow_query_plan(&route->query, &flow->session, sql, err);
    TRY(rowwise_check_suspects(flow, &route->syntax, route->suspects, err));
    TRY(binds || explain_binding(err));
    struct schema *schema = route->query.result.schema;
    TRY(mark_key(flow, schema, err));
    route->routed = schema_copy(schema);
    schema_remove(field_find_child(&route->routed->root, bytes_of(COLUMN_ROUTE)));
    schema_remove(field_find_child(&route->routed->root, bytes_of(COLUMN_ROUTE_REASON)));
    plan_targets(route, flow, schema);
    return true;
}

static bool tick(void *state, struct flow *flow, struct error *err)
{
    (void)err;
    const struct route *route = state;
    for (size_t i = REFUSAL_NULL; i < REFUSAL_COUNT; i++)
        json_set_integer(flow->note, reasons[i], route->counts[i]);
    json_object_set(flow->status, "unrouted", flow->note);
    json_set_integer(flow->status, "table_count", (int64_t)route->outlets.routed_count);
    return true;
}

static bool open_route(void *state, struct flow *flow, struct error *err)
{
    struct route *route = state;
    const struct schema *schema = route->query.result.schema;
    const char *const reserved[] = {route->unrouted_topic, route->places_topic, NULL};
    for (size_t i = REFUSAL_NULL; i < REFUSAL_COUNT; i++)
        route->counts[i] = json_integer_at(flow->note, reasons[i], 0);
    TRY(outlets_open(&route->outlets, flow, route->routed, reserved, err));
    route->unrouted = outlets_find(&route->outlets, route->unrouted_topic);
    TRY(sink_open(flow->sink, route->unrouted_topic, schema, NULL, &route->unrouted->target, err));
    TRY(!flow->is_keyed || places_open(&route->places, &route->outlets, route->places_topic, err));
    return flow_query_bind(&route->query, schema, err);
}

static bool decide(struct route *route, const struct column *names, uint32_t row,
                   struct decision *out, struct error *err)
{
    *out = (struct decision){.refusal = REFUSAL_NULL};
    if (!column_has(names, row))
        return true;
    struct bytes name = column_bytes(names, row);
    struct decision *decision = map_get(&route->decided, name);
    if (!decision) {
        TRY(outlets_admit(&route->outlets, name, &out->outlet, &out->refusal, err));
        decision = mem_alloc(sizeof *decision);
        *decision = *out;
        map_put(&route->decided, name, decision);
    }
    *out = *decision;
    return true;
}

static bool sort_rows(struct route *route, struct flow *flow, struct error *err)
{
    const struct rows *rows = &route->query.rows;
    const struct column *names = rows_own_column(rows, COLUMN_ROUTE);
    struct column *why = rows_own_column(rows, COLUMN_ROUTE_REASON);
    struct key_columns key = key_columns_of(rows);
    map_free(&route->decided, free);
    for (uint32_t row = 0; row < rows->count; row++) {
        struct decision decision;
        TRY(decide(route, names, row, &decision, err));
        struct outlet *outlet = decision.outlet ? decision.outlet : route->unrouted;
        if (!decision.outlet) {
            column_put_bytes(why, row, bytes_of(reasons[decision.refusal]));
            route->counts[decision.refusal]++;
        }
        TRY(!flow->is_keyed || places_put(&route->places, &key, row, outlet, err));
        if (outlet->pick_count == 0)
            *ARRAY_PUSH(route->used, route->used_count) = outlet;
        *ARRAY_PUSH(outlet->picks, outlet->pick_count) = row;
    }
    return true;
}

static bool write_rows(struct route *route, struct flow *flow, struct error *err)
{
    for (size_t i = 0; i < route->used_count; i++) {
        struct outlet *outlet = route->used[i];
        TRY(sink_write(flow->sink, outlet->target, &route->query.rows, outlet->picks,
                       outlet->pick_count, err));
        outlet->pick_count = 0;
    }
    route->used_count = 0;
    return true;
}

static bool take(void *state, struct flow *flow, const struct flow_batch *batch, struct error *err)
{
    struct route *route = state;
    TRY(joins_fetch(&route->joins, flow, err));
    TRY(!flow->is_keyed || places_begin(&route->places, batch, err));
    do {
        TRY(flow_query_next(&route->query, err));
        TRY(sort_rows(route, flow, err) && write_rows(route, flow, err));
    } while (route->query.rows.count > 0);
    return !flow->is_keyed || places_end(&route->places, batch, err);
}

static bool committed(void *state, struct flow *flow, struct error *err)
{
    (void)flow;
    (void)err;
    places_committed(&((struct route *)state)->places);
    return true;
}

static void close_route(void *state)
{
    struct route *route = state;
    places_close(&route->places);
    outlets_close(&route->outlets);
    flow_query_free(&route->query);
    joins_free(&route->joins);
    json_decref(route->suspects);
    syntax_free(&route->syntax);
    schema_free(route->routed);
    map_free(&route->decided, free);
    free(route->used);
}

const struct flow_operator route_operator = {
    .kind = "route",
    .state_bytes = sizeof(struct route),
    .prepare = prepare,
    .plan = plan,
    .open = open_route,
    .take = take,
    .tick = tick,
    .committed = committed,
    .close = close_route,
};
