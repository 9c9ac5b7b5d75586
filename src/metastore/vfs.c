#include "metastore/vfs.h"

#include <limits.h>
#include <stdio.h>

#define UNUSED __attribute__((unused))

enum { REWRITE_CHUNK_BYTES = 64 << 10 };

static const sqlite3_int64 JULIAN_MS_AT_1970 = 210866760000000;

struct vfs_file {
    sqlite3_file sqlite;
    struct vfs *vfs;
    struct io *io;
    struct io_file *file;
    bool is_log;
};

static int fail(struct vfs *vfs, const struct error *err, int status)
{
    if (vfs->failure.code == ERROR_NONE)
        vfs->failure = *err;
    return status;
}

static int file_close(sqlite3_file *handle)
{
    struct vfs_file *file = (struct vfs_file *)handle;
    file->io->close(file->io, file->file);
    return SQLITE_OK;
}

static int file_read(sqlite3_file *handle, void *out, int size, sqlite3_int64 offset)
{
    struct vfs_file *file = (struct vfs_file *)handle;
    struct error err;
    size_t got = 0;
    if (!file->io->read(file->io, file->file, (uint64_t)offset, out, (size_t)size, &got, &err))
        return fail(file->vfs, &err, SQLITE_IOERR_READ);
    memset((char *)out + got, 0, (size_t)size - got);
    return got == (size_t)size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int file_truncate(sqlite3_file *handle, sqlite3_int64 size)
{
    struct vfs_file *file = (struct vfs_file *)handle;
    struct error err;
    bool ok = file->io->truncate(file->io, file->file, (uint64_t)size, &err);
    return ok ? SQLITE_OK : fail(file->vfs, &err, SQLITE_IOERR_TRUNCATE);
}

static int file_sync(sqlite3_file *handle, UNUSED int flags)
{
    struct vfs_file *file = (struct vfs_file *)handle;
    struct error err;
    bool ok = file->io->sync(file->io, file->file, &err);
    return ok ? SQLITE_OK : fail(file->vfs, &err, SQLITE_IOERR_FSYNC);
}

static int file_write(sqlite3_file *handle, const void *data, int size, sqlite3_int64 offset)
{
    struct vfs_file *file = (struct vfs_file *)handle;
    struct error err;
    if (file->io->write(file->io, file->file, (uint64_t)offset, bytes_make(data, (size_t)size),
                        &err))
        return SQLITE_OK;
    int status = fail(file->vfs, &err, err.code == ERROR_FULL ? SQLITE_FULL : SQLITE_IOERR_WRITE);
    /* "Full" promises that the transaction is not in the log, but a failed write may have left
     * enough of its last frame. Cutting the log there takes no space. */
    if (status == SQLITE_FULL && file->is_log &&
        (file_truncate(handle, offset) != SQLITE_OK || file_sync(handle, 0) != SQLITE_OK))
        return SQLITE_IOERR_WRITE;
    return status;
}

bool vfs_write_again(sqlite3_file *handle, struct error *err)
{
    const struct vfs_file *file = (struct vfs_file *)handle;
    struct io *io = file->io;
    static const uint8_t zeros[REWRITE_CHUNK_BYTES];
    uint8_t chunk[REWRITE_CHUNK_BYTES];
    size_t got = sizeof chunk;
    for (uint64_t offset = 0; got == sizeof chunk; offset += got) {
        TRY(io->read(io, file->file, offset, chunk, sizeof chunk, &got, err));
        if (memcmp(chunk, zeros, got) == 0) /* No frame is as large. */
            break;
        TRY(io->write(io, file->file, offset, bytes_make(chunk, got), err));
    }
    return true;
}

static int file_size(sqlite3_file *handle, sqlite3_int64 *out)
{
    struct vfs_file *file = (struct vfs_file *)handle;
    struct error err;
    uint64_t size = 0;
    if (!file->io->size(file->io, file->file, &size, &err))
        return fail(file->vfs, &err, SQLITE_IOERR_FSTAT);
    *out = (sqlite3_int64)size;
    return SQLITE_OK;
}

/* The database is locked for as long as it is open. */
static int file_set_lock(UNUSED sqlite3_file *handle, UNUSED int level)
{
    return SQLITE_OK;
}

static int file_check_lock(UNUSED sqlite3_file *handle, int *held_by_another)
{
    *held_by_another = 0;
    return SQLITE_OK;
}

static int file_control(UNUSED sqlite3_file *handle, int operation, void *argument)
{
    if (operation != SQLITE_FCNTL_PERSIST_WAL)
        return SQLITE_NOTFOUND;
    *(int *)argument = 1; /* The log's blocks are the room for writing on a full disk. */
    return SQLITE_OK;
}

static int file_sector_size(UNUSED sqlite3_file *handle)
{
    return IO_BLOCK_BYTES;
}

static int file_characteristics(UNUSED sqlite3_file *handle)
{
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static const sqlite3_io_methods file_methods = {
    .iVersion = 1,
    .xClose = file_close,
    .xRead = file_read,
    .xWrite = file_write,
    .xTruncate = file_truncate,
    .xSync = file_sync,
    .xFileSize = file_size,
    .xLock = file_set_lock,
    .xUnlock = file_set_lock,
    .xCheckReservedLock = file_check_lock,
    .xFileControl = file_control,
    .xSectorSize = file_sector_size,
    .xDeviceCharacteristics = file_characteristics,
};

static int vfs_open(sqlite3_vfs *sqlite, const char *path, sqlite3_file *handle, int flags,
                    int *out_flags)
{
    struct vfs *vfs = (struct vfs *)sqlite;
    struct vfs_file *file = (struct vfs_file *)handle;
    *file = (struct vfs_file){.vfs = vfs, .io = vfs->io, .is_log = flags & SQLITE_OPEN_WAL};
    if (!path)
        return SQLITE_CANTOPEN;
    unsigned mode = (flags & SQLITE_OPEN_READWRITE ? IO_WRITE : IO_READ) |
                    (flags & SQLITE_OPEN_CREATE ? IO_CREATE : 0) |
                    (flags & SQLITE_OPEN_MAIN_DB ? IO_LOCK : 0);
    struct error err;
    if (!vfs->io->open(vfs->io, path, mode, &file->file, &err))
        return fail(vfs, &err, SQLITE_IOERR);
    if (mode & IO_CREATE && !io_sync_parent(vfs->io, path, &err)) {
        file_close(handle);
        return fail(vfs, &err, SQLITE_IOERR_DIR_FSYNC);
    }
    handle->pMethods = &file_methods;
    if (out_flags)
        *out_flags = flags;
    return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *sqlite, const char *path, UNUSED int sync_folder)
{
    struct vfs *vfs = (struct vfs *)sqlite;
    struct error err;
    /* Only a start deletes, and it then syncs the folder as it opens the log. */
    bool ok = vfs->io->remove(vfs->io, path, &err) || err.code == ERROR_NOT_FOUND;
    return ok ? SQLITE_OK : fail(vfs, &err, SQLITE_IOERR_DELETE);
}

static int vfs_access(sqlite3_vfs *sqlite, const char *path, UNUSED int flags, int *exists)
{
    struct vfs *vfs = (struct vfs *)sqlite;
    struct io_file *file = NULL;
    struct error err;
    *exists = vfs->io->open(vfs->io, path, IO_READ, &file, &err);
    if (*exists)
        vfs->io->close(vfs->io, file);
    else if (err.code != ERROR_NOT_FOUND)
        return fail(vfs, &err, SQLITE_IOERR_ACCESS);
    return SQLITE_OK;
}

static int vfs_full_path(UNUSED sqlite3_vfs *sqlite, const char *path, int size, char *out)
{
    bool ok = path[0] == '/' && snprintf(out, (size_t)size, "%s", path) < size;
    return ok ? SQLITE_OK : SQLITE_CANTOPEN;
}

static int vfs_random(sqlite3_vfs *sqlite, int size, char *out)
{
    struct io *io = ((struct vfs *)sqlite)->io;
    io->random(io, out, (size_t)size);
    return size;
}

/* There is never another connection to wait for. */
static int vfs_sleep(UNUSED sqlite3_vfs *sqlite, int microseconds)
{
    return microseconds;
}

static int vfs_time(sqlite3_vfs *sqlite, sqlite3_int64 *julian_ms)
{
    struct io *io = ((struct vfs *)sqlite)->io;
    *julian_ms = io->wall_ms(io) + JULIAN_MS_AT_1970;
    return SQLITE_OK;
}

void vfs_register(struct vfs *vfs, struct io *io)
{
    *vfs = (struct vfs){.io = io};
    snprintf(vfs->name, sizeof vfs->name, "tarn-%p", (void *)vfs);
    vfs->sqlite = (sqlite3_vfs){
        .iVersion = 2,
        .szOsFile = sizeof(struct vfs_file),
        .mxPathname = PATH_MAX,
        .zName = vfs->name,
        .xOpen = vfs_open,
        .xDelete = vfs_delete,
        .xAccess = vfs_access,
        .xFullPathname = vfs_full_path,
        .xRandomness = vfs_random,
        .xSleep = vfs_sleep,
        .xCurrentTimeInt64 = vfs_time,
    };
    sqlite3_vfs_register(&vfs->sqlite, false);
}

void vfs_unregister(struct vfs *vfs)
{
    sqlite3_vfs_unregister(&vfs->sqlite);
}
