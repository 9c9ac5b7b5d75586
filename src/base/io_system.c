/* The I/O seam on Linux. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"
#include "base/memory.h"

#define UNUSED __attribute__((unused))

struct io_file {
    int descriptor;
    char *path;
};

static bool system_open(UNUSED struct io *io, const char *path, unsigned flags,
                        struct io_file **out, struct error *err)
{
    int mode = O_CLOEXEC | (flags & IO_WRITE ? O_RDWR : O_RDONLY) |
               (flags & IO_CREATE ? O_CREAT : 0) | (flags & IO_EXCLUSIVE ? O_EXCL : 0);
    int descriptor = open(path, mode, 0666);
    if (descriptor < 0)
        return error_errno(err, errno, "cannot open \"%s\"", path);
    if (flags & IO_DIRECT) /* A file system that refuses is used through the page cache. */
        (void)fcntl(descriptor, F_SETFL, O_DIRECT);
    if (flags & IO_LOCK && flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
        int number = errno;
        close(descriptor);
        if (number == EWOULDBLOCK)
            return error_set(err, ERROR_CONFLICT, "another process holds \"%s\"", path);
        return error_errno(err, number, "cannot lock \"%s\"", path);
    }
    *out = mem_alloc(sizeof **out);
    **out = (struct io_file){descriptor, mem_strdup(path)};
    return true;
}

static void system_close(UNUSED struct io *io, struct io_file *file)
{
    close(file->descriptor);
    free(file->path);
    free(file);
}

static bool system_read(UNUSED struct io *io, struct io_file *file, uint64_t offset, void *out,
                        size_t size, size_t *got, struct error *err)
{
    for (*got = 0; *got < size;) {
        ssize_t count =
            pread(file->descriptor, (char *)out + *got, size - *got, (off_t)(offset + *got));
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR)
            return error_errno(err, errno, "cannot read \"%s\"", file->path);
    }
    return true;
}

static bool system_try_read(UNUSED struct io *io, struct io_file *file, uint64_t offset, void *out,
                            size_t size)
{
    struct iovec target = {out, size};
    ssize_t count = preadv2(file->descriptor, &target, 1, (off_t)offset, RWF_NOWAIT);
    if (count < 0 && errno == EOPNOTSUPP) /* This file system cannot tell. */
        count = pread(file->descriptor, out, size, (off_t)offset);
    if (count == (ssize_t)size)
        return true;
    (void)posix_fadvise(file->descriptor, (off_t)offset, (off_t)size, POSIX_FADV_WILLNEED);
    return false;
}

static bool system_write(UNUSED struct io *io, struct io_file *file, uint64_t offset,
                         struct bytes data, struct error *err)
{
    for (size_t done = 0; done < data.size;) {
        ssize_t count =
            pwrite(file->descriptor, data.data + done, data.size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return error_errno(err, count ? errno : ENOSPC, "cannot write \"%s\"", file->path);
    }
    return true;
}

static bool system_sync(UNUSED struct io *io, struct io_file *file, struct error *err)
{
    return fdatasync(file->descriptor) == 0 ||
           error_errno(err, errno, "cannot sync \"%s\"", file->path);
}

static bool system_size(UNUSED struct io *io, struct io_file *file, uint64_t *out,
                        struct error *err)
{
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return error_errno(err, errno, "cannot get the size of \"%s\"", file->path);
    *out = (uint64_t)status.st_size;
    return true;
}

static bool system_truncate(UNUSED struct io *io, struct io_file *file, uint64_t size,
                            struct error *err)
{
    return ftruncate(file->descriptor, (off_t)size) == 0 ||
           error_errno(err, errno, "cannot resize \"%s\"", file->path);
}

static bool system_make_folder(UNUSED struct io *io, const char *path, struct error *err)
{
    return mkdir(path, 0777) == 0 || error_errno(err, errno, "cannot make folder \"%s\"", path);
}

static bool system_sync_folder(UNUSED struct io *io, const char *path, struct error *err)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int number = errno;
    /* A folder that this user can neither read nor change holds no name that tarn made. */
    if (descriptor < 0)
        return (number == EACCES && access(path, W_OK) != 0) ||
               error_errno(err, number, "cannot open folder \"%s\"", path);
    /* Some file systems, such as read-only ones, have no such call. */
    bool ok = fsync(descriptor) == 0 || errno == EINVAL ||
              error_errno(err, errno, "cannot sync folder \"%s\"", path);
    close(descriptor);
    return ok;
}

static bool is_folder(DIR *folder, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static bool system_list(UNUSED struct io *io, const char *path, io_visit *visit, void *context,
                        struct error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return error_errno(err, errno, "cannot list \"%s\"", path);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            break;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(context, entry->d_name, is_folder(folder, entry));
    }
    bool ok = errno == 0 || error_errno(err, errno, "cannot list \"%s\"", path);
    closedir(folder);
    return ok;
}

static bool system_changed_ms(UNUSED struct io *io, const char *path, int64_t *out,
                              struct error *err)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return error_errno(err, errno, "cannot get the age of \"%s\"", path);
    *out = status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000;
    return S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) ||
           error_set(err, ERROR_NOT_FOUND, "\"%s\" is neither a file nor a folder", path);
}

static bool system_rename(UNUSED struct io *io, const char *from, const char *to, struct error *err)
{
    return rename(from, to) == 0 ||
           error_errno(err, errno, "cannot move \"%s\" to \"%s\"", from, to);
}

static bool system_remove(UNUSED struct io *io, const char *path, struct error *err)
{
    return remove(path) == 0 || error_errno(err, errno, "cannot remove \"%s\"", path);
}

static bool system_free_bytes(UNUSED struct io *io, const char *path, uint64_t *out,
                              struct error *err)
{
    struct statvfs status;
    if (statvfs(path, &status) != 0)
        return error_errno(err, errno, "cannot get the free space of \"%s\"", path);
    *out = (uint64_t)status.f_bavail * status.f_frsize;
    return true;
}

static int64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t system_wall_ms(UNUSED struct io *io)
{
    return clock_ms(CLOCK_REALTIME);
}

static int64_t system_steady_ms(UNUSED struct io *io)
{
    return clock_ms(CLOCK_MONOTONIC);
}

static void system_random(UNUSED struct io *io, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = getrandom((char *)out + done, size - done, 0);
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            abort(); /* Ids that could repeat would be worse than stopping. */
    }
}

struct io *io_system(void)
{
    static struct io system = {
        .open = system_open,
        .close = system_close,
        .read = system_read,
        .try_read = system_try_read,
        .write = system_write,
        .sync = system_sync,
        .size = system_size,
        .truncate = system_truncate,
        .make_folder = system_make_folder,
        .sync_folder = system_sync_folder,
        .list = system_list,
        .changed_ms = system_changed_ms,
        .rename = system_rename,
        .remove = system_remove,
        .free_bytes = system_free_bytes,
        .wall_ms = system_wall_ms,
        .steady_ms = system_steady_ms,
        .random = system_random,
    };
    return &system;
}
