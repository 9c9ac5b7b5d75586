#include "storage/source.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/checksum.h"
#include "storage/internal.h"

enum { RANGE_BYTES = 1 << 20 };

bool source_stat(struct source *source, const char *name, struct s3_stat *out, struct error *err)
{
    struct buffer none = {0};
    bool ok = source->read(source, name, 0, 0, &none, out, err);
    buffer_free(&none);
    return ok;
}

bool source_read_exact(struct source *source, const char *name, uint64_t offset, uint64_t size,
                       struct buffer *out, struct error *err)
{
    for (uint64_t done = 0; done < size; done += SOURCE_PIECE_BYTES) {
        struct s3_stat stat;
        size_t wanted = MIN(size - done, SOURCE_PIECE_BYTES);
        size_t before = out->size;
        TRY(source->read(source, name, offset + done, wanted, out, &stat, err));
        if (out->size - before != wanted)
            return error_set(err, ERROR_CORRUPT, "it ends after %" PRIu64 " bytes, too soon",
                             stat.size);
    }
    return true;
}

bool source_get(struct source *source, const char *name, size_t size_max, struct buffer *out,
                struct error *err)
{
    struct s3_stat stat;
    size_t before = out->size;
    TRY(source->read(source, name, 0, MIN(size_max, SOURCE_PIECE_BYTES), out, &stat, err));
    if (stat.size > size_max)
        return error_set(err, ERROR_LIMIT, "\"%s\" has more than %zu bytes", name, size_max);
    size_t got = out->size - before;
    return got >= stat.size || source_read_exact(source, name, got, stat.size - got, out, err);
}

bool source_checksum(struct source *source, const char *name, uint64_t size, uint32_t *out,
                     struct error *err)
{
    if (source->checksum)
        return source->checksum(source, name, size, out, err);
    struct buffer piece = {0};
    bool ok = true;
    *out = 0;
    for (uint64_t done = 0; ok && done < size; done += SOURCE_PIECE_BYTES) {
        piece.size = 0;
        ok = source_read_exact(source, name, done, MIN(size - done, SOURCE_PIECE_BYTES), &piece,
                               err);
        *out = checksum_crc32c(*out, buffer_bytes(&piece));
    }
    buffer_free(&piece);
    return ok;
}

static size_t clip(uint64_t offset, size_t size, const struct s3_stat *stat)
{
    return offset < stat->size ? MIN(size, stat->size - offset) : 0;
}

/* The size and the bytes are of one file, even if its name is given to another meanwhile. */
static bool read_local(struct io *io, const char *path, uint64_t offset, size_t size,
                       struct buffer *out, struct s3_stat *stat, struct error *err)
{
    struct io_file *file = NULL;
    size_t got = 0;
    TRY(io->changed_ms(io, path, &stat->changed_ms, err) &&
        io->open(io, path, IO_READ, &file, err));
    bool ok = io->size(io, file, &stat->size, err);
    size = ok ? clip(offset, size, stat) : 0;
    ok =
        ok && (size == 0 || io->read(io, file, offset, buffer_reserve(out, size), size, &got, err));
    out->size += got;
    io->close(io, file);
    return ok;
}

static bool check_reach(const struct direct_source *direct, const char *name, struct error *err)
{
    if (direct->s3)
        return true;
    error_set(err, ERROR_FORBIDDEN, "this process cannot reach \"s3://%s\"", name);
    return error_hint(err, "List its prefix in the node setting storage.roots.");
}

static bool read_direct(struct source *source, const char *name, uint64_t offset, size_t size,
                        struct buffer *out, struct s3_stat *stat, struct error *err)
{
    struct direct_source *direct = CONTAINER_OF(source, struct direct_source, source);
    if (!name_is_remote(name))
        return read_local(direct->io, name, offset, size, out, stat, err);
    TRY(check_reach(direct, name, err) && direct->s3->stat(direct->s3, name, stat, err));
    size = clip(offset, size, stat);
    struct s3_range ranges[SOURCE_PIECE_BYTES / RANGE_BYTES];
    size_t count = 0;
    uint8_t *memory = buffer_reserve(out, size);
    for (size_t at = 0; at < size; at += RANGE_BYTES)
        ranges[count++] =
            (struct s3_range){name, offset + at, MIN(size - at, RANGE_BYTES), memory + at};
    TRY(count == 0 || direct->s3->read(direct->s3, ranges, count, err));
    out->size += size;
    return true;
}

struct listing {
    size_t folder_size;
    source_visit *visit;
    void *context;
};

static void pass_file(void *context, const struct store_entry *entry)
{
    const struct listing *listing = context;
    listing->visit(listing->context, entry->uri + listing->folder_size + 1);
}

static void pass_object(void *context, const char *rest, const struct s3_stat *stat)
{
    (void)stat;
    const struct listing *listing = context;
    if (*rest && rest[strlen(rest) - 1] != '/')
        listing->visit(listing->context, rest);
}

static bool list_direct(struct source *source, const char *folder, source_visit *visit,
                        void *context, struct error *err)
{
    struct direct_source *direct = CONTAINER_OF(source, struct direct_source, source);
    struct listing listing = {strlen(folder), visit, context};
    if (!name_is_remote(folder))
        return local_walk(direct->io, folder, pass_file, &listing, err);
    return check_reach(direct, folder, err) &&
           direct->s3->list(direct->s3, folder, true, pass_object, &listing, err);
}

struct direct_source direct_source_make(struct io *io, struct s3 *s3)
{
    return (struct direct_source){{.read = read_direct, .list = list_direct}, io, s3};
}
