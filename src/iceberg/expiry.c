#include "iceberg/expiry.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "iceberg/json.h"

struct planning {
    struct expiry *expiry;
    const struct expiry_policy *policy;
    int64_t now_ms;
    bool *is_on_branch; /* for each snapshot */
};

static int64_t later_by(int64_t at_ms, int64_t duration_ms)
{
    int64_t sum = 0;
    return __builtin_add_overflow(at_ms, duration_ms, &sum) ? INT64_MAX : sum;
}

static size_t place_of(const struct planning *planning, const struct snapshot *snapshot)
{
    return (size_t)(snapshot - planning->expiry->snapshots.items);
}

/* Whether `until_ms` is still to come. */
static bool lasts(struct planning *planning, int64_t until_ms)
{
    if (until_ms > planning->now_ms)
        planning->expiry->next_ms = MIN(planning->expiry->next_ms, until_ms);
    return until_ms > planning->now_ms;
}

/* A branch keeps its history whole, back to the oldest snapshot that has a reason to stay. */
static void keep_branch(struct planning *planning, const struct snapshot *head, const json_t *ref)
{
    const struct expiry_policy *policy = planning->policy;
    const struct snapshot_index *snapshots = &planning->expiry->snapshots;
    int64_t own_age_ms = json_integer_at(ref, "max-snapshot-age-ms", -1);
    int64_t age_ms = own_age_ms >= 0 ? own_age_ms : policy->age_ms;
    int64_t count_max = own_age_ms >= 0 ? INT64_MAX : policy->count_max;
    int64_t count_min = MAX(json_integer_at(ref, "min-snapshots-to-keep", policy->count_min), 1);
    const struct snapshot *oldest = head;
    int64_t oldest_until_ms = INT64_MAX;
    int64_t count = 0;
    for (const struct snapshot *at = head; at; at = snapshot_index_parent(snapshots, at), count++) {
        int64_t until_ms = count < count_min   ? INT64_MAX
                           : count < count_max ? later_by(at->timestamp_ms, age_ms)
                                               : 0;
        planning->is_on_branch[place_of(planning, at)] = true;
        if (until_ms > planning->now_ms) {
            oldest = at;
            oldest_until_ms = until_ms;
        }
    }
    lasts(planning, oldest_until_ms);
    for (const struct snapshot *at = head; at && at >= oldest;
         at = snapshot_index_parent(snapshots, at))
        planning->expiry->is_kept[place_of(planning, at)] = true;
}

static void keep_ref(struct planning *planning, const char *name, const json_t *ref)
{
    struct expiry *expiry = planning->expiry;
    const struct snapshot *snapshot =
        snapshot_index_find(&expiry->snapshots, json_integer_at(ref, "snapshot-id", -1));
    if (!snapshot || strcmp(name, "main") == 0)
        return;
    int64_t age_ms = json_integer_at(ref, "max-ref-age-ms", planning->policy->ref_age_ms);
    const char *type = json_text_at(ref, "type");
    if (!lasts(planning, later_by(snapshot->timestamp_ms, age_ms)))
        json_array_append_new(expiry->expired_refs, json_string(name));
    else if (type && strcasecmp(type, "tag") == 0)
        expiry->is_kept[place_of(planning, snapshot)] = true;
    else
        keep_branch(planning, snapshot, ref);
}

/* One that is on no branch is staged or was rolled back, and stays for the table's age. */
static void keep_loose(struct planning *planning, size_t place)
{
    struct expiry *expiry = planning->expiry;
    if (!expiry->is_kept[place] && !planning->is_on_branch[place])
        expiry->is_kept[place] =
            lasts(planning,
                  later_by(expiry->snapshots.items[place].timestamp_ms, planning->policy->age_ms));
    expiry->expired_count += !expiry->is_kept[place];
}

void expiry_plan(const struct metadata *metadata, const struct expiry_policy *policy,
                 int64_t now_ms, struct expiry *out)
{
    size_t count = metadata_snapshot_count(metadata);
    *out = (struct expiry){.is_kept = mem_zalloc(count, sizeof(bool)),
                           .expired_refs = json_array(),
                           .next_ms = INT64_MAX};
    snapshot_index_init(&out->snapshots, metadata);
    struct planning planning = {out, policy, now_ms, mem_zalloc(count, sizeof(bool))};
    json_t *refs = json_object_get(metadata_json(metadata), "refs");
    if (out->snapshots.current)
        keep_branch(&planning, out->snapshots.current, json_object_get(refs, "main"));
    const char *name = NULL;
    const json_t *ref = NULL;
    json_object_foreach(refs, name, ref)
        keep_ref(&planning, name, ref);
    for (size_t i = 0; i < count; i++)
        keep_loose(&planning, i);
    free(planning.is_on_branch);
}

void expiry_free(struct expiry *expiry)
{
    snapshot_index_free(&expiry->snapshots);
    free(expiry->is_kept);
    json_decref(expiry->expired_refs);
}

static bool has_all_fields(const struct schema *schema, const struct field *parent)
{
    for (size_t i = 0; i < parent->child_count; i++)
        if (!schema_find_id(schema, parent->children[i]->id) ||
            !has_all_fields(schema, parent->children[i]))
            return false;
    return true;
}

/* Old specs and equality deletes may need the type of a column that was dropped. */
json_t *expiry_unused_schemas(const struct metadata *metadata)
{
    int32_t oldest_id = metadata_schema_id(metadata);
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        int32_t id = metadata_snapshot_at(metadata, i).schema_id;
        oldest_id = MIN(oldest_id, id);
    }
    const json_t *schemas = json_object_get(metadata_json(metadata), "schemas");
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(schemas); i++) {
        int32_t id = json_id_at(json_array_get(schemas, i), "schema-id");
        struct schema *schema = NULL;
        struct error ignored;
        if (id < oldest_id && metadata_find_schema(metadata, id, &schema, &ignored) &&
            has_all_fields(metadata_schema(metadata), &schema->root))
            json_array_append_new(ids, json_integer(id));
        schema_free(schema);
    }
    return ids;
}
