/* Objects as files. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "storage/internal.h"

enum { COPY_CHUNK_BYTES = 256 << 10 };

bool local_size(struct io *io, const char *path, uint64_t *out, struct error *err)
{
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_READ, &file, err));
    bool ok = io->size(io, file, out, err);
    io->close(io, file);
    return ok;
}

bool local_read(struct io *io, const char *path, const struct store_range *range, struct error *err)
{
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_READ, &file, err));
    bool ok = io_read_exact(io, file, range->offset, range->out, range->size, err);
    io->close(io, file);
    return ok || error_wrap(err, "file \"%s\"", path);
}

struct children {
    const char *parent;
    struct child {
        char *uri;
        bool is_folder;
    } * items;
    size_t count;
};

static void note_child(void *context, const char *name, bool is_folder)
{
    struct children *children = context;
    char *uri = mem_printf("%s/%s", children->parent, name);
    *ARRAY_PUSH(children->items, children->count) = (struct child){uri, is_folder};
}

static bool visit_file(struct io *io, const char *uri, store_visit *visit, void *context,
                       struct error *err)
{
    struct store_entry entry = {.uri = uri};
    if (!io->changed_ms(io, store_name(uri), &entry.changed_ms, err) ||
        !local_size(io, store_name(uri), &entry.size, err))
        return err->code == ERROR_NOT_FOUND; /* a link, or deleted meanwhile */
    visit(context, &entry);
    return true;
}

bool local_walk(struct io *io, const char *uri, store_visit *visit, void *context,
                struct error *err)
{
    struct children children = {.parent = uri};
    bool ok =
        io->list(io, store_name(uri), note_child, &children, err) || err->code == ERROR_NOT_FOUND;
    for (size_t i = 0; i < children.count; i++) {
        const struct child *child = &children.items[i];
        ok =
            ok && (child->is_folder ? local_walk : visit_file)(io, child->uri, visit, context, err);
        free(child->uri);
    }
    free(children.items);
    return ok;
}

/* Unlike io_make_folders this syncs nothing: a publish does that once, at its end. */
static bool make_parents(const struct store *store, const char *path, struct error *err)
{
    char *folder = mem_strdup(path);
    char *slash = folder + strlen(roots_find(store, path));
    bool ok = roots_is_own(store, path) || io_make_folders(store->io, roots_find(store, path), err);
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
    uint8_t *chunk = mem_alloc(COPY_CHUNK_BYTES);
    bool ok = true;
    for (uint64_t at = 0; ok && at < upload->size; at += COPY_CHUNK_BYTES) {
        size_t size = upload->size - at < COPY_CHUNK_BYTES ? upload->size - at : COPY_CHUNK_BYTES;
        ok = upload_read(upload, at, chunk, size, err) &&
             io->write(io, file, at, bytes_make(chunk, size), err);
    }
    ok = ok && io->sync(io, file, err);
    io->close(io, file);
    free(chunk);
    return ok;
}

/* A root outside the data folder may be on another file system, which no rename reaches. */
static bool copy_into_place(struct upload *upload, const char *path, struct error *err)
{
    struct io *io = upload->store->io;
    uint64_t salt = 0;
    io->random(io, &salt, sizeof salt);
    char *draft =
        mem_printf("%.*s/.tarn-%016" PRIx64, (int)(strrchr(path, '/') - path), path, salt);
    bool ok = make_parents(upload->store, path, err) && copy_upload(upload, draft, err) &&
              io->rename(io, draft, path, err);
    struct error ignored;
    if (!ok)
        io->remove(io, draft, &ignored);
    free(draft);
    return ok;
}

bool local_place(struct upload *upload, const char *path, struct error *err)
{
    struct io *io = upload->store->io;
    bool moved = io->rename(io, upload->path, path, err);
    if (!moved && err->code == ERROR_NOT_FOUND) {
        TRY(make_parents(upload->store, path, err));
        moved = io->rename(io, upload->path, path, err);
    }
    upload->is_staged = !moved;
    bool is_far = upload->store->is_apart || !roots_is_own(upload->store, path);
    return moved || (is_far && copy_into_place(upload, path, err));
}

struct folders {
    struct io *io;
    struct map paths;
};

static bool sync_folder(void *context, size_t index, struct error *err)
{
    const struct folders *folders = context;
    return folders->io->sync_folder(folders->io,
                                    (const char *)folders->paths.entries[index].key.data, err);
}

/* Syncs every folder from each object's up to the root, since one that was already there may have
 * been made by a publish that was volatile, failed or is still running. */
bool local_sync(struct store *store, const char *const *uris, size_t count, struct error *err)
{
    struct folders folders = {.io = store->io};
    for (size_t i = 0; i < count; i++) {
        const char *path = store_name(uris[i]);
        if (name_is_remote(path))
            continue;
        for (const char *at = path + strlen(roots_find(store, path)); at; at = strchr(at + 1, '/'))
            map_put(&folders.paths, bytes_make(path, (size_t)(at - path)), store);
    }
    bool ok = syncs_run(store->io, folders.paths.count, sync_folder, &folders, err);
    map_free(&folders.paths, NULL);
    return ok;
}
