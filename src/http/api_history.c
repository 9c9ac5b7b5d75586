/* GET tables/T/history: the snapshots that a table keeps, newest first. */
#include "http/api_history.h"

#include "http/table_call.h"
#include "table/tidy.h"

enum { HISTORY_LIMIT_DEFAULT = 100, HISTORY_LIMIT_MAX = 100000 };

struct listing {
    struct call call;
    struct http_request *request;
    const struct topic *topic;
    int64_t limit;
    json_t *answer;
    struct error error;
};

static json_t *count_or_null(int64_t count)
{
    return count >= 0 ? json_integer(count) : json_null();
}

static json_int_t count_or_zero(const struct snapshot *snapshot, const char *name)
{
    int64_t count = snapshot_count(snapshot, name);
    return count > 0 ? count : 0;
}

/* A delete file that takes the place of another repeats its positions, and so do the rows of a data
 * file that leaves with its deletes. */
static json_int_t count_removed(const struct snapshot *snapshot)
{
    int128 count = (int128)count_or_zero(snapshot, "deleted-records") +
                   count_or_zero(snapshot, "added-position-deletes") -
                   count_or_zero(snapshot, "removed-position-deletes");
    return count > 0 && count <= INT64_MAX ? (json_int_t)count : 0;
}

/* Delete files may repeat a position, so Iceberg's totals tell only where there are none, or where
 * one step of maintenance wrote them all. */
static int64_t count_rows(const struct snapshot *snapshot)
{
    if (snapshot_text(snapshot, SUMMARY_ROWS))
        return snapshot_count(snapshot, SUMMARY_ROWS);
    int64_t stored = snapshot_count(snapshot, "total-records");
    int64_t delete_files = snapshot_count(snapshot, "total-delete-files");
    if (delete_files <= 0 || stored < 0)
        return stored;
    bool is_exact = snapshot_text(snapshot, SUMMARY_TIDYING) &&
                    snapshot_count(snapshot, "added-delete-files") == delete_files;
    return is_exact ? stored - count_or_zero(snapshot, "added-position-deletes") : -1;
}

json_t *history_snapshot_json(const struct snapshot *snapshot)
{
    json_t *summary = snapshot->summary ? json_deep_copy(snapshot->summary) : json_object();
    return json_pack(
        "{s:I, s:o, s:I, s:s?, s:s?, s:I, s:I, s:o, s:o}", "id", (json_int_t)snapshot->id,
        "parent_id", count_or_null(snapshot->parent_id), "timestamp_ms",
        (json_int_t)snapshot->timestamp_ms, "operation", snapshot_text(snapshot, "operation"),
        "engine", snapshot_text(snapshot, "engine-name"), "added_rows",
        count_or_zero(snapshot, "added-records"), "removed_rows", count_removed(snapshot), "rows",
        count_or_null(count_rows(snapshot)), "summary", summary);
}

const json_t *history_find_ref(const struct metadata *metadata, const char *name)
{
    return json_object_get(json_object_get(metadata_json(metadata), "refs"), name);
}

json_t *history_ref_json(const struct metadata *metadata, const char *name)
{
    const json_t *ref = history_find_ref(metadata, name);
    json_int_t id = json_integer_value(json_object_get(ref, "snapshot-id"));
    json_int_t age_ms = json_integer_value(json_object_get(ref, "max-ref-age-ms"));
    struct snapshot snapshot;
    int64_t until_ms = -1;
    if (age_ms <= 0 || !metadata_find_snapshot(metadata, id, &snapshot) ||
        __builtin_add_overflow(snapshot.timestamp_ms, age_ms, &until_ms))
        until_ms = -1;
    return json_pack("{s:s, s:s?, s:I, s:o}", "name", name, "type",
                     json_string_value(json_object_get(ref, "type")), "snapshot_id", id,
                     "kept_until_ms", count_or_null(until_ms));
}

static json_t *list_refs(const struct metadata *metadata)
{
    json_t *refs = json_object_get(metadata_json(metadata), "refs");
    json_t *list = json_array();
    for (void *at = json_object_iter(refs); at; at = json_object_iter_next(refs, at))
        if (strcmp(json_object_iter_key(at), "main") != 0)
            json_array_append_new(list, history_ref_json(metadata, json_object_iter_key(at)));
    return list;
}

/* A parent comes before its children, so one pass from the end finds all ancestors. */
static json_t *list_snapshots(const struct metadata *metadata, size_t limit)
{
    struct snapshot head = {.id = -1};
    metadata_current_snapshot(metadata, &head);
    int64_t ancestor = head.id;
    json_t *list = json_array();
    for (size_t i = metadata_snapshot_count(metadata); i-- > 0 && json_array_size(list) < limit;) {
        struct snapshot snapshot = metadata_snapshot_at(metadata, i);
        json_t *entry = history_snapshot_json(&snapshot);
        json_object_set_new(entry, "is_ancestor", json_boolean(snapshot.id == ancestor));
        json_array_append_new(list, entry);
        if (snapshot.id == ancestor)
            ancestor = snapshot.parent_id;
    }
    return list;
}

static void list_work(struct call *call)
{
    struct listing *listing = CONTAINER_OF(call, struct listing, call);
    struct metadata *metadata = NULL;
    if (!catalog_load_metadata(listing->request->services->catalog, listing->topic, &metadata,
                               &listing->error))
        return;
    struct snapshot head = {.id = -1};
    metadata_current_snapshot(metadata, &head);
    listing->answer = json_pack(
        "{s:s, s:o, s:I, s:o, s:o}", "name", listing->topic->name, "current_id",
        count_or_null(head.id), "snapshot_count", (json_int_t)metadata_snapshot_count(metadata),
        "snapshots", list_snapshots(metadata, (size_t)listing->limit), "refs", list_refs(metadata));
    metadata_free(metadata);
}

static void list_done(struct call *call)
{
    struct listing *listing = CONTAINER_OF(call, struct listing, call);
    if (listing->answer)
        http_reply_json(listing->request, 200, listing->answer);
    else
        request_fail_table(listing->request, &listing->error);
}

void api_read_history(struct http_request *request)
{
    struct listing *listing = arena_alloc(&request->arena, 1, sizeof *listing);
    *listing = (struct listing){.request = request, .limit = HISTORY_LIMIT_DEFAULT};
    if (!http_query_integer(request, "limit", 1, HISTORY_LIMIT_MAX, &listing->limit,
                            &listing->error)) {
        http_fail(request, &listing->error);
        return;
    }
    listing->topic = request_find_table(request);
    if (listing->topic)
        runtime_call(request->services->runtime, &listing->call, list_work, list_done);
}
