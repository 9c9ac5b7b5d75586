#include "index/part.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

struct part *part_new(struct home *home)
{
    struct part *part = mem_alloc(sizeof *part);
    *part = (struct part){.home = home, .id = home->next_id++, .holders = 1, .state = PART_INLINE};
    return part;
}

struct part *part_stored(struct home *home, uint64_t id, uint64_t size, const uint8_t *contents)
{
    struct part *part = part_new(home);
    part->id = id;
    part->size = size;
    if (contents)
        part->contents = (uint8_t *)mem_copy(contents, size);
    else
        part->state = PART_SYNCED;
    home->disk_bytes += size;
    return part;
}

struct part *part_hold(struct part *part)
{
    part->holders++;
    return part;
}

void part_name(uint64_t id, char out[PART_NAME_BYTES])
{
    (void)snprintf(out, PART_NAME_BYTES, "%016" PRIx64, id);
}

static char *path_of(const struct part *part)
{
    char name[PART_NAME_BYTES];
    part_name(part->id, name);
    return mem_printf("%s/%s", part->home->folder, name);
}

bool part_damaged(const struct part *part, struct error *err)
{
    char *path = path_of(part);
    error_format(err, ERROR_CORRUPT, "index file \"%s\" is damaged or missing", path);
    free(path);
    return false;
}

static void close_files(struct part *part)
{
    for (size_t route = 0; route < PART_ROUTE_COUNT; route++) {
        if (part->files[route])
            part->home->io->close(part->home->io, part->files[route]);
        part->files[route] = NULL;
    }
}

void part_release(struct part *part)
{
    if (!part || --part->holders > 0)
        return;
    struct home *home = part->home;
    close_files(part);
    if (part->state != PART_INLINE && !home->keeps_files) {
        struct error ignored; /* The next index_open removes what this cannot. */
        char *path = path_of(part);
        (void)home->io->remove(home->io, path, &ignored);
        free(path);
    }
    home->disk_bytes -= part->size;
    free(part->contents);
    free(part);
}

static bool open_file(struct part *part, enum part_route route, struct error *err)
{
    if (LIKELY(part->files[route] != NULL))
        return true;
    struct io *io = part->home->io;
    unsigned flags = (route == PART_DIRECT ? IO_DIRECT : 0) |
                     (part->state == PART_UNSYNCED ? IO_WRITE : 0) |
                     (part->size == 0 ? IO_CREATE | IO_EXCLUSIVE : 0);
    char *path = path_of(part);
    bool ok = io->open(io, path, flags, &part->files[route], err);
    free(path);
    return ok || (err->code == ERROR_NOT_FOUND && part_damaged(part, err));
}

bool part_append(struct part *part, enum part_route route, uint8_t *data, size_t size, bool is_last,
                 struct error *err)
{
    struct io *io = part->home->io;
    size_t stored = size;
    if (part->size == 0 && is_last && size <= PART_INLINE_BYTES_MAX) {
        part->contents = (uint8_t *)mem_copy(data, size);
    } else {
        stored = round_to_blocks(size);
        memset(data + size, 0, stored - size);
        part->state = PART_UNSYNCED;
        TRY(open_file(part, route, err));
        TRY(io->write(io, part->files[route], part->size, bytes_make(data, stored), err));
    }
    part->size += stored;
    part->home->disk_bytes += stored;
    return true;
}

bool part_sync(struct part *part, struct error *err)
{
    if (part->state == PART_LOST)
        return error_set(err, ERROR_IO, "an earlier sync in \"%s\" failed", part->home->folder);
    if (part->state != PART_UNSYNCED)
        return true;
    struct io *io = part->home->io;
    struct io_file *file = part->files[part->files[PART_CACHED] ? PART_CACHED : PART_DIRECT];
    part->state = io->sync(io, file, err) ? PART_SYNCED : PART_LOST;
    return part->state == PART_SYNCED;
}

void part_rest(struct part *part)
{
    /* Only a descriptor that stays open is sure to hear of a failed write-back. */
    if (part->state == PART_SYNCED)
        close_files(part);
}

bool part_check(struct part *part, struct error *err)
{
    if (part->state == PART_INLINE)
        return true;
    struct io *io = part->home->io;
    uint64_t size = 0;
    TRY(open_file(part, PART_CACHED, err) && io->size(io, part->files[PART_CACHED], &size, err));
    part_rest(part);
    return size == part->size || part_damaged(part, err);
}

bool part_read(struct part *part, enum part_route route, uint64_t offset, void *out, size_t size,
               struct error *err)
{
    if (offset > part->size || size > part->size - offset)
        return part_damaged(part, err);
    if (part->state == PART_INLINE) {
        memcpy(out, part->contents + offset, size);
        return true;
    }
    return open_file(part, route, err) &&
           io_read_exact(part->home->io, part->files[route], offset, out, size, err);
}

bool part_try_read(struct part *part, uint64_t offset, void *out, size_t size)
{
    struct io *io = part->home->io;
    struct error ignored; /* The read that follows reports it. */
    if (part->state == PART_INLINE)
        return part_read(part, PART_CACHED, offset, out, size, &ignored);
    return open_file(part, PART_CACHED, &ignored) &&
           io->try_read(io, part->files[PART_CACHED], offset, out, size);
}
