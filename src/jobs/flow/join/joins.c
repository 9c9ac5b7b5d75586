#include "jobs/flow/join/joins.h"

#include <strings.h>

#include "iceberg/json.h"
#include "jobs/flow/join/dimension.h"
#include "sql/tree.h"

/* Of the worker's memory, for all dimensions. */
enum { ROWS_MEMORY_DIVISOR = 8 };

struct search {
    struct joins *joins;
    struct flow *flow;
};

/* The definition of a name, which sees `*within`; or NULL. */
static json_t *find_definition(const struct with *with, const json_t *item, struct with *within)
{
    for (; with && !*tree_text(item, "schema_name"); with = with->outer) {
        for (size_t i = 0; i < with->count; i++) {
            json_t *definition = json_array_get(with->definitions, i);
            *within = (struct with){with->definitions, i, with->outer};
            if (strcasecmp(tree_text(definition, "key"), tree_text(item, "table_name")) == 0)
                return definition;
        }
    }
    return NULL;
}

static bool is_table(const json_t *item, const struct with *with)
{
    return tree_is(item, "type", "BASE_TABLE") && !find_definition(with, item, &(struct with){0});
}

static bool is_source(struct flow *flow, const json_t *item, const struct with *with)
{
    return is_table(item, with) &&
           table_name_equal(syntax_table_name(item, &flow->arena), flow->source.name);
}

static bool is_other_table(struct flow *flow, const json_t *item, const struct with *with)
{
    return is_table(item, with) && !is_source(flow, item, with);
}

struct probe {
    struct flow *flow;
    const struct with *with;
};

static bool names_source(json_t *node, void *context)
{
    const struct probe *probe = context;
    if (!tree_is(node, "type", "BASE_TABLE"))
        return false;
    struct with within;
    json_t *definition = find_definition(probe->with, node, &within);
    return definition
               ? join_tree_has(definition, names_source, &(struct probe){probe->flow, &within})
               : is_source(probe->flow, node, NULL);
}

static bool check_kind(const struct flow *flow, const json_t *join, bool is_on_left,
                       const char *name, struct error *err)
{
    const char *kind = tree_text(join, "ref_type");
    if (strcmp(kind, "CROSS") == 0) {
        error_set(err, ERROR_INVALID, "the join of \"%s\" has no condition of its own", name);
        return error_hint(
            err, "Write JOIN %s ON, and make each column of its key equal to a value.", name);
    }
    if (strcmp(kind, "REGULAR") != 0 && strcmp(kind, "NATURAL") != 0) {
        error_set(err, ERROR_INVALID,
                  "a pipeline has only the current rows of \"%s\", so no %s JOIN", name, kind);
        return error_hint(err, "Join it by its key, or use `tarn view --materialized`.");
    }
    kind = tree_text(join, "join_type");
    bool keeps_left =
        strcmp(kind, "LEFT") == 0 || strcmp(kind, "SEMI") == 0 || strcmp(kind, "ANTI") == 0;
    if (strcmp(kind, "INNER") == 0 || (keeps_left && !is_on_left))
        return true;
    if (is_on_left && strcmp(kind, "RIGHT") == 0)
        error_set(err, ERROR_INVALID, "a pipeline takes no RIGHT JOIN");
    else
        error_set(err, ERROR_INVALID,
                  "this %s JOIN gives rows of \"%s\" that depend on all of \"%s\", and a pipeline "
                  "sees one batch",
                  strcmp(kind, "OUTER") == 0 ? "FULL" : kind, name, flow->topic);
    return error_hint(err,
                      "Write FROM %s and then JOIN or LEFT JOIN, or use `tarn view "
                      "--materialized`.",
                      flow->topic);
}

static bool add_dimension(struct search *search, json_t *join, bool is_on_left,
                          struct join_place place, struct error *err)
{
    struct joins *joins = search->joins;
    struct flow *flow = search->flow;
    json_t *reference = json_object_get(join, is_on_left ? "left" : "right");
    json_t *side = json_object_get(join, is_on_left ? "right" : "left");
    const char *name = table_name_format(syntax_table_name(reference, &flow->arena), &flow->arena);
    TRY(check_kind(flow, join, is_on_left, name, err));
    if (is_other_table(flow, side, place.with)) {
        error_set(err, ERROR_INVALID, "\"%s\" is joined before \"%s\" has given it a key", name,
                  flow->topic);
        return error_hint(err, "Put %s first in FROM.", flow->topic);
    }
    if (joins->count == JOINS_MAX) {
        error_set(err, ERROR_LIMIT, "the query joins over %d tables", JOINS_MAX);
        return error_hint(err, "Join the rest in a second pipeline.");
    }
    struct dimension *dimension = arena_alloc(&flow->arena, 1, sizeof *dimension);
    *dimension = (struct dimension){
        .place = place,
        .join = join,
        .side = side,
        .view = arena_printf(&flow->arena, "tarn_dimension_%zu", joins->count + 1)};
    joins->dimensions[joins->count++] = dimension;
    return dimension_open(dimension, flow, reference, err);
}

static bool search_query(struct search *search, json_t *node, const struct with *with,
                         struct error *err);

static bool search_from(struct search *search, json_t *item, struct join_place place,
                        struct error *err)
{
    if (!tree_is(item, "type", "JOIN"))
        return search_query(search, json_object_get(item, "subquery"), place.with, err);
    struct flow *flow = search->flow;
    json_t *left = json_object_get(item, "left");
    json_t *right = json_object_get(item, "right");
    TRY(search_from(search, left, place, err));
    TRY(search_from(search, right, (struct join_place){place.with, place.select, false}, err));
    /* A keyed source can be its own dimension, as employees are for their managers. */
    if (is_other_table(flow, right, place.with) ||
        (flow->is_keyed && is_source(flow, right, place.with) &&
         join_tree_has(left, names_source, &(struct probe){flow, place.with})))
        return add_dimension(search, item, false, place, err);
    return !is_other_table(flow, left, place.with) || add_dimension(search, item, true, place, err);
}

static const struct with *add_with(struct search *search, struct with with)
{
    struct with *kept = arena_alloc(&search->flow->arena, 1, sizeof *kept);
    *kept = with;
    return with.count > 0 ? kept : with.outer;
}

static void note_mixing(struct search *search, json_t *select, const struct with *with)
{
    struct probe probe = {search->flow, with};
    json_t *item = json_object_get(select, "from_table");
    bool may_mix = tree_is(item, "type", "JOIN") ||
                   tree_has_class(json_object_get(select, "select_list"), "SUBQUERY") ||
                   tree_has_class(json_object_get(select, "where_clause"), "SUBQUERY");
    if (!may_mix || !join_tree_has(item, names_source, &probe))
        return;
    struct mixing *mixing = arena_alloc(&search->flow->arena, 1, sizeof *mixing);
    *mixing = (struct mixing){with, select, select, "from_table", true, search->joins->mixings};
    search->joins->mixings = mixing;
    for (; tree_is(item, "type", "JOIN"); item = json_object_get(item, mixing->member)) {
        bool is_left = join_tree_has(json_object_get(item, "left"), names_source, &probe);
        mixing->holder = item;
        mixing->member = is_left ? "left" : "right";
        mixing->is_first &= is_left;
    }
}

/* Goes through WITH, FROM and set operations, but into no expression. */
static bool search_query(struct search *search, json_t *node, const struct with *with,
                         struct error *err)
{
    static const char *const inner[] = {"statements", "node",  "value",   "query",
                                        "left",       "right", "children"};
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(search_query(search, json_array_get(node, i), with, err));
    if (!json_is_object(node) || tree_is(node, "type", "RECURSIVE_CTE_NODE"))
        return true;
    const json_t *definitions = json_object_get(json_object_get(node, "cte_map"), "map");
    for (size_t i = 0; i < json_array_size(definitions); i++)
        TRY(search_query(search, json_array_get(definitions, i),
                         add_with(search, (struct with){definitions, i, with}), err));
    with = add_with(search, (struct with){definitions, json_array_size(definitions), with});
    for (size_t i = 0; i < ARRAY_COUNT(inner); i++)
        TRY(search_query(search, json_object_get(node, inner[i]), with, err));
    TRY(search_from(search, json_object_get(node, "from_table"),
                    (struct join_place){with, node, true}, err));
    note_mixing(search, node, with);
    return true;
}

bool joins_find(struct joins *joins, struct flow *flow, struct syntax *syntax, struct error *err)
{
    joins->tree = json_incref(syntax->tree);
    return search_query(&(struct search){joins, flow}, joins->tree, NULL, err);
}

/* Otherwise a mistyped name would look like a join that lacks its key. */
static bool check_binds(struct flow *flow, const char *sql, struct error *err)
{
    struct result result = {0};
    bool ok = result_describe(&result, &flow->session, sql, err);
    result_free(&result);
    char *quote = ok ? NULL : strstr(err->message, "\n\nLINE "); /* of text that has our names */
    if (quote)
        *quote = '\0';
    return ok;
}

bool joins_plan(struct joins *joins, struct flow *flow, const char *sql, struct error *err)
{
    for (size_t i = 0; i < joins->count; i++)
        TRY(dimension_create_view(joins->dimensions[i], flow, err));
    TRY((joins->count == 0 && !joins->mixings) || check_binds(flow, sql, err));
    for (size_t i = 0; i < joins->count; i++)
        TRY(dimension_plan_keys(joins->dimensions[i], flow, err));
    return true;
}

bool joins_fetch(struct joins *joins, struct flow *flow, struct error *err)
{
    uint64_t asked_count = 0;
    for (size_t i = 0; i < joins->count; i++) {
        size_t bytes_max = flow->site->memory_bytes / ROWS_MEMORY_DIVISOR / joins->count;
        if (!dimension_fetch(joins->dimensions[i], bytes_max, err)) {
            flow->is_outdated = err->code == ERROR_CONFLICT;
            return false;
        }
        asked_count += joins->dimensions[i]->lookup.asked_count;
    }
    if (joins->count > 0)
        json_set_integer(flow->status, "keys_looked_up", (int64_t)asked_count);
    return true;
}

void joins_free(struct joins *joins)
{
    for (size_t i = 0; i < joins->count; i++)
        dimension_free(joins->dimensions[i]);
    json_decref(joins->tree);
    *joins = (struct joins){0};
}
