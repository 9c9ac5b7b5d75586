/* Deleting all that a table's folder has and the table does not need: the files that were replaced,
 * those of expired snapshots, and whatever a crash has left. Maintenance stands still meanwhile. */
#include <inttypes.h>
#include <stdlib.h>

#include "iceberg/json.h"
#include "jobs/erase/erasing.h"
#include "jobs/upkeep/notices.h"
#include "jobs/upkeep/tidying.h"

#define DIGITS "0123456789"

enum { DEPTH_MAX = 64, VARIANT_DIGIT = 19 };

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Whether only the table's writer or a job makes such names. Any other file may belong to a commit
 * that an engine, or `tarn sql --into`, has yet to send. */
static bool is_tarns(const char *name)
{
    const char *rest = name + strspn(name, DIGITS "abcdef-");
    if (rest - name >= UUID_TEXT_BYTES - 1) {
        rest = name + UUID_TEXT_BYTES - 1;
        return strchr("89ab", name[VARIANT_DIGIT]) &&
               (*rest == '.' || strncmp(rest, "-deletes.", strlen("-deletes.")) == 0);
    }
    bool is_list = strncmp(name, "snap-", strlen("snap-")) == 0;
    rest = is_list ? name + strlen("snap-") : name;
    rest += strspn(rest, DIGITS);
    if (!is_list && strncmp(rest, "-m", 2) == 0)
        rest += 2 + strspn(rest + 2, DIGITS);
    return strcmp(rest, ".avro") == 0;
}

static bool may_go(const struct findings *findings, const char *uri)
{
    const char *name = strrchr(uri, '/') + 1;
    return is_tarns(name) || ends_with(name, ".metadata.json") ||
           findings_has_replaced(findings, uri);
}

struct listing {
    const char *folder;
    struct object_list folders;
};

static void note_file(void *garbage, const struct store_entry *entry)
{
    if (!ends_with(entry->uri, "/version-hint.text") && !ends_with(entry->uri, ".crc"))
        garbage_add(garbage, entry->uri);
}

static bool list_files(const struct upkeep *upkeep, struct garbage *garbage, struct error *err)
{
    static const char *const areas[] = {"data", "metadata"};
    bool ok = true;
    for (size_t i = 0; ok && i < ARRAY_COUNT(areas); i++) {
        char *uri = mem_printf("%s/%s", upkeep->own_folder, areas[i]);
        ok = store_walk(upkeep->site->store, uri, note_file, garbage, err);
        free(uri);
    }
    return ok;
}

static void note_folder(void *context, const char *name, bool is_folder)
{
    struct listing *listing = context;
    char *uri = mem_printf("%s/%s", listing->folder, name);
    if (is_folder)
        object_list_add(&listing->folders, uri, 0);
    free(uri);
}

/* Or a power cut could bring back what was deleted there, after the job is done. */
static bool sync_deletions(struct store *store, const char *folder, struct error *err)
{
    struct io *io = store_io(store);
    return io->sync_folder(io, store_name(folder), err) || err->code == ERROR_NOT_FOUND;
}

/* A partition's folder has its value for a name. Only an empty one can be removed. */
static bool remove_empty_folders(struct store *store, const char *folder, int depth,
                                 struct error *err)
{
    struct listing listing = {.folder = folder};
    bool ok = store_list(store, folder, note_folder, &listing, err);
    for (size_t i = 0; ok && depth < DEPTH_MAX && i < listing.folders.count; i++) {
        struct error ignored;
        ok = remove_empty_folders(store, listing.folders.items[i].uri, depth + 1, err);
        store_delete(store, listing.folders.items[i].uri, &ignored);
    }
    object_list_free(&listing.folders);
    return ok && sync_deletions(store, folder, err);
}

static bool settle_folders(struct store *store, const char *own_folder, struct error *err)
{
    char *data = mem_printf("%s/data", own_folder);
    char *metadata = mem_printf("%s/metadata", own_folder);
    bool ok = store_is_remote(own_folder) ||
              (remove_empty_folders(store, data, 0, err) && sync_deletions(store, metadata, err));
    free(metadata);
    free(data);
    return ok;
}

/* Notices of expiry show which files of other engines were once the table's. */
static bool note_expired(struct erasing *erasing, const struct upkeep *upkeep, struct error *err)
{
    struct holdings gone = {.store = upkeep->site->store, .forgives = true};
    struct garbage garbage = {.upkeep = upkeep};
    struct object_list list = {0};
    bool ok = notices_list(upkeep, &list, err);
    for (size_t i = 0; ok && i < list.count; i++)
        ok = notice_read(list.items[i].uri, &gone, err);
    object_list_free(&list);
    ok = ok && garbage_add_holdings(&garbage, &gone, &(struct holdings){0}, err);
    garbage_list(&garbage, &list);
    for (size_t i = 0; i < list.count; i++)
        findings_add_replaced(&erasing->findings, list.items[i].uri);
    object_list_free(&list);
    garbage_free(&garbage);
    holdings_free(&gone);
    return ok && erasing_store(erasing, err);
}

/* Tables are loaded by name, and a namesake's snapshots would spare none of this one's files. */
static bool check_same_table(const struct upkeep *upkeep, const struct metadata *metadata,
                             struct error *err)
{
    return strcmp(metadata_uuid(metadata), metadata_uuid(upkeep->metadata)) == 0 ||
           error_set(err, ERROR_CONFLICT, "\"%s\" is now another table", upkeep->topic);
}

/* A commit that was under way during the listing has ended before the table is loaded. */
static bool spare_needed(struct erasing *erasing, const struct subject *subject,
                         struct garbage *garbage, struct error *err)
{
    struct metadata *metadata = NULL;
    struct holdings kept = {.store = erasing->site->store};
    bool ok = tidying_send(garbage->upkeep, NULL, NULL, NULL, err) &&
              erasing_load(erasing, subject, &metadata, err) &&
              check_same_table(garbage->upkeep, metadata, err) &&
              holdings_add_table(&kept, metadata, err);
    /* The log has the version before the swap, whose manifests go. */
    const json_t *log = ok ? json_object_get(metadata_json(metadata), "metadata-log") : NULL;
    for (size_t i = 0; i < json_array_size(log); i++) {
        const char *uri = json_text_at(json_array_get(log, i), "metadata-file");
        if (uri && findings_has_replaced(&erasing->findings, uri))
            map_remove(&kept.files, bytes_of(uri));
    }
    ok = ok && garbage_spare(garbage, &kept, err);
    holdings_free(&kept);
    metadata_free(metadata);
    return ok;
}

static bool delete_garbage(struct erasing *erasing, const struct subject *subject,
                           const struct garbage *garbage, struct error *err)
{
    struct object_list unneeded = {0};
    struct object_list doomed = {0};
    garbage_list(garbage, &unneeded);
    for (size_t i = 0; i < unneeded.count; i++)
        if (may_go(&erasing->findings, unneeded.items[i].uri))
            object_list_add(&doomed, unneeded.items[i].uri, 0);
    if (doomed.count < unneeded.count)
        erasing_add_unreached(
            erasing,
            json_sprintf("Files in the folder of %s that an engine or a query wrote, and that no "
                         "snapshot has (%zu)",
                         subject->topic, unneeded.count - doomed.count),
            "They may be about to be committed. Maintenance deletes them after tarn.orphan-age.");
    bool ok = object_list_delete(&doomed, erasing->site->store, err);
    object_list_free(&unneeded);
    object_list_free(&doomed);
    return ok;
}

bool sweep_folder(struct erasing *erasing, const struct subject *subject, struct error *err)
{
    struct metadata *metadata = NULL;
    if (!subject->topic || !*subject->own_folder)
        return true;
    TRY(erasing_load(erasing, subject, &metadata, err));
    struct upkeep upkeep = {.site = erasing->site,
                            .topic = subject->topic,
                            .topic_id = (uint64_t)subject->id,
                            .name = subject->name,
                            .own_folder = subject->own_folder,
                            .settings = &subject->settings,
                            .metadata = metadata};
    struct garbage garbage = {.upkeep = &upkeep};
    bool ok = note_expired(erasing, &upkeep, err) && list_files(&upkeep, &garbage, err) &&
              spare_needed(erasing, subject, &garbage, err) &&
              delete_garbage(erasing, subject, &garbage, err) &&
              settle_folders(erasing->site->store, subject->own_folder, err);
    garbage_free(&garbage);
    metadata_free(metadata);
    return ok;
}
