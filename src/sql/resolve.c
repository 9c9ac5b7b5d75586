#include "sql/resolve.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/nearest.h"
#include "sql/point.h"
#include "sql/text.h"
#include "sql/tree.h"

bool resolve_list(struct resolver *resolver, struct error *err)
{
    if (resolver->listed)
        return true;
    resolver->listed = true;
    const struct sql_catalog *catalog = resolver->catalog;
    json_t *answer = NULL;
    TRY(catalog->list(catalog->context, resolver->arena, &resolver->names, &resolver->name_count,
                      err) &&
        resolver->library->list_views(resolver->library->context, &answer, err));
    const json_t *views = json_object_get(answer, "views");
    for (size_t i = 0; i < json_array_size(views); i++) {
        const json_t *view = json_array_get(views, i);
        *ARRAY_PUSH(resolver->view_names, resolver->view_name_count) =
            (struct table_name){arena_strdup(resolver->arena, tree_text(view, "namespace")),
                                arena_strdup(resolver->arena, tree_text(view, "view"))};
    }
    json_decref(answer);
    return true;
}

struct source *resolve_find_source(const struct resolver *resolver, struct table_name name)
{
    for (size_t i = 0; i < resolver->source_count; i++)
        if (table_name_equal(resolver->sources[i].name, name))
            return &resolver->sources[i];
    return NULL;
}

struct stored_view *resolve_find_view(const struct resolver *resolver, struct table_name name)
{
    for (size_t i = 0; i < resolver->view_count; i++)
        if (table_name_equal(resolver->views[i].name, name))
            return &resolver->views[i];
    return NULL;
}

bool resolve_spell(const struct resolver *resolver, struct table_name *name)
{
    const struct source *source = resolve_find_source(resolver, *name);
    const struct stored_view *view = resolve_find_view(resolver, *name);
    if (source || view)
        *name = source ? source->name : view->name;
    return source || view;
}

static bool go_back(const struct resolver *resolver, struct source *source, struct error *err)
{
    const char *zone = metadata_property(source->metadata, "tarn.time-zone");
    zone = zone ? zone : resolver->table_zone;
    struct snapshot snapshot;
    struct metadata *then = NULL;
    TRY(point_find(source->metadata, resolver->point, resolver->point_kinds, zone ? zone : "UTC",
                   &snapshot, err));
    TRY(travel_to(source->metadata, &snapshot, TRAVEL_SCHEMA_THEN, &then, err));
    metadata_free(source->metadata);
    source->metadata = then;
    return true;
}

/* The catalog refuses a name that the user may not read, whether or not anything has it. The name
 * may yet be one of DuckDB's own. */
static bool is_absent(const struct error *err)
{
    return err->code == ERROR_NOT_FOUND || err->code == ERROR_FORBIDDEN;
}

/* Adds nothing if there is no such table. */
static bool load(struct resolver *resolver, struct table_name name, bool scanned, struct error *err)
{
    if (resolve_find_source(resolver, name))
        return true;
    struct metadata *metadata = NULL;
    const struct sql_catalog *catalog = resolver->catalog;
    bool ok = !resolver->point && catalog->load(catalog->context, name, &metadata, err);
    /* A table that refuses live reads, as one that is loading does, can still be listed. */
    if (resolver->point || (!ok && !scanned && err->code == ERROR_UNAVAILABLE))
        ok = catalog->load_committed(catalog->context, name, &metadata, err);
    if (ok) {
        struct source *source = ARRAY_PUSH(resolver->sources, resolver->source_count);
        *source = (struct source){.name = name, .metadata = metadata, .scanned = scanned};
        if (!resolver->point || !scanned || go_back(resolver, source, err))
            return true;
    } else if (is_absent(err)) {
        return true;
    }
    return error_wrap(err, "table \"%s\"", table_name_format(name, resolver->arena));
}

static bool fits_topic_name(const char *part)
{
    const char *at = part;
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '-')
        at++;
    return at > part && !*at;
}

/* The views through which a name was reached, from the inside out. */
struct trail {
    struct table_name name;
    const struct trail *outer;
    unsigned depth;
};

static bool load_reference(struct resolver *resolver, struct table_name name,
                           const struct trail *trail, struct error *err);

static bool is_known(const struct resolver *resolver, struct table_name name)
{
    return resolve_find_source(resolver, name) || resolve_find_view(resolver, name);
}

static void report_unknown(const struct resolver *resolver, struct table_name name,
                           struct error *err);

static bool read_view(struct resolver *resolver, struct stored_view *view,
                      const struct trail *outer, struct error *err)
{
    struct trail trail = {view->name, outer, outer ? outer->depth + 1 : 1};
    if (trail.depth > VIEW_DEPTH_MAX || resolver->view_count >= VIEWS_IN_QUERY_MAX)
        return error_set(err, ERROR_LIMIT, "a query can read %d views, nested up to %d deep",
                         VIEWS_IN_QUERY_MAX, VIEW_DEPTH_MAX);
    TRY(stored_view_read(view, resolver->session, resolver->arena, err));
    for (size_t i = 0; i < view->syntax.reference_count; i++) {
        struct table_name name = view->syntax.references[i];
        TRY(load_reference(resolver, name, &trail, err));
        if (!is_known(resolver, name)) {
            report_unknown(resolver, name, err);
            return false;
        }
    }
    return true;
}

/* Adds nothing if there is no such view. */
static bool load_view(struct resolver *resolver, struct table_name name, bool scanned,
                      const struct trail *trail, struct error *err)
{
    if (is_known(resolver, name))
        return true;
    json_t *description = NULL;
    if (!resolver->library->load_view(resolver->library->context, name, &description, err))
        return is_absent(err);
    struct stored_view view;
    if (stored_view_open(description, &view, err) &&
        (!scanned || read_view(resolver, &view, trail, err))) {
        *ARRAY_PUSH(resolver->views, resolver->view_count) = view;
        return true;
    }
    stored_view_free(&view);
    return err->code != ERROR_LIMIT &&
           error_wrap(err, "view \"%s\"", table_name_format(name, resolver->arena));
}

static bool load_reference(struct resolver *resolver, struct table_name name,
                           const struct trail *trail, struct error *err)
{
    for (const struct trail *at = trail; at; at = at->outer)
        if (table_name_equal(at->name, name))
            return error_set(err, ERROR_INVALID, "\"%s\" would read itself",
                             table_name_format(name, resolver->arena));
    if (is_known(resolver, name))
        return true;
    if (fits_topic_name(name.namespace) && fits_topic_name(name.table))
        TRY(load(resolver, name, true, err));
    TRY(load_view(resolver, name, true, trail, err));
    if (is_known(resolver, name))
        return true;
    /* The catalog minds letter case, and SQL does not. */
    TRY(resolve_list(resolver, err));
    for (size_t i = 0; i < resolver->name_count; i++)
        if (table_name_equal(resolver->names[i], name))
            return load(resolver, resolver->names[i], true, err);
    resolver->lists_tables |= syntax_is_catalog_view(name);
    return true;
}

static bool mentions(const char *text, struct table_name name)
{
    return text_find_word(text, name.table) &&
           (strcmp(name.namespace, NAMESPACE_DEFAULT) == 0 || text_find_word(text, name.namespace));
}

bool resolve_tables(struct resolver *resolver, const struct syntax *syntax, const char *statement,
                    struct error *err)
{
    resolver->lists_tables = syntax->lists_tables;
    const struct trail *trail =
        resolver->defined.table ? &(struct trail){resolver->defined, NULL, 1} : NULL;
    for (size_t i = 0; i < syntax->reference_count; i++)
        TRY(load_reference(resolver, syntax->references[i], trail, err));
    if (!resolver->lists_tables && !syntax->names_vaguely)
        return true;
    TRY(resolve_list(resolver, err));
    for (size_t i = 0; syntax->names_vaguely && i < resolver->view_name_count; i++)
        if (mentions(statement, resolver->view_names[i]))
            TRY(load_view(resolver, resolver->view_names[i], true, trail, err));
    /* One with a type that tarn lacks must not hide the others. */
    for (size_t i = 0; resolver->lists_tables && i < resolver->view_name_count; i++)
        TRY(load_view(resolver, resolver->view_names[i], false, trail, err) ||
            err->code == ERROR_UNSUPPORTED);
    for (size_t i = 0; i < resolver->name_count; i++) {
        bool scanned = syntax->names_vaguely && mentions(statement, resolver->names[i]);
        if (scanned || resolver->lists_tables)
            TRY(load(resolver, resolver->names[i], scanned, err));
    }
    return true;
}

static bool is_refused(const struct resolver *resolver, struct table_name name, struct error *err)
{
    const struct sql_catalog *catalog = resolver->catalog;
    struct metadata *metadata = NULL;
    bool is_loaded = catalog->load_committed(catalog->context, name, &metadata, err);
    metadata_free(metadata);
    return !is_loaded && err->code == ERROR_FORBIDDEN;
}

static void report_unknown(const struct resolver *resolver, struct table_name name,
                           struct error *err)
{
    if (is_refused(resolver, name, err))
        return;
    struct nearest nearest = {.typed = table_name_format(name, resolver->arena)};
    for (size_t i = 0; i < resolver->view_name_count; i++)
        nearest_offer(&nearest, table_name_format(resolver->view_names[i], resolver->arena));
    const char *elsewhere = NULL;
    for (size_t i = 0; i < resolver->name_count; i++) {
        const char *other = table_name_format(resolver->names[i], resolver->arena);
        nearest_offer(&nearest, other);
        if (table_name_equal(resolver->names[i],
                             (struct table_name){resolver->names[i].namespace, name.table}))
            elsewhere = other;
    }
    error_format(err, ERROR_NOT_FOUND, "table \"%s\" does not exist", nearest.typed);
    if (nearest.best)
        error_format_hint(err, "The nearest is \"%s\". SHOW TABLES lists them all.",
                          elsewhere ? elsewhere : nearest.best);
    else
        error_format_hint(err, "There are no tables yet. Produce a record, or run `tarn load`.");
}

void resolve_explain_failure(const struct resolver *resolver, const struct syntax *syntax,
                             struct error *err)
{
    if (!strstr(err->message, "Catalog Error: Table with name") &&
        !strstr(err->message, "Binder Error: Catalog \""))
        return;
    for (size_t i = 0; i < syntax->reference_count; i++) {
        struct table_name name = syntax->references[i];
        if (!is_known(resolver, name) && !syntax_is_catalog_view(name)) {
            report_unknown(resolver, name, err);
            return;
        }
    }
}

void resolve_end(struct resolver *resolver)
{
    for (size_t i = 0; i < resolver->source_count; i++)
        source_free(&resolver->sources[i]);
    free(resolver->sources);
    for (size_t i = 0; i < resolver->view_count; i++)
        stored_view_free(&resolver->views[i]);
    free(resolver->views);
    free(resolver->view_names);
    free(resolver->names);
}
