#include "node/folder.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "metastore/image.h"
#include "node/formats.h"
#include "storage/store.h"

static const char *inside(struct data_folder *folder, const char *name)
{
    return arena_printf(&folder->arena, "%s/%s", folder->path, name);
}

static void set_path(struct data_folder *folder, const char *path)
{
    folder->path = arena_strdup(&folder->arena, path);
    folder->journal = inside(folder, "journal");
    folder->staging = inside(folder, "staging");
    folder->store = inside(folder, "store");
    folder->scratch = inside(folder, "scratch");
    folder->index = inside(folder, "index");
}

static bool make(struct data_folder *folder, const char *path, struct error *err)
{
    char real[PATH_MAX];
    /* One that exists may have been made by a start that ended before the name was durable. */
    TRY(io_make_folders(folder->io, realpath(path, real) ? real : path, err));
    if (!realpath(path, real))
        return error_errno(err, errno, "cannot find \"%s\"", path);
    set_path(folder, real);
    return true;
}

bool data_folder_lock(struct io *io, const char *path, struct data_folder *folder,
                      struct error *err)
{
    *folder = (struct data_folder){.io = io};
    if (make(folder, path, err) &&
        io->open(io, inside(folder, "lock"), IO_WRITE | IO_CREATE | IO_LOCK, &folder->lock, err))
        return true;
    if (err->code != ERROR_CONFLICT)
        return error_hint(err, "Give --data a folder that this user can write to.");
    error_set(err, ERROR_CONFLICT, "another node is using the data folder \"%s\"", folder->path);
    return error_hint(err, "Stop that node, or give this one its own folder with --data.");
}

static void count_entry(void *context, const char *name, bool is_folder)
{
    (void)name;
    (void)is_folder;
    ++*(size_t *)context;
}

static bool has_bytes(struct io *io, const char *path, bool *out, struct error *err)
{
    struct io_file *file = NULL;
    uint64_t size = 0;
    *out = false;
    if (!io->open(io, path, IO_READ, &file, err))
        return err->code == ERROR_NOT_FOUND;
    bool ok = io->size(io, file, &size, err);
    io->close(io, file);
    *out = size > 0;
    return ok;
}

/* A new metastore would give old records' topic ids to new topics. And in a folder that is not
 * tarn's, "staging" and "scratch" are someone's files, which a start would delete. */
static bool check_unused(struct data_folder *folder, struct error *err)
{
    const char *parts[] = {folder->journal, folder->staging, folder->store, folder->scratch,
                           folder->index};
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
        size_t count = 0;
        if (!folder->io->list(folder->io, parts[i], count_entry, &count, err) &&
            err->code != ERROR_NOT_FOUND)
            return false;
        if (count > 0) {
            error_set(err, ERROR_CORRUPT, "\"%s\" has files, but metastore.db is missing or empty",
                      parts[i]);
            return error_hint(err, "Restore metastore.db or a backup, run `tarn rebuild`, or give "
                                   "--data a new folder.");
        }
    }
    return true;
}

/* Tables name their files by absolute path, so the path that made them must still lead here. The
 * node then goes on using that spelling, even if it has become a link. */
static bool follow_path(struct data_folder *folder, const char *original, struct error *err)
{
    if (strcmp(original, folder->path) == 0)
        return true;
    char real[PATH_MAX];
    if (realpath(original, real) && strcmp(real, folder->path) == 0) {
        set_path(folder, original);
        return true;
    }
    error_set(err, ERROR_INVALID, "the data folder \"%s\" was moved or copied from \"%s\"",
              folder->path, original);
    return error_hint(err, "Iceberg tables name their files by absolute path. Move the folder "
                           "back, or make the old path a symbolic link to the new one.");
}

static bool follow(struct data_folder *folder, const char *own_folder, struct error *err)
{
    if (!*own_folder || folder->tables_root)
        return true;
    size_t size = strlen(own_folder);
    for (int slashes = 0; size > 0 && slashes < 3;) /* ROOT/tables/NAMESPACE/TABLE */
        slashes += own_folder[--size] == '/';
    folder->tables_root = arena_copy(&folder->arena, own_folder, size);
    const char *path = store_name(folder->tables_root);
    const char *last = strrchr(path, '/');
    bool is_marked = false;
    if (*path != '/' || strcmp(last, "/store") != 0)
        return true;
    TRY(has_bytes(folder->io, arena_printf(&folder->arena, "%s/" STORE_MARKER, path), &is_marked,
                  err));
    const char *parent = arena_copy(&folder->arena, path, (size_t)(last - path));
    /* A folder apart can be called "store" too. A data folder that moved has brought its own. */
    if (is_marked || (strcmp(parent, folder->path) != 0 && access(folder->store, F_OK) != 0))
        return true;
    TRY(follow_path(folder, parent, err));
    folder->tables_root = folder->store;
    return true;
}

static bool follow_table(void *context, const struct topic_row *row, struct error *err)
{
    struct data_folder *folder = context;
    folder->has_stored_tables |=
        *row->own_folder &&
        strncmp(row->state.metadata_location, row->own_folder, strlen(row->own_folder)) == 0;
    return follow(folder, row->own_folder, err);
}

static bool follow_view(void *folder, const struct view_row *row, struct error *err)
{
    return follow(folder, row->own_folder, err);
}

/* SQLite makes an empty log even to read, and a folder that is refused must stay as it was. */
static bool open_metastore(struct data_folder *folder, const char *path, struct error *err)
{
    struct io *io = folder->io;
    const char *log = inside(folder, "metastore.db-wal");
    struct error ignored;
    bool has_log = true;
    if (metastore_open_sqlite(io, path, &folder->metastore, err))
        return true;
    if (err->code == ERROR_UNSUPPORTED && has_bytes(io, log, &has_log, &ignored) && !has_log)
        (void)io->remove(io, log, &ignored);
    return false;
}

static bool find_tables(struct data_folder *folder, struct error *err)
{
    return folder->metastore->list_topics(folder->metastore, follow_table, folder, err) &&
           folder->metastore->list_views(folder->metastore, follow_view, folder, err);
}

bool data_folder_check_usable(struct data_folder *folder, struct error *err)
{
    if (access(inside(folder, RESTORING_NAME), F_OK) != 0)
        return formats_check(folder->io, folder->path, err);
    error_set(err, ERROR_INVALID, "a restore into \"%s\" has not finished", folder->path);
    return error_hint(err, "Run `tarn restore` again, or delete the folder.");
}

bool data_folder_open(struct io *io, const char *path, struct data_folder *folder,
                      struct error *err)
{
    TRY(data_folder_lock(io, path, folder, err) && data_folder_check_usable(folder, err) &&
        formats_check_journal(io, folder->journal, err));
    const char *metastore_path = inside(folder, "metastore.db");
    bool has_metastore = false;
    TRY(has_bytes(io, metastore_path, &has_metastore, err));
    TRY(has_metastore || check_unused(folder, err));
    TRY(open_metastore(folder, metastore_path, err));
    /* It may hold a database's password. Some file systems have no modes, which is no failure. */
    (void)chmod(metastore_path, S_IRUSR | S_IWUSR);
    (void)chmod(inside(folder, "metastore.db-wal"), S_IRUSR | S_IWUSR);
    return find_tables(folder, err) && formats_declare(io, folder->path, err);
}

bool data_folder_read_metastore(struct data_folder *folder, struct buffer *out, struct error *err)
{
    const char *path = inside(folder, "metastore.db");
    bool is_there = false;
    return has_bytes(folder->io, path, &is_there, err) &&
           (!is_there || metastore_read_image(folder->io, path, out, err));
}

static bool open_image(struct data_folder *folder, struct error *err)
{
    struct buffer image = {0};
    bool ok = data_folder_read_metastore(folder, &image, err) &&
              (image.size == 0 ||
               metastore_open_image(folder->io, buffer_bytes(&image), &folder->metastore, err));
    buffer_free(&image);
    return ok;
}

bool data_folder_load_image(struct data_folder *folder, struct error *err)
{
    if (open_image(folder, err))
        return !folder->metastore || find_tables(folder, err);
    return err->code == ERROR_CORRUPT &&
           error_hint(err, "Restore a backup, or move metastore.db and metastore.db-wal aside.");
}

bool data_folder_inspect(struct io *io, const char *path, struct data_folder *folder,
                         struct error *err)
{
    char real[PATH_MAX];
    *folder = (struct data_folder){.io = io};
    set_path(folder, realpath(path, real) ? real : path);
    if (access(inside(folder, "metastore.db"), F_OK) != 0 && access(folder->journal, F_OK) != 0) {
        error_set(err, ERROR_NOT_FOUND, "\"%s\" is no node's data folder", path);
        return error_hint(err, "Give the node's folder with --data.");
    }
    if (!io->open(io, inside(folder, "lock"), IO_READ | IO_LOCK, &folder->lock, err) &&
        err->code != ERROR_NOT_FOUND) {
        TRY(err->code == ERROR_CONFLICT);
        error_set(err, ERROR_CONFLICT, "a node is using the data folder \"%s\"", folder->path);
        return error_hint(err, "Give its address with --server, and no --data.");
    }
    /* Damage to the metastore is for the caller to find. */
    return data_folder_check_usable(folder, err) &&
           (data_folder_load_image(folder, err) || err->code == ERROR_CORRUPT);
}

bool data_folder_store_metastore(struct data_folder *folder, struct error *err)
{
    struct io *io = folder->io;
    const char *path = inside(folder, "metastore.db");
    const char *log = inside(folder, "metastore.db-wal");
    struct buffer image = {0};
    struct metastore *old = NULL;
    bool has_old = false;
    /* A log must not outlive its file. Closing the file moves the log into it. */
    TRY(has_bytes(io, path, &has_old, err) &&
        (!has_old || metastore_open_sqlite(io, path, &old, err)));
    if (old)
        old->close(old);
    mode_t mask = umask(S_IRWXG | S_IRWXO);
    bool ok = (io->rename(io, log, inside(folder, "metastore.db-wal.old"), err) ||
               err->code == ERROR_NOT_FOUND) &&
              io->sync_folder(io, folder->path, err) &&
              metastore_take_image(folder->metastore, &image, err) &&
              file_replace(io, path, inside(folder, "metastore.db.new"), buffer_bytes(&image), err);
    umask(mask);
    buffer_free(&image);
    return ok;
}

static void take_away(const char *path, mode_t bits)
{
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & bits) &&
        chmod(path, status.st_mode & ~bits & ALLPERMS) != 0)
        log_warn("cannot close \"%s\" to this machine's other users: %s", path, strerror(errno));
}

void data_folder_shut(struct data_folder *folder, const char *tables_root)
{
    const char *private[] = {folder->journal, folder->staging, folder->scratch, folder->index,
                             inside(folder, "cache")};
    for (size_t i = 0; i < ARRAY_COUNT(private); i++) {
        (void)mkdir(private[i], S_IRWXU);
        take_away(private[i], S_IRWXG | S_IRWXO);
    }
    take_away(folder->path, S_IWGRP | S_IRWXO);
    if (!store_is_remote(tables_root))
        take_away(store_name(tables_root), S_IRWXO);
    folder->is_shut = true;
}

void data_folder_close(struct data_folder *folder)
{
    if (folder->metastore)
        folder->metastore->close(folder->metastore);
    if (folder->lock)
        folder->io->close(folder->io, folder->lock);
    arena_free(&folder->arena);
}
