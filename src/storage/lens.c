#include "storage/lens.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/memory.h"

enum { WINDOW_BYTES = 256 << 10 }; /* a source may take a round trip for each read */

struct lens_file {
    char *name;
    uint64_t size;
    uint64_t window_at;
    struct buffer window;
};

static struct source *source_of(struct io *io)
{
    return CONTAINER_OF(io, struct lens, io)->source;
}

static struct source *source_of_s3(struct s3 *s3)
{
    return CONTAINER_OF(s3, struct lens, s3)->source;
}

static bool move_window(struct source *source, struct lens_file *file, uint64_t offset, size_t size,
                        struct error *err)
{
    struct s3_stat stat;
    file->window_at = offset;
    file->window.size = 0;
    TRY(source->read(source, file->name, offset, MIN(MAX(size, WINDOW_BYTES), SOURCE_PIECE_BYTES),
                     &file->window, &stat, err));
    file->size = stat.size;
    return true;
}

static void close_file(struct io *io, struct io_file *handle)
{
    (void)io;
    struct lens_file *file = (struct lens_file *)handle;
    buffer_free(&file->window);
    free(file->name);
    free(file);
}

static bool open_file(struct io *io, const char *path, unsigned flags, struct io_file **out,
                      struct error *err)
{
    if (flags & IO_WRITE)
        return error_set(err, ERROR_FORBIDDEN, "\"%s\" can only be read", path);
    struct lens_file *file = mem_zalloc(1, sizeof *file);
    file->name = mem_strdup(path);
    if (!move_window(source_of(io), file, 0, 0, err)) {
        close_file(io, (struct io_file *)file);
        return false;
    }
    *out = (struct io_file *)file;
    return true;
}

static bool read_file(struct io *io, struct io_file *handle, uint64_t offset, void *out,
                      size_t size, size_t *got, struct error *err)
{
    struct lens_file *file = (struct lens_file *)handle;
    for (*got = 0; *got < size && offset + *got < file->size;) {
        uint64_t at = offset + *got;
        if (at < file->window_at || at >= file->window_at + file->window.size)
            TRY(move_window(source_of(io), file, at, size - *got, err));
        size_t count = MIN(size - *got, file->window_at + file->window.size - at);
        if (count == 0)
            break;
        memcpy((uint8_t *)out + *got, file->window.data + (at - file->window_at), count);
        *got += count;
    }
    return true;
}

static bool size_file(struct io *io, struct io_file *handle, uint64_t *out, struct error *err)
{
    (void)io;
    (void)err;
    *out = ((struct lens_file *)handle)->size;
    return true;
}

static bool changed_ms(struct io *io, const char *path, int64_t *out, struct error *err)
{
    struct s3_stat stat;
    TRY(source_stat(source_of(io), path, &stat, err));
    *out = stat.changed_ms;
    return true;
}

static void note_name(void *names, const char *rest)
{
    map_put(names, bytes_of(rest), names);
}

/* A folder keeps its slash. */
static void note_child(void *names, const char *rest)
{
    const char *slash = strchr(rest, '/');
    map_put(names, bytes_make(rest, slash ? (size_t)(slash + 1 - rest) : strlen(rest)), names);
}

static bool list_files(struct io *io, const char *path, io_visit *visit, void *context,
                       struct error *err)
{
    struct source *source = source_of(io);
    struct map names = {0};
    bool ok = source->list(source, path, note_child, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        struct bytes key = names.entries[i].key;
        bool is_folder = key.size > 0 && key.data[key.size - 1] == '/';
        char *name = mem_copy(key.data, key.size - is_folder);
        visit(context, name, is_folder);
        free(name);
    }
    map_free(&names, NULL);
    return ok;
}

static bool get_object(struct s3 *s3, const char *name, size_t size_max, struct buffer *out,
                       struct error *err)
{
    return source_get(source_of_s3(s3), name, size_max, out, err);
}

static bool read_objects(struct s3 *s3, const struct s3_range *ranges, size_t count,
                         struct error *err)
{
    struct buffer bytes = {0};
    bool ok = true;
    for (const struct s3_range *range = ranges; ok && range < ranges + count; range++) {
        bytes.size = 0;
        ok = source_read_exact(source_of_s3(s3), range->name, range->offset, range->size, &bytes,
                               err);
        if (ok && bytes.size > 0)
            memcpy(range->out, bytes.data, bytes.size);
    }
    buffer_free(&bytes);
    return ok;
}

static bool stat_object(struct s3 *s3, const char *name, struct s3_stat *out, struct error *err)
{
    return source_stat(source_of_s3(s3), name, out, err);
}

static bool list_objects(struct s3 *s3, const char *folder, bool is_deep, s3_visit *visit,
                         void *context, struct error *err)
{
    if (!is_deep)
        return error_set(err, ERROR_UNSUPPORTED, "\"%s\" can only be listed whole", folder);
    struct source *source = source_of_s3(s3);
    struct map names = {0};
    bool ok = source->list(source, folder, note_name, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *rest = (const char *)names.entries[i].key.data;
        char *name = mem_printf("%s/%s", folder, rest);
        struct s3_stat stat;
        if (source_stat(source, name, &stat, err))
            visit(context, rest, &stat);
        else
            ok = err->code == ERROR_NOT_FOUND;
        free(name);
    }
    map_free(&names, NULL);
    return ok;
}

bool lens_open(struct lens *lens, struct source *source, const char *root, const char *outer_roots,
               struct error *err)
{
    *lens = (struct lens){
        .io = {.open = open_file,
               .close = close_file,
               .read = read_file,
               .size = size_file,
               .list = list_files,
               .changed_ms = changed_ms,
               .steady_ms = io_system()->steady_ms},
        .s3 = {.get = get_object, .read = read_objects, .stat = stat_object, .list = list_objects},
        .source = source};
    struct store_options options = {.root = root, .s3 = &lens->s3};
    return store_open(&lens->io, &options, &lens->store, err) &&
           (!outer_roots || store_add_roots(lens->store, outer_roots, NULL, err));
}

void lens_close(struct lens *lens)
{
    store_close(lens->store);
    lens->store = NULL;
}
