/* The snapshots in a table's metadata. */
#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "iceberg/metadata_private.h"

static json_t *snapshots_of(const struct metadata *metadata)
{
    return json_object_get(metadata->json, "snapshots");
}

static struct snapshot read_snapshot(const json_t *json)
{
    return (struct snapshot){
        .id = json_integer_at(json, "snapshot-id", -1),
        .parent_id = json_integer_at(json, "parent-snapshot-id", -1),
        .sequence_number = json_integer_at(json, "sequence-number", 0),
        .timestamp_ms = json_integer_at(json, "timestamp-ms", -1),
        .schema_id = json_id_at(json, "schema-id"),
        .manifest_list = json_text_at(json, "manifest-list"),
        .summary = json_object_get(json, "summary"),
        .first_row_id = json_integer_at(json, "first-row-id", -1),
        .added_rows = json_integer_at(json, "added-rows", 0),
    };
}

size_t metadata_snapshot_count(const struct metadata *metadata)
{
    return json_array_size(snapshots_of(metadata));
}

struct snapshot metadata_snapshot_at(const struct metadata *metadata, size_t index)
{
    return read_snapshot(json_array_get(snapshots_of(metadata), index));
}

bool metadata_find_snapshot(const struct metadata *metadata, int64_t id, struct snapshot *out)
{
    const json_t *json = json_find(snapshots_of(metadata), "snapshot-id", id);
    if (json)
        *out = read_snapshot(json);
    return json != NULL;
}

static int64_t current_id(const struct metadata *metadata)
{
    return json_integer_at(metadata->json, "current-snapshot-id", -1);
}

bool metadata_current_snapshot(const struct metadata *metadata, struct snapshot *out)
{
    return metadata_find_snapshot(metadata, current_id(metadata), out);
}

struct ancestor {
    int64_t id;
    int64_t parent_id;
    size_t walk; /* the first that reached it, counted from 1 */
};

/* Every walk through a snapshot's ancestors relies on their coming to an end. */
static bool has_ring_or_twin(const struct metadata *metadata)
{
    size_t count = metadata_snapshot_count(metadata);
    struct ancestor *all = mem_zalloc(count, sizeof *all);
    struct map by_id = {0};
    bool has_one = false;
    for (size_t i = 0; i < count; i++) {
        const json_t *json = json_array_get(snapshots_of(metadata), i);
        all[i].id = json_integer_at(json, "snapshot-id", -1);
        all[i].parent_id = json_integer_at(json, "parent-snapshot-id", -1);
        has_one |= map_put(&by_id, MAP_KEY(all[i].id), &all[i]) != NULL;
    }
    for (size_t walk = 1; walk <= count && !has_one; walk++) {
        struct ancestor *at = &all[walk - 1];
        for (; at && !at->walk; at = map_get(&by_id, MAP_KEY(at->parent_id)))
            at->walk = walk;
        has_one = at && at->walk == walk;
    }
    map_free(&by_id, NULL);
    free(all);
    return has_one;
}

bool metadata_check_snapshots(const struct metadata *metadata, struct error *err)
{
    struct snapshot snapshot;
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        snapshot = metadata_snapshot_at(metadata, i);
        if (snapshot.id == -1 || (uint64_t)snapshot.timestamp_ms > INT64_MAX / 2 ||
            !snapshot.manifest_list)
            return error_set(err, ERROR_CORRUPT, "a snapshot lacks its id, time or manifest list");
    }
    if (has_ring_or_twin(metadata))
        return error_set(err, ERROR_CORRUPT, "a snapshot is its own ancestor, or is there twice");
    if (current_id(metadata) != -1 && !metadata_current_snapshot(metadata, &snapshot))
        return error_set(err, ERROR_CORRUPT, "the current snapshot is not among its snapshots");
    return true;
}

const char *snapshot_text(const struct snapshot *snapshot, const char *name)
{
    return json_text_at(snapshot->summary, name);
}

int64_t snapshot_count(const struct snapshot *snapshot, const char *name)
{
    return count_parse(snapshot_text(snapshot, name), -1);
}

struct snapshot metadata_next_snapshot(const struct metadata *metadata, struct io *io)
{
    struct snapshot next = {
        .parent_id = current_id(metadata),
        .sequence_number = json_integer_at(metadata->json, "last-sequence-number", 0) + 1,
        .schema_id = metadata_schema_id(metadata),
        .first_row_id = metadata_format_version(metadata) >= 3
                            ? json_integer_at(metadata->json, "next-row-id", 0)
                            : -1,
    };
    while (next.id == 0 || json_find(snapshots_of(metadata), "snapshot-id", next.id)) {
        io->random(io, &next.id, sizeof next.id);
        next.id &= INT64_MAX;
    }
    return next;
}

static void move_main(struct metadata *metadata, int64_t id)
{
    json_t *refs = json_unshare(metadata->json, "refs");
    if (!json_is_object(json_object_get(refs, "main")))
        json_object_set_new(refs, "main", json_pack("{s:s}", "type", "branch"));
    json_set_integer(json_unshare(refs, "main"), "snapshot-id", id);
    json_set_integer(metadata->json, "current-snapshot-id", id);
}

void metadata_add_snapshot(struct metadata *metadata, const struct snapshot *snapshot,
                           int64_t now_ms)
{
    /* Each snapshot has a time of its own, so that time travel can reach all of them. */
    struct snapshot parent;
    if (metadata_current_snapshot(metadata, &parent) && now_ms <= parent.timestamp_ms)
        now_ms = parent.timestamp_ms + 1;
    now_ms = metadata_stamp(metadata, now_ms);

    json_t *logged = json_pack("{s:I, s:I}", "snapshot-id", (json_int_t)snapshot->id,
                               "timestamp-ms", (json_int_t)now_ms);
    json_t *json = json_copy(logged);
    if (snapshot->parent_id != -1)
        json_set_integer(json, "parent-snapshot-id", snapshot->parent_id);
    json_set_integer(json, "sequence-number", snapshot->sequence_number);
    json_set_integer(json, "schema-id", snapshot->schema_id);
    json_object_set_new(json, "manifest-list", json_string(snapshot->manifest_list));
    json_object_set_new(json, "summary", json_deep_copy(snapshot->summary));
    if (snapshot->first_row_id >= 0) {
        json_set_integer(json, "first-row-id", snapshot->first_row_id);
        json_set_integer(json, "added-rows", snapshot->added_rows);
        json_set_integer(metadata->json, "next-row-id",
                         snapshot->first_row_id + snapshot->added_rows);
    }

    json_array_append_new(json_unshare(metadata->json, "snapshots"), json);
    json_array_append_new(json_unshare(metadata->json, "snapshot-log"), logged);
    json_set_integer(metadata->json, "last-sequence-number", snapshot->sequence_number);
    move_main(metadata, snapshot->id);
}
