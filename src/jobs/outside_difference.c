/* The REST catalog's requirements and updates that turn one version of a table into another. */
#include "jobs/outside.h"

struct difference {
    const json_t *before;
    const json_t *after;
    json_t *requirements;
    json_t *updates;
};

/* Schemas, specs and sort orders: lists of definitions with ids, of which one is in use. */
static const struct definitions {
    const char *list, *id, *chosen;
    const char *add, *added;
    const char *choose, *choice;
    const char *assert_chosen;
    const char *last, *assert_last, *asserted_last; /* the highest field id; or NULL */
    const char *remove, *removed;                   /* or NULL */
} all_definitions[] = {
    {"schemas", "schema-id", "current-schema-id", "add-schema", "schema", "set-current-schema",
     "schema-id", "assert-current-schema-id", "last-column-id", "assert-last-assigned-field-id",
     "last-assigned-field-id", "remove-schemas", "schema-ids"},
    {"partition-specs", "spec-id", "default-spec-id", "add-spec", "spec", "set-default-spec",
     "spec-id", "assert-default-spec-id", "last-partition-id", "assert-last-assigned-partition-id",
     "last-assigned-partition-id", "remove-partition-specs", "spec-ids"},
    {"sort-orders", "order-id", "default-sort-order-id", "add-sort-order", "sort-order",
     "set-default-sort-order", "sort-order-id", "assert-default-sort-order-id", NULL, NULL, NULL,
     NULL, NULL},
};

static json_t *was(const struct difference *difference, const char *name)
{
    return json_object_get(difference->before, name);
}

static json_t *is(const struct difference *difference, const char *name)
{
    return json_object_get(difference->after, name);
}

static void require(struct difference *difference, const char *type, const char *name,
                    json_t *value)
{
    json_array_append_new(difference->requirements,
                          json_pack("{s:s, s:O}", "type", type, name, value));
}

/* Takes over `value`. An empty list or object makes no update. */
static void update(struct difference *difference, const char *action, const char *name,
                   json_t *value)
{
    bool is_empty = (json_is_array(value) && json_array_size(value) == 0) ||
                    (json_is_object(value) && json_object_size(value) == 0);
    if (!is_empty)
        json_array_append_new(difference->updates,
                              json_pack("{s:s, s:O}", "action", action, name, value));
    json_decref(value);
}

/* A new array of the items of `list` whose `id` no item of `other` has. */
static json_t *only_in(const json_t *list, const json_t *other, const char *id)
{
    struct map known = {0};
    json_t *result = json_array();
    for (size_t i = 0; i < json_array_size(other); i++) {
        json_int_t key = json_integer_value(json_object_get(json_array_get(other, i), id));
        map_put(&known, MAP_KEY(key), result);
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t key = json_integer_value(json_object_get(json_array_get(list, i), id));
        if (!map_get(&known, MAP_KEY(key)))
            json_array_append(result, json_array_get(list, i));
    }
    map_free(&known, NULL);
    return result;
}

static json_t *removed_ids(const struct difference *difference, const char *list, const char *id)
{
    json_t *ids = only_in(was(difference, list), is(difference, list), id);
    for (size_t i = 0; i < json_array_size(ids); i++)
        json_array_set(ids, i, json_object_get(json_array_get(ids, i), id));
    return ids;
}

static void add_definitions(struct difference *difference, const struct definitions *kind)
{
    json_t *added = only_in(is(difference, kind->list), was(difference, kind->list), kind->id);
    for (size_t i = 0; i < json_array_size(added); i++)
        update(difference, kind->add, kind->added, json_incref(json_array_get(added, i)));
    bool has_added = json_array_size(added) > 0;
    json_decref(added);
    if (has_added && kind->last)
        require(difference, kind->assert_last, kind->asserted_last, was(difference, kind->last));
    json_t *chosen = is(difference, kind->chosen);
    bool has_chosen = chosen && !json_equal(chosen, was(difference, kind->chosen));
    if (has_chosen)
        update(difference, kind->choose, kind->choice, json_incref(chosen));
    if (has_added || has_chosen)
        require(difference, kind->assert_chosen, kind->chosen, was(difference, kind->chosen));
}

static void add_snapshots(struct difference *difference)
{
    json_t *added =
        only_in(is(difference, "snapshots"), was(difference, "snapshots"), "snapshot-id");
    for (size_t i = 0; i < json_array_size(added); i++)
        update(difference, "add-snapshot", "snapshot", json_incref(json_array_get(added, i)));
    json_decref(added);
}

static void require_ref(struct difference *difference, const char *name)
{
    json_t *id = json_object_get(json_object_get(was(difference, "refs"), name), "snapshot-id");
    json_array_append_new(difference->requirements,
                          json_pack("{s:s, s:s, s:O?}", "type", "assert-ref-snapshot-id", "ref",
                                    name, "snapshot-id", id));
}

static void change_refs(struct difference *difference)
{
    const char *name = NULL;
    json_t *ref = NULL;
    json_object_foreach(is(difference, "refs"), name, ref) {
        if (json_equal(ref, json_object_get(was(difference, "refs"), name)))
            continue;
        require_ref(difference, name);
        json_t *change = json_pack("{s:s, s:s}", "action", "set-snapshot-ref", "ref-name", name);
        json_object_update_missing(change, ref);
        json_array_append_new(difference->updates, change);
    }
    json_object_foreach(was(difference, "refs"), name, ref) {
        if (json_object_get(is(difference, "refs"), name))
            continue;
        require_ref(difference, name);
        update(difference, "remove-snapshot-ref", "ref-name", json_string(name));
    }
}

static void change_properties(struct difference *difference)
{
    json_t *set = json_object();
    json_t *removed = json_array();
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(is(difference, "properties"), name, value) {
        if (!json_equal(value, json_object_get(was(difference, "properties"), name)))
            json_object_set(set, name, value);
    }
    json_object_foreach(was(difference, "properties"), name, value) {
        if (!json_object_get(is(difference, "properties"), name))
            json_array_append_new(removed, json_string(name));
    }
    update(difference, "set-properties", "updates", set);
    update(difference, "remove-properties", "removals", removed);
}

json_t *outside_difference(const struct metadata *before, const struct metadata *after)
{
    struct difference difference = {metadata_json(before), metadata_json(after), json_array(),
                                    json_array()};
    const struct definitions *end = all_definitions + ARRAY_COUNT(all_definitions);
    require(&difference, "assert-table-uuid", "uuid", was(&difference, "table-uuid"));
    for (const struct definitions *kind = all_definitions; kind < end; kind++)
        add_definitions(&difference, kind);
    add_snapshots(&difference);
    change_refs(&difference);
    change_properties(&difference);
    update(&difference, "remove-snapshots", "snapshot-ids",
           removed_ids(&difference, "snapshots", "snapshot-id"));
    for (const struct definitions *kind = all_definitions; kind < end; kind++)
        if (kind->remove)
            update(&difference, kind->remove, kind->removed,
                   removed_ids(&difference, kind->list, kind->id));
    return json_pack("{s:o, s:o}", "requirements", difference.requirements, "updates",
                     difference.updates);
}
