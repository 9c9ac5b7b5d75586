/* Makes a ledger from a snapshot's manifests. */
#include <assert.h>
#include <stdlib.h>

#include "table/ledger_private.h"

/* A partition's data files. */
struct members {
    struct tracked **files;
    size_t count;
};

struct scan {
    struct ledger *ledger;
    struct store *store;
    struct puffin_reader *puffin; /* NULL to leave vectors unread */
    struct map by_name;
    struct map by_partition;
    struct map delete_files; /* by name */
    struct buffer key;
};

static struct members *members_of(struct scan *scan, const struct data_file *file)
{
    scan->key.size = 0;
    buffer_append(&scan->key, &file->spec_id, sizeof file->spec_id);
    buffer_append(&scan->key, file->partition.data, file->partition.size);
    struct members *members = map_get(&scan->by_partition, buffer_bytes(&scan->key));
    if (!members) {
        members = mem_zalloc(1, sizeof *members);
        map_put(&scan->by_partition, buffer_bytes(&scan->key), members);
    }
    return members;
}

static bool check_entry(const struct data_file *file, struct error *err)
{
    const char *path = file->path;
    if (!ledger_takes_path(path))
        return error_set(err, ERROR_UNSUPPORTED, "\"%s\" is neither a URI nor a full path", path);
    if (file->content == FILE_DATA && file->record_count > UINT32_MAX)
        return error_set(err, ERROR_LIMIT, "\"%s\" has more rows than a keyed table's file may",
                         file->path);
    return true;
}

static bool add_data_file(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct scan *scan = context;
    TRY(check_entry(&entry->file, err));
    struct tracked *file = tracked_new(ledger_name(scan->ledger, entry->file.path), &entry->file);
    file->sequence_number = entry->sequence_number;
    ledger_add_slot(scan->ledger, scan->ledger->next_file++, file);
    map_put(&scan->by_name, bytes_of(file->name), file);
    struct members *members = members_of(scan, &entry->file);
    *ARRAY_PUSH(members->files, members->count) = file;
    return true;
}

static struct delete_file *delete_file_of(struct scan *scan, const struct manifest_entry *entry,
                                          enum delete_kind kind)
{
    const char *name = ledger_name(scan->ledger, entry->file.path);
    struct delete_file *file = map_get(&scan->delete_files, bytes_of(name));
    if (!file) {
        file = delete_file_new(kind, name);
        file->sequence_number = entry->sequence_number;
        map_put(&scan->delete_files, bytes_of(name), file);
    }
    return file;
}

/* A vector holds all of its data file's deletes, so it is that file's only part. */
static void attach(struct tracked *file, struct part *part)
{
    bool has_vector = file->part_count > 0 && file->parts[0]->file->kind == DELETES_PUFFIN;
    if (has_vector || file->sequence_number > part->file->sequence_number)
        return;
    while (part->file->kind == DELETES_PUFFIN && file->part_count > 0)
        tracked_remove_part(file, 0);
    tracked_add_part(file, ledger_part_retain(part));
}

static void attach_to_target(struct scan *scan, struct bytes uri, struct part *part)
{
    scan->key.size = 0;
    buffer_append(&scan->key, uri.data, uri.size);
    const char *name = ledger_name(scan->ledger, buffer_string(&scan->key));
    struct tracked *file = map_get(&scan->by_name, bytes_of(name));
    if (file)
        attach(file, part);
}

static bool add_delete_file(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct scan *scan = context;
    TRY(check_entry(&entry->file, err));
    if (entry->file.content == FILE_EQUALITY_DELETES) {
        *ARRAY_PUSH(scan->ledger->equality, scan->ledger->equality_count) =
            (struct removal){.content = MANIFEST_DELETES,
                             .spec_id = entry->file.spec_id,
                             .sequence_number = entry->sequence_number,
                             .path = arena_strdup(&scan->ledger->arena, entry->file.path)};
        return true;
    }
    struct bytes target = data_file_target(&entry->file);
    enum delete_kind kind = target.data ? DELETES_OWN : DELETES_POOLED;
    if (data_file_is_vector(&entry->file))
        kind = DELETES_PUFFIN;
    roaring_bitmap_t *positions = NULL;
    if (kind == DELETES_PUFFIN && scan->puffin)
        TRY(puffin_read_vector(scan->puffin, scan->store, &entry->file, &positions, err));
    struct part *part = ledger_part_new(delete_file_of(scan, entry, kind), positions);
    if (target.data) {
        attach_to_target(scan, target, part);
    } else {
        const struct members *members = members_of(scan, &entry->file);
        for (size_t i = 0; i < members->count; i++)
            attach(members->files[i], part);
    }
    ledger_part_release(part);
    return true;
}

static bool visit_manifests(struct scan *scan, const struct metadata *metadata,
                            const struct manifest_list *list, enum manifest_content content,
                            manifest_visit *visit, struct error *err)
{
    for (const struct manifest *manifest = list->items; manifest < list->items + list->count;
         manifest++) {
        struct partition_spec spec;
        if (manifest->content == content)
            TRY(metadata_find_spec(metadata, manifest->spec_id, &spec, err) &&
                manifest_each(scan->store, manifest, &spec, visit, scan, err));
    }
    return true;
}

static int compare_oldest_first(const void *a, const void *b)
{
    int64_t left = (*(struct part *const *)a)->file->sequence_number;
    int64_t right = (*(struct part *const *)b)->file->sequence_number;
    return (left > right) - (left < right);
}

static bool read_snapshot(struct scan *scan, const struct metadata *metadata, struct error *err)
{
    struct ledger *ledger = scan->ledger;
    struct snapshot snapshot;
    if (!metadata_current_snapshot(metadata, &snapshot))
        return true;
    ledger->location = mem_strdup(metadata_location(metadata));
    ledger->snapshot_id = snapshot.id;
    struct manifest_list list = {0};
    bool ok = manifest_list_read(scan->store, snapshot.manifest_list, &list, err) &&
              visit_manifests(scan, metadata, &list, MANIFEST_DATA, add_data_file, err) &&
              visit_manifests(scan, metadata, &list, MANIFEST_DELETES, add_delete_file, err);
    manifest_list_free(&list);
    for (size_t i = 0; i < ledger->slot_count; i++) {
        struct tracked *file = ledger->slots[i].file;
        if (file->part_count > 1)
            qsort(file->parts, file->part_count, sizeof(struct part *), compare_oldest_first);
    }
    ledger_measure(ledger);
    return ok;
}

static void free_members(void *members)
{
    free(((struct members *)members)->files);
    free(members);
}

static void release_delete_file(void *file)
{
    delete_file_release(file);
}

static bool scan_with(struct puffin_reader *puffin, const struct metadata *committed,
                      struct store *store, struct ledger **out, struct error *err)
{
    struct scan scan = {.ledger = ledger_new(), .store = store, .puffin = puffin};
    bool ok = read_snapshot(&scan, committed, err);
    map_free(&scan.by_name, NULL);
    map_free(&scan.by_partition, free_members);
    map_free(&scan.delete_files, release_delete_file);
    buffer_free(&scan.key);
    if (ok)
        *out = scan.ledger;
    else
        ledger_free(scan.ledger);
    return ok;
}

bool ledger_scan_manifests(const struct metadata *committed, struct store *store,
                           struct ledger **out, struct error *err)
{
    return scan_with(NULL, committed, store, out, err);
}

bool ledger_scan(const struct metadata *committed, struct store *store, struct ledger **out,
                 struct error *err)
{
    struct puffin_reader puffin = {0};
    bool ok = scan_with(&puffin, committed, store, out, err);
    puffin_reader_free(&puffin);
    return ok;
}

static bool needs_deleted(const struct tracked *file)
{
    return file->part_count > 0 && !file->parts[0]->positions;
}

struct ledger_entry ledger_describe(const struct ledger *ledger, uint32_t file, struct arena *arena)
{
    const struct tracked *tracked = ledger_slot(ledger, file)->file;
    return (struct ledger_entry){ledger_uri(ledger, tracked->name, arena), tracked->row_count,
                                 needs_deleted(tracked)};
}

void ledger_set_deleted(struct ledger *ledger, uint32_t file, const roaring_bitmap_t *positions)
{
    struct tracked *tracked = ledger_slot(ledger, file)->file;
    assert(needs_deleted(tracked));
    ledger->committed_bytes -= tracked_allocated(tracked);
    for (size_t i = tracked->part_count; i-- > 0;) {
        struct part *unread = tracked->parts[i];
        if (unread->file->kind == DELETES_POOLED && roaring_bitmap_is_empty(positions)) {
            tracked_remove_part(tracked, i);
            continue;
        }
        tracked->parts[i] = ledger_part_new(unread->file, roaring_bitmap_copy(positions));
        ledger_part_release(unread);
    }
    ledger->committed_bytes += tracked_allocated(tracked);
}

roaring_bitmap_t *ledger_deleted(const struct ledger *ledger, uint32_t file)
{
    return tracked_deleted(ledger_slot(ledger, file)->file);
}
