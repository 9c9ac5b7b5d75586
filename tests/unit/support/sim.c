#include "support/sim.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "support/random.h"

enum { SECTOR_BYTES = 512, EXECUTOR_COUNT = 5 };

struct inode {
    bool is_folder;
    bool locked;
    bool is_named;       /* visibly, so that it takes room */
    unsigned references; /* from names and open files */
    uint64_t number;
    uint64_t crash_count; /* the machine's, when a name last took it through one */
    int64_t made_ms;
    struct buffer visible, durable;
    struct buffer dirty; /* a flag for each sector */
};

struct name {
    struct inode *visible, *durable;
    /* The numbers of the folders that hold those: one that is made again is another. */
    uint64_t visible_in, durable_in;
    const char *last;    /* the path's last part */
    struct name *parent; /* NULL for a root */
    struct name **children;
    size_t child_count;
};

struct io_file {
    struct inode *inode;
    unsigned flags;
};

struct sim_executor {
    struct executor executor;
    struct task_queue queue;
};

struct sim {
    struct io io;
    struct runtime runtime;
    struct sim_executor executors[EXECUTOR_COUNT];
    uint64_t seed;
    int64_t wall_ms, steady_ms;
    struct map names; /* by path */
    size_t open_count;
    uint64_t disk_bytes, used_bytes;
    uint64_t inode_count, crash_count;
    uint64_t call_count, failing_call;
    bool persistent, fired, powered_off;
};

static struct sim *sim_of(struct io *io)
{
    return CONTAINER_OF(io, struct sim, io);
}

static uint64_t roll(struct sim *sim, uint64_t sides)
{
    return test_random(&sim->seed) % sides;
}

/* Points `*slot` at `inode`, which may be NULL. */
static void set_inode(struct inode **slot, struct inode *inode)
{
    struct inode *old = *slot;
    if (inode)
        inode->references++;
    *slot = inode;
    if (!old || --old->references > 0)
        return;
    buffer_free(&old->visible);
    buffer_free(&old->durable);
    buffer_free(&old->dirty);
    free(old);
}

static struct inode *lookup(const struct sim *sim, struct bytes path)
{
    const struct name *name = map_get(&sim->names, path);
    return name ? name->visible : NULL;
}

static struct bytes parent_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? bytes_make(path, slash == path ? 1 : (size_t)(slash - path)) : bytes_of(".");
}

/* Its folder must have a name already. */
static struct name *name_of(struct sim *sim, const char *path)
{
    struct name *name = map_get(&sim->names, bytes_of(path));
    if (name)
        return name;
    name = mem_zalloc(1, sizeof *name);
    name->parent = map_get(&sim->names, parent_of(path));
    *ARRAY_PUSH(name->parent->children, name->parent->child_count) = name;
    map_put(&sim->names, bytes_of(path), name);
    const char *kept = (const char *)sim->names.entries[sim->names.count - 1].key.data;
    name->last = strchr(kept, '/') ? strrchr(kept, '/') + 1 : kept;
    return name;
}

static void set_visible(struct sim *sim, struct name *name, struct inode *inode)
{
    sim->used_bytes += inode ? inode->visible.size : 0;
    sim->used_bytes -= name->visible ? name->visible->visible.size : 0;
    if (name->visible)
        name->visible->is_named = false;
    set_inode(&name->visible, inode);
    if (!inode)
        return;
    inode->is_named = true;
    name->visible_in = name->parent->visible->number;
}

static bool enter(struct sim *sim, const char *what, struct error *err)
{
    sim->call_count++;
    bool due = sim->failing_call && (sim->call_count == sim->failing_call ||
                                     (sim->persistent && sim->call_count > sim->failing_call));
    sim->fired |= due;
    return !(due || sim->powered_off) || error_errno(err, EIO, "simulated failure to %s", what);
}

static bool need(const struct sim *sim, struct bytes path, struct error *err)
{
    return lookup(sim, path) || error_errno(err, ENOENT, "cannot find \"%.*s\"", (int)path.size,
                                            (const char *)path.data);
}

static bool create(struct sim *sim, const char *path, bool is_folder, struct error *err)
{
    if (lookup(sim, bytes_of(path)))
        return error_errno(err, EEXIST, "cannot make \"%s\"", path);
    TRY(need(sim, parent_of(path), err));
    struct inode *inode = mem_zalloc(1, sizeof *inode);
    inode->is_folder = is_folder;
    inode->made_ms = sim->wall_ms;
    inode->number = ++sim->inode_count;
    set_visible(sim, name_of(sim, path), inode);
    return true;
}

static void resize(struct buffer *buffer, size_t size)
{
    if (size > buffer->size) {
        size_t more = size - buffer->size;
        memset(buffer_extend(buffer, more), 0, more);
    }
    buffer->size = size;
}

static void set_size(struct sim *sim, struct inode *inode, size_t size)
{
    if (inode->is_named)
        sim->used_bytes += size - inode->visible.size;
    resize(&inode->visible, size);
}

static void mark_dirty(struct inode *inode, size_t from, size_t to)
{
    size_t end = (to + SECTOR_BYTES - 1) / SECTOR_BYTES;
    if (end > inode->dirty.size)
        resize(&inode->dirty, end);
    for (size_t sector = from / SECTOR_BYTES; from < to && sector < end; sector++)
        inode->dirty.data[sector] = 1;
}

/* Saves all dirty sectors that lie within `size`, or those that `coin` picks. */
static void save(struct inode *inode, size_t size, struct sim *coin)
{
    resize(&inode->durable, size);
    size_t limit = size < inode->visible.size ? size : inode->visible.size;
    for (size_t sector = 0; sector < inode->dirty.size; sector++) {
        size_t at = sector * SECTOR_BYTES;
        if (inode->dirty.data[sector] && at < limit && (!coin || roll(coin, 4) != 0))
            memcpy(inode->durable.data + at, inode->visible.data + at,
                   limit - at < SECTOR_BYTES ? limit - at : SECTOR_BYTES);
    }
    inode->dirty.size = 0;
}

static bool sim_open(struct io *io, const char *path, unsigned flags, struct io_file **out,
                     struct error *err)
{
    struct sim *sim = sim_of(io);
    TRY(enter(sim, "open", err));
    if (flags & IO_CREATE && (flags & IO_EXCLUSIVE || !lookup(sim, bytes_of(path))))
        TRY(create(sim, path, false, err));
    TRY(need(sim, bytes_of(path), err));
    struct inode *inode = lookup(sim, bytes_of(path));
    if (flags & IO_LOCK && inode->locked)
        return error_set(err, ERROR_CONFLICT, "another process holds \"%s\"", path);
    inode->locked |= (flags & IO_LOCK) != 0;
    *out = mem_zalloc(1, sizeof **out);
    (*out)->flags = flags;
    set_inode(&(*out)->inode, inode);
    sim->open_count++;
    return true;
}

static void sim_close(struct io *io, struct io_file *file)
{
    if (file->flags & IO_LOCK)
        file->inode->locked = false;
    set_inode(&file->inode, NULL);
    free(file);
    sim_of(io)->open_count--;
}

static void check_alignment(const struct io_file *file, uint64_t offset, const void *memory,
                            size_t size)
{
    assert(!(file->flags & IO_DIRECT) || (offset | (uintptr_t)memory | size) % IO_BLOCK_BYTES == 0);
}

static bool sim_read(struct io *io, struct io_file *file, uint64_t offset, void *out, size_t size,
                     size_t *got, struct error *err)
{
    check_alignment(file, offset, out, size);
    TRY(enter(sim_of(io), "read", err));
    const struct buffer *data = &file->inode->visible;
    size_t left = offset < data->size ? data->size - offset : 0;
    *got = size < left ? size : left;
    if (*got)
        memcpy(out, data->data + offset, *got);
    return true;
}

static bool sim_try_read(struct io *io, struct io_file *file, uint64_t offset, void *out,
                         size_t size)
{
    const struct buffer *data = &file->inode->visible;
    assert(!(file->flags & IO_DIRECT));
    if (sim_of(io)->powered_off || offset + size > data->size || roll(sim_of(io), 4) == 0)
        return false;
    memcpy(out, data->data + offset, size);
    return true;
}

static uint64_t free_bytes(const struct sim *sim)
{
    uint64_t used = sim_used_bytes(sim);
    return sim->disk_bytes > used ? sim->disk_bytes - used : 0;
}

static bool sim_write(struct io *io, struct io_file *file, uint64_t offset, struct bytes data,
                      struct error *err)
{
    struct sim *sim = sim_of(io);
    struct inode *inode = file->inode;
    assert(file->flags & IO_WRITE);
    check_alignment(file, offset, data.data, data.size);
    bool ok = enter(sim, "write", err);
    if (!ok)
        data.size = sim->powered_off ? 0 : roll(sim, data.size + 1);
    uint64_t end_max = inode->visible.size + free_bytes(sim);
    if (offset + data.size > end_max) {
        data.size = end_max > offset ? end_max - offset : 0;
        ok = ok && error_errno(err, ENOSPC, "cannot write");
    }
    if (data.size == 0)
        return ok;
    size_t from = offset < inode->visible.size ? offset : inode->visible.size;
    if (offset + data.size > inode->visible.size)
        set_size(sim, inode, offset + data.size);
    memcpy(inode->visible.data + offset, data.data, data.size);
    mark_dirty(inode, from, offset + data.size);
    return ok;
}

static bool sim_sync(struct io *io, struct io_file *file, struct error *err)
{
    bool ok = enter(sim_of(io), "sync", err);
    if (ok)
        save(file->inode, file->inode->visible.size, NULL);
    else if (!sim_of(io)->powered_off)
        file->inode->dirty.size = 0;
    return ok;
}

static bool sim_size(struct io *io, struct io_file *file, uint64_t *out, struct error *err)
{
    TRY(enter(sim_of(io), "get a size", err));
    *out = file->inode->visible.size;
    return true;
}

static bool sim_truncate(struct io *io, struct io_file *file, uint64_t size, struct error *err)
{
    assert(file->flags & IO_WRITE);
    TRY(enter(sim_of(io), "resize", err));
    mark_dirty(file->inode, file->inode->visible.size, size);
    set_size(sim_of(io), file->inode, size);
    return true;
}

static bool sim_make_folder(struct io *io, const char *path, struct error *err)
{
    return enter(sim_of(io), "make a folder", err) && create(sim_of(io), path, true, err);
}

static bool sim_sync_folder(struct io *io, const char *path, struct error *err)
{
    struct sim *sim = sim_of(io);
    TRY(enter(sim, "sync a folder", err) && need(sim, bytes_of(path), err));
    const struct name *folder = name_of(sim, path);
    for (size_t i = 0; i < folder->child_count; i++) {
        struct name *name = folder->children[i];
        set_inode(&name->durable, name->visible);
        name->durable_in = name->visible_in;
    }
    return true;
}

static bool sim_list(struct io *io, const char *path, io_visit *visit, void *context,
                     struct error *err)
{
    struct sim *sim = sim_of(io);
    TRY(enter(sim, "list", err) && need(sim, bytes_of(path), err));
    const struct name *folder = name_of(sim, path);
    size_t count = folder->child_count;
    for (size_t i = 0, first = roll(sim, count + 1); i < count; i++) {
        const struct name *name = folder->children[(first + i) % count];
        if (name->visible)
            visit(context, name->last, name->visible->is_folder);
    }
    return true;
}

static bool sim_rename(struct io *io, const char *from, const char *to, struct error *err)
{
    struct sim *sim = sim_of(io);
    TRY(enter(sim, "rename", err) && need(sim, bytes_of(from), err) &&
        need(sim, parent_of(to), err));
    struct inode *inode = lookup(sim, bytes_of(from));
    assert(!inode->is_folder);
    set_visible(sim, name_of(sim, to), inode);
    set_visible(sim, name_of(sim, from), NULL);
    inode->is_named = true;
    return true;
}

static bool sim_remove(struct io *io, const char *path, struct error *err)
{
    struct sim *sim = sim_of(io);
    TRY(enter(sim, "remove", err) && need(sim, bytes_of(path), err));
    struct name *name = name_of(sim, path);
    for (size_t i = 0; i < name->child_count; i++)
        if (name->children[i]->visible)
            return error_errno(err, ENOTEMPTY, "cannot remove \"%s\"", path);
    set_visible(sim, name, NULL);
    return true;
}

static bool sim_free_bytes(struct io *io, const char *path, uint64_t *out, struct error *err)
{
    TRY(enter(sim_of(io), "get the free space", err) && need(sim_of(io), bytes_of(path), err));
    *out = free_bytes(sim_of(io));
    return true;
}

/* Stored objects are written once, so the time at which one was made serves. */
static bool sim_changed_ms(struct io *io, const char *path, int64_t *out, struct error *err)
{
    TRY(enter(sim_of(io), "get the age", err) && need(sim_of(io), bytes_of(path), err));
    *out = lookup(sim_of(io), bytes_of(path))->made_ms;
    return true;
}

static int64_t sim_wall_ms(struct io *io)
{
    return sim_of(io)->wall_ms;
}

static int64_t sim_steady_ms(struct io *io)
{
    return sim_of(io)->steady_ms;
}

static void sim_random(struct io *io, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)roll(sim_of(io), 256);
}

static void post(struct executor *executor, struct task *task)
{
    task_queue_push(&CONTAINER_OF(executor, struct sim_executor, executor)->queue, task);
}

static void add_root(struct sim *sim, const char *path)
{
    struct name *name = mem_zalloc(1, sizeof *name);
    map_put(&sim->names, bytes_of(path), name);
    set_inode(&name->visible, mem_zalloc(1, sizeof(struct inode)));
    set_inode(&name->durable, name->visible);
    name->visible->is_folder = true;
}

struct sim *sim_new(uint64_t seed)
{
    struct sim *sim = mem_zalloc(1, sizeof *sim);
    sim->io = (struct io){
        .open = sim_open,
        .close = sim_close,
        .read = sim_read,
        .try_read = sim_try_read,
        .write = sim_write,
        .sync = sim_sync,
        .size = sim_size,
        .truncate = sim_truncate,
        .make_folder = sim_make_folder,
        .sync_folder = sim_sync_folder,
        .list = sim_list,
        .rename = sim_rename,
        .remove = sim_remove,
        .changed_ms = sim_changed_ms,
        .free_bytes = sim_free_bytes,
        .wall_ms = sim_wall_ms,
        .steady_ms = sim_steady_ms,
        .random = sim_random,
    };
    for (size_t i = 0; i < EXECUTOR_COUNT; i++)
        sim->executors[i].executor.post = post;
    sim->runtime = (struct runtime){&sim->io,
                                    &sim->executors[0].executor,
                                    &sim->executors[1].executor,
                                    &sim->executors[2].executor,
                                    &sim->executors[3].executor,
                                    &sim->executors[4].executor};
    sim->seed = seed;
    sim->wall_ms = 1800000000000;
    sim->steady_ms = 1000000;
    sim->disk_bytes = 1ULL << 40;
    add_root(sim, "/");
    add_root(sim, ".");
    return sim;
}

static void free_name(void *value)
{
    struct name *name = value;
    set_inode(&name->visible, NULL);
    set_inode(&name->durable, NULL);
    free(name->children);
    free(name);
}

void sim_free(struct sim *sim)
{
    map_free(&sim->names, free_name);
    free(sim);
}

struct io *sim_io(struct sim *sim)
{
    return &sim->io;
}

const struct runtime *sim_runtime(struct sim *sim)
{
    return &sim->runtime;
}

bool sim_step(struct sim *sim)
{
    for (size_t i = 0, first = roll(sim, EXECUTOR_COUNT); i < EXECUTOR_COUNT; i++) {
        struct task *task = task_queue_pop(&sim->executors[(first + i) % EXECUTOR_COUNT].queue);
        if (task) {
            task->run(task);
            return true;
        }
    }
    return false;
}

void sim_run(struct sim *sim)
{
    while (sim_step(sim)) {
    }
}

void sim_advance(struct sim *sim, int64_t ms)
{
    sim->wall_ms += ms;
    sim->steady_ms += ms;
}

void sim_set_wall_ms(struct sim *sim, int64_t ms)
{
    sim->wall_ms = ms;
}

void sim_fail_call(struct sim *sim, unsigned call, bool persistent)
{
    sim->failing_call = call ? sim->call_count + call : 0;
    sim->persistent = persistent;
    sim->fired = false;
}

bool sim_fault_fired(const struct sim *sim)
{
    return sim->fired;
}

uint64_t sim_call_count(const struct sim *sim)
{
    return sim->call_count;
}

void sim_set_disk_bytes(struct sim *sim, uint64_t bytes)
{
    sim->disk_bytes = bytes;
}

uint64_t sim_used_bytes(const struct sim *sim)
{
    return sim->used_bytes;
}

void sim_power_off(struct sim *sim)
{
    sim->powered_off = true;
}

void sim_restart(struct sim *sim)
{
    assert(sim->open_count == 0);
    for (size_t i = 0; i < EXECUTOR_COUNT; i++)
        assert(!sim->executors[i].queue.first);
    sim->powered_off = false;
    sim_fail_call(sim, 0, false);
}

void sim_abandon(struct sim *sim)
{
    for (size_t i = 0; i < EXECUTOR_COUNT; i++)
        sim->executors[i].queue = (struct task_queue){0};
    for (size_t i = 0; i < sim->names.count; i++) {
        const struct name *name = sim->names.entries[i].value;
        if (name->visible)
            name->visible->locked = false;
    }
    sim->open_count = 0;
}

static bool survives(struct sim *sim, enum sim_fate fate, unsigned odds)
{
    return fate == SIM_BY_CHANCE ? roll(sim, odds) != 0 : fate == SIM_KEPT;
}

/* Both names of an unsynced rename may survive, and the second then gets a copy. */
static struct inode *survivor_of(struct sim *sim, struct inode *inode, enum sim_fate bytes)
{
    if (bytes != SIM_LOST && (inode->dirty.size || inode->visible.size != inode->durable.size)) {
        const size_t sizes[] = {inode->durable.size, inode->visible.size};
        size_t size = sizes[survives(sim, bytes, 4)];
        save(inode, size, bytes == SIM_BY_CHANCE && roll(sim, 3) ? sim : NULL);
    }
    struct inode *kept = inode;
    if (inode->crash_count == sim->crash_count) {
        kept = mem_zalloc(1, sizeof *kept);
        buffer_append(&kept->durable, inode->durable.data, inode->durable.size);
    }
    kept->crash_count = sim->crash_count;
    kept->locked = false;
    kept->dirty.size = kept->visible.size = 0;
    buffer_append(&kept->visible, kept->durable.data, kept->durable.size);
    return kept;
}

void sim_crash_as(struct sim *sim, struct sim_fates fates)
{
    sim_restart(sim);
    sim->crash_count++;
    sim->used_bytes = 0;
    /* A name is always newer than its folder's, so one pass also drops what lost its folder. */
    for (size_t i = 0; i < sim->names.count; i++) {
        struct name *name = sim->names.entries[i].value;
        if (!name->parent)
            continue;
        const struct inode *folder = name->parent->visible;
        bool is_newer = survives(sim, name->visible ? fates.new_names : fates.removals, 2);
        struct inode *kept = is_newer ? name->visible : name->durable;
        if (!folder || folder->number != (is_newer ? name->visible_in : name->durable_in))
            kept = NULL;
        set_inode(&name->visible, kept ? survivor_of(sim, kept, fates.bytes) : NULL);
        set_inode(&name->durable, name->visible);
        if (!kept)
            continue;
        name->visible->is_named = true;
        name->visible_in = name->durable_in = folder->number;
        sim->used_bytes += name->visible->visible.size;
    }
}

void sim_crash(struct sim *sim)
{
    sim_crash_as(sim, (struct sim_fates){0});
}

void sim_damage(struct sim *sim, const char *path, uint64_t offset)
{
    struct inode *inode = lookup(sim, bytes_of(path));
    assert(inode && offset < inode->visible.size);
    uint8_t bit = (uint8_t)(1U << roll(sim, 8));
    inode->visible.data[offset] ^= bit;
    if (offset < inode->durable.size)
        inode->durable.data[offset] ^= bit;
}
