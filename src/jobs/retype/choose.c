/* Which columns maintenance retypes without being asked. */
#include "catalog/column_notes.h"
#include "jobs/outside.h"
#include "jobs/retype/retype.h"
#include "table/misfits.h"

struct choosing {
    struct retype *retype;
    const struct schema *schema;
    const json_t *fractions;
    json_t *notes;
    json_t *rescued;         /* by today's paths */
    struct metadata *source; /* for a changelog: the table that it follows */
    struct buffer text;
};

static bool load_source(struct choosing *choosing, struct error *err)
{
    const struct upkeep *upkeep = choosing->retype->upkeep;
    size_t size = strlen(upkeep->name.table);
    size_t suffix = strlen(CHANGELOG_SUFFIX);
    if (size <= suffix || strcmp(upkeep->name.table + size - suffix, CHANGELOG_SUFFIX) != 0)
        return true;
    struct table_name name = {
        upkeep->name.namespace,
        arena_copy(&choosing->retype->arena, upkeep->name.table, size - suffix)};
    return outside_load(upkeep->site->client, name, &choosing->source, err) ||
           err->code == ERROR_NOT_FOUND;
}

static bool has_rescues(struct choosing *choosing, const char *side, const char *path)
{
    const char *whole = arena_printf(&choosing->retype->arena, "%s%s", side, path);
    return json_object_get(choosing->rescued, whole) != NULL;
}

/* A changelog's column that refuses values takes the type of the column that they come from. Its
 * twin on the other side of the event does so with it. */
static const char *source_type(struct choosing *choosing, const struct field *field)
{
    choosing->text.size = 0;
    field_format_path(field, &choosing->text);
    const char *path = strchr(buffer_string(&choosing->text), '.');
    const struct field *top = field;
    while (top->parent->parent)
        top = top->parent;
    if (!path || (strcmp(top->name, "before") != 0 && strcmp(top->name, "after") != 0))
        return NULL;
    const struct field *source = schema_find_path(metadata_schema(choosing->source), path + 1);
    if (!source || type_equal(source->type, field->type) ||
        !(has_rescues(choosing, "before", path) || has_rescues(choosing, "after", path)) ||
        misfits_is_fixed(field, choosing->retype->upkeep->settings, choosing->notes))
        return NULL;
    choosing->text.size = 0;
    field_format_type(source, &choosing->text);
    return buffer_string(&choosing->text);
}

static void choose_below(struct choosing *choosing, const struct field *parent)
{
    const struct upkeep *upkeep = choosing->retype->upkeep;
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const char *type = choosing->source ? source_type(choosing, field) : NULL;
        if (!type && misfits_fractions(choosing->fractions, field) > 0 &&
            misfits_is_inferred_long(field, choosing->schema, upkeep->settings, choosing->notes))
            type = "double";
        if (type && retype_is_possible(upkeep, field, type))
            retype_add_column(choosing->retype, field, type);
        else
            choose_below(choosing, field);
    }
}

bool retype_choose(struct retype *retype, const json_t *rescues, struct error *err)
{
    const struct metadata *metadata = retype->upkeep->metadata;
    struct choosing choosing = {.retype = retype,
                                .schema = metadata_schema(metadata),
                                .fractions = json_object_get(rescues, "fractions"),
                                .notes = column_notes_read(metadata_properties(metadata))};
    choosing.rescued = misfits_fold(retype->upkeep->rescued, choosing.schema, choosing.notes);
    bool ok = json_object_size(choosing.rescued) == 0 || load_source(&choosing, err);
    if (ok)
        choose_below(&choosing, &choosing.schema->root);
    metadata_free(choosing.source);
    json_decref(choosing.rescued);
    json_decref(choosing.notes);
    buffer_free(&choosing.text);
    return ok;
}
