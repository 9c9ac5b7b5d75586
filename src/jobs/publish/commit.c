#include "jobs/publish/commit.h"

#include <sys/param.h>

#include "base/map.h"
#include "iceberg/json.h"
#include "jobs/publish/digest.h"

struct plan {
    const json_t *there;
    const json_t *wanted;
    json_t *updates;
    struct map schema_ids; /* from tarn's to the catalog's, as a JSON integer */
    int32_t schema_id;     /* the catalog's current one, after the updates so far */
};

static const struct layout_kind {
    const char *list, *id, *default_id;
    const char *add, *add_member, *set, *set_member;
    int32_t first_id; /* of one that has fields */
} layout_kinds[] = {
    {"partition-specs", "spec-id", "default-spec-id", "add-spec", "spec", "set-default-spec",
     "spec-id", 0},
    {"sort-orders", "order-id", "default-sort-order-id", "add-sort-order", "sort-order",
     "set-default-sort-order", "sort-order-id", 1},
};

/* Takes over `value`, and gives the update. */
static json_t *add_update(struct plan *plan, const char *action, const char *member, json_t *value)
{
    json_t *update = json_pack("{s:s, s:o}", "action", action, member, value);
    json_array_append_new(plan->updates, update);
    return update;
}

static bool is_same_at(const json_t *a, const json_t *b, const char *name)
{
    return json_equal(json_object_get(a, name), json_object_get(b, name));
}

static void plan_member(struct plan *plan, const char *name, const char *action, const char *member)
{
    if (!is_same_at(plan->there, plan->wanted, name))
        add_update(plan, action, member, json_incref(json_object_get(plan->wanted, name)));
}

/* ---- Schemas, specs and sort orders ---- */

static const json_t *current_schema(const json_t *metadata)
{
    return json_find(json_object_get(metadata, "schemas"), "schema-id",
                     json_id_at(metadata, "current-schema-id"));
}

static void release(void *json)
{
    json_decref(json);
}

/* `by_digest` gets the catalog's id of each schema that it will have. */
static void plan_schemas(struct plan *plan, struct map *by_digest)
{
    const json_t *theirs = json_object_get(plan->there, "schemas");
    const json_t *ours = json_object_get(plan->wanted, "schemas");
    int32_t next_id = json_next_id(theirs, "schema-id");
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        const json_t *schema = json_array_get(theirs, i);
        uint64_t digest = digest_schema(schema);
        release(map_put(by_digest, MAP_KEY(digest), json_integer(json_id_at(schema, "schema-id"))));
    }
    for (size_t i = 0; i < json_array_size(ours); i++) {
        json_t *schema = json_array_get(ours, i);
        uint64_t digest = digest_schema(schema);
        if (!map_get(by_digest, MAP_KEY(digest))) {
            json_t *copy = json_copy(schema);
            json_set_integer(copy, "schema-id", next_id);
            json_set_integer(add_update(plan, "add-schema", "schema", copy), "last-column-id",
                             json_id_at(plan->wanted, "last-column-id"));
            map_put(by_digest, MAP_KEY(digest), json_integer(next_id++));
        }
        int32_t id = json_id_at(schema, "schema-id");
        map_put(&plan->schema_ids, MAP_KEY(id), map_get(by_digest, MAP_KEY(digest)));
    }
}

/* The catalog's id for the "schema-id" of `object`; NULL if there is none. */
static json_t *their_schema_id(const struct plan *plan, const json_t *object)
{
    int32_t id = json_id_at(object, "schema-id");
    return map_get(&plan->schema_ids, MAP_KEY(id));
}

static void use_schema(struct plan *plan, const json_t *schema)
{
    json_t *id = their_schema_id(plan, schema);
    if (json_integer_value(id) != plan->schema_id)
        add_update(plan, "set-current-schema", "schema-id", json_incref(id));
    plan->schema_id = (int32_t)json_integer_value(id);
}

/* Only members of structs can be sources. */
static bool has_field(const json_t *structure, int32_t id)
{
    const json_t *fields = json_object_get(structure, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        if (json_id_at(field, "id") == id || has_field(json_object_get(field, "type"), id))
            return true;
    }
    return false;
}

static bool has_sources(const json_t *schema, const json_t *layout)
{
    const json_t *fields = json_object_get(layout, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (!has_field(schema, json_id_at(json_array_get(fields, i), "source-id")))
            return false;
    return true;
}

/* A catalog binds a new layout to its current schema, but a column may have been dropped since. */
static const json_t *find_binding(const struct plan *plan, const json_t *layout)
{
    const json_t *schemas = json_object_get(plan->wanted, "schemas");
    const json_t *schema = current_schema(plan->wanted);
    for (size_t i = json_array_size(schemas); schema && !has_sources(schema, layout);)
        schema = i > 0 ? json_array_get(schemas, --i) : NULL;
    return schema;
}

static bool plan_layouts(struct plan *plan, const struct layout_kind *kind)
{
    const json_t *theirs = json_object_get(plan->there, kind->list);
    const json_t *ours = json_object_get(plan->wanted, kind->list);
    int32_t next_id = MAX(json_next_id(theirs, kind->id), kind->first_id);
    for (size_t i = 0; i < json_array_size(ours); i++) {
        json_t *layout = json_array_get(ours, i);
        int32_t id = json_id_at(layout, kind->id);
        const json_t *known = json_find(theirs, kind->id, id);
        if (known) {
            TRY(digest_layout(known) == digest_layout(layout));
            continue;
        }
        const json_t *binding = find_binding(plan, layout);
        TRY(binding && (id < kind->first_id || id == next_id++));
        use_schema(plan, binding);
        add_update(plan, kind->add, kind->add_member, json_incref(layout));
    }
    plan_member(plan, kind->default_id, kind->set, kind->set_member);
    return true;
}

bool commit_has_layout(const json_t *there, const json_t *wanted)
{
    for (size_t k = 0; k < ARRAY_COUNT(layout_kinds); k++) {
        const struct layout_kind *kind = &layout_kinds[k];
        const json_t *ours = json_object_get(wanted, kind->list);
        for (size_t i = 0; i < json_array_size(ours); i++) {
            const json_t *layout = json_array_get(ours, i);
            const json_t *known = json_find(json_object_get(there, kind->list), kind->id,
                                            json_id_at(layout, kind->id));
            TRY(known && digest_layout(known) == digest_layout(layout));
        }
    }
    return digest_schema(current_schema(there)) == digest_schema(current_schema(wanted));
}

/* ---- Snapshots, and what names them ---- */

static struct map index_by_snapshot(const json_t *items)
{
    struct map index = {0};
    for (size_t i = 0; i < json_array_size(items); i++) {
        int64_t id = json_integer_at(json_array_get(items, i), "snapshot-id", -1);
        map_put(&index, MAP_KEY(id), json_array_get(items, i));
    }
    return index;
}

static const json_t *find_by_snapshot(const struct map *index, const json_t *item)
{
    int64_t id = json_integer_at(item, "snapshot-id", -1);
    return map_get(index, MAP_KEY(id));
}

/* The format that the table had when the snapshot was made. */
static int32_t format_of(const json_t *snapshot)
{
    if (json_object_get(snapshot, "first-row-id"))
        return 3;
    return json_integer_at(snapshot, "sequence-number", 0) > 0 ? 2 : 1;
}

/* Adds those that are new and of this format. */
static bool plan_new_snapshots(struct plan *plan, const struct map *theirs, int32_t format)
{
    const json_t *ours = json_object_get(plan->wanted, "snapshots");
    for (size_t i = 0; i < json_array_size(ours); i++) {
        json_t *snapshot = json_array_get(ours, i);
        const json_t *known = find_by_snapshot(theirs, snapshot);
        TRY(!known || is_same_at(known, snapshot, "manifest-list"));
        if (known || format_of(snapshot) != format)
            continue;
        TRY(format >= json_id_at(plan->there, "format-version"));
        TRY(format == 1 || json_integer_at(snapshot, "sequence-number", 0) >
                               json_integer_at(plan->there, "last-sequence-number", 0));
        json_t *copy = json_copy(snapshot);
        json_object_del(copy, "schema-id");
        json_object_set(copy, "schema-id", their_schema_id(plan, snapshot));
        add_update(plan, "add-snapshot", "snapshot", copy);
    }
    return true;
}

static void plan_refs(struct plan *plan)
{
    json_t *theirs = json_object_get(plan->there, "refs");
    json_t *ours = json_object_get(plan->wanted, "refs");
    const char *name = NULL;
    json_t *ref = NULL;
    json_object_foreach(theirs, name, ref)
        if (!json_object_get(ours, name))
            add_update(plan, "remove-snapshot-ref", "ref-name", json_string(name));
    json_object_foreach(ours, name, ref)
        if (!is_same_at(theirs, ours, name))
            json_object_update_missing(
                add_update(plan, "set-snapshot-ref", "ref-name", json_string(name)), ref);
}

/* The items of the catalog's `list` whose snapshot has none in tarn's. Older catalogs take only one
 * snapshot in an update. */
static void plan_removals(struct plan *plan, const char *list, const char *action,
                          const char *member, const char *format)
{
    const json_t *theirs = json_object_get(plan->there, list);
    struct map ours = index_by_snapshot(json_object_get(plan->wanted, list));
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        const json_t *item = json_array_get(theirs, i);
        if (!find_by_snapshot(&ours, item))
            add_update(plan, action, member,
                       json_pack(format, (json_int_t)json_integer_at(item, "snapshot-id", -1)));
    }
    map_free(&ours, NULL);
}

static void plan_statistics(struct plan *plan, const char *list, const char *set,
                            const char *remove)
{
    const json_t *ours = json_object_get(plan->wanted, list);
    struct map theirs = index_by_snapshot(json_object_get(plan->there, list));
    for (size_t i = 0; i < json_array_size(ours); i++) {
        json_t *file = json_array_get(ours, i);
        if (!is_same_at(find_by_snapshot(&theirs, file), file, "statistics-path"))
            json_object_set(add_update(plan, set, list, json_incref(file)), "snapshot-id",
                            json_object_get(file, "snapshot-id"));
    }
    map_free(&theirs, NULL);
    plan_removals(plan, list, remove, "snapshot-id", "I");
}

/* ---- The whole ---- */

static void plan_properties(struct plan *plan)
{
    json_t *theirs = json_object_get(plan->there, "properties");
    json_t *ours = json_object_get(plan->wanted, "properties");
    json_t *changed = json_object();
    json_t *removed = json_array();
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(ours, name, value)
        if (!is_same_at(theirs, ours, name))
            json_object_set(changed, name, value);
    json_object_foreach(theirs, name, value)
        if (!json_object_get(ours, name))
            json_array_append_new(removed, json_string(name));
    add_update(plan, "set-properties", "updates", changed);
    if (json_array_size(removed) > 0)
        add_update(plan, "remove-properties", "removals", json_incref(removed));
    json_decref(removed);
}

/* A snapshot can be added only under the format that it was made in, and a schema may need the
 * newest. So snapshots come in turns, around the upgrades and the layout. */
static bool plan_history(struct plan *plan, const struct map *theirs, size_t *layout_at)
{
    int32_t last = json_id_at(plan->wanted, "format-version");
    TRY(json_id_at(plan->there, "format-version") <= last);
    for (int32_t format = 1; format <= last; format++) {
        if (format > json_id_at(plan->there, "format-version"))
            add_update(plan, "upgrade-format-version", "format-version", json_integer(format));
        *layout_at = json_array_size(plan->updates);
        TRY(plan_new_snapshots(plan, theirs, format));
    }
    return true;
}

static bool plan_updates(struct plan *plan, struct map *by_digest, const struct map *snapshots)
{
    TRY(is_same_at(plan->there, plan->wanted, "table-uuid"));
    plan_schemas(plan, by_digest);
    for (size_t i = 0; i < ARRAY_COUNT(layout_kinds); i++)
        TRY(plan_layouts(plan, &layout_kinds[i]));
    use_schema(plan, current_schema(plan->wanted));

    json_t *layout = plan->updates;
    size_t layout_at = 0;
    plan->updates = json_array();
    bool ok = plan_history(plan, snapshots, &layout_at);
    for (size_t i = 0; i < json_array_size(layout); i++)
        json_array_insert(plan->updates, layout_at + i, json_array_get(layout, i));
    json_decref(layout);

    plan_refs(plan);
    plan_statistics(plan, "statistics", "set-statistics", "remove-statistics");
    plan_statistics(plan, "partition-statistics", "set-partition-statistics",
                    "remove-partition-statistics");
    plan_removals(plan, "snapshots", "remove-snapshots", "snapshot-ids", "[I]");
    plan_member(plan, "location", "set-location", "location");
    plan_properties(plan);
    return ok;
}

static json_t *require_unchanged(const json_t *there, const json_t *wanted)
{
    static const char *const members[][3] = {
        {"assert-table-uuid", "uuid", "table-uuid"},
        {"assert-current-schema-id", "current-schema-id", "current-schema-id"},
        {"assert-last-assigned-field-id", "last-assigned-field-id", "last-column-id"},
        {"assert-default-spec-id", "default-spec-id", "default-spec-id"},
        {"assert-last-assigned-partition-id", "last-assigned-partition-id", "last-partition-id"},
        {"assert-default-sort-order-id", "default-sort-order-id", "default-sort-order-id"},
    };
    json_t *requirements = json_array();
    for (size_t i = 0; i < ARRAY_COUNT(members); i++)
        if (json_object_get(there, members[i][2]))
            json_array_append_new(requirements,
                                  json_pack("{s:s, s:O}", "type", members[i][0], members[i][1],
                                            json_object_get(there, members[i][2])));
    json_t *theirs = json_object_get(there, "refs");
    json_t *names = json_pack("{s:n}", "main");
    json_object_update(names, theirs);
    json_object_update(names, json_object_get(wanted, "refs"));
    const char *name = NULL;
    const json_t *ref = NULL;
    json_object_foreach(names, name, ref)
        json_array_append_new(
            requirements, json_pack("{s:s, s:s, s:O?}", "type", "assert-ref-snapshot-id", "ref",
                                    name, "snapshot-id",
                                    json_object_get(json_object_get(theirs, name), "snapshot-id")));
    json_decref(names);
    return requirements;
}

json_t *commit_plan(const json_t *there, const json_t *wanted)
{
    struct plan plan = {.there = there,
                        .wanted = wanted,
                        .updates = json_array(),
                        .schema_id = json_id_at(there, "current-schema-id")};
    struct map by_digest = {0};
    struct map snapshots = index_by_snapshot(json_object_get(there, "snapshots"));
    json_t *commit = plan_updates(&plan, &by_digest, &snapshots)
                         ? json_pack("{s:o, s:O}", "requirements", require_unchanged(there, wanted),
                                     "updates", plan.updates)
                         : NULL;
    map_free(&snapshots, NULL);
    map_free(&plan.schema_ids, NULL);
    map_free(&by_digest, release);
    json_decref(plan.updates);
    return commit;
}
