#include "sql/postgres/catalog.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/postgres/outline.h"
#include "sql/postgres/translate.h"
#include "sql/postgres/types.h"
#include "sql/text.h"

static const char source[] = {
#include "catalog.sql.inc"
};

/* One statement of catalog.sql. */
struct definition {
    const char *name;
    const char *text;
    const char *sql; /* translated; NULL unless it is needed */
    bool is_macro;
    bool is_variable;
    bool is_needed;
};

static void read_source(struct pg_catalog *catalog)
{
    for (const char *at = text_skip_blank(source); *at;) {
        const char *end = text_statement_end(at);
        const char *name = strchr(at, ' ') + 1;
        name += *name == '"';
        *ARRAY_PUSH(catalog->definitions, catalog->definition_count) =
            (struct definition){.name = arena_copy(&catalog->arena, name, strcspn(name, " (\"\n")),
                                .text = arena_copy(&catalog->arena, at, (size_t)(end - at)),
                                .is_macro = strncmp(at, "MACRO", strlen("MACRO")) == 0,
                                .is_variable = strncmp(at, "VARIABLE", strlen("VARIABLE")) == 0};
        at = text_skip_blank(end + 1);
    }
}

static struct definition *find(const struct pg_catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->definition_count; i++)
        if (strcasecmp(catalog->definitions[i].name, name) == 0)
            return &catalog->definitions[i];
    return NULL;
}

static enum pg_object mention(void *catalog, const char *name, bool is_called)
{
    struct definition *definition = find(catalog, name);
    if (!definition || (definition->is_macro && !is_called))
        return PG_OBJECT_NONE;
    definition->is_needed = true;
    return definition->is_macro || definition->is_variable ? PG_OBJECT_OTHER : PG_OBJECT_RELATION;
}

void pg_catalog_translate(struct pg_catalog *catalog, const char *query, struct buffer *out)
{
    read_source(catalog);
    pg_translate(query, mention, catalog, out);
    /* Each needs only earlier ones. */
    struct buffer sql = {0};
    for (size_t i = catalog->definition_count; i-- > 0;) {
        struct definition *definition = &catalog->definitions[i];
        if (!definition->is_needed)
            continue;
        sql.size = 0;
        buffer_text(&sql, definition->is_variable ? "SET "
                          : strchr(definition->name, '.')
                              ? "CREATE SCHEMA IF NOT EXISTS \"" PG_INFORMATION "\"; CREATE "
                              : "CREATE TEMP ");
        pg_translate(definition->text, mention, catalog, &sql);
        definition->sql = arena_copy(&catalog->arena, sql.data, sql.size);
    }
    buffer_free(&sql);
}

bool pg_catalog_has(const struct pg_catalog *catalog, struct table_name name)
{
    const struct definition *definition = find(catalog, name.table);
    return strcmp(name.namespace, PG_INFORMATION) == 0 ||
           (strcmp(name.namespace, NAMESPACE_DEFAULT) == 0 && definition && definition->is_needed &&
            !definition->is_macro);
}

static json_t *list_types(void)
{
    json_t *types = json_array();
    for (const struct pg_type *type = pg_types; type < pg_types + pg_type_count; type++)
        json_array_append_new(types, json_pack("{si si ss ss si ss#}", "oid", type->oid,
                                               "array_oid", type->array_oid, "name", type->name,
                                               "sql_name", type->sql_name, "size", type->size,
                                               "category", &type->category, 1));
    return types;
}

/* Gives what a definition's $1 stands for, or NULL. The caller releases it, after a failure too. */
static bool feed(struct pg_catalog *catalog, const char *name, json_t **out, struct error *err)
{
    bool is_columns = strcmp(name, "pg_tarn_columns") == 0;
    bool is_relations = strcmp(name, "pg_tarn_relations") == 0;
    if ((is_columns || is_relations) && !catalog->relations)
        TRY(outline_relations(catalog->engine, json_object_get(catalog->session, "path"),
                              &catalog->relations, err));
    if (is_columns)
        return outline_columns(catalog->engine, catalog->relations, catalog->cache, out, err);
    if (is_relations)
        *out = json_incref(catalog->relations);
    else if (strcmp(name, "pg_tarn_types") == 0)
        *out = list_types();
    else if (strcmp(name, "pg_tarn_session") == 0)
        *out = json_deep_copy(catalog->session);
    return true;
}

static bool create(struct pg_catalog *catalog, const struct definition *definition,
                   struct duck_session *session, struct error *err)
{
    json_t *rows = NULL;
    bool ok = feed(catalog, definition->name, &rows, err);
    char *text = ok && rows ? json_dumps(rows, JSON_COMPACT) : NULL;
    json_decref(rows);
    const char *place = text ? strstr(definition->sql, "$1") : NULL;
    struct buffer sql = {0};
    buffer_text(&sql, definition->sql);
    if (place) {
        sql.size = (size_t)(place - definition->sql);
        duck_quote_string(&sql, text);
        buffer_text(&sql, place + strlen("$1"));
    }
    ok = ok && duck_run(session, buffer_string(&sql), err);
    buffer_free(&sql);
    free(text);
    return ok || error_wrap(err, "%s", definition->name);
}

bool pg_catalog_create(struct pg_catalog *catalog, struct duck_session *session, struct error *err)
{
    for (size_t i = 0; i < catalog->definition_count; i++)
        TRY(!catalog->definitions[i].sql ||
            create(catalog, &catalog->definitions[i], session, err));
    return true;
}

void pg_catalog_free(struct pg_catalog *catalog)
{
    json_decref(catalog->relations);
    free(catalog->definitions);
    arena_free(&catalog->arena);
}
