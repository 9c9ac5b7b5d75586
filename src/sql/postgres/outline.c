#include "sql/postgres/outline.h"

#include <strings.h>

#include "sql/postgres/types.h"
#include "sql/tree.h"

/* A table's key has the next two oids, for its index and its constraint. */
enum { FIRST_OID = 16384, OIDS_EACH = 4, CACHED_TABLES_MAX = 50000 };

static bool is_among(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (strcasecmp(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    return false;
}

bool outline_is_visible(const json_t *path, const char *namespace, const json_t *rivals)
{
    for (size_t i = 0; i < json_array_size(path); i++) {
        const char *step = json_string_value(json_array_get(path, i));
        if (strcmp(step, "*") == 0)
            return json_array_size(rivals) == 1;
        if (is_among(rivals, step))
            return strcasecmp(step, namespace) == 0;
    }
    return false;
}

/* The namespaces that have a table of this one's name, so far. */
static json_t *find_rivals(json_t *all, const json_t *table)
{
    struct buffer name = {0};
    name_fold(bytes_of(tree_text(table, "table")), &name);
    if (!json_object_get(all, buffer_string(&name)))
        json_object_set_new(all, buffer_string(&name), json_array());
    json_t *rivals = json_object_get(all, buffer_string(&name));
    buffer_free(&name);
    return rivals;
}

bool outline_relations(struct sql_engine *engine, const json_t *path, json_t **out,
                       struct error *err)
{
    json_t *answer = NULL;
    TRY(engine->library->outline(engine->library->context, NULL, &answer, err));
    *out = json_incref(json_object_get(answer, "tables"));
    json_decref(answer);
    json_t *rivals = json_object();
    size_t index = 0;
    json_t *table = NULL;
    json_array_foreach(*out, index, table) {
        json_array_append(find_rivals(rivals, table), json_object_get(table, "namespace"));
    }
    json_array_foreach(*out, index, table) {
        json_int_t oid = FIRST_OID + OIDS_EACH * json_integer_value(json_object_get(table, "id"));
        bool is_visible =
            outline_is_visible(path, tree_text(table, "namespace"), find_rivals(rivals, table));
        json_object_update_new(table, json_pack("{sI sb}", "oid", oid, "is_visible", is_visible));
    }
    json_decref(rivals);
    return true;
}

/* ---- Columns ---- */

static json_t *list_columns(const struct schema *schema)
{
    json_t *columns = json_array();
    for (size_t i = 0; i < schema->root.child_count; i++) {
        const struct field *field = schema->root.children[i];
        struct pg_typing typing = pg_typing_of_field(field);
        json_array_append_new(columns,
                              json_pack("{ss sI si sb sb ss?}", "name", field->name, "type",
                                        (json_int_t)pg_typing_oid(typing), "modifier",
                                        typing.modifier, "is_required", field->required, "is_key",
                                        field->is_key, "doc", field->doc));
    }
    return columns;
}

static bool read_view(struct sql_engine *engine, struct table_name name, json_t **out,
                      struct error *err)
{
    json_t *description = NULL;
    struct stored_view view;
    TRY(engine->library->load_view(engine->library->context, name, &description, err));
    bool ok = stored_view_open(description, &view, err);
    *out = ok ? list_columns(view.schema) : NULL;
    stored_view_free(&view);
    return ok;
}

static bool read_table(struct sql_engine *engine, struct table_name name, bool is_live,
                       json_t **out, struct error *err)
{
    const struct sql_catalog *catalog = &engine->catalog;
    struct metadata *metadata = NULL;
    /* A table that refuses live reads, as one that is loading does, can still be listed. */
    TRY((is_live && catalog->load(catalog->context, name, &metadata, err)) ||
        catalog->load_committed(catalog->context, name, &metadata, err));
    *out = list_columns(metadata_schema(metadata));
    metadata_free(metadata);
    return true;
}

static void release(void *columns)
{
    json_decref(columns);
}

void outline_free_cache(struct map *cache)
{
    map_free(cache, release);
}

static bool find_columns(struct sql_engine *engine, const json_t *table, struct map *cache,
                         json_t **out, struct error *err)
{
    struct table_name name = {tree_text(table, "namespace"), tree_text(table, "table")};
    struct bytes version = bytes_of(tree_text(table, "version"));
    if (tree_is(table, "kind", "view"))
        return read_view(engine, name, out, err);
    if (version.size == 0)
        return read_table(engine, name, true, out, err);
    *out = json_incref(map_get(cache, version));
    if (*out)
        return true;
    TRY(read_table(engine, name, false, out, err));
    if (cache->count == CACHED_TABLES_MAX)
        outline_free_cache(cache);
    map_put(cache, version, json_incref(*out));
    return true;
}

/* As `*` shows them. */
static bool is_listed(const json_t *table, const char *name)
{
    if (strcmp(name, COLUMN_RAW) == 0)
        return json_is_true(json_object_get(table, "has_raw"));
    if (strcmp(name, COLUMN_RESCUED) == 0)
        return json_is_true(json_object_get(table, "has_rescued"));
    return strcmp(name, COLUMN_KAFKA) != 0 && strcmp(name, COLUMN_VIEW_KEY) != 0;
}

bool outline_columns(struct sql_engine *engine, const json_t *relations, struct map *cache,
                     json_t **out, struct error *err)
{
    *out = json_array();
    for (size_t i = 0; i < json_array_size(relations); i++) {
        const json_t *table = json_array_get(relations, i);
        json_t *columns = NULL;
        /* One that has gone, or that this user or tarn cannot read, must not hide the others. */
        TRY(!json_is_true(json_object_get(table, "is_readable")) ||
            find_columns(engine, table, cache, &columns, err) || err->code == ERROR_NOT_FOUND ||
            err->code == ERROR_UNSUPPORTED);
        for (size_t j = 0, number = 0; j < json_array_size(columns); j++) {
            if (!is_listed(table, tree_text(json_array_get(columns, j), "name")))
                continue;
            json_t *column = json_copy(json_array_get(columns, j));
            json_object_set(column, "relation", json_object_get(table, "oid"));
            json_object_set_new(column, "number", json_integer((json_int_t)++number));
            json_array_append_new(*out, column);
        }
        json_decref(columns);
    }
    return true;
}
