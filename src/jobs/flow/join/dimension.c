#include "jobs/flow/join/dimension.h"

#include <strings.h>

#include "client/client.h"
#include "sql/tree.h"

/* ---- Finding the table ---- */

/* SQL's name for a table is its topic's, but for letter case and further dots. */
static bool find_topic(struct flow *flow, struct table_name name, const char **out,
                       struct error *err)
{
    json_t *answer = NULL;
    TRY(client_call(flow->site->client, "GET", "/api/v1/tables", NULL, &answer, err));
    const json_t *tables = json_object_get(answer, "tables");
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        if (table_name_equal(name, (struct table_name){tree_text(table, "namespace"),
                                                       tree_text(table, "table")}))
            *out = arena_strdup(&flow->arena, tree_text(table, "name"));
    }
    json_decref(answer);
    return true;
}

static bool check_no_view(struct flow *flow, struct table_name name, struct error *err)
{
    const struct sql_library *library = flow->site->library;
    json_t *view = NULL;
    struct error ignored;
    bool is_view = library->load_view(library->context, name, &view, &ignored);
    json_decref(view);
    if (!is_view)
        return true;
    error_set(err, ERROR_INVALID, "cannot join \"%s\": it is a view",
              table_name_format(name, &flow->arena));
    return error_hint(err, "Join its table, and put the view's condition in ON.");
}

static bool open_table(struct flow_lookup *lookup, struct flow *flow, struct table_name name,
                       struct error *err)
{
    const char *topic = table_name_format(name, &flow->arena);
    bool ok = flow_lookup_open(lookup, flow->site->client, topic, err);
    if (!ok && err->code == ERROR_NOT_FOUND) {
        flow_lookup_close(lookup);
        TRY(check_no_view(flow, name, err));
        ok = find_topic(flow, name, &topic, err) &&
             flow_lookup_open(lookup, flow->site->client, topic, err);
    }
    if (!ok && err->code == ERROR_INVALID)
        error_format_hint(err, "A pipeline joins only tables that have a key: copy this one into a "
                               "table made with --key, or use `tarn view --materialized`.");
    if (!ok)
        return error_wrap(err, "cannot join \"%s\"", topic);
    if (lookup->key_count > 0 && lookup->key[0]->parent != &lookup->schema->root) {
        error_set(err, ERROR_INVALID,
                  "cannot join \"%s\": it is keyed by Kafka's partition and key, not by columns",
                  topic);
        return error_hint(err, "Send its records to a table made with --key.");
    }
    return true;
}

/* ---- Its relation ---- */

struct use {
    const char *binding;
    const char *column;
};

static bool lists_name(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *listed = json_string_value(json_array_get(names, i));
        if (listed && strcasecmp(listed, name) == 0)
            return true;
    }
    return false;
}

/* Errs towards yes. */
static bool may_use(json_t *node, void *context)
{
    const struct use *use = context;
    const json_t *names = json_object_get(node, "column_names");
    const char *owner = tree_text(node, "relation_name");
    bool is_whole_row =
        json_array_size(names) > 0 &&
        strcasecmp(join_name_part(node, json_array_size(names) - 1), use->binding) == 0;
    bool is_star =
        tree_is(node, "class", "STAR") && (!*owner || strcasecmp(owner, use->binding) == 0);
    is_whole_row |= strcasecmp(tree_text(node, "schema"), use->binding) == 0; /* c.to_json() */
    return is_whole_row || is_star || tree_is(node, "class", "POSITIONAL_REFERENCE") ||
           tree_is(node, "ref_type", "NATURAL") || lists_name(names, use->column) ||
           lists_name(json_object_get(node, "using_columns"), use->column) ||
           tree_is_called_on(node, use->column);
}

static void choose_columns(struct dimension *dimension)
{
    dimension->schema = schema_copy(dimension->lookup.schema);
    struct field *root = &dimension->schema->root;
    for (size_t i = root->child_count; i-- > 0;) {
        struct field *field = root->children[i];
        bool is_key = false;
        for (size_t j = 0; j < dimension->lookup.key_count; j++)
            is_key |= dimension->lookup.key[j]->id == field->id;
        struct use use = {dimension->binding, field->name};
        if (name_is_own(bytes_of(field->name)) ||
            (!is_key && !join_tree_has(dimension->place.select, may_use, &use)))
            schema_remove(field);
    }
    rows_init(&dimension->rows, dimension->schema);
}

bool dimension_create_view(struct dimension *dimension, struct flow *flow, struct error *err)
{
    if (dimension->lookup.key_count == 0) {
        error_set(err, ERROR_INVALID, "cannot join \"%s\": it has no columns for its key yet",
                  dimension->lookup.topic);
        return error_hint(err, "Send it a record first, or declare them with tarn.columns.");
    }
    choose_columns(dimension);
    const struct field *root = &dimension->schema->root;
    struct source_column *columns = arena_alloc(&flow->arena, root->child_count, sizeof *columns);
    for (size_t i = 0; i < root->child_count; i++)
        columns[i].field = root->children[i];
    struct buffer sql = {0};
    buffer_printf(&sql, "CREATE TEMPORARY VIEW %s AS ", dimension->view);
    bool ok = relation_create(&flow->session, columns, root->child_count, false, &sql,
                              &dimension->relation, err) &&
              duck_run(&flow->session, buffer_string(&sql), err);
    buffer_free(&sql);
    return ok;
}

/* The relation has no namespace, so shop.users.name becomes users.name. */
static bool drop_namespace(json_t *node, void *context)
{
    const struct table_name *name = context;
    if (*join_name_part(node, 2) && strcasecmp(join_name_part(node, 0), name->namespace) == 0 &&
        strcasecmp(join_name_part(node, 1), name->table) == 0)
        json_array_remove(json_object_get(node, "column_names"), 0);
    return false;
}

static void add_read(struct flow *flow, const char *topic)
{
    if (!json_object_get(flow->plan, "reads"))
        json_object_set_new(flow->plan, "reads", json_array());
    json_t *reads = json_object_get(flow->plan, "reads");
    if (strcmp(topic, flow->topic) != 0 && !lists_name(reads, topic))
        json_array_append_new(reads, json_string(topic));
}

bool dimension_open(struct dimension *dimension, struct flow *flow, json_t *reference,
                    struct error *err)
{
    struct table_name name = syntax_table_name(reference, &flow->arena);
    TRY(open_table(&dimension->lookup, flow, name, err));
    if (json_array_size(json_object_get(reference, "column_name_alias")) > 0 ||
        json_is_object(json_object_get(reference, "at_clause")) ||
        json_is_object(json_object_get(reference, "sample"))) {
        error_set(err, ERROR_INVALID, "\"%s\" is joined with a list of columns, AT or TABLESAMPLE",
                  dimension->lookup.topic);
        return error_hint(err, "Give a dimension nothing but an alias.");
    }
    dimension->binding = arena_strdup(&flow->arena, join_binding_name(reference));
    add_read(flow, dimension->lookup.topic);

    if (!*tree_text(reference, "alias"))
        join_tree_has(dimension->place.select, drop_namespace, &name);
    json_object_update_new(reference,
                           json_pack("{ss ss ss ss}", "alias", dimension->binding, "catalog_name",
                                     "temp", "schema_name", "main", "table_name", dimension->view));
    return true;
}

/* ---- Batches ---- */

bool dimension_fetch(struct dimension *dimension, size_t bytes_max, struct error *err)
{
    const struct rows *keys = &dimension->keys.rows;
    const struct column *key[KEY_COLUMNS_MAX];
    for (size_t i = 0; i < dimension->lookup.key_count; i++)
        key[i] = &keys->root.children[i];
    rows_truncate(&dimension->rows, 0);
    relation_show(dimension->relation, (struct relation_rows){.rows = &dimension->rows});
    TRY(flow_lookup_refresh(&dimension->lookup, bytes_max, err));
    do {
        TRY(flow_query_next(&dimension->keys, err));
        if (!flow_lookup_run(&dimension->lookup, key, keys->count, &dimension->rows, bytes_max,
                             err)) {
            flow_query_stop(&dimension->keys);
            return false;
        }
    } while (keys->count > 0);
    relation_show(dimension->relation,
                  (struct relation_rows){.rows = &dimension->rows, .count = dimension->rows.count});
    return true;
}

void dimension_free(struct dimension *dimension)
{
    flow_query_free(&dimension->keys);
    rows_free(&dimension->rows);
    schema_free(dimension->schema);
    flow_lookup_close(&dimension->lookup);
}
