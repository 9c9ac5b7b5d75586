#include "sql/remote/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "sql/remote/imports.h"
#include "sql/remote/reading.h"

#define ROOT "/dev/null/tarn-"

struct mount {
    void *library;
    char *folder;
    struct fetcher fetcher;
    struct map paths; /* by URI */
};

/* A remote file that DuckDB has open. */
struct handle {
    pthread_mutex_t lock;
    struct reading reading;
};

/* Calls from DuckDB carry no context. */
static struct {
    pthread_mutex_t lock;
    struct map files;   /* of struct remote_file, by path */
    struct map handles; /* by descriptor */
    unsigned mount_count;
    bool is_redirected;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *look_up(const struct map *map, struct bytes key)
{
    pthread_mutex_lock(&process.lock);
    void *found = map_get(map, key);
    pthread_mutex_unlock(&process.lock);
    return found;
}

/* ---- What DuckDB calls ---- */

static int fail(struct remote_file *file, const struct error *err)
{
    pthread_mutex_lock(&process.lock);
    if (!file->failure) {
        file->failure = memcpy(mem_alloc(sizeof *err), err, sizeof *err);
        if (err->code == ERROR_NOT_FOUND) /* which would say that there is no such table */
            file->failure->code = ERROR_IO;
    }
    pthread_mutex_unlock(&process.lock);
    errno = EIO;
    return -1;
}

static int describe(uint64_t size, struct stat *out)
{
    *out = (struct stat){.st_mode = S_IFREG | S_IRUSR, .st_nlink = 1, .st_size = (off_t)size};
    return 0;
}

static int on_access(const char *path, int mode)
{
    return look_up(&process.files, bytes_of(path)) ? 0 : access(path, mode);
}

/* The size is known for sure only once the file is open, which is when DuckDB asks for it. */
static int on_stat(const char *path, struct stat *out)
{
    return look_up(&process.files, bytes_of(path)) ? describe(0, out) : stat(path, out);
}

static int on_fstat(int descriptor, struct stat *out)
{
    const struct handle *handle = look_up(&process.handles, MAP_KEY(descriptor));
    return handle ? describe(handle->reading.size, out) : fstat(descriptor, out);
}

/* A library that was built with glibc before 2.33 calls these two in their place. */
static int on_xstat(int version, const char *path, struct stat *out)
{
    (void)version;
    return on_stat(path, out);
}

static int on_fxstat(int version, int descriptor, struct stat *out)
{
    (void)version;
    return on_fstat(descriptor, out);
}

static int on_close(int descriptor)
{
    pthread_mutex_lock(&process.lock);
    struct handle *handle = map_remove(&process.handles, MAP_KEY(descriptor));
    pthread_mutex_unlock(&process.lock);
    if (handle) {
        reading_close(&handle->reading);
        pthread_mutex_destroy(&handle->lock);
        free(handle);
    }
    return close(descriptor);
}

static int open_remote(struct remote_file *file)
{
    int descriptor = open("/", O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    struct handle *handle = mem_zalloc(1, sizeof *handle);
    pthread_mutex_init(&handle->lock, NULL);
    pthread_mutex_lock(&process.lock);
    map_put(&process.handles, MAP_KEY(descriptor), handle);
    pthread_mutex_unlock(&process.lock);
    struct error err;
    if (reading_open(&handle->reading, file, &err))
        return descriptor;
    on_close(descriptor);
    return fail(file, &err);
}

static int on_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    struct remote_file *file = look_up(&process.files, bytes_of(path));
    return file && (flags & O_ACCMODE) == O_RDONLY ? open_remote(file) : open(path, flags, mode);
}

static ssize_t on_pread(int descriptor, void *out, size_t size, off_t offset)
{
    struct handle *handle = look_up(&process.handles, MAP_KEY(descriptor));
    if (!handle)
        return pread(descriptor, out, size, offset);
    struct reading *reading = &handle->reading;
    uint64_t left = (uint64_t)offset < reading->size ? reading->size - (uint64_t)offset : 0;
    size = size < left ? size : left;
    struct error err;
    pthread_mutex_lock(&handle->lock);
    bool ok = size == 0 || reading_read(reading, (uint64_t)offset, out, size, &err);
    pthread_mutex_unlock(&handle->lock);
    return ok ? (ssize_t)size : fail(reading->file, &err);
}

static bool redirect(void *library, struct error *err)
{
#define IMPORT(name, function)                                                                     \
    {                                                                                              \
        name, (void (*)(void))(function)                                                           \
    }
#define IMPORT_BOTH(name, function) IMPORT(name, function), IMPORT(name "64", function)
    static const struct import imports[] = {
        IMPORT("access", on_access),    IMPORT("close", on_close),
        IMPORT_BOTH("stat", on_stat),   IMPORT_BOTH("__xstat", on_xstat),
        IMPORT_BOTH("fstat", on_fstat), IMPORT_BOTH("__fxstat", on_fxstat),
        IMPORT_BOTH("open", on_open),   IMPORT_BOTH("pread", on_pread),
    };
    if (!process.is_redirected)
        process.is_redirected = imports_replace(library, imports, ARRAY_COUNT(imports), err);
    return process.is_redirected || error_wrap(err, "DuckDB cannot read remote files");
}

/* ---- The interface ---- */

struct mount *mount_new(void *library, size_t memory_bytes, bool is_query)
{
    struct mount *mount = mem_zalloc(1, sizeof *mount);
    mount->library = library;
    mount->folder = mem_printf(ROOT "%u", ++process.mount_count);
    fetcher_init(&mount->fetcher, memory_bytes, is_query);
    return mount;
}

void mount_free(struct mount *mount)
{
    if (!mount)
        return;
    pthread_mutex_lock(&process.lock);
    for (size_t i = 0; i < mount->paths.count; i++)
        map_remove(&process.files, bytes_of(mount->paths.entries[i].value));
    pthread_mutex_unlock(&process.lock);
    fetcher_free(&mount->fetcher);
    map_free(&mount->paths, free);
    free(mount->folder);
    free(mount);
}

const char *mount_folder(const struct mount *mount)
{
    return mount->folder;
}

bool mount_add(struct mount *mount, struct store *store, const char *uri, int64_t size,
               const void *scan, const char **out, struct error *err)
{
    TRY(store_check(store, uri, err) && redirect(mount->library, err));
    if ((*out = map_get(&mount->paths, bytes_of(uri))))
        return true;
    /* An object's name may hold what DuckDB would take for a pattern. */
    char *path = mem_printf("%s/%zu.parquet", mount->folder, mount->paths.count);
    map_put(&mount->paths, bytes_of(uri), path);
    struct remote_file *file =
        fetcher_add(&mount->fetcher, store, uri, size > 0 ? (uint64_t)size : 0, scan);
    pthread_mutex_lock(&process.lock);
    map_put(&process.files, bytes_of(path), file);
    pthread_mutex_unlock(&process.lock);
    *out = path;
    return true;
}

void mount_explain(struct error *err)
{
    const char *path = strstr(err->message, ROOT);
    const char *suffix = path ? strstr(path, ".parquet") : NULL;
    if (!suffix)
        return;
    const char *end = suffix + strlen(".parquet");
    pthread_mutex_lock(&process.lock);
    const struct remote_file *file =
        map_get(&process.files, bytes_make(path, (size_t)(end - path)));
    if (file && file->failure) {
        *err = *file->failure;
    } else if (file) {
        char *text =
            mem_printf("%.*s%s%s", (int)(path - err->message), err->message, file->uri, end);
        error_format(err, err->code, "%s", text);
        free(text);
    }
    pthread_mutex_unlock(&process.lock);
}
