#include "jobs/cdc/mysql/spool.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/memory.h"

enum { ENTRY_HEADER_BYTES = 5 }; /* the type, and the size of the body */

static bool open_file(struct spool *spool, const char *folder, struct error *err)
{
    struct io *io = io_system();
    uint8_t uuid[UUID_BYTES];
    char name[UUID_TEXT_BYTES];
    io_uuid(io, uuid);
    uuid_format(uuid, name);
    char *path = mem_printf("%s/%s", folder, name);
    bool ok = io_make_folders(io, folder, err) &&
              io->open(io, path, IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &spool->file, err) &&
              io->remove(io, path, err);
    free(path);
    return ok;
}

static bool write_out(struct spool *spool, const char *folder, struct bytes data, struct error *err)
{
    struct io *io = io_system();
    if ((!spool->file && !open_file(spool, folder, err)) ||
        !io->write(io, spool->file, spool->file_size, data, err))
        return error_wrap(err, "cannot hold a large transaction on disk");
    spool->file_size += data.size;
    return true;
}

bool spool_add(struct spool *spool, const char *folder, const struct binlog_event *event,
               struct error *err)
{
    uint8_t *header = buffer_extend(&spool->memory, ENTRY_HEADER_BYTES);
    header[0] = event->type;
    store_le32(header + 1, (uint32_t)event->body.size);
    if (spool->memory.size + event->body.size <= SPOOL_MEMORY_BYTES) {
        buffer_append(&spool->memory, event->body.data, event->body.size);
        return true;
    }
    TRY(write_out(spool, folder, buffer_bytes(&spool->memory), err));
    spool->memory.size = 0;
    return write_out(spool, folder, event->body, err);
}

bool spool_spill(struct spool *spool, const char *folder, struct error *err)
{
    if (spool->memory.size > 0)
        TRY(write_out(spool, folder, buffer_bytes(&spool->memory), err));
    buffer_free(&spool->memory);
    return true;
}

void spool_cut(struct spool *spool, uint64_t size)
{
    if (size > spool_size(spool))
        return;
    if (size < spool->file_size)
        spool->file_size = size;
    spool->memory.size = size - spool->file_size;
}

/* Brings at least `size` unread bytes into memory, if there are so many. */
static bool fill(struct spool *spool, size_t size, struct error *err)
{
    struct buffer *memory = &spool->memory;
    size_t unread = memory->size - spool->memory_read;
    uint64_t left = spool->file_size - spool->file_read;
    if (unread >= size || left == 0)
        return true;
    if (unread > 0)
        memmove(memory->data, memory->data + spool->memory_read, unread);
    memory->size = unread;
    spool->memory_read = 0;
    size_t more = (size > SPOOL_MEMORY_BYTES / 4 ? size : SPOOL_MEMORY_BYTES / 4) - unread;
    more = more < left ? more : left;
    TRY(io_read_exact(io_system(), spool->file, spool->file_read, buffer_extend(memory, more), more,
                      err));
    spool->file_read += more;
    return true;
}

bool spool_read(struct spool *spool, struct binlog_event *out, struct error *err)
{
    if (!spool->is_being_read && spool->file)
        TRY(spool_spill(spool, NULL, err));
    spool->is_being_read = true;
    *out = (struct binlog_event){0};
    TRY(fill(spool, ENTRY_HEADER_BYTES, err));
    if (spool->memory_read == spool->memory.size)
        return true;
    size_t size = load_le32(spool->memory.data + spool->memory_read + 1);
    TRY(fill(spool, ENTRY_HEADER_BYTES + size, err));
    const uint8_t *entry = spool->memory.data + spool->memory_read;
    out->type = entry[0];
    out->body = bytes_make(entry + ENTRY_HEADER_BYTES, size);
    spool->memory_read += ENTRY_HEADER_BYTES + size;
    return true;
}

void spool_clear(struct spool *spool)
{
    if (spool->file) {
        io_system()->close(io_system(), spool->file);
        buffer_free(&spool->memory);
    }
    spool->memory.size = 0;
    *spool = (struct spool){.memory = spool->memory};
}

void spool_free(struct spool *spool)
{
    spool_clear(spool);
    buffer_free(&spool->memory);
}
