#include "story.h"

#include <sqlite3.h>
#include <stdlib.h>

#include "admin.h"
#include "check_tables.h"
#include "machine.h"
#include "readers.h"
#include "workers.h"
#include "writers.h"

enum { MOVES = 64, FIRST_STARTS = 24, HOUR_MS = 3600 * 1000, TRIES_MAX = 30 };

/* Each seed leaves some kinds of move out and makes others common, which finds more than one even
 * mixture does. */
struct move {
    void (*make)(struct model_topic *topic);
    uint32_t weight;
    unsigned traits;
};

enum trait {
    OF_TABLE = 1 << 0,
    IS_FAULT = 1 << 1,
    IS_ALONE = 1 << 2,  /* not while a worker runs */
    IS_STAPLE = 1 << 3, /* in every seed */
};

static struct {
    int moves_left;
    int first_starts_left; /* each on an empty disk, before the story proper */
    int finale_count;
    uint32_t fault_rarity; /* a fault is armed at one move in this many */
    bool deletes_indexes;  /* at the next stop */
    bool awaits_rebuilds;  /* after the next start */
    bool begins_anew;
} story;

/* No armed fault strikes until the caller sets `is_calm` back to what this gives. */
static bool calm_down(void)
{
    bool was_calm = machine.is_calm;
    machine.is_calm = true;
    heap_fail_after(0);
    machine_repair();
    return was_calm;
}

/* ---- Clients ---- */

static void produce(struct model_topic *topic)
{
    if (one_in(16))
        machine_arm_at_sync(one_in(3) ? FAULT_KILL : FAULT_POWER, AREA_JOURNAL, 2);
    writers_produce(topic);
}

static void transact(struct model_topic *topic)
{
    (void)topic;
    for (uint32_t left = 1 + roll(3); left > 0; left--) {
        writers_transact();
        for (uint32_t steps = roll(8); steps > 0 && node_step();)
            steps--;
    }
}

static void fetch(struct model_topic *topic)
{
    readers_fetch(topic, (int)roll(PARTITIONS), -1);
}

static void query(struct model_topic *topic)
{
    if (model_is_keyed(topic) && one_in(2))
        readers_look_up(topic);
    else
        readers_read_live(topic);
}

static void flush(struct model_topic *topic)
{
    if (one_in(4))
        machine_arm_at_sync(FAULT_SPACE, AREA_METASTORE, 4);
    admin_flush(topic);
}

static void drop(struct model_topic *topic)
{
    admin_drop(topic);
    if (machine.faults && one_in(2))
        machine_arm_soon(FAULT_POWER, 80);
}

static void pass_time(struct model_topic *topic)
{
    (void)topic;
    readers_check_leases();
    node_wait(100 + roll(1900));
}

static void compact(struct model_topic *topic)
{
    workers_run_task(topic, UPKEEP_COMPACTION);
}

static void expire(struct model_topic *topic)
{
    workers_run_task(topic, UPKEEP_EXPIRY);
    readers_check_leases();
    if (one_in(2))
        return;
    node_wait(LEASE_MS); /* Only then do the files go. */
    workers_run_task(topic, UPKEEP_EXPIRY);
}

static void remove_orphans(struct model_topic *topic)
{
    char *stray = mem_printf("%s/metadata/stray-%d", topic->folder, story.moves_left);
    struct io_file *file = NULL;
    struct error err;
    MUST(machine.disk->open(machine.disk, stray, IO_WRITE | IO_CREATE, &file, &err), err);
    machine.disk->close(machine.disk, file);
    free(stray);
    node_wait(one_in(4) ? 0 : 2 * HOUR_MS);
    workers_run_task(topic, UPKEEP_ORPHANS);
}

static void await(struct request *request)
{
    node_await(&request->is_heard, "a request");
}

/* Enough commits for manifests to be regrouped, and tombstone files merged. */
static void age_table(struct model_topic *topic)
{
    bool was_calm = calm_down();
    for (int i = 0; i < 9; i++) {
        story.moves_left -= 2;
        await(writers_produce(topic));
        await(admin_flush(topic));
    }
    machine.is_calm = was_calm;
    if (topic->kind == KIND_APPEND) /* A keyed table takes that as another engine's commit. */
        workers_run_task(topic, UPKEEP_MANIFESTS);
    expire(topic);
}

static void come_to_rest(void)
{
    requests_settle();
    node_run();
}

static void count_object(void *context, const struct store_entry *entry)
{
    *(uint64_t *)context += entry->size + 1;
}

static uint64_t measure_table(const struct model_topic *topic)
{
    uint64_t size = 0;
    struct error err;
    MUST(store_walk(checker_store(), topic->folder, count_object, &size, &err), err);
    return size;
}

/* With the clock still, nothing but the reads could change the table. */
static void read_at_rest(struct model_topic *topic)
{
    come_to_rest();
    uint64_t trouble_count = machine.trouble_count;
    int64_t began_ms = machine.disk->steady_ms(machine.disk);
    if (topic->state != TOPIC_LIVE)
        return;
    struct request *first = readers_read_live(topic);
    node_run();
    uint64_t size = measure_table(topic);
    for (int i = 0; i < 2; i++) {
        query(topic);
        node_run();
    }
    if (!first->is_good || machine.trouble_count > trouble_count ||
        machine.disk->steady_ms(machine.disk) > began_ms)
        return;
    CHECK(measure_table(topic) == size, "reading has changed the files of %s", topic->name);
    reach(STEP_IDLE_READS);
}

/* ---- Faults that no file call sets off ---- */

static void stop_node(struct model_topic *topic)
{
    (void)topic;
    story.deletes_indexes = one_in(3);
    if (one_in(4))
        node_stop();
    machine_stop(one_in(3) ? FAULT_KILL : FAULT_POWER);
}

static void jump_clock(struct model_topic *topic)
{
    (void)topic;
    static const int64_t spans_ms[] = {5000, 3 * HOUR_MS, 3 * HOUR_MS, 100 * HOUR_MS};
    int64_t ms = spans_ms[roll(ARRAY_COUNT(spans_ms))];
    ms = (1 + roll((uint64_t)ms)) * (one_in(3) ? INT64_C(-1) : 1);
    note("! the wall clock jumps by %lld ms", (long long)ms);
    ms += machine.disk->wall_ms(machine.disk);
    reach(ms > machine.disk->wall_ms(machine.disk) ? STEP_CLOCK_FORWARD : STEP_CLOCK_BACK);
    sim_set_wall_ms(machine.sim, ms);
    model_see_clock(ms);
    readers_end_leases();
}

static void fill_disk(struct model_topic *topic)
{
    (void)topic;
    machine_fill_disk();
}

/* Only a later frame tells damage from a torn write, and a second of quiet brings one. */
static void flip_bit(struct model_topic *topic)
{
    bool was_calm = calm_down();
    come_to_rest();
    for (uint64_t calls = 0; calls != machine.journal_write_count;) {
        calls = machine.journal_write_count;
        node_wait(1100);
        node_run();
    }
    machine.is_calm = was_calm;
    if (!machine_flip_bit())
        return;
    /* An index is opened together with its snapshot's manifest list. */
    enum fault_area area = area_of(machine.flipped_path);
    EACH_TOPIC(each)
        each->may_rebuild |= area == AREA_INDEX || area == AREA_METADATA;
    if (!one_in(3))
        stop_node(topic);
    for (int partition = 0; partition < PARTITIONS; partition++)
        readers_fetch(topic, partition, 0);
}

typedef struct request *attempt(struct model_topic *topic);

/* With no fault left, each request must succeed once the node's pauses between attempts are over.
 */
static void insist(attempt *ask, struct model_topic *topic, const char *what)
{
    for (int tries = 1;; tries++) {
        struct request *request = ask(topic);
        node_run();
        for (int waits = 1; !request->is_heard && waits < TRIES_MAX; waits++) {
            node_wait(200 * waits);
            node_run();
        }
        if (request->is_good)
            return;
        CHECK(request->is_heard && tries < TRIES_MAX, "%s of %s never succeeds", what, topic->name);
        node_wait(500 * tries);
        node_run();
    }
}

static void stick_table(struct model_topic *topic)
{
    struct model_topic *other = model_pick_topic();
    if (other == topic || other->kind == KIND_PLAIN)
        return;
    bool was_calm = calm_down();
    note("! the folder of %s refuses all changes", topic->name);
    machine.stuck_folder = mem_printf("%s/", topic->folder);
    writers_produce(topic);
    admin_flush(topic);
    insist(writers_produce, other, "a batch beside a stuck table");
    insist(admin_flush, other, "a flush beside a stuck table");
    machine.is_calm = was_calm;
    reach(STEP_STUCK_TABLE);
}

static void delete_index_file(void *context, const char *name, bool is_folder)
{
    (void)context;
    char *path = mem_printf(DATA_FOLDER "/journal/%s", name);
    struct error err;
    if (!is_folder && strstr(name, ".index"))
        MUST(machine.disk->remove(machine.disk, path, &err), err);
    free(path);
}

static void delete_indexes(void)
{
    note("! the indexes are deleted");
    struct io *disk = machine.disk;
    struct error err;
    MUST(io_remove_tree(disk, DATA_FOLDER "/index", &err) &&
             disk->sync_folder(disk, DATA_FOLDER, &err) &&
             disk->list(disk, DATA_FOLDER "/journal", delete_index_file, NULL, &err),
         err);
    EACH_TOPIC(topic)
        topic->may_rebuild = true;
    machine.trouble_count++;
    reach(STEP_INDEXES_DELETED);
}

/* ---- The story ---- */

static struct move moves[] = {
    {produce, 200, IS_STAPLE},
    {writers_produce_once, 60},
    {transact, 140},
    {writers_commit_offset, 30},
    {fetch, 50, IS_STAPLE},
    {query, 60, OF_TABLE | IS_STAPLE},
    {flush, 50, OF_TABLE},
    {admin_alter, 10, OF_TABLE},
    {drop, 4},
    {pass_time, 80, IS_STAPLE},
    {compact, 35, OF_TABLE | IS_ALONE},
    {expire, 35, OF_TABLE | IS_ALONE},
    {remove_orphans, 12, OF_TABLE | IS_ALONE},
    {age_table, 5, OF_TABLE | IS_ALONE},
    {read_at_rest, 5, OF_TABLE | IS_ALONE},
    {stop_node, 10, IS_FAULT | IS_ALONE},
    {jump_clock, 10, IS_FAULT},
    {fill_disk, 6, IS_FAULT},
    {flip_bit, 16, IS_FAULT | IS_ALONE},
    {stick_table, 4, IS_FAULT | OF_TABLE | IS_ALONE},
};

static void plan(void)
{
    node.is_apart = one_in(3);
    machine.lake_is_far = one_in(2);
    model.pad_bytes_max = one_in(4) ? 2500 : 60;
    node.hot_bytes =
        one_in(3) ? 1 << 30 : (16U << 10 << roll(2)) + 40 * (uint32_t)model.pad_bytes_max;
    node.segment_bytes = 1U << 10 << roll(6);
    node.memory_bytes = one_in(3) ? 2 << 10 : 16 << 20;
    story.moves_left = MOVES;
    bool is_tour = one_in(3); /* of the long moves, with few faults to cut them short */
    story.fault_rarity = is_tour ? 30 : 2 + roll(8);
    bool has_faults = !one_in(25);
    for (int fault = 0; has_faults && fault < FAULT_COUNT; fault++)
        machine.faults |= (unsigned)!one_in(4) << fault;
    for (struct move *move = moves; move < moves + ARRAY_COUNT(moves); move++) {
        static const uint32_t factors[] = {0, 1, 1, 1, 2};
        if (is_tour && move->traits & IS_ALONE)
            move->weight *= 4;
        else if (!(move->traits & IS_STAPLE))
            move->weight *= factors[roll(ARRAY_COUNT(factors))];
        if (move->traits & IS_FAULT && !has_faults)
            move->weight = 0;
    }
    story.first_starts_left = has_faults && !is_tour && one_in(5) ? FIRST_STARTS : 0;
    story.moves_left -= story.first_starts_left;
}

/* A node's first moments come once, and have the most steps that nothing else repeats. */
static void begin_anew(void)
{
    struct io *disk = machine.disk;
    struct error err;
    MUST(io_remove_tree(disk, "/home/tarn", &err) && disk->sync_folder(disk, "/home", &err) &&
             io_remove_tree(disk, "/mnt/tarn", &err) && disk->sync_folder(disk, "/mnt", &err),
         err);
    model.topic_count = 0;
    if (one_in(4))
        machine_arm_at_sync(roll(FAULT_SYNC + 1), AREA_COUNT, 36);
    else if (machine.faults && one_in(4))
        machine_arm_soon(roll(FAULT_COUNT), 120);
    else if (story.first_starts_left > 0)
        machine_arm_at_sync(FAULT_POWER, one_in(2) ? AREA_METASTORE : AREA_COUNT,
                            one_in(2) ? 4 : 36);
}

/* A rebuilt index must last, also if its worker was killed at the very end. */
static void await_rebuilds(void)
{
    EACH_TOPIC(topic) {
        for (int tries = 0;
             tries < 3 && model_is_keyed(topic) && topic->state == TOPIC_LIVE && topic->may_rebuild;
             tries++) {
            await(readers_look_up(topic));
            node_wait(300);
        }
    }
    machine_stop(FAULT_POWER);
}

static void keep_topics(void)
{
    static const enum topic_kind kinds[] = {KIND_APPEND, KIND_APPEND,    KIND_KEYED,
                                            KIND_KEYED,  KIND_SEQUENCED, KIND_PLAIN};
    int count = 0;
    EACH_TOPIC(topic)
        count += topic->state == TOPIC_LIVE;
    struct request *request = count < 2 ? admin_create(kinds[roll(ARRAY_COUNT(kinds))]) : NULL;
    if (request)
        await(request);
}

static void make_move(bool is_alone)
{
    uint32_t total = 0;
    for (size_t i = 0; i < ARRAY_COUNT(moves); i++)
        total += moves[i].weight;
    const struct move *move = moves;
    for (uint32_t left = roll(total); left >= move->weight; move++)
        left -= move->weight;
    struct model_topic *topic = model_pick_topic();
    story.moves_left--;
    if (one_in(story.fault_rarity))
        machine_arm_in(one_in(4) ? AREA_COUNT : roll(AREA_COUNT));
    if (one_in(10))
        machine_repair();
    if (topic && (is_alone || !(move->traits & IS_ALONE)) &&
        (topic->kind != KIND_PLAIN || !(move->traits & OF_TABLE)))
        move->make(topic);
    for (uint32_t steps = roll_scale(128); steps > 0 && node_step();)
        steps--;
}

static void move_beside_worker(void)
{
    if (!machine.is_calm && story.moves_left > 0)
        make_move(false);
}

static void consume(struct model_topic *topic, int partition)
{
    struct stream_bounds bounds;
    stream_bounds(node.stream, topic->id, partition, &bounds);
    CHECK(bounds.last_stable == bounds.high_watermark, "%s has an open transaction", topic->name);
    for (int64_t offset = 0; offset < bounds.high_watermark;) {
        struct request *request = readers_fetch(topic, partition, offset);
        await(request);
        CHECK(request->is_good && request->number > offset, "%s cannot be fetched: %s", topic->name,
              request->fetch.error.message);
        offset = request->number;
    }
}

/* The node must get well by itself, with no restart. Then all of it must outlast a power cut. */
static void check_everything(void)
{
    calm_down();
    come_to_rest();
    if (story.finale_count == 0)
        writers_end_transactions();
    EACH_TOPIC(topic) {
        if (topic->state != TOPIC_LIVE)
            continue;
        if (story.finale_count == 0)
            insist(writers_produce, topic, "a batch");
        for (int partition = 0; partition < PARTITIONS; partition++)
            consume(topic, partition);
        if (topic->kind == KIND_PLAIN)
            continue;
        if (model_is_keyed(topic))
            insist(readers_look_up, topic, "a look-up");
        insist(admin_flush, topic, "a flush");
        if (story.finale_count == 0 || topic->position < topic->end)
            check_table_complete(topic);
    }
    if (story.finale_count++ == 0)
        machine_stop(FAULT_POWER);
}

static void reboot(enum fault fault)
{
    requests_cut_off();
    workers_forget();
    readers_end_leases();
    machine.leaves_all_to_chance = story.first_starts_left > 0 || one_in(4);
    machine_reboot(fault);
    if (story.deletes_indexes)
        delete_indexes();
    story.awaits_rebuilds = story.deletes_indexes && !one_in(3);
    story.deletes_indexes = false;
    story.moves_left -= story.first_starts_left == 0;
    sim_advance(machine.sim, roll_scale(5000));
    model_see_clock(machine.disk->wall_ms(machine.disk));
}

void story_run(uint64_t seed)
{
    /* Otherwise SQLite salts its log from the system's randomness. */
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, 1, NULL);
    machine_start(seed);
    workers_start(move_beside_worker);
    plan();
    int death = setjmp(machine.death);
    if (death)
        reboot((enum fault)(death - 1));
    if (!death || story.begins_anew)
        begin_anew();
    story.begins_anew = false;
    if (story.moves_left <= 0)
        calm_down();
    node_start();
    if (story.first_starts_left > 0) {
        if (model.topic_count == 0)
            keep_topics();
        story.first_starts_left--;
        story.begins_anew = true;
        machine_stop(FAULT_KILL);
    }
    if (story.awaits_rebuilds)
        await_rebuilds();
    while (story.moves_left > 0) {
        keep_topics();
        make_move(true);
    }
    check_everything();
}
