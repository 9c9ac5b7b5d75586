#include "sql/stored_view.h"

#include "iceberg/schema_json.h"
#include "sql/dialect.h"
#include "sql/layout.h"
#include "sql/tree.h"
#include "sql/view.h"

bool stored_view_open(json_t *description, struct stored_view *out, struct error *err)
{
    *out = (struct stored_view){
        .name = {tree_text(description, "namespace"), tree_text(description, "view")},
        .description = description};
    return schema_from_json(json_object_get(description, "schema"), &out->schema, err);
}

void stored_view_free(struct stored_view *view)
{
    syntax_free(&view->syntax);
    schema_free(view->schema);
    json_decref(view->description);
}

static bool is_foreign(const struct stored_view *view)
{
    return !tree_is(view->description, "dialect", DIALECT_OWN);
}

static bool advise(const struct stored_view *view, struct error *err)
{
    if (!is_foreign(view))
        return false;
    error_format_context(err, "its SQL is for %.40s", tree_text(view->description, "dialect"));
    return error_hint(err, "Give it DuckDB's text too, with `tarn view NAME --replace --sql ...`.");
}

bool stored_view_read(struct stored_view *view, struct duck_session *session, struct arena *arena,
                      struct error *err)
{
    const char *dialect = tree_text(view->description, "dialect");
    view->sql = dialect_respell(dialect, tree_text(view->description, "sql"), arena);
    if (!syntax_read(session, view->sql, arena, &view->syntax, err) ||
        !syntax_check_storable(&view->syntax, err) ||
        !dialect_adapt(dialect, view->syntax.tree, err))
        return advise(view, err);
    syntax_anchor(&view->syntax, tree_text(view->description, "default_namespace"),
                  is_foreign(view), arena);
    /* Another engine's `*` has tarn's own columns too, which a table shows only if they are named.
     */
    for (size_t i = 0; i < view->schema->root.child_count; i++)
        view->sql = arena_printf(arena, "%s\n%s", view->sql, view->schema->root.children[i]->name);
    return true;
}

/* A view keeps the columns that it was made with. As `*` may have gained some since, its columns
 * are found by name, and any others by position. */
static void format_columns(const struct stored_view *view, struct buffer *sql)
{
    const struct field *root = &view->schema->root;
    const json_t *query_names = json_object_get(view->description, "query_names");
    bool by_name = syntax_selects_star(view->syntax.tree);
    for (size_t i = 0; i < root->child_count; i++) {
        const char *name = json_string_value(json_array_get(query_names, i));
        buffer_text(sql, i ? ", " : "");
        if (!view->sql) {
            buffer_text(sql, "NULL::");
            layout_format_type(root->children[i], sql);
        } else if (by_name) {
            duck_quote_name(sql, name ? name : root->children[i]->name);
        } else {
            buffer_printf(sql, "#%zu", i + 1);
        }
        buffer_text(sql, " AS ");
        duck_quote_name(sql, root->children[i]->name);
    }
}

bool stored_view_create(struct stored_view *view, struct duck_session *session,
                        const struct source *sources, size_t source_count, struct arena *arena,
                        struct error *err)
{
    struct buffer sql = {0};
    view_begin_named(view->name, "VIEW", &sql);
    buffer_text(&sql, " AS SELECT ");
    format_columns(view, &sql);
    bool ok = true;
    if (view->sql) {
        buffer_text(&sql, " FROM (");
        ok = syntax_adapt(session, &view->syntax, NULL, sources,
                          is_foreign(view) ? 0 : source_count, arena, &sql, err);
        buffer_byte(&sql, ')');
    }
    ok = ok && duck_run(session, buffer_string(&sql), err);
    buffer_free(&sql);
    if (ok)
        return true;
    /* The place would be one in the text made here. */
    char *place = strstr(err->message, "\nLINE ");
    while (place && place > err->message && *place == '\n')
        *place-- = '\0';
    error_format_hint(err, "If its tables have changed, define it again with --replace.");
    return advise(view, err);
}
