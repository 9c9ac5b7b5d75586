#include "machine.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "dropped_sync.h"
#include "storage/store.h"

enum call_kind {
    CALL_LOOK, /* changes nothing */
    CALL_CREATE,
    CALL_WRITE,
    CALL_SYNC,
    CALL_SYNC_FOLDER,
    CALL_CHANGE, /* of a size or a name */
};

enum {
    AMBUSH_COUNT = 4,
    SYNCS = 1 << CALL_SYNC | 1 << CALL_SYNC_FOLDER,
    CHANGES = 1 << CALL_CREATE | 1 << CALL_WRITE | SYNCS | 1 << CALL_CHANGE,
    ANYWHERE = (1 << AREA_COUNT) - 1,
};

/* Strikes at the `countdown`th call of those kinds in those areas. */
struct ambush {
    enum fault fault;
    unsigned kinds, areas;
    unsigned countdown;
    unsigned repeats; /* at the next such calls too */
};

struct io_file {
    struct io_file *inner;
    char *path;
};

/* One call on its way. */
struct visit {
    enum actor actor;
    enum fault fault; /* FAULT_COUNT for none */
};

struct machine machine;

static struct io node_io, worker_io;
/* The last is for the fault that follows on another. */
static struct ambush ambushes[AMBUSH_COUNT];
static unsigned starved_areas;
static char *last_flipped_name;

/* ---- Choosing faults ---- */

enum fault_area area_of(const char *path)
{
    static const struct {
        const char *part;
        enum fault_area area;
    } marks[] = {
        {"/metastore.db", AREA_METASTORE},
        {"/journal/checkpoint", AREA_CHECKPOINT},
        {"/journal/offloaded", AREA_CHECKPOINT},
        {"/journal", AREA_JOURNAL},
        {"/offloaded", AREA_OFFLOADED},
        {"/staging", AREA_STAGING},
        {"/live", AREA_LIVE},
        {"/index", AREA_INDEX},
        {"/data", AREA_DATA},
        {"/tables", AREA_METADATA},
    };
    for (size_t i = 0; i < ARRAY_COUNT(marks); i++)
        if (strstr(path, marks[i].part))
            return marks[i].area;
    return AREA_OTHER;
}

static unsigned kinds_for(enum fault fault)
{
    switch (fault) {
    case FAULT_SYNC:
        return SYNCS;
    case FAULT_WRITE:
        return 1 << CALL_WRITE | (one_in(2) ? 1 << CALL_CHANGE : 0);
    case FAULT_SPACE:
        return 1 << CALL_WRITE | (one_in(2) ? 1 << CALL_CREATE | 1 << CALL_CHANGE : 0);
    case FAULT_CALL:
        return 1 << CALL_LOOK | 1 << CALL_CREATE | 1 << CALL_CHANGE;
    case FAULT_ALLOCATION:
        return CHANGES | 1 << CALL_LOOK;
    default:
        return one_in(2) ? SYNCS : CHANGES;
    }
}

void machine_arm_in(enum fault_area area)
{
    enum fault fault = roll(FAULT_COUNT);
    if (!(machine.faults & 1U << fault))
        return;
    struct ambush ambush = {fault, kinds_for(fault)};
    ambush.areas = area < AREA_COUNT ? 1U << area : ANYWHERE;
    ambush.countdown = roll_scale(area < AREA_COUNT ? 24 : 100);
    ambush.repeats = fault >= FAULT_SYNC && one_in(5) ? roll_scale(16) : 0;
    ambushes[roll(AMBUSH_COUNT - 1)] = ambush;
}

void machine_arm_soon(enum fault fault, unsigned calls_max)
{
    unsigned kinds = fault <= FAULT_KILL ? CHANGES : kinds_for(fault);
    unsigned countdown = one_in(2) ? roll_scale(calls_max) : 1 + roll(calls_max);
    ambushes[AMBUSH_COUNT - 1] = (struct ambush){fault, kinds, ANYWHERE, countdown, 0};
}

void machine_arm_at_sync(enum fault fault, enum fault_area area, unsigned syncs_max)
{
    unsigned areas = area < AREA_COUNT ? 1U << area : ANYWHERE;
    if (machine.faults & 1U << fault)
        ambushes[0] = (struct ambush){fault, fault == FAULT_SPACE ? 1 << CALL_WRITE : SYNCS, areas,
                                      1 + roll(syncs_max), 0};
}

static void count_fault(enum fault fault, unsigned areas)
{
    machine.trouble_count++;
    for (int area = 0; area < AREA_COUNT; area++)
        if (areas & 1U << area)
            reach_fault(fault, area);
    /* What a fault leaves half done often shows only if the power goes before it is mended. */
    if (one_in(fault == FAULT_POWER ? 6 : 2))
        machine_arm_soon(fault != FAULT_KILL && one_in(3) ? FAULT_KILL : FAULT_POWER, 150);
}

static enum fault spring(enum call_kind kind, unsigned areas)
{
    for (struct ambush *ambush = ambushes; ambush < ambushes + AMBUSH_COUNT; ambush++) {
        if (!ambush->countdown || !(ambush->kinds & 1U << kind) || !(ambush->areas & areas) ||
            --ambush->countdown > 0)
            continue;
        if (ambush->repeats > 0) {
            ambush->repeats--;
            ambush->countdown = 1;
        }
        return ambush->fault;
    }
    return FAULT_COUNT;
}

static void on_starved(void)
{
    note("! an allocation fails");
    count_fault(FAULT_ALLOCATION, starved_areas);
}

static void stop_starved(enum actor actor)
{
    reach(STEP_ALLOCATION_STOP);
    syncs_are_dropped = false;
    if (actor == ACTOR_WORKER)
        longjmp(*machine.worker_end, 1);
    machine_stop(FAULT_KILL);
}

static struct visit enter(struct io *io, enum call_kind kind, const char *verb, const char *path)
{
    struct visit visit = {act_as(ACTOR_CHECKER), FAULT_COUNT};
    bool is_worker = io == &worker_io;
    bool are_dropped = syncs_are_dropped;
    syncs_are_dropped = false; /* also if the process ends here */
    if (is_worker)
        machine.meanwhile();
    trace_mix(bytes_of(verb));
    trace_mix(bytes_of(path));
    if (trace_is_printed())
        fprintf(stderr, "    %s%s %s\n", is_worker ? "worker: " : "", verb, path);
    unsigned areas = (1U << area_of(path) | 1U << machine.activity) & ANYWHERE;
    enum fault fault = machine.is_calm ? FAULT_COUNT : spring(kind, areas);
    if (fault == FAULT_ALLOCATION) {
        starved_areas = areas;
        heap_fail_after(roll_scale(4000));
    } else if (fault != FAULT_COUNT) {
        note("! %s", fault_names[fault]);
        count_fault(fault, areas);
        if (fault == FAULT_KILL && is_worker && !one_in(3))
            longjmp(*machine.worker_end, 1);
        if (fault <= FAULT_KILL)
            machine_stop(fault);
        visit.fault = fault;
    } else if (kind != CALL_LOOK && machine.stuck_folder && strstr(path, machine.stuck_folder)) {
        machine.trouble_count++;
        visit.fault = FAULT_CALL;
    }
    sim_fail_call(machine.sim, visit.fault != FAULT_COUNT, false);
    syncs_are_dropped = are_dropped;
    return visit;
}

static bool leave(struct visit visit, bool ok, struct error *err)
{
    if (visit.fault == FAULT_SPACE) {
        error_format_errno(err, ENOSPC, "simulated failure");
    } else if (!ok && err->code == ERROR_FULL) {
        machine.trouble_count++;
        reach(STEP_FULL_DISK);
    }
    act_as(visit.actor);
    return ok;
}

/* ---- The calls ---- */

static bool is_flipped(const char *path)
{
    return machine.flipped_path && strcmp(path, machine.flipped_path) == 0;
}

static bool covers_flip(const struct io_file *file, uint64_t offset, uint64_t size)
{
    return is_flipped(file->path) && offset <= machine.flipped_offset &&
           machine.flipped_offset - offset < size;
}

static void unflip(void)
{
    free(machine.flipped_path);
    machine.flipped_path = NULL;
}

static void spoil(const struct io_file *file, uint64_t offset, uint8_t *out, size_t size)
{
    if (!covers_flip(file, offset, size))
        return;
    out[machine.flipped_offset - offset] ^= machine.flipped_bit;
    machine.trouble_count++;
    reach(STEP_FLIP_READ);
}

static bool open_file(struct io *io, const char *path, unsigned flags, struct io_file **out,
                      struct error *err)
{
    struct visit visit = enter(io, flags & IO_CREATE ? CALL_CREATE : CALL_LOOK, "open", path);
    struct io_file *inner = NULL;
    bool ok = machine.disk->open(machine.disk, path, flags, &inner, err);
    if (ok) {
        *out = mem_alloc(sizeof **out);
        **out = (struct io_file){inner, mem_strdup(path)};
        if (flags & IO_CREATE && strstr(path, ".torn"))
            reach(STEP_TORN_TAIL);
        if (area_of(path) == AREA_OFFLOADED && !(flags & IO_WRITE))
            reach(STEP_COLD_READ);
        if (area_of(path) == AREA_INDEX && flags & IO_CREATE && !strstr(path, "/draft"))
            reach(STEP_INDEX_PART);
    }
    return leave(visit, ok, err);
}

static void close_file(struct io *io, struct io_file *file)
{
    (void)io;
    machine.disk->close(machine.disk, file->inner);
    free(file->path);
    free(file);
}

static bool read_file(struct io *io, struct io_file *file, uint64_t offset, void *out, size_t size,
                      size_t *got, struct error *err)
{
    struct visit visit = enter(io, CALL_LOOK, "read", file->path);
    bool ok = machine.disk->read(machine.disk, file->inner, offset, out, size, got, err);
    if (ok)
        spoil(file, offset, out, *got);
    return leave(visit, ok, err);
}

static bool try_read(struct io *io, struct io_file *file, uint64_t offset, void *out, size_t size)
{
    (void)io;
    TRY(machine.disk->try_read(machine.disk, file->inner, offset, out, size));
    spoil(file, offset, out, size);
    return true;
}

static bool write_file(struct io *io, struct io_file *file, uint64_t offset, struct bytes data,
                       struct error *err)
{
    struct visit visit = enter(io, CALL_WRITE, "write", file->path);
    struct io *disk = machine.disk;
    trace_mix(data);
    machine.journal_write_count +=
        strstr(file->path, ".log") && area_of(file->path) == AREA_JOURNAL;
    bool ok = disk->write(disk, file->inner, offset, data, err);
    if (ok && covers_flip(file, offset, data.size))
        unflip();
    /* A write that reports a failure may be whole, and the system may already have stored it. */
    struct error ignored;
    if (visit.fault != FAULT_COUNT && one_in(2) &&
        disk->write(disk, file->inner, offset, data, &ignored)) {
        disk->sync(disk, file->inner, &ignored);
        if (!strstr(file->path, "/staging"))
            machine_arm_soon(FAULT_POWER, 30);
    }
    return leave(visit, ok, err);
}

static bool is_dropped(struct visit visit)
{
    return syncs_are_dropped && visit.fault == FAULT_COUNT;
}

static bool sync_file(struct io *io, struct io_file *file, struct error *err)
{
    struct visit visit = enter(io, CALL_SYNC, "sync", file->path);
    /* What a failed sync covered may be stored all the same. */
    if (visit.fault != FAULT_COUNT && one_in(3)) {
        sim_fail_call(machine.sim, 2, false);
        machine.disk->sync(machine.disk, file->inner, err);
    }
    return leave(visit, is_dropped(visit) || machine.disk->sync(machine.disk, file->inner, err),
                 err);
}

static bool get_size(struct io *io, struct io_file *file, uint64_t *out, struct error *err)
{
    struct visit visit = enter(io, CALL_LOOK, "size", file->path);
    return leave(visit, machine.disk->size(machine.disk, file->inner, out, err), err);
}

static bool truncate_file(struct io *io, struct io_file *file, uint64_t size, struct error *err)
{
    struct visit visit = enter(io, CALL_CHANGE, "truncate", file->path);
    bool ok = machine.disk->truncate(machine.disk, file->inner, size, err);
    if (ok && covers_flip(file, size, UINT64_MAX))
        unflip();
    return leave(visit, ok, err);
}

static bool make_folder(struct io *io, const char *path, struct error *err)
{
    struct visit visit = enter(io, CALL_CREATE, "make", path);
    return leave(visit, machine.disk->make_folder(machine.disk, path, err), err);
}

static bool sync_names(struct io *io, const char *path, struct error *err)
{
    struct visit visit = enter(io, CALL_SYNC_FOLDER, "sync", path);
    return leave(visit, is_dropped(visit) || machine.disk->sync_folder(machine.disk, path, err),
                 err);
}

static bool list_folder(struct io *io, const char *path, io_visit *each, void *context,
                        struct error *err)
{
    struct visit visit = enter(io, CALL_LOOK, "list", path);
    return leave(visit, machine.disk->list(machine.disk, path, each, context, err), err);
}

static bool get_age(struct io *io, const char *path, int64_t *out, struct error *err)
{
    struct visit visit = enter(io, CALL_LOOK, "age", path);
    return leave(visit, machine.disk->changed_ms(machine.disk, path, out, err), err);
}

static bool is_in_lake(const char *path)
{
    return strncmp(path, LAKE_FOLDER, strlen(LAKE_FOLDER)) == 0;
}

static bool rename_file(struct io *io, const char *from, const char *to, struct error *err)
{
    struct visit visit = enter(io, CALL_CHANGE, "rename to", to);
    bool ok =
        visit.fault == FAULT_COUNT && machine.lake_is_far && is_in_lake(from) != is_in_lake(to)
            ? error_errno(err, EXDEV, "cannot rename \"%s\"", from)
            : machine.disk->rename(machine.disk, from, to, err);
    if (ok && is_flipped(to))
        unflip();
    if (ok && area_of(to) == AREA_OFFLOADED)
        reach(STEP_OFFLOAD);
    return leave(visit, ok, err);
}

static bool remove_name(struct io *io, const char *path, struct error *err)
{
    struct visit visit = enter(io, CALL_CHANGE, "remove", path);
    bool ok = machine.disk->remove(machine.disk, path, err);
    if (ok && is_flipped(path))
        unflip();
    return leave(visit, ok, err);
}

static bool get_room(struct io *io, const char *path, uint64_t *out, struct error *err)
{
    struct visit visit = enter(io, CALL_LOOK, "room", path);
    return leave(visit, machine.disk->free_bytes(machine.disk, path, out, err), err);
}

static int64_t wall_ms(struct io *io)
{
    (void)io;
    return machine.disk->wall_ms(machine.disk);
}

static int64_t steady_ms(struct io *io)
{
    (void)io;
    return machine.disk->steady_ms(machine.disk);
}

static void fill_random(struct io *io, void *out, size_t size)
{
    (void)io;
    machine.disk->random(machine.disk, out, size);
}

/* ---- What a start asks of the system directly; the linker sends it here ---- */

char *__wrap_realpath(const char *path, char *out);
int __wrap_access(const char *path, int mode);
int __wrap_chmod(const char *path, mode_t mode);

int __wrap_access(const char *path, int mode)
{
    (void)mode;
    enum actor actor = act_as(ACTOR_CHECKER);
    int64_t ms = 0;
    struct error err;
    bool is_there = machine.disk->changed_ms(machine.disk, path, &ms, &err);
    act_as(actor);
    errno = ENOENT;
    return is_there ? 0 : -1;
}

char *__wrap_realpath(const char *path, char *out)
{
    return __wrap_access(path, 0) == 0 ? strcpy(out, path) : NULL;
}

int __wrap_chmod(const char *path, mode_t mode)
{
    (void)mode;
    return __wrap_access(path, 0);
}

/* A process that is left in the midst of a commit would leave this thread gathering. Only remote
 * objects are ever gathered, and there are none. */
__typeof__(store_gather) __wrap_store_gather;
__typeof__(store_send_gathered) __wrap_store_send_gathered;

void __wrap_store_gather(struct store *store)
{
    (void)store;
}

bool __wrap_store_send_gathered(struct store *store, bool ok, struct error *err)
{
    (void)store;
    (void)err;
    return ok;
}

/* ---- The machine as a whole ---- */

void machine_start(uint64_t seed)
{
    node_io = worker_io = (struct io){
        .open = open_file,
        .close = close_file,
        .read = read_file,
        .try_read = try_read,
        .write = write_file,
        .sync = sync_file,
        .size = get_size,
        .truncate = truncate_file,
        .make_folder = make_folder,
        .sync_folder = sync_names,
        .list = list_folder,
        .changed_ms = get_age,
        .rename = rename_file,
        .remove = remove_name,
        .free_bytes = get_room,
        .wall_ms = wall_ms,
        .steady_ms = steady_ms,
        .random = fill_random,
    };
    machine.sim = sim_new(seed);
    machine.disk = sim_io(machine.sim);
    machine.runtime = *sim_runtime(machine.sim);
    machine.runtime.io = &node_io;
    machine.worker_io = &worker_io;
    machine.activity = AREA_COUNT;
    struct error err;
    MUST(io_make_folders(machine.disk, "/home", &err) &&
             io_make_folders(machine.disk, "/mnt", &err),
         err);
    heap_start(on_starved, stop_starved);
}

void machine_fill_disk(void)
{
    uint32_t room = roll_scale(100 << 10) - 1;
    note("! the disk has room for %" PRIu32 " bytes", room);
    sim_set_disk_bytes(machine.sim, sim_used_bytes(machine.sim) + room);
    machine.is_full = true;
    machine.trouble_count++;
}

/* Picks evenly among the files of an area. */
struct pick {
    const char *folder;
    enum fault_area area;
    uint32_t seen_count;
    char **chosen;
};

/* A notice of expiry has no checksum, but a wrong one must not cost the table a file. */
static bool may_flip(const char *path)
{
    switch (area_of(path)) {
    case AREA_JOURNAL:
    case AREA_CHECKPOINT:
    case AREA_OFFLOADED:
    case AREA_INDEX:
        return true;
    case AREA_DATA:
    case AREA_METADATA:
        return strstr(path, ".tombstones") || strstr(path, ".puffin") || strstr(path, ".avro") ||
               strstr(path, ".metadata.json") || strstr(path, "/expired/");
    default:
        return false;
    }
}

static void consider(void *context, const char *name, bool is_folder)
{
    struct pick *pick = context;
    const char *folder = pick->folder;
    char *path = mem_printf("%s/%s", strcmp(folder, "/") ? folder : "", name);
    struct error err;
    if (is_folder) {
        pick->folder = path;
        MUST(machine.disk->list(machine.disk, path, consider, pick, &err), err);
        pick->folder = folder;
    } else if (area_of(path) == pick->area && may_flip(path) && one_in(++pick->seen_count)) {
        free(*pick->chosen);
        *pick->chosen = mem_strdup(path);
    }
    free(path);
}

bool machine_flip_bit(void)
{
    static const enum fault_area areas[] = {AREA_CHECKPOINT, AREA_JOURNAL,   AREA_JOURNAL,
                                            AREA_CHECKPOINT, AREA_OFFLOADED, AREA_INDEX,
                                            AREA_DATA,       AREA_METADATA,  AREA_METADATA};
    struct buffer bytes = {0};
    struct error err;
    unflip();
    struct pick pick = {"/", areas[roll(ARRAY_COUNT(areas))], 0, &machine.flipped_path};
    MUST(machine.disk->list(machine.disk, "/", consider, &pick, &err), err);
    if (!machine.flipped_path)
        return false;
    MUST(io_read_file(machine.disk, machine.flipped_path, SIZE_MAX, &bytes, &err), err);
    while (bytes.size > 0 && bytes.data[bytes.size - 1] == 0) /* Padding would take most flips. */
        bytes.size--;
    machine.flipped_offset = roll(bytes.size + 1);
    machine.flipped_bit = (uint8_t)(1U << roll(8));
    buffer_free(&bytes);
    note("! bit %#x of byte %" PRIu64 " flips in %s", machine.flipped_bit, machine.flipped_offset,
         machine.flipped_path);
    machine.flip_count++;
    free(last_flipped_name);
    last_flipped_name = mem_strdup(strrchr(machine.flipped_path, '/') + 1);
    return true;
}

void machine_repair(void)
{
    if (machine.is_full || machine.stuck_folder || machine.flipped_path)
        note("the disk is put right");
    sim_set_disk_bytes(machine.sim, 1ULL << 40);
    machine.is_full = false;
    free(machine.stuck_folder);
    machine.stuck_folder = NULL;
    unflip();
}

void machine_stop(enum fault fault)
{
    act_as(ACTOR_CHECKER);
    longjmp(machine.death, (int)fault + 1);
}

void machine_reboot(enum fault fault)
{
    heap_fail_after(0);
    heap_forget_failure();
    machine.worker_end = NULL;
    machine.activity = AREA_COUNT;
    sim_abandon(machine.sim);
    if (fault != FAULT_POWER) {
        note("== the process has ended");
        sim_restart(machine.sim);
        return;
    }
    struct sim_fates fates = {0};
    if (!machine.leaves_all_to_chance) {
        fates.bytes = roll(3);
        fates.new_names = roll(3);
        fates.removals = roll(3);
    }
    static const char *const names[] = {"by chance", "kept", "lost"};
    note("== the power is back: bytes %s, new names %s, removals %s", names[fates.bytes],
         names[fates.new_names], names[fates.removals]);
    sim_crash_as(machine.sim, fates);
}

void machine_judge(const struct error *err)
{
    note("  error %d: %s", err->code, err->message);
    CHECK(machine.trouble_count > 0 || err->code == ERROR_CONFLICT || err->code == ERROR_FULL,
          "an error with no fault: %s", err->message);
    if (err->code != ERROR_CORRUPT && err->code != ERROR_UNSUPPORTED)
        return;
    CHECK(last_flipped_name, "damage where no bit has flipped: %s", err->message);
    CHECK(strstr(err->message, last_flipped_name), "the damaged file %s is not named: %s",
          last_flipped_name, err->message);
    reach(STEP_FLIP_NAMED);
}
