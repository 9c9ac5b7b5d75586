#include "sql/resolve.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/nearest.h"
#include "sql/point.h"
#include "sql/text.h"

bool resolve_list(struct resolver *resolver, struct error *err)
{
    if (resolver->listed)
        return true;
    resolver->listed = true;
    const struct sql_catalog *catalog = resolver->catalog;
    return catalog->list(catalog->context, resolver->arena, &resolver->names, &resolver->name_count,
                         err);
}

static struct source *find_source(const struct resolver *resolver, struct table_name name)
{
    for (size_t i = 0; i < resolver->source_count; i++)
        if (table_name_equal(resolver->sources[i].name, name))
            return &resolver->sources[i];
    return NULL;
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

/* Adds nothing if there is no such table. */
static bool load(struct resolver *resolver, struct table_name name, bool scanned, struct error *err)
{
    if (find_source(resolver, name))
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
    } else if (err->code == ERROR_NOT_FOUND) {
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

static bool load_reference(struct resolver *resolver, struct table_name name, struct error *err)
{
    if (fits_topic_name(name.namespace) && fits_topic_name(name.table))
        TRY(load(resolver, name, true, err));
    if (find_source(resolver, name))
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
    for (size_t i = 0; i < syntax->reference_count; i++)
        TRY(load_reference(resolver, syntax->references[i], err));
    if (!resolver->lists_tables && !syntax->names_vaguely)
        return true;
    TRY(resolve_list(resolver, err));
    for (size_t i = 0; i < resolver->name_count; i++) {
        bool scanned = syntax->names_vaguely && mentions(statement, resolver->names[i]);
        if (scanned || resolver->lists_tables)
            TRY(load(resolver, resolver->names[i], scanned, err));
    }
    return true;
}

static void report_unknown(const struct resolver *resolver, struct table_name name,
                           struct error *err)
{
    struct nearest nearest = {.typed = table_name_format(name, resolver->arena)};
    if (resolver->catalog->has_view(resolver->catalog->context, name)) {
        error_format(err, ERROR_UNSUPPORTED, "\"%s\" is a view, and tarn's SQL reads only tables",
                     nearest.typed);
        error_format_hint(err, "Query its tables, or read it with the engine that created it.");
        return;
    }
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
        if (!find_source(resolver, name) && !syntax_is_catalog_view(name)) {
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
    free(resolver->names);
}
