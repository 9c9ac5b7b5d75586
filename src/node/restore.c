/* Makes a data folder from a backup. The metastore goes in last, and until then the folder has the
 * file RESTORING_NAME, with the new storage's root: no node starts there, and a restore may go on.
 */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "catalog/dropped.h"
#include "iceberg/json.h"
#include "iceberg/objects.h"
#include "jobs/backup/archive.h"
#include "metastore/image.h"
#include "node/formats.h"
#include "node/move.h"
#include "node/recovery.h"
#include "node/storage.h"

struct restore {
    const struct restore_order *order;
    struct archive archive;
    struct lens lens;
    struct data_folder folder;
    struct storage storage;
    struct mover mover;
    const char *root;
    json_t *report;
    bool is_resumed;
};

static const char *inside(struct restore *restore, const char *folder, const char *name)
{
    return arena_printf(&restore->mover.arena, "%s/%s", folder, name);
}

/* ---- Checks, which write nothing ---- */

static bool check_backup(struct restore *restore, struct error *err)
{
    struct archive *archive = &restore->archive;
    struct audit audit = {.origin = &archive->origin, .leaves_outside = true};
    json_t *findings = json_array();
    archive_check_all(archive, findings);
    bool ok =
        json_array_size(findings) > 0 ||
        (formats_check(&restore->lens.io, archive->origin.folder, err) && audit_run(&audit, err));
    json_array_extend(findings, audit.findings);
    const json_t *first = json_array_get(findings, 0);
    if (ok && first) {
        error_format(err, ERROR_CORRUPT, "the backup is damaged: \"%s\": %s",
                     json_text_at(first, "file"), json_text_at(first, "problem"));
        ok = error_hint(err, "Nothing was restored. `tarn verify --backup` names each such file.");
    }
    json_object_update_new(restore->report, json_pack("{s:I, s:I, s:I, s:I}", "tables",
                                                      (json_int_t)audit.counts.tables, "views",
                                                      (json_int_t)audit.counts.views, "files",
                                                      (json_int_t)audit.counts.files, "bytes",
                                                      (json_int_t)audit.counts.bytes));
    if (audit.counts.outer_files > 0 || json_array_size(audit.outer_tables) > 0)
        recovery_note(restore->report,
                      "Files under storage.roots were not in the backup. The node needs that "
                      "setting, and shares those files with the original.");
    json_decref(findings);
    audit_free(&audit);
    return ok;
}

static void note_entry(void *has_files, const char *name, bool is_folder)
{
    (void)is_folder;
    *(bool *)has_files |= strcmp(name, "lost+found") != 0 && strcmp(name, "lock") != 0 &&
                          strcmp(name, RESTORING_NAME ".new") != 0;
}

static bool check_empty(struct restore *restore, const char *path, struct error *err)
{
    struct io *io = io_system();
    bool has_files = false;
    TRY(io->list(io, path, note_entry, &has_files, err) || err->code == ERROR_NOT_FOUND);
    if (!has_files || access(inside(restore, path, RESTORING_NAME), F_OK) == 0)
        return true;
    error_set(err, ERROR_EXISTS, "\"%s\" is not empty", path);
    return error_hint(err, "Give --data a new or empty folder, or move this one aside.");
}

/* `own` is the original's place of the same kind, which will do once it is empty. */
static bool check_apart(struct restore *restore, const char *place, const char *own,
                        struct error *err)
{
    const struct origin *original = &restore->archive.origin;
    const char *others[] = {restore->archive.folder, original->folder, original->root};
    struct arena *arena = &restore->mover.arena;
    bool is_own = storage_relate(arena, place, own) == PLACES_SAME;
    for (size_t i = 0; i < ARRAY_COUNT(others); i++) {
        bool is_allowed = is_own && i > 0 && (others[i] == own || own == original->folder);
        if (is_allowed || storage_relate(arena, place, others[i]) == PLACES_APART)
            continue;
        error_set(err, ERROR_INVALID, "\"%s\" is in or above \"%s\", which is the %s", place,
                  others[i], i == 0 ? "backup" : "original's");
        return error_hint(err, "Choose a place apart from it.");
    }
    return true;
}

static void count_name(void *count, const char *name, bool is_folder)
{
    (void)name, (void)is_folder;
    ++*(size_t *)count;
}

/* Its marker cannot tell a restore into the same path from the original. */
static bool check_storage_unused(struct restore *restore, struct store *store, struct error *err)
{
    size_t count = 0;
    for (const char *const *area = store_areas; *area && !restore->is_resumed; area++)
        TRY(store_list(store, inside(restore, store_root(store), *area), count_name, &count, err));
    if (count == 0)
        return store_check_claim(store, err);
    error_set(err, ERROR_EXISTS, "\"%s\" already has tables' files", store_root(store));
    return error_hint(err, "Give --storage a new prefix or folder: a restore changes none of the "
                           "original's files.");
}

/* ---- Writing ---- */

static bool open_metastore(struct restore *restore, struct error *err)
{
    struct origin *origin = &restore->archive.origin;
    struct cut cut = {0};
    bool ok = origin->cut(origin, &cut, err) &&
              metastore_open_image(io_system(), buffer_bytes(&cut.image),
                                   &restore->folder.metastore, err);
    buffer_free(&cut.image);
    return ok;
}

/* The marker is empty until the storage has been found unused. */
static bool mark(struct restore *restore, const char *text, struct error *err)
{
    const char *path = restore->folder.path;
    return file_replace(restore->folder.io, inside(restore, path, RESTORING_NAME),
                        inside(restore, path, RESTORING_NAME ".new"), bytes_of(text), err);
}

static bool open_destination(struct restore *restore, struct error *err)
{
    const struct node_config *config = restore->order->config;
    struct data_folder *folder = &restore->folder;
    struct store **store = &restore->mover.ferry.to;
    struct buffer marked = {0};
    struct error absent;
    TRY(data_folder_lock(io_system(), config->data, folder, err) &&
        check_empty(restore, folder->path, err) &&
        storage_choose(folder, config->storage, &restore->root, err));
    restore->is_resumed = io_read_file(folder->io, inside(restore, folder->path, RESTORING_NAME),
                                       IO_BLOCK_BYTES, &marked, &absent) &&
                          strcmp(buffer_string(&marked), restore->root) == 0;
    buffer_free(&marked);
    TRY((restore->is_resumed || mark(restore, "", err)) && open_metastore(restore, err) &&
        io_remove_tree(folder->io, folder->journal, err) &&
        io_remove_tree(folder->io, folder->store, err) &&
        storage_open_other(&restore->storage, config, folder, restore->root, true, store, err) &&
        check_storage_unused(restore, *store, err) && mark(restore, restore->root, err) &&
        store_claim(*store, err));
    /* What a restore that was cut short left may be of another backup. */
    for (const char *const *area = store_areas; *area && restore->is_resumed; area++)
        TRY(store_delete_under(*store, inside(restore, store_root(*store), *area), err));
    return true;
}

/* A segment ends in zeros, to a whole block. */
static bool write_journal_file(struct restore *restore, const struct archived_file *file,
                               struct io_file *handle, struct error *err)
{
    struct io *io = restore->folder.io;
    struct buffer piece = {0};
    uint64_t size = file->size_bytes;
    bool ok = true;
    for (uint64_t at = 0; ok && at < size; at += SOURCE_PIECE_BYTES) {
        piece.size = 0;
        ok = source_read_exact(&restore->archive.source, file->name, at,
                               MIN(size - at, SOURCE_PIECE_BYTES), &piece, err) &&
             io->write(io, handle, at, buffer_bytes(&piece), err);
    }
    buffer_free(&piece);
    return ok &&
           (!strstr(strrchr(file->name, '/'), ".log") ||
            io->truncate(io, handle, roundup(size, IO_BLOCK_BYTES), err)) &&
           io->sync(io, handle, err);
}

static bool restore_journal(struct restore *restore, struct error *err)
{
    struct io *io = restore->folder.io;
    const struct archive *archive = &restore->archive;
    const char *from = inside(restore, archive->origin.folder, "journal/");
    TRY(io_make_folders(io, restore->folder.journal, err));
    for (size_t i = 0; i < archive->files.count; i++) {
        const struct archived_file *file = archive->sorted[i];
        struct io_file *handle = NULL;
        if (strncmp(file->name, from, strlen(from)) != 0)
            continue;
        TRY(io->open(io, inside(restore, restore->folder.journal, strrchr(file->name, '/') + 1),
                     IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &handle, err));
        bool ok = write_journal_file(restore, file, handle, err);
        io->close(io, handle);
        TRY(ok);
    }
    return io->sync_folder(io, restore->folder.journal, err);
}

static bool copy_as_it_is(struct restore *restore, struct error *err)
{
    struct ferry *ferry = &restore->mover.ferry;
    for (size_t i = 0; i < restore->archive.files.count; i++) {
        const char *name = restore->archive.sorted[i]->name;
        char *uri = store_own_uri(
            ferry->from,
            *name == '/' ? name : arena_printf(&restore->mover.arena, "s3://%s", name));
        bool ok = !uri || ferry_copy(ferry, uri, uri, err);
        free(uri);
        TRY(ok);
    }
    return ferry_flush(ferry, err);
}

static void note_location(void *list, const char *location)
{
    object_list_add(list, location, 0);
}

/* `tarn move --delete-old` would delete what is there, which is the original's. */
static bool forget_former_roots(struct metastore *metastore, struct error *err)
{
    struct object_list roots = {0};
    bool ok = metastore->list_unowned(metastore, UNOWNED_FORMER_ROOT, note_location, &roots, err);
    for (size_t i = 0; ok && i < roots.count; i++)
        ok = metastore->forget_orphan(metastore, roots.items[i].uri, err);
    object_list_free(&roots);
    return ok;
}

static bool restore_tables(struct restore *restore, struct error *err)
{
    struct ferry *ferry = &restore->mover.ferry;
    ferry->from = restore->lens.store;
    ferry->progress = restore->order->progress;
    return (strcmp(store_root(ferry->from), store_root(ferry->to)) == 0
                ? copy_as_it_is(restore, err)
                : move_catalog(&restore->mover, &restore->folder, err)) &&
           forget_former_roots(restore->folder.metastore, err);
}

struct reprieve {
    struct arena *arena;
    int64_t added_ms;
    struct topic_row *rows;
    size_t count;
};

static bool reprieve_row(void *context, const struct topic_row *row, struct error *err)
{
    (void)err;
    struct reprieve *reprieve = context;
    struct arena *arena = reprieve->arena;
    const char *name = row->name;
    struct dropped how;
    if (!dropped_parse_name(&name, &how))
        return true;
    how.dropped_ms += reprieve->added_ms;
    *ARRAY_PUSH(reprieve->rows, reprieve->count) =
        (struct topic_row){.id = row->id,
                           .name = dropped_format_name(arena, how, row->id, name),
                           .namespace_name = arena_strdup(arena, row->namespace_name),
                           .table_name = arena_strdup(arena, row->table_name),
                           .partition_count = row->partition_count};
    return true;
}

/* They keep the time that they had left, or the first start from an old backup would purge them. */
static bool reprieve_dropped(struct restore *restore, struct error *err)
{
    struct io *io = restore->folder.io;
    struct metastore *metastore = restore->folder.metastore;
    int64_t now_ms = io->wall_ms(io);
    int64_t made_ms = json_integer_at(restore->archive.header, "made-ms", now_ms);
    struct reprieve reprieve = {.arena = &restore->mover.arena,
                                .added_ms = made_ms > 0 && made_ms < now_ms ? now_ms - made_ms : 0};
    bool ok = metastore->list_topics(metastore, reprieve_row, &reprieve, err) &&
              (reprieve.count == 0 ||
               metastore->update_topics(metastore, reprieve.rows, reprieve.count, err));
    free(reprieve.rows);
    return ok;
}

/* Beside a live original these would take its replication slot or its consumer group, write to its
 * outside catalogs, or send its alerts twice. */
static bool reaches_outside(const struct job_row *row)
{
    json_t *stored = json_loads(row->definition, 0, NULL);
    bool has_webhook = json_object_get(json_object_get(stored, "definition"), "webhook") != NULL;
    json_decref(stored);
    return has_webhook || strcmp(row->kind, "cdc") == 0 || strcmp(row->kind, "mirror") == 0 ||
           strcmp(row->kind, "publish") == 0;
}

static bool pause_jobs(struct restore *restore, struct error *err)
{
    json_t *paused = json_array();
    json_object_set_new(restore->report, "paused_jobs", paused);
    TRY(restore->order->takes_over ||
        recovery_pause_jobs(restore->folder.metastore, reaches_outside, paused, err));
    if (json_array_size(paused) > 0)
        recovery_note(restore->report,
                      "Jobs that reach other systems are paused. Once the original "
                      "has stopped for good, `tarn jobs resume` each.");
    recovery_note(restore->report, "The key of stored secrets is in no backup. If jobs have "
                                   "passwords, put the original's secrets.key in the data folder.");
    return true;
}

static bool finish(struct restore *restore, struct error *err)
{
    struct data_folder *folder = &restore->folder;
    json_object_set_new(restore->report, "data", json_string(folder->path));
    json_object_set_new(restore->report, "storage",
                        json_string(store_root(restore->mover.ferry.to)));
    return data_folder_store_metastore(folder, err) &&
           folder->io->remove(folder->io, inside(restore, folder->path, RESTORING_NAME), err) &&
           folder->io->sync_folder(folder->io, folder->path, err);
}

static bool run(struct restore *restore, struct error *err)
{
    const struct node_config *config = restore->order->config;
    struct archive *archive = &restore->archive;
    struct origin *origin = &archive->origin;
    TRY(backup_open(archive, restore->order->backup, err) &&
        lens_open(&restore->lens, origin->source, origin->root, origin->outer_roots, err) &&
        check_apart(restore, config->data, origin->folder, err) &&
        (!config->storage || check_apart(restore, config->storage, origin->root, err)) &&
        check_empty(restore, config->data, err) && check_backup(restore, err));
    json_object_set(restore->report, "made_ms", json_object_get(archive->header, "made-ms"));
    if (restore->order->is_dry_run)
        return open_metastore(restore, err) && pause_jobs(restore, err);
    return open_destination(restore, err) && restore_tables(restore, err) &&
           restore_journal(restore, err) && reprieve_dropped(restore, err) &&
           pause_jobs(restore, err) && finish(restore, err);
}

bool recovery_restore(const struct restore_order *order, json_t *report, struct error *err)
{
    struct restore restore = {.order = order, .report = report};
    bool ok = run(&restore, err);
    struct store *destination = restore.mover.ferry.to;
    mover_free(&restore.mover);
    store_close(destination);
    storage_close(&restore.storage);
    data_folder_close(&restore.folder);
    lens_close(&restore.lens);
    backup_close(&restore.archive);
    return ok;
}
