#include "base/io.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"

bool io_read_exact(struct io *io, struct io_file *file, uint64_t offset, void *out, size_t size,
                   struct error *err)
{
    size_t got = 0;
    TRY(io->read(io, file, offset, out, size, &got, err));
    if (got < size)
        return error_set(err, ERROR_CORRUPT, "a file ends at byte %" PRIu64 ", %zu bytes early",
                         offset + got, size - got);
    return true;
}

static bool read_open_file(struct io *io, struct io_file *file, size_t size_max, struct buffer *out,
                           struct error *err)
{
    uint64_t size = 0;
    TRY(io->size(io, file, &size, err));
    if (size > size_max)
        return error_set(err, ERROR_LIMIT, "it has %" PRIu64 " bytes, and the limit is %zu", size,
                         size_max);
    TRY(io_read_exact(io, file, 0, buffer_reserve(out, size), size, err));
    out->size += size;
    return true;
}

bool io_read_file(struct io *io, const char *path, size_t size_max, struct buffer *out,
                  struct error *err)
{
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_READ, &file, err));
    bool ok = read_open_file(io, file, size_max, out, err);
    io->close(io, file);
    return ok || error_wrap(err, "file \"%s\"", path);
}

static char *parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? mem_copy(path, slash == path ? 1 : (size_t)(slash - path)) : mem_strdup(".");
}

bool io_sync_parent(struct io *io, const char *path, struct error *err)
{
    char *parent = parent_of(path);
    bool ok = io->sync_folder(io, parent, err);
    free(parent);
    return ok;
}

bool io_make_folders(struct io *io, const char *path, struct error *err)
{
    char *parent = parent_of(path);
    int64_t changed_ms = 0;
    /* Whoever made an existing folder may have crashed before syncing its name. So that is done
     * again, both for this one and before anything is made in it. */
    bool is_top = strcmp(parent, "/") == 0 || strcmp(parent, ".") == 0;
    bool ok = (is_top || io->changed_ms(io, path, &changed_ms, err) ||
               io_make_folders(io, parent, err)) &&
              (io->make_folder(io, path, err) || err->code == ERROR_EXISTS) &&
              io->sync_folder(io, parent, err);
    free(parent);
    return ok;
}

struct removal {
    const char *parent;
    struct removal_entry {
        char *path;
        bool is_folder;
    } * entries;
    size_t count;
};

static void note_entry(void *context, const char *name, bool is_folder)
{
    struct removal *removal = context;
    char *path = mem_printf("%s/%s", removal->parent, name);
    *ARRAY_PUSH(removal->entries, removal->count) = (struct removal_entry){path, is_folder};
}

bool io_remove_tree(struct io *io, const char *path, struct error *err)
{
    struct removal removal = {.parent = path};
    bool ok = io->list(io, path, note_entry, &removal, err);
    for (size_t i = 0; i < removal.count; i++) {
        const struct removal_entry *entry = &removal.entries[i];
        if (ok && entry->is_folder)
            ok = io_remove_tree(io, entry->path, err);
        else if (ok)
            ok = io->remove(io, entry->path, err) || err->code == ERROR_NOT_FOUND;
        free(entry->path);
    }
    free(removal.entries);
    return (ok && io->remove(io, path, err)) || err->code == ERROR_NOT_FOUND;
}

void io_uuid(struct io *io, uint8_t out[UUID_BYTES])
{
    io->random(io, out, UUID_BYTES);
    out[6] = (out[6] & 0x0f) | 0x40;
    out[8] = (out[8] & 0x3f) | 0x80;
}

void uuid_format(const uint8_t uuid[UUID_BYTES], char out[UUID_TEXT_BYTES])
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < UUID_BYTES; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        *out++ = digits[uuid[i] >> 4];
        *out++ = digits[uuid[i] & 15];
    }
    *out = '\0';
}
