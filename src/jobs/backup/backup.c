#include "jobs/backup/backup.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/checksum.h"
#include "iceberg/json.h"

enum {
    SAVE_INTERVAL_MS = 10000,
    SAVE_COST_SHARE = 20, /* so that writing a long list takes little of the time */
    /* The node may share the disk, and its own syncs wait for what is dirty. */
    SYNC_BYTES = 8 * SOURCE_PIECE_BYTES,
};

struct backup {
    struct keeper keeper;
    struct source source;
    struct origin *origin;
    struct archive *archive;
    json_t *header;
    struct buffer piece;
    int64_t copied_files, copied_bytes, deleted_files;
    int64_t save_at_ms;
    bool doubts_old_copies; /* of files that name others */
};

static struct backup *backup_of(struct keeper *keeper)
{
    return CONTAINER_OF(keeper, struct backup, keeper);
}

/* Wraps what is done to the backup's own disk. */
static bool own(struct backup *backup, bool ok, struct error *err)
{
    if (!ok)
        backup->keeper.failure = *err;
    return ok;
}

static bool make_parents(struct archive *archive, char *path, struct error *err)
{
    for (char *slash = path + strlen(archive->folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        bool ok = archive->io->make_folder(archive->io, path, err) || err->code == ERROR_EXISTS;
        *slash = '/';
        TRY(ok);
    }
    return true;
}

/* Never under a path that a list names. */
static bool create(struct backup *backup, struct archived_file *file, struct io_file **out,
                   struct error *err)
{
    struct archive *archive = backup->archive;
    struct io *io = archive->io;
    char *best = archive_choose_path(backup->origin, file->name);
    bool ok = false;
    for (int attempt = 0; attempt == 0 || (!ok && err->code == ERROR_EXISTS); attempt++) {
        file->path = attempt ? arena_printf(&archive->arena, "%s.%d", best, attempt)
                             : arena_strdup(&archive->arena, best);
        char *path = archive_path(archive, file->path);
        ok = make_parents(archive, path, err) &&
             io->open(io, path, IO_WRITE | IO_CREATE | IO_EXCLUSIVE, out, err);
        free(path);
    }
    free(best);
    return own(backup, ok, err);
}

static bool append(struct backup *backup, struct archived_file *file, struct io_file *handle,
                   struct bytes data, struct error *err)
{
    struct io *io = backup->archive->io;
    bool syncs = (file->size_bytes + data.size) / SYNC_BYTES > file->size_bytes / SYNC_BYTES;
    TRY(own(backup,
            io->write(io, handle, file->size_bytes, data, err) &&
                (!syncs || io->sync(io, handle, err)),
            err));
    file->size_bytes += data.size;
    file->crc = checksum_crc32c(file->crc, data);
    backup->copied_bytes += (int64_t)data.size;
    return true;
}

/* Makes `file` the copy that counts for its name. */
static void enter(struct backup *backup, struct archived_file file)
{
    struct archive *archive = backup->archive;
    struct archived_file *entered = arena_alloc(&archive->arena, 1, sizeof *entered);
    *entered = file;
    entered->name = arena_strdup(&archive->arena, file.name);
    entered->is_needed = entered->is_copied = entered->is_unchecked = entered->is_unsynced = true;
    map_put(&archive->files, bytes_of(entered->name), entered);
    backup->copied_files++;
}

/* Adds `piece`, and then the original's bytes up to `size`, to a copy, which is new if it has no
 * path. */
static bool fill(struct backup *backup, struct archived_file file, uint64_t size, struct error *err)
{
    struct io *io = backup->archive->io;
    struct buffer *piece = &backup->piece;
    struct io_file *handle = NULL;
    char *path = file.path ? archive_path(backup->archive, file.path) : NULL;
    bool ok = (path ? own(backup, io->open(io, path, IO_WRITE, &handle, err), err)
                    : create(backup, &file, &handle, err)) &&
              append(backup, &file, handle, buffer_bytes(piece), err);
    while (ok && file.size_bytes < size) {
        piece->size = 0;
        ok = source_read_exact(backup->origin->source, file.name, file.size_bytes,
                               MIN(size - file.size_bytes, SOURCE_PIECE_BYTES), piece, err) &&
             append(backup, &file, handle, buffer_bytes(piece), err);
    }
    if (handle)
        io->close(io, handle);
    free(path);
    if (ok)
        enter(backup, file);
    return ok;
}

static bool copy(struct backup *backup, const struct wanted_file *wanted, struct error *err)
{
    struct source *source = backup->origin->source;
    bool is_segment = wanted->nature == FILE_SEGMENT;
    struct s3_stat stat;
    backup->piece.size = 0;
    TRY(source->read(source, wanted->name, 0,
                     is_segment ? MIN(wanted->size_bytes, SOURCE_PIECE_BYTES) : SOURCE_PIECE_BYTES,
                     &backup->piece, &stat, err));
    return fill(backup, (struct archived_file){.name = wanted->name, .changed_ms = stat.changed_ms},
                is_segment ? wanted->size_bytes : stat.size, err);
}

/* A restored node gives a segment another end, so a copy from an earlier run is compared first. */
static bool update_segment(struct backup *backup, struct archived_file *known,
                           const struct wanted_file *wanted, struct error *err)
{
    struct source *source = backup->origin->source;
    struct s3_stat stat = {wanted->size_bytes, known->changed_ms};
    uint32_t crc = known->crc;
    TRY(known->is_copied || known->is_compared || source_stat(source, wanted->name, &stat, err));
    if (known->size_bytes > MIN(wanted->size_bytes, stat.size))
        return copy(backup, wanted, err);
    TRY(stat.changed_ms == known->changed_ms ||
        source_checksum(source, wanted->name, known->size_bytes, &crc, err));
    if (crc != known->crc)
        return copy(backup, wanted, err);
    known->changed_ms = stat.changed_ms;
    known->is_needed = known->is_compared = true;
    backup->piece.size = 0;
    return known->size_bytes == wanted->size_bytes || fill(backup, *known, wanted->size_bytes, err);
}

/* Stores `piece`, unless the backup has it. */
static bool store_piece(struct backup *backup, const char *name, struct error *err)
{
    struct archive *archive = backup->archive;
    struct archived_file *known = map_get(&archive->files, bytes_of(name));
    struct buffer old = {0};
    struct error ignored;
    bool is_same = known && archive_check_file(archive, known, false, &ignored) &&
                   source_get(&archive->source, name, INT_MAX, &old, &ignored) &&
                   bytes_equal(buffer_bytes(&old), buffer_bytes(&backup->piece));
    buffer_free(&old);
    if (is_same)
        known->is_needed = true;
    return is_same || fill(backup, (struct archived_file){.name = name}, 0, err);
}

static bool bring(struct backup *backup, const struct wanted_file *wanted, struct error *err)
{
    struct archived_file *known = map_get(&backup->archive->files, bytes_of(wanted->name));
    struct error ignored;
    if (wanted->nature == FILE_CHANGING) {
        backup->piece.size = 0;
        return source_get(backup->origin->source, wanted->name, INT_MAX, &backup->piece, err) &&
               store_piece(backup, wanted->name, err);
    }
    if (!known || !archive_check_file(backup->archive, known, false, &ignored))
        return copy(backup, wanted, err);
    if (wanted->nature == FILE_SEGMENT)
        return update_segment(backup, known, wanted, err);
    /* Tables that move away and back have new manifests under the old names. */
    if (!known->is_copied && ((wanted->size_bytes && wanted->size_bytes != known->size_bytes) ||
                              (backup->doubts_old_copies && wanted->nature == FILE_NAMING)))
        return copy(backup, wanted, err);
    known->is_needed = true;
    return true;
}

static bool save_if_due(struct backup *backup, struct error *err)
{
    struct io *io = backup->archive->io;
    int64_t began_ms = io->steady_ms(io);
    if (began_ms < backup->save_at_ms)
        return true;
    TRY(own(backup, archive_save(backup->archive, backup->header, err), err));
    int64_t now_ms = io->steady_ms(io);
    backup->save_at_ms = now_ms + MAX(SAVE_INTERVAL_MS, SAVE_COST_SHARE * (now_ms - began_ms));
    return true;
}

static bool fetch(struct keeper *keeper, const struct wanted_file *wanted, bool *is_new,
                  struct error *err)
{
    struct backup *backup = backup_of(keeper);
    TRY(save_if_due(backup, err) && bring(backup, wanted, err));
    struct archived_file *file = map_get(&backup->archive->files, bytes_of(wanted->name));
    /* It is checked next, and discarded if it fails. A Puffin file is checked vector by vector. */
    *is_new = file->is_unchecked || (file->is_copied && wanted->has_parts);
    file->is_unchecked = false;
    return true;
}

static void discard(struct keeper *keeper, const char *name)
{
    map_remove(&backup_of(keeper)->archive->files, bytes_of(name));
}

static void begin_round(struct keeper *keeper, bool follows_damage)
{
    struct backup *backup = backup_of(keeper);
    const struct map *files = &backup->archive->files;
    backup->doubts_old_copies |= follows_damage;
    for (size_t i = 0; i < files->count; i++)
        ((struct archived_file *)files->entries[i].value)->is_needed = false;
}

static bool read_copy(struct source *source, const char *name, uint64_t offset, size_t size,
                      struct buffer *out, struct s3_stat *stat, struct error *err)
{
    struct source *copies = &CONTAINER_OF(source, struct backup, source)->archive->source;
    return copies->read(copies, name, offset, size, out, stat, err);
}

static bool list_originals(struct source *source, const char *folder, source_visit *visit,
                           void *context, struct error *err)
{
    struct source *originals = CONTAINER_OF(source, struct backup, source)->origin->source;
    return originals->list(originals, folder, visit, context, err);
}

/* A restored copy has the same cluster id, and must not replace its original's backup. */
static bool check_same_node(const struct backup *backup, struct error *err)
{
    const json_t *old = backup->archive->header;
    static const char *const members[] = {"cluster-id", "data-folder"};
    for (size_t i = 0; old && i < ARRAY_COUNT(members); i++) {
        if (json_equal(json_object_get(old, members[i]),
                       json_object_get(backup->header, members[i])))
            continue;
        error_set(err, ERROR_CONFLICT,
                  "\"%s\" has the backup of another node, whose data was in \"%s\"",
                  backup->archive->folder, json_text_at(old, "data-folder"));
        return error_hint(err, "Give this node a folder of its own.");
    }
    return true;
}

static void report_count(json_t *report, const char *name, int64_t count)
{
    json_object_set_new(report, name, json_integer(count));
}

static void write_report(const struct backup *backup, const struct audit *audit, json_t *report)
{
    const struct map *files = &backup->archive->files;
    int64_t count = 0;
    int64_t bytes = 0;
    for (size_t i = 0; i < files->count; i++) {
        const struct archived_file *file = files->entries[i].value;
        count += file->is_needed;
        bytes += file->is_needed ? (int64_t)file->size_bytes : 0;
    }
    json_object_set_new(report, "folder", json_string(backup->archive->folder));
    report_count(report, "made_ms", json_integer_at(backup->header, "made-ms", 0));
    report_count(report, "tables", audit->counts.tables);
    report_count(report, "views", audit->counts.views);
    report_count(report, "files", count);
    report_count(report, "bytes", bytes);
    report_count(report, "copied_files", backup->copied_files);
    report_count(report, "copied_bytes", backup->copied_bytes);
    report_count(report, "deleted_files", backup->deleted_files);
    report_count(report, "cuts", audit->counts.cuts);
    report_count(report, "outside_files", audit->counts.outer_files);
    json_object_set(report, "outside_tables", audit->outer_tables);
}

static bool finish(struct backup *backup, struct audit *audit, json_t *report, struct error *err)
{
    struct archive *archive = backup->archive;
    if (json_array_size(audit->findings) > 0) {
        json_object_set(report, "findings", audit->findings);
        error_set(err, ERROR_CORRUPT, "the node has damaged or missing files, such as \"%s\"",
                  json_text_at(json_array_get(audit->findings, 0), "file"));
        return error_hint(err,
                          "The last backup is kept. `tarn verify` names each file and its remedy.");
    }
    backup->piece.size = 0;
    buffer_append(&backup->piece, audit->cut.image.data, audit->cut.image.size);
    json_set_integer(backup->header, "position", (int64_t)audit->cut.end.opaque);
    TRY(store_piece(backup,
                    arena_printf(&archive->arena, "%s/" METASTORE_NAME, backup->origin->folder),
                    err) &&
        archive_commit(archive, backup->header, err) &&
        archive_sweep(archive, &backup->deleted_files, err));
    write_report(backup, audit, report);
    return true;
}

bool backup_make(struct origin *origin, struct archive *archive,
                 void (*progress)(const struct audit_counts *counts), json_t *report,
                 struct error *err)
{
    struct backup backup = {
        .keeper = {.fetch = fetch, .discard = discard, .begin_round = begin_round},
        .source = {.read = read_copy, .list = list_originals},
        .origin = origin,
        .archive = archive,
        .header = json_pack("{s:i, s:s?, s:s, s:s, s:s?, s:I}", "version", ARCHIVE_VERSION,
                            "cluster-id", origin->cluster_id, "data-folder", origin->folder,
                            "storage", origin->root, "roots", origin->outer_roots, "made-ms",
                            (json_int_t)archive->io->wall_ms(archive->io))};
    backup.keeper.source = &backup.source;
    struct audit audit = {
        .origin = origin, .keeper = &backup.keeper, .leaves_outside = true, .progress = progress};
    bool is_begun = check_same_node(&backup, err) &&
                    archive_sweep(archive, &backup.deleted_files, err) && save_if_due(&backup, err);
    bool is_read = is_begun && audit_run(&audit, err);
    struct error ignored; /* It would only have saved the next run some work. */
    if (is_begun && !backup.keeper.failure.code &&
        (!is_read || json_array_size(audit.findings) > 0))
        (void)archive_save(archive, backup.header, &ignored);
    bool ok = is_read && finish(&backup, &audit, report, err);
    audit_free(&audit);
    buffer_free(&backup.piece);
    json_decref(backup.header);
    return ok;
}
