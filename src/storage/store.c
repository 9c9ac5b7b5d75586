/* Objects as files under one folder.
 *
 * A URI is "file://" and the path, with nothing escaped: PyIceberg and Hadoop, through which Java
 * engines read local files, both take the path as it stands. */
#include "storage/store.h"

#include <assert.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/utf8.h"

#define SCHEME "file://"

enum {
    SCHEME_BYTES = sizeof SCHEME - 1,
    /* Filling fresh pages of the page cache costs far more CPU than a direct write. Small files,
     * such as live tails, are read again at once, so they do go through the cache. */
    DIRECT_AFTER_BYTES = 1 << 20,
    DIRECT_BYTES_MIN = 32 << 10,
    DIRECT_CHUNK_BYTES = 256 << 10,
};

struct store {
    struct io *io;
    char *root;
    char **outer_roots; /* paths, with no slash at the end */
    size_t outer_count;
    char *barred;  /* or NULL */
    char *staging; /* NULL in a store that only reads */
    atomic_uint_fast64_t upload_count;
};

struct upload {
    struct store *store;
    char *path;
    uint64_t size;
    bool is_staged; /* a file may exist at `path` */
};

static bool check_folder(const char *folder, struct error *err)
{
    bool usable = folder[0] == '/' && utf8_valid(bytes_of(folder));
    /* PyIceberg cuts a URI at these two and drops line ends, and no escape is undone. */
    for (const char *at = folder; usable && *at; at++)
        usable = *at != '#' && *at != '?' && (uint8_t)*at >= ' ';
    if (usable)
        return true;
    error_format(err, ERROR_INVALID, "Iceberg engines could not read tables in \"%s\"", folder);
    return error_hint(err, "Use a folder whose full path is UTF-8 and has no \"#\", \"?\" or "
                           "control character.");
}

struct store *store_open_local_reader(struct io *io, const char *folder)
{
    size_t size = strlen(folder);
    while (size > 0 && folder[size - 1] == '/')
        size--;
    struct store *store = mem_zalloc(1, sizeof *store);
    store->io = io;
    store->root = mem_printf(SCHEME "%.*s", (int)size, folder);
    return store;
}

bool store_open_local(struct io *io, const char *folder, const char *staging, struct store **out,
                      struct error *err)
{
    TRY(check_folder(folder, err));
    TRY(io_make_folders(io, folder, err));
    TRY(io_remove_tree(io, staging, err));
    TRY(io_make_folders(io, staging, err));
    *out = store_open_local_reader(io, folder);
    (*out)->staging = mem_strdup(staging);
    return true;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < store->outer_count; i++)
        free(store->outer_roots[i]);
    free(store->outer_roots);
    free(store->barred);
    free(store->root);
    free(store->staging);
    free(store);
}

const char *store_root(const struct store *store)
{
    return store->root;
}

struct io *store_io(const struct store *store)
{
    return store->io;
}

/* Whether `rest` is one or more of "/name", where no name is empty, "." or "..". */
static bool stays_below(const char *rest)
{
    do {
        if (*rest++ != '/')
            return false;
        size_t size = strcspn(rest, "/");
        if (size <= 2 && strspn(rest, ".") == size)
            return false;
        rest += size;
    } while (*rest);
    return true;
}

/* The path that a URI names, or "" if it is not a local one. */
static const char *path_of(const char *uri)
{
    if (strncmp(uri, SCHEME, SCHEME_BYTES) == 0)
        uri += SCHEME_BYTES;
    else if (strncmp(uri, "file:", strlen("file:")) == 0)
        uri += strlen("file:");
    return uri[0] == '/' ? uri : "";
}

static bool is_below(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && stays_below(path + size);
}

static bool overlap(const char *a, const char *b)
{
    return strcmp(a, b) == 0 || is_below(a, b) || is_below(b, a);
}

static bool is_own(const struct store *store, const char *path)
{
    return is_below(path, store->root + SCHEME_BYTES);
}

/* The path of the root above `path`, or NULL. */
static const char *root_of(const struct store *store, const char *path)
{
    if (is_own(store, path))
        return store->root + SCHEME_BYTES;
    if (store->barred && overlap(path, store->barred))
        return NULL;
    for (size_t i = 0; i < store->outer_count; i++)
        if (is_below(path, store->outer_roots[i]))
            return store->outer_roots[i];
    return NULL;
}

static bool add_root(struct store *store, char *uri, struct error *err)
{
    for (size_t size = strlen(uri); size > 1 && strchr("/ ", uri[size - 1]);)
        uri[--size] = '\0';
    const char *path = path_of(uri);
    if (!*path && strstr(uri, "://")) {
        error_format(err, ERROR_UNSUPPORTED, "this version cannot reach \"%s\"", uri);
        return error_hint(err, "Give a local folder.");
    }
    if (!stays_below(path)) {
        error_format(err, ERROR_INVALID, "\"%s\" is not the full path of a folder", uri);
        return error_hint(err, "Give one such as /srv/lake, with no \"..\" in it.");
    }
    TRY(check_folder(path, err));
    *ARRAY_PUSH(store->outer_roots, store->outer_count) = mem_strdup(path);
    return true;
}

bool store_add_roots(struct store *store, const char *list, const char *barred, struct error *err)
{
    store->barred = barred ? mem_strdup(barred) : NULL;
    char *copy = mem_strdup(list);
    bool ok = true;
    for (char *rest = copy, *uri; ok && (uri = strsep(&rest, ","));) {
        uri += strspn(uri, " ");
        ok = !*uri || add_root(store, uri, err);
    }
    free(copy);
    return ok;
}

bool store_is_outer(const struct store *store, const char *uri)
{
    const char *path = path_of(uri);
    struct error ignored;
    return !is_own(store, path) && root_of(store, path) && check_folder(path, &ignored);
}

char *store_own_uri(const struct store *store, const char *uri)
{
    return is_own(store, path_of(uri)) ? mem_printf(SCHEME "%s", path_of(uri)) : NULL;
}

bool store_is_under(const struct store *store, const char *uri, const char *folder)
{
    const char *above = path_of(folder);
    return root_of(store, above) && is_below(path_of(uri), above);
}

bool store_local_path(const struct store *store, const char *uri, const char **out,
                      struct error *err)
{
    if (!root_of(store, path_of(uri))) {
        error_format(err, ERROR_FORBIDDEN, "\"%s\" is outside the store at \"%s\"", uri,
                     store->root);
        return error_hint(err, "To use files elsewhere, list their folder in the node setting "
                               "storage.roots. If the data folder was moved, move it back.");
    }
    *out = path_of(uri);
    return true;
}

static bool check_writable(const struct store *store, struct error *err)
{
    return store->staging || error_set(err, ERROR_FORBIDDEN, "this process only reads the store");
}

bool store_get(struct store *store, const char *uri, size_t size_max, struct buffer *out,
               struct error *err)
{
    const char *path = NULL;
    TRY(store_local_path(store, uri, &path, err));
    return io_read_file(store->io, path, size_max, out, err);
}

bool store_size(struct store *store, const char *uri, uint64_t *out, struct error *err)
{
    const char *path = NULL;
    struct io_file *file = NULL;
    TRY(store_local_path(store, uri, &path, err) &&
        store->io->open(store->io, path, 0, &file, err));
    bool ok = store->io->size(store->io, file, out, err);
    store->io->close(store->io, file);
    return ok;
}

bool store_changed_ms(struct store *store, const char *uri, int64_t *out, struct error *err)
{
    const char *path = NULL;
    return store_local_path(store, uri, &path, err) &&
           store->io->changed_ms(store->io, path, out, err);
}

bool store_put(struct store *store, const char *uri, struct bytes data,
               enum store_durability durability, struct error *err)
{
    struct upload *upload = upload_new(store);
    bool ok =
        upload_append(upload, data, err) && store_publish(store, &upload, &uri, 1, durability, err);
    upload_free(upload);
    return ok;
}

bool store_list(struct store *store, const char *uri, io_visit *visit, void *context,
                struct error *err)
{
    const char *path = NULL;
    TRY(store_local_path(store, uri, &path, err));
    return store->io->list(store->io, path, visit, context, err) || err->code == ERROR_NOT_FOUND;
}

bool store_delete(struct store *store, const char *uri, struct error *err)
{
    const char *path = NULL;
    TRY(check_writable(store, err) && store_local_path(store, uri, &path, err));
    return !is_own(store, path) || store->io->remove(store->io, path, err) ||
           err->code == ERROR_NOT_FOUND;
}

bool store_delete_under(struct store *store, const char *uri, struct error *err)
{
    const char *path = NULL;
    TRY(check_writable(store, err) && store_local_path(store, uri, &path, err));
    if (!is_own(store, path))
        return error_set(err, ERROR_FORBIDDEN, "\"%s\" is not tarn's to delete", uri);
    TRY(io_remove_tree(store->io, path, err));
    return io_sync_parent(store->io, path, err) || err->code == ERROR_NOT_FOUND;
}

struct upload *upload_new(struct store *store)
{
    struct upload *upload = mem_zalloc(1, sizeof *upload);
    upload->store = store;
    if (store->staging)
        upload->path = mem_printf("%s/%" PRIuFAST64, store->staging,
                                  atomic_fetch_add(&store->upload_count, 1));
    return upload;
}

static bool open_for_writing(struct upload *upload, unsigned flags, struct io_file **out,
                             struct error *err)
{
    struct io *io = upload->store->io;
    TRY(check_writable(upload->store, err));
    /* Only the first call creates: a file that has vanished must not come back with a hole. */
    flags |= upload->is_staged ? IO_WRITE : IO_WRITE | IO_CREATE;
    upload->is_staged = true;
    return io->open(io, upload->path, flags, out, err);
}

static bool append_cached(struct upload *upload, struct bytes data, struct error *err)
{
    struct io *io = upload->store->io;
    struct io_file *file = NULL;
    if (data.size == 0)
        return true;
    TRY(open_for_writing(upload, 0, &file, err));
    bool ok = io->write(io, file, upload->size, data, err);
    io->close(io, file);
    upload->size += data.size;
    return ok;
}

/* The upload and `data` are both whole blocks. */
static bool append_direct(struct upload *upload, struct bytes data, struct error *err)
{
    alignas(IO_BLOCK_BYTES) uint8_t chunk[DIRECT_CHUNK_BYTES];
    struct io *io = upload->store->io;
    struct io_file *file = NULL;
    TRY(open_for_writing(upload, IO_DIRECT, &file, err));
    bool ok = true;
    for (size_t done = 0; ok && done < data.size; done += sizeof chunk) {
        size_t size = data.size - done < sizeof chunk ? data.size - done : sizeof chunk;
        memcpy(chunk, data.data + done, size);
        ok = io->write(io, file, upload->size + done, bytes_make(chunk, size), err);
    }
    io->close(io, file);
    upload->size += data.size;
    return ok;
}

bool upload_append(struct upload *upload, struct bytes data, struct error *err)
{
    if (upload->size < DIRECT_AFTER_BYTES || data.size < DIRECT_BYTES_MIN)
        return append_cached(upload, data, err);
    size_t head = -upload->size % IO_BLOCK_BYTES;
    size_t tail = (data.size - head) % IO_BLOCK_BYTES;
    TRY(append_cached(upload, bytes_make(data.data, head), err));
    TRY(append_direct(upload, bytes_make(data.data + head, data.size - head - tail), err));
    return append_cached(upload, bytes_make(data.data + data.size - tail, tail), err);
}

bool upload_read(struct upload *upload, uint64_t offset, void *out, size_t size, struct error *err)
{
    struct io *io = upload->store->io;
    struct io_file *file = NULL;
    if (size == 0)
        return true;
    TRY(check_writable(upload->store, err) && io->open(io, upload->path, IO_READ, &file, err));
    bool ok = io_read_exact(io, file, offset, out, size, err);
    io->close(io, file);
    return ok;
}

uint64_t upload_size(const struct upload *upload)
{
    return upload->size;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    struct error ignored; /* What stays behind goes when the store next opens. */
    if (upload->is_staged)
        upload->store->io->remove(upload->store->io, upload->path, &ignored);
    free(upload->path);
    free(upload);
}

/* Leaves the upload as a file, even an empty one, and as durable as asked. */
static bool seal(struct upload *upload, enum store_durability durability, struct error *err)
{
    struct io *io = upload->store->io;
    struct io_file *file = NULL;
    if (durability == STORE_VOLATILE && upload->is_staged)
        return true;
    TRY(open_for_writing(upload, 0, &file, err));
    bool ok = durability == STORE_VOLATILE || io->sync(io, file, err);
    io->close(io, file);
    return ok;
}

/* Unlike io_make_folders this syncs nothing: a publish does that once, at its end. */
static bool make_parents(const struct store *store, const char *path, struct error *err)
{
    char *folder = mem_strdup(path);
    char *slash = folder + strlen(root_of(store, path));
    bool ok = is_own(store, path) || io_make_folders(store->io, root_of(store, path), err);
    while (ok && (slash = strchr(slash + 1, '/'))) {
        *slash = '\0';
        ok = store->io->make_folder(store->io, folder, err) || err->code == ERROR_EXISTS;
        *slash = '/';
    }
    free(folder);
    return ok;
}

static bool copy_upload(struct upload *upload, const char *path, struct error *err)
{
    struct io *io = upload->store->io;
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &file, err));
    uint8_t *chunk = mem_alloc(DIRECT_CHUNK_BYTES);
    bool ok = true;
    for (uint64_t at = 0; ok && at < upload->size; at += DIRECT_CHUNK_BYTES) {
        size_t size =
            upload->size - at < DIRECT_CHUNK_BYTES ? upload->size - at : DIRECT_CHUNK_BYTES;
        ok = upload_read(upload, at, chunk, size, err) &&
             io->write(io, file, at, bytes_make(chunk, size), err);
    }
    ok = ok && io->sync(io, file, err);
    io->close(io, file);
    free(chunk);
    return ok;
}

/* An outer root may be on another file system, which no rename reaches. */
static bool copy_into_place(struct upload *upload, const char *path, struct error *err)
{
    struct io *io = upload->store->io;
    uint64_t salt = 0;
    io->random(io, &salt, sizeof salt);
    char *draft =
        mem_printf("%.*s/.tarn-%016" PRIx64, (int)(strrchr(path, '/') - path), path, salt);
    bool ok = copy_upload(upload, draft, err) && io->rename(io, draft, path, err);
    struct error ignored;
    if (!ok)
        io->remove(io, draft, &ignored);
    free(draft);
    return ok;
}

static bool move_into_place(struct upload *upload, const char *path, struct error *err)
{
    struct io *io = upload->store->io;
    bool moved = io->rename(io, upload->path, path, err);
    if (!moved && err->code == ERROR_NOT_FOUND) {
        TRY(make_parents(upload->store, path, err));
        moved = io->rename(io, upload->path, path, err);
    }
    upload->is_staged = !moved;
    return moved || (!is_own(upload->store, path) && copy_into_place(upload, path, err));
}

/* Syncs every folder from each object's up to the root, since one that was already there may have
 * been made by a publish that was volatile, failed or is still running. */
static bool sync_folders(struct store *store, const char *const *uris, size_t count,
                         struct error *err)
{
    struct map folders = {0};
    for (size_t i = 0; i < count; i++) {
        const char *path = path_of(uris[i]);
        for (const char *at = path + strlen(root_of(store, path)); at; at = strchr(at + 1, '/'))
            map_put(&folders, bytes_make(path, (size_t)(at - path)), store);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < folders.count; i++) {
        const char *path = (const char *)folders.entries[i].key.data;
        ok = store->io->sync_folder(store->io, path, err);
    }
    map_free(&folders, NULL);
    return ok;
}

bool store_publish(struct store *store, struct upload *const *uploads, const char *const *uris,
                   size_t count, enum store_durability durability, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *path = NULL;
        assert(uploads[i]->store == store);
        TRY(store_local_path(store, uris[i], &path, err));
        TRY(seal(uploads[i], durability, err));
    }
    for (size_t i = 0; i < count; i++)
        TRY(move_into_place(uploads[i], path_of(uris[i]), err));
    return durability == STORE_VOLATILE || sync_folders(store, uris, count, err);
}
