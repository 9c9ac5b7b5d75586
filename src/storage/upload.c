/* Objects in the making, as files in the staging folder. */
#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>

#include "base/memory.h"
#include "storage/internal.h"
#include "storage/overwrite.h"

enum {
    /* Filling fresh pages of the page cache costs far more CPU than a direct write. Small files,
     * such as live tails, are read again at once, so they do go through the cache. */
    DIRECT_AFTER_BYTES = 1 << 20,
    DIRECT_BYTES_MIN = 32 << 10,
    DIRECT_CHUNK_BYTES = 256 << 10,
};

bool upload_check_writable(const struct store *store, struct error *err)
{
    return store->staging || error_set(err, ERROR_FORBIDDEN, "this process only reads the store");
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
    TRY(upload_check_writable(upload->store, err));
    /* Only the first call creates: a file that has vanished must not come back with a hole. */
    flags |= upload->is_staged ? IO_WRITE : IO_WRITE | IO_CREATE;
    upload->is_staged = true;
    return io->open(io, upload->path, flags, out, err);
}

bool upload_overwrite(struct upload *upload, uint64_t offset, struct bytes data, struct error *err)
{
    struct io *io = upload->store->io;
    struct io_file *file = NULL;
    TRY(open_for_writing(upload, 0, &file, err));
    bool ok = io->write(io, file, offset, data, err);
    io->close(io, file);
    return ok;
}

static bool append_cached(struct upload *upload, struct bytes data, struct error *err)
{
    bool ok = data.size == 0 || upload_overwrite(upload, upload->size, data, err);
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
    TRY(upload_check_writable(upload->store, err) &&
        io->open(io, upload->path, IO_READ, &file, err));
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

bool upload_seal(struct upload *upload, enum store_durability durability, struct error *err)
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
