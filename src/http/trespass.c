#include "http/trespass.h"

#include "base/map.h"
#include "catalog/places.h"
#include "iceberg/adopted.h"
#include "iceberg/json.h"
#include "iceberg/manifest.h"

struct bounds {
    struct store *store;
    const struct metadata *after;
    const char *folders[3]; /* NULL or "" in a gap */
    struct map known;       /* its keys are the manifests that need no further look */
};

bool trespass_refuse_location(struct error *err)
{
    error_set(err, ERROR_FORBIDDEN, "only an administrator of the node may choose a location");
    return error_hint(err, "Leave the location to tarn.");
}

static bool check_inside(const struct bounds *bounds, const char *uri, struct error *err)
{
    for (size_t i = 0; i < ARRAY_COUNT(bounds->folders); i++)
        if (bounds->folders[i] && store_is_under(bounds->store, uri, bounds->folders[i]))
            return true;
    error_set(err, ERROR_FORBIDDEN, "\"%.300s\" is not in the table's folder", uri);
    return error_hint(err, "Only an administrator of the node may add files from elsewhere.");
}

static bool check_entry(void *bounds, const struct manifest_entry *entry, struct error *err)
{
    return check_inside(bounds, entry->file.path, err);
}

static bool check_manifest(struct bounds *bounds, const struct manifest *manifest,
                           struct error *err)
{
    if (map_put(&bounds->known, bytes_of(manifest->path), bounds))
        return true;
    struct partition_spec spec;
    TRY(check_inside(bounds, manifest->path, err) &&
        metadata_find_spec(bounds->after, manifest->spec_id, &spec, err));
    return manifest_skim(bounds->store, manifest, &spec, &(struct stats_choice){0}, check_entry,
                         bounds, err);
}

static bool trust_manifest(struct bounds *bounds, const struct manifest *manifest,
                           struct error *err)
{
    (void)err;
    map_put(&bounds->known, bytes_of(manifest->path), bounds);
    return true;
}

static bool each_manifest(struct bounds *bounds, const struct snapshot *snapshot,
                          bool (*visit)(struct bounds *, const struct manifest *, struct error *),
                          struct error *err)
{
    struct manifest_list list = {0};
    bool ok = manifest_list_read(bounds->store, snapshot->manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++)
        ok = visit(bounds, &list.items[i], err);
    manifest_list_free(&list);
    return ok;
}

/* `before` is NULL for a new table. */
static bool check_snapshot(struct bounds *bounds, const struct metadata *before,
                           const struct snapshot *snapshot, struct error *err)
{
    struct snapshot old;
    if (before && metadata_find_snapshot(before, snapshot->id, &old) &&
        strcmp(old.manifest_list, snapshot->manifest_list) == 0)
        return true;
    TRY(check_inside(bounds, snapshot->manifest_list, err));
    if (before && metadata_find_snapshot(before, snapshot->parent_id, &old))
        TRY(each_manifest(bounds, &old, trust_manifest, err));
    return each_manifest(bounds, snapshot, check_manifest, err);
}

static bool check_snapshots(struct bounds *bounds, const struct metadata *before, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < metadata_snapshot_count(bounds->after); i++) {
        struct snapshot snapshot = metadata_snapshot_at(bounds->after, i);
        ok = check_snapshot(bounds, before, &snapshot, err);
    }
    map_free(&bounds->known, NULL);
    if (!ok && (err->code == ERROR_NOT_FOUND || err->code == ERROR_CORRUPT))
        err->code = ERROR_INVALID;
    return ok;
}

bool trespass_check_commit(struct store *store, const struct topic *topic,
                           const struct metadata *before, const struct metadata *after,
                           struct error *err)
{
    if (strcmp(metadata_location(before), metadata_location(after)) != 0)
        return trespass_refuse_location(err);
    const json_t *adopted = json_object_get(metadata_json(before), MEMBER_ADOPTED);
    struct bounds bounds = {
        .store = store,
        .after = after,
        .folders = {topic->location, topic->own_folder, json_text_at(adopted, "location")}};
    return check_snapshots(&bounds, before, err);
}

bool trespass_check_new(struct catalog *catalog, struct store *store, struct identifier name,
                        const struct metadata *metadata, struct error *err)
{
    const char *location = metadata_location(metadata);
    if (*location && !catalog_is_place_of(catalog, name, location))
        return trespass_refuse_location(err);
    struct bounds bounds = {.store = store, .after = metadata, .folders = {location}};
    return check_snapshots(&bounds, NULL, err);
}

/* A new snapshot may have any parent, as an overwrite may have any rows. */
static bool is_ahead(const struct metadata *before, int64_t id, int64_t old_id)
{
    struct snapshot snapshot;
    if (!metadata_find_snapshot(before, id, &snapshot))
        return true;
    for (size_t left = metadata_snapshot_count(before);
         left > 0 && id != old_id && metadata_find_snapshot(before, id, &snapshot); left--)
        id = snapshot.parent_id;
    return id == old_id;
}

/* PyIceberg leaves a branch's retention out when it appends, so a member may be missing. */
static bool only_advances(const struct metadata *before, const json_t *old, json_t *ref)
{
    const char *name, *type = json_text_at(old, "type");
    const json_t *value;
    json_object_foreach(ref, name, value)
        TRY(strcmp(name, "snapshot-id") == 0 || json_equal(value, json_object_get(old, name)));
    return type && strcmp(type, "branch") == 0 &&
           is_ahead(before, json_integer_at(ref, "snapshot-id", -1),
                    json_integer_at(old, "snapshot-id", -1));
}

bool trespass_check_refs(const struct metadata *before, const struct metadata *after,
                         struct error *err)
{
    const char *name;
    json_t *ref;
    json_object_foreach(json_object_get(metadata_json(after), "refs"), name, ref) {
        const json_t *old = json_object_get(json_object_get(metadata_json(before), "refs"), name);
        if (!old || json_equal(old, ref) || only_advances(before, old, ref))
            continue;
        error_set(err, ERROR_FORBIDDEN,
                  "that change to the tag or branch \"%.200s\" takes the grant admin on the table",
                  name);
        return error_hint(err, "A writer may make tags and branches, and move a branch forward.");
    }
    return true;
}
