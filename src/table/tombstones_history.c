/* Follows tombstone files back through a table's history, and across the gaps that expiry leaves.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "table/file.h"
#include "table/tombstones.h"

enum { GAPS_VERSION = 1, MERGED_BYTES_MAX = 64 << 20, BLOCK_BYTES = 256 << 10, ID_TEXT_BYTES = 24 };

struct history {
    const struct snapshot_index *snapshots;
    json_t *gaps;
    uint32_t since_s;
};

static int64_t integer_at(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static const char *uri_of(const json_t *file)
{
    const char *uri = json_string_value(json_object_get(file, "uri"));
    return uri ? uri : "";
}

static const char *gap_name(int64_t id, char text[ID_TEXT_BYTES])
{
    (void)snprintf(text, ID_TEXT_BYTES, "%" PRId64, id);
    return text;
}

static bool read_gaps(const struct metadata *metadata, struct history *history, struct error *err)
{
    const json_t *member = json_object_get(metadata_json(metadata), MEMBER_TOMBSTONES);
    history->gaps = json_object_get(member, "gaps");
    if (!member || integer_at(member, "version") == GAPS_VERSION)
        return true;
    error_set(err, ERROR_UNSUPPORTED,
              "the metadata's \"" MEMBER_TOMBSTONES "\" is not of version 1");
    return error_hint(err, "Run the newer tarn that wrote it.");
}

static void take_file(const struct history *history, json_t *file, json_t *files)
{
    if (integer_at(file, "until") >= history->since_s)
        json_array_append(files, file);
}

static json_t *describe_file(const char *uri, int64_t until_s, uint64_t size_bytes, int64_t merged)
{
    return json_pack("{s:s, s:I, s:I, s:I}", "uri", uri, "until", (json_int_t)until_s, "bytes",
                     (json_int_t)size_bytes, "merged", (json_int_t)merged);
}

/* Appends the files of snapshot or gap `id`, the newest first, and returns what comes before it. */
static int64_t step_back(const struct history *history, int64_t id, json_t *files)
{
    const struct snapshot *snapshot = snapshot_index_find(history->snapshots, id);
    if (!snapshot) {
        char name[ID_TEXT_BYTES];
        const json_t *gap = json_object_get(history->gaps, gap_name(id, name));
        const json_t *own = json_object_get(gap, "files");
        for (size_t i = json_array_size(own); i-- > 0;)
            take_file(history, json_array_get(own, i), files);
        return gap ? integer_at(gap, "next") : -1;
    }
    const char *uri = snapshot_text(snapshot, SUMMARY_TOMBSTONES);
    if (uri) {
        json_t *file = describe_file(uri, snapshot_count(snapshot, SUMMARY_TOMBSTONES_UNTIL), 0, 1);
        take_file(history, file, files);
        json_decref(file);
    }
    return snapshot_text(snapshot, SUMMARY_TRUNCATED) ? -1 : snapshot->parent_id;
}

/* Walks back from `id` to the first snapshot that `expiry` keeps, or without one to the start.
 * Returns that snapshot's id, or -1. */
static int64_t walk_back(const struct history *history, int64_t id, const struct expiry *expiry,
                         json_t *files)
{
    size_t steps_left = history->snapshots->count + json_object_size(history->gaps) + 1;
    for (; id != -1 && steps_left > 0; steps_left--) {
        const struct snapshot *snapshot = snapshot_index_find(history->snapshots, id);
        if (expiry && snapshot && expiry_keeps(expiry, snapshot))
            return id;
        id = step_back(history, id, files);
    }
    return -1;
}

bool tombstones_read(const struct metadata *metadata, struct store *store, uint32_t since_s,
                     tombstone_visit *visit, void *context, struct error *err)
{
    struct snapshot_index snapshots;
    snapshot_index_init(&snapshots, metadata);
    struct history history = {.snapshots = &snapshots, .since_s = since_s};
    json_t *files = json_array();
    bool ok = read_gaps(metadata, &history, err);
    if (ok && snapshots.current)
        walk_back(&history, snapshots.current->id, NULL, files);
    for (size_t i = json_array_size(files); ok && i-- > 0;)
        ok = tombstones_read_file(store, uri_of(json_array_get(files, i)), since_s, visit, context,
                                  err);
    json_decref(files);
    snapshot_index_free(&snapshots);
    return ok;
}

bool tombstones_list_files(const struct metadata *metadata, struct object_list *out,
                           struct error *err)
{
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        struct snapshot snapshot = metadata_snapshot_at(metadata, i);
        if (snapshot_text(&snapshot, SUMMARY_TOMBSTONES))
            object_list_add(out, snapshot_text(&snapshot, SUMMARY_TOMBSTONES), 0);
    }
    struct history history = {0};
    bool ok = read_gaps(metadata, &history, err);
    const char *name = NULL;
    const json_t *gap = NULL;
    json_object_foreach(history.gaps, name, gap) {
        const json_t *files = json_object_get(gap, "files");
        for (size_t i = 0; i < json_array_size(files); i++)
            object_list_add(out, uri_of(json_array_get(files, i)), 0);
    }
    return ok;
}

/* ---- Bridging ---- */

struct bridging {
    struct history history;
    const struct expiry *expiry;
    struct store *store;
    const char *folder;
    struct object_list *written;
    struct arena arena;
    json_t *gaps; /* the new ones */

    /* Of the gap in hand. */
    json_t *files;
    struct tombstones merged;
    int64_t merged_count;
};

static bool publish_merged(struct bridging *bridging, struct error *err)
{
    struct tombstones *merged = &bridging->merged;
    TRY(tombstones_flush(merged, bridging->store, err));
    if (!merged->upload)
        return true;
    const char *uri =
        file_make_uri(bridging->store, bridging->folder, "tombstones", &bridging->arena);
    object_list_add(bridging->written, uri, 0);
    json_array_append_new(
        bridging->files,
        describe_file(uri, merged->until_s, upload_size(merged->upload), bridging->merged_count));
    TRY(store_publish(bridging->store, &merged->upload, &uri, 1, STORE_DURABLE, err));
    tombstones_free(merged);
    return true;
}

static bool merge_tombstone(void *context, uint32_t until_s, struct bytes row, struct error *err)
{
    struct bridging *bridging = context;
    struct tombstones *merged = &bridging->merged;
    tombstones_add(merged, until_s, row);
    if (merged->block.size < BLOCK_BYTES)
        return true;
    TRY(tombstones_flush(merged, bridging->store, err));
    return upload_size(merged->upload) < MERGED_BYTES_MAX || publish_merged(bridging, err);
}

/* Merges the newest of `found`, while the next holds at most as many commits as are gathered. So
 * the files are few, and a tombstone is copied a logarithmic number of times. */
static bool merge_newest(struct bridging *bridging, const json_t *found, struct error *err)
{
    size_t count = 0;
    for (bridging->merged_count = 0; count < json_array_size(found); count++) {
        const json_t *file = json_array_get(found, count);
        if (count > 0 && (integer_at(file, "merged") > bridging->merged_count ||
                          integer_at(file, "bytes") >= MERGED_BYTES_MAX / 2))
            break;
        bridging->merged_count += integer_at(file, "merged");
    }
    for (size_t i = json_array_size(found); i-- > 0;) {
        json_t *file = json_array_get(found, i);
        if (i >= count || count == 1)
            json_array_append(bridging->files, file);
        else
            TRY(tombstones_read_file(bridging->store, uri_of(file), bridging->history.since_s,
                                     merge_tombstone, bridging, err));
    }
    return publish_merged(bridging, err);
}

static bool bridge_gap(struct bridging *bridging, int64_t id, struct error *err)
{
    char name[ID_TEXT_BYTES];
    if (json_object_get(bridging->gaps, gap_name(id, name)))
        return true;
    json_t *found = json_array();
    int64_t next = walk_back(&bridging->history, id, bridging->expiry, found);
    bridging->files = json_array();
    bool ok = merge_newest(bridging, found, err);
    if (json_array_size(found) == 0)
        walk_back(&bridging->history, next, NULL, found);
    if (json_array_size(found) > 0)
        json_object_set_new(
            bridging->gaps, name,
            json_pack("{s:I, s:O}", "next", (json_int_t)next, "files", bridging->files));
    json_decref(bridging->files);
    json_decref(found);
    return ok;
}

/* `after` has the snapshots that follow the expiry, with any new ones, or is NULL for none such. */
static bool bridge_all(const struct metadata *metadata, const struct expiry *expiry,
                       const struct snapshot_index *after, struct store *store, uint32_t since_s,
                       struct object_list *written, json_t **out, struct error *err)
{
    const struct snapshot_index *snapshots = &expiry->snapshots;
    struct bridging bridging = {.history = {.snapshots = snapshots, .since_s = since_s},
                                .expiry = expiry,
                                .store = store,
                                .written = written,
                                .gaps = json_object()};
    bridging.folder = arena_printf(&bridging.arena, "%s/metadata", metadata_location(metadata));
    bool ok = read_gaps(metadata, &bridging.history, err);
    const struct snapshot_index *children = after ? after : snapshots;
    for (size_t i = 0; ok && i < children->count; i++) {
        const struct snapshot *child = &children->items[i];
        const struct snapshot *parent = snapshot_index_parent(children, child);
        bool follows_gap =
            after ? !parent
                  : expiry_keeps(expiry, child) && !(parent && expiry_keeps(expiry, parent));
        if (follows_gap && !snapshot_text(child, SUMMARY_TRUNCATED))
            ok = bridge_gap(&bridging, child->parent_id, err);
    }
    json_t *value = json_pack("{s:i, s:o}", "version", GAPS_VERSION, "gaps", bridging.gaps);
    *out = ok && json_object_size(bridging.gaps) > 0 ? json_incref(value) : NULL;
    json_decref(value);
    tombstones_free(&bridging.merged);
    arena_free(&bridging.arena);
    return ok;
}

bool tombstones_bridge(const struct metadata *metadata, const struct expiry *expiry,
                       struct store *store, uint32_t since_s, struct object_list *written,
                       json_t **out, struct error *err)
{
    return bridge_all(metadata, expiry, NULL, store, since_s, written, out, err);
}

bool tombstones_follow_edit(const struct metadata *before, struct metadata *after,
                            struct store *store, uint32_t since_s, struct object_list *written,
                            struct error *err)
{
    const json_t *old = json_object_get(metadata_json(before), MEMBER_TOMBSTONES);
    const json_t *given = json_object_get(metadata_json(after), MEMBER_TOMBSTONES);
    if ((old || given) && !json_equal(old, given))
        return true;
    struct expiry expiry = {0};
    struct snapshot_index left;
    snapshot_index_init(&expiry.snapshots, before);
    snapshot_index_init(&left, after);
    expiry.is_kept = mem_zalloc(expiry.snapshots.count + 1, sizeof *expiry.is_kept);
    for (size_t i = 0; i < expiry.snapshots.count; i++) {
        expiry.is_kept[i] = snapshot_index_find(&left, expiry.snapshots.items[i].id) != NULL;
        expiry.expired_count += !expiry.is_kept[i];
    }
    json_t *member = NULL;
    bool expires = expiry.expired_count > 0;
    bool ok = !expires || bridge_all(before, &expiry, &left, store, since_s, written, &member, err);
    snapshot_index_free(&left);
    expiry_free(&expiry);
    if (ok && expires)
        metadata_set_extension(after, MEMBER_TOMBSTONES, member);
    json_decref(member);
    return ok;
}
