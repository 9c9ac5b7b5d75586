/* The journal on a simulated machine. Entries are numbered from 0 in the order stored, and their
 * bytes follow from the number, so any reader can check what it gets. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "journal/format.h"
#include "support/sim.h"
#include "support/test.h"

#define FOLDER "/data/journal"
enum { TOPIC_COUNT = 3, ENTRIES_PER_APPEND = 2, PAYLOAD_BYTES_MAX = 3000 };

struct rig {
    struct sim *sim;
    struct journal *journal;
    uint64_t segment_bytes;
    size_t payload_bytes_max;
    int64_t accepted, applied, acknowledged; /* counts of entries */
    int64_t replayed;
    unsigned refusals, failures;
    struct error last_error;
};

struct numbered_append {
    struct journal_append append;
    struct rig *rig;
    int64_t count_after;
};

static uint64_t topic_of(int64_t number)
{
    return 1 + (uint64_t)number % TOPIC_COUNT;
}

static struct bytes payload_of(const struct rig *rig, int64_t number)
{
    static uint8_t bytes[PAYLOAD_BYTES_MAX];
    uint64_t seed = (uint64_t)number;
    size_t size = test_random(&seed) % rig->payload_bytes_max;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(seed >> i % 32) | 1;
    return bytes_make(bytes, size);
}

static void check_entry(const struct rig *rig, const struct journal_entry *entry, int64_t number)
{
    assert_int_equal(entry->key.base_offset, number);
    assert_int_equal(entry->topic_id, topic_of(number));
    assert_int_equal(entry->epoch, 7);
    assert_true(bytes_equal(entry->payload, payload_of(rig, number)));
}

static bool restore(void *context, struct bytes state, struct error *err)
{
    (void)err;
    ((struct rig *)context)->applied = (int64_t)load_le64(state.data);
    return true;
}

static bool apply(void *context, const struct journal_entry *entry, struct error *err)
{
    (void)err;
    struct rig *rig = context;
    check_entry(rig, entry, rig->applied++);
    rig->replayed += !rig->journal;
    return true;
}

static void synced(void *context)
{
    (void)context;
}

static void rolled_back(void *context)
{
    struct rig *rig = context;
    rig->accepted = rig->applied;
}

static void failed(void *context, const struct error *err)
{
    assert_int_equal(err->code, ERROR_UNAVAILABLE);
    ((struct rig *)context)->failures++;
}

static bool try_open(struct rig *rig, struct error *err)
{
    struct journal_options options = {FOLDER,
                                      rig->segment_bytes,
                                      64 << 10,
                                      {rig, restore, apply, synced, rolled_back, failed},
                                      NULL};
    rig->applied = rig->replayed = 0;
    rig->failures = 0;
    bool ok = journal_open(sim_runtime(rig->sim), &options, &rig->journal, err);
    rig->accepted = rig->applied;
    return ok;
}

static void reopen(struct rig *rig)
{
    struct error err;
    assert_ok(try_open(rig, &err), &err);
}

static void start(struct rig *rig, uint64_t seed, uint64_t segment_bytes)
{
    *rig = (struct rig){.sim = sim_new(seed),
                        .segment_bytes = segment_bytes,
                        .payload_bytes_max = PAYLOAD_BYTES_MAX};
    reopen(rig);
}

static void close_journal(struct rig *rig)
{
    sim_run(rig->sim);
    if (rig->journal)
        journal_close(rig->journal);
    rig->journal = NULL;
}

static void finish(struct rig *rig)
{
    close_journal(rig);
    sim_free(rig->sim);
}

static void crash(struct rig *rig)
{
    sim_power_off(rig->sim);
    close_journal(rig);
    sim_crash(rig->sim);
}

static void appended(struct journal_append *append, const struct error *err)
{
    struct numbered_append *numbered = CONTAINER_OF(append, struct numbered_append, append);
    struct rig *rig = numbered->rig;
    if (err) {
        rig->refusals++;
        rig->last_error = *err;
    } else {
        assert_true(numbered->count_after > rig->acknowledged);
        assert_true(numbered->count_after <= rig->applied);
        rig->acknowledged = numbered->count_after;
    }
    free(numbered);
}

static void append(struct rig *rig)
{
    size_t size = 0;
    for (int i = 0; i < ENTRIES_PER_APPEND; i++)
        size += payload_of(rig, rig->accepted + i).size;
    if (!journal_begin(rig->journal, ENTRIES_PER_APPEND, size, &rig->last_error))
        return;
    for (int i = 0; i < ENTRIES_PER_APPEND; i++) {
        int64_t number = rig->accepted++;
        struct journal_entry entry = {.epoch = 7,
                                      .append_ms = 1,
                                      .topic_id = topic_of(number),
                                      .key = {.base_offset = number},
                                      .payload = payload_of(rig, number)};
        memcpy(journal_add(rig->journal, &entry), entry.payload.data, entry.payload.size);
        if (number % 11 == 5) /* So that segments change their kind of I/O midway. */
            journal_keep_cached(rig->journal);
    }
    struct numbered_append *numbered = mem_alloc(sizeof *numbered);
    *numbered = (struct numbered_append){{.done = appended}, rig, rig->accepted};
    journal_commit(rig->journal, &numbered->append);
}

static void append_synced(struct rig *rig, int count)
{
    for (int i = 0; i < count; i++) {
        append(rig);
        sim_run(rig->sim);
    }
}

static void checkpointed(void *context, const struct error *err)
{
    (void)context;
    (void)err;
}

static void start_checkpoint(struct rig *rig)
{
    struct buffer state = {0};
    store_le64(buffer_extend(&state, 8), (uint64_t)rig->applied);
    journal_checkpoint(rig->journal, &state, checkpointed, NULL);
}

static void idle(struct rig *rig)
{
    sim_advance(rig->sim, 2000);
    journal_tick(rig->journal);
    sim_run(rig->sim);
}

/* Reads and checks the topic's entries from `number`. Gives the number after them. */
static enum journal_status read_from(struct rig *rig, int64_t *number, struct error *err)
{
    struct journal_query query = journal_query_all(topic_of(*number));
    query.partition = 0;
    query.offset_min = *number;
    struct journal_reader *reader = journal_reader_open(rig->journal, &query);
    enum journal_status status = journal_reader_seek(reader, (struct position){0}, err);
    struct journal_place place;
    struct journal_entry entry;
    while (status == JOURNAL_OK &&
           (status = journal_reader_next(reader, &place, err)) == JOURNAL_OK &&
           (status = journal_reader_load(reader, &entry, err)) == JOURNAL_OK) {
        check_entry(rig, &entry, *number);
        *number += TOPIC_COUNT;
    }
    journal_reader_close(reader);
    return status;
}

static void check_readable(struct rig *rig, int64_t from)
{
    for (int64_t first = from; first < from + TOPIC_COUNT; first++) {
        struct error err;
        int64_t number = first;
        assert_ok(read_from(rig, &number, &err) == JOURNAL_END, &err);
        assert_true(number >= rig->applied);
    }
}

static void check_recovery(struct rig *rig)
{
    reopen(rig);
    assert_true(rig->applied >= rig->acknowledged);
    assert_int_equal(rig->applied % ENTRIES_PER_APPEND, 0);
    append_synced(rig, 1);
    assert_int_equal(rig->acknowledged, rig->applied);
    check_readable(rig, 0);
}

struct search {
    const char *suffix;
    char paths[64][64];
    size_t count;
};

static void note_path(void *context, const char *name, bool is_folder)
{
    (void)is_folder;
    struct search *search = context;
    if (strstr(name, search->suffix) && search->count < ARRAY_COUNT(search->paths))
        snprintf(search->paths[search->count++], sizeof search->paths[0], FOLDER "/%s", name);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct search files(struct rig *rig, const char *suffix)
{
    struct search search = {.suffix = suffix};
    struct error err;
    assert_ok(sim_io(rig->sim)->list(sim_io(rig->sim), FOLDER, note_path, &search, &err), &err);
    qsort(search.paths, search.count, sizeof search.paths[0], compare_paths);
    return search;
}

static void remove_file(struct rig *rig, const char *path)
{
    struct error err;
    assert_ok(sim_io(rig->sim)->remove(sim_io(rig->sim), path, &err), &err);
}

static void expect_refusal_to_open(struct rig *rig, const char *text)
{
    struct error err;
    assert_false(try_open(rig, &err));
    assert_int_equal(err.code, ERROR_CORRUPT);
    if (!strstr(err.message, text))
        fail_msg("\"%s\" lacks \"%s\"", err.message, text);
    assert_true(err.hint[0]);
}

static void test_appends_share_a_sync(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, 1, 1 << 20);
    for (int i = 0; i < 20; i++)
        append(&rig);
    assert_int_equal(rig.applied, 0);
    check_readable(&rig, 0);
    sim_run(rig.sim);
    assert_int_equal(rig.acknowledged, 40);
    assert_int_equal(journal_usage(rig.journal).sync_count, 1);
    finish(&rig);
}

static void test_tiny_frames_are_not_padded(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, 1, 1 << 20);
    rig.payload_bytes_max = 10;
    append_synced(&rig, 200);
    assert_true(sim_used_bytes(rig.sim) < 200 * 184 + IO_BLOCK_BYTES);
    crash(&rig);
    check_recovery(&rig);
    finish(&rig);
}

static void test_only_old_entries_need_the_disk(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, 1, 20000);
    append_synced(&rig, 100);
    uint64_t calls = sim_call_count(rig.sim);
    check_readable(&rig, rig.applied - 4);
    assert_int_equal(sim_call_count(rig.sim), calls);
    for (int64_t from = 0; from < rig.applied; from += 13)
        check_readable(&rig, from);
    assert_true(journal_usage(rig.journal).disk_read_bytes > 0);
    finish(&rig);
}

/* Bursts of appends, checkpoints and idle frames, with tasks left half run between them. */
static void workload(struct rig *rig, uint64_t seed)
{
    for (int round = 0; round < 12; round++) {
        for (uint64_t n = 1 + test_random(&seed) % 4; n > 0; n--) {
            append(rig);
            for (uint64_t steps = test_random(&seed) % 4; steps > 0; steps--)
                sim_step(rig->sim);
        }
        if (round % 5 == 2)
            start_checkpoint(rig);
        if (round % 5 == 4)
            idle(rig);
    }
    sim_run(rig->sim);
}

static bool fail_one_call(uint64_t seed, unsigned call, bool persistent)
{
    struct rig rig;
    start(&rig, seed + call, 24000);
    sim_fail_call(rig.sim, call, persistent);
    workload(&rig, seed);
    bool fired = sim_fault_fired(rig.sim);
    bool broken = rig.failures > 0;
    assert_true(rig.failures <= 1 && (fired || (!broken && !rig.refusals)));
    int64_t acknowledged = rig.acknowledged;
    if (broken) {
        sim_fail_call(rig.sim, 0, false);
        append_synced(&rig, 1);
        assert_int_equal(rig.acknowledged, acknowledged);
    }
    if (call % 2) { /* The process dies first, and the power fails after its restart. */
        close_journal(&rig);
        sim_restart(rig.sim);
        reopen(&rig);
        acknowledged = broken ? rig.applied : acknowledged;
    }
    crash(&rig);
    reopen(&rig);
    if (!broken || call % 2) /* Neither does a refused append come back, nor a replayed one go. */
        assert_int_equal(rig.applied, acknowledged);
    close_journal(&rig);
    check_recovery(&rig);
    finish(&rig);
    return fired;
}

static void test_every_call_fails(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        unsigned call = 1;
        while (fail_one_call(seed, call, seed % 2))
            call++;
        assert_true(call > 40);
    }
}

static void test_every_call_of_recovery_fails(void **state)
{
    (void)state;
    for (unsigned call = 1, fired = true; fired; call++) {
        struct rig rig;
        start(&rig, call, 24000);
        workload(&rig, 3);
        append_synced(&rig, 12);
        crash(&rig);
        sim_fail_call(rig.sim, call, true);
        struct error err;
        bool opened = try_open(&rig, &err);
        fired = sim_fault_fired(rig.sim);
        assert_true(opened ? !fired && call > 10 : err.code == ERROR_IO);
        crash(&rig);
        check_recovery(&rig);
        finish(&rig);
    }
}

static void test_crashes_set_torn_tails_aside(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, 5, 100000);
    for (uint64_t round = 0, seed = 5; round < 60; round++) {
        for (int i = 0; i < 4; i++)
            append(&rig);
        /* One of the writes stops part of the way, and nothing can tidy up. */
        sim_fail_call(rig.sim, 1 + (unsigned)(test_random(&seed) % 2), true);
        sim_run(rig.sim);
        crash(&rig);
        check_recovery(&rig);
    }
    assert_true(files(&rig, ".torn").count > 0);
    finish(&rig);
}

static void test_full_disk_refuses_and_recovers(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, 1, 24000);
    sim_set_disk_bytes(rig.sim, 70000);
    append_synced(&rig, 60);
    assert_true(rig.refusals > 0 && rig.failures == 0);
    assert_int_equal(rig.last_error.code, ERROR_FULL);
    check_readable(&rig, 0);
    crash(&rig);
    reopen(&rig);
    assert_int_equal(rig.applied, rig.acknowledged);
    sim_set_disk_bytes(rig.sim, 1 << 20);
    int64_t before = rig.acknowledged;
    append_synced(&rig, 10);
    assert_int_equal(rig.acknowledged, before + 20);
    check_readable(&rig, 0);
    finish(&rig);
}

static void test_damage_to_any_synced_byte_stops_recovery(void **state)
{
    (void)state;
    for (uint64_t offset = 0, end = 1; offset < end; offset++) {
        struct rig rig;
        start(&rig, offset, 1 << 20);
        rig.payload_bytes_max = 20;
        append_synced(&rig, 1);
        uint64_t second = journal_usage(rig.journal).end.opaque;
        append_synced(&rig, 1);
        end = journal_usage(rig.journal).end.opaque;
        idle(&rig);
        crash(&rig);
        struct search found = files(&rig, ".log");
        sim_damage(rig.sim, found.paths[0], offset);
        char expected[128];
        snprintf(expected, sizeof expected, "\"%s\" is damaged at offset %" PRIu64, found.paths[0],
                 offset < second ? 0 : second);
        expect_refusal_to_open(&rig, expected);
        finish(&rig);
    }
}

static void test_checkpoint_vouches_for_the_last_frame(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, 1, 1 << 20);
    append_synced(&rig, 1);
    start_checkpoint(&rig);
    close_journal(&rig);
    sim_damage(rig.sim, files(&rig, ".log").paths[0], 50);
    expect_refusal_to_open(&rig, "damaged at offset 0");
    finish(&rig);
}

static void start_with_segments(struct rig *rig, bool with_checkpoint)
{
    start(rig, 1, 24000);
    append_synced(rig, 40);
    if (with_checkpoint)
        start_checkpoint(rig);
    close_journal(rig);
}

static void test_missing_and_damaged_files_stop_recovery(void **state)
{
    (void)state;
    struct rig rig;
    for (int with_checkpoint = 0; with_checkpoint < 2; with_checkpoint++) {
        for (size_t victim = 0; victim < 3; victim++) {
            start_with_segments(&rig, with_checkpoint);
            remove_file(&rig, files(&rig, ".log").paths[victim]);
            expect_refusal_to_open(&rig, "missing");
            finish(&rig);
        }
    }
    start_with_segments(&rig, false);
    sim_damage(rig.sim, files(&rig, ".log").paths[1], 100);
    expect_refusal_to_open(&rig, files(&rig, ".log").paths[1]);
    finish(&rig);

    start_with_segments(&rig, true);
    sim_damage(rig.sim, FOLDER "/checkpoint", 30);
    expect_refusal_to_open(&rig, FOLDER "/checkpoint");
    finish(&rig);
}

static void test_reader_finds_damage_in_a_sealed_segment(void **state)
{
    (void)state;
    struct rig rig;
    start_with_segments(&rig, true);
    sim_damage(rig.sim, files(&rig, ".log").paths[0], FRAME_HEADER_BYTES + 20);
    reopen(&rig);
    assert_int_equal(rig.replayed, 0);
    struct error err;
    int64_t number = 0;
    assert_int_equal(read_from(&rig, &number, &err), JOURNAL_FAILED);
    assert_non_null(strstr(err.message, ".log\" is damaged at offset 36"));
    check_readable(&rig, 1);
    finish(&rig);
}

static void test_indexes_are_rebuilt(void **state)
{
    (void)state;
    struct rig rig;
    start_with_segments(&rig, true);
    struct search before = files(&rig, ".index");
    remove_file(&rig, before.paths[0]);
    sim_damage(rig.sim, before.paths[1], 60);
    check_recovery(&rig);
    assert_string_equal(files(&rig, ".index").paths[0], before.paths[0]);
    finish(&rig);
}

static void test_discarded_files_go_after_a_checkpoint(void **state)
{
    (void)state;
    struct rig rig;
    start_with_segments(&rig, false);
    reopen(&rig);
    size_t count = files(&rig, ".log").count;
    struct journal_segment second = journal_segment_at(rig.journal, 1);
    uint64_t bytes = journal_usage(rig.journal).disk_bytes;
    journal_discard(rig.journal, second.start);
    idle(&rig);
    assert_int_equal(files(&rig, ".log").count, count);
    start_checkpoint(&rig);
    sim_run(rig.sim);
    assert_int_equal(files(&rig, ".log").count, count - 1);
    assert_int_equal(journal_usage(rig.journal).disk_bytes,
                     bytes + FRAME_HEADER_BYTES - (second.end.opaque - second.start.opaque));
    crash(&rig);
    reopen(&rig);
    assert_int_equal(files(&rig, ".log").count, count - 1);
    check_readable(&rig, rig.applied - 30);
    finish(&rig);
}

static void test_many_small_entries_roll_and_outgrow_the_index_cache(void **state)
{
    (void)state;
    struct rig rig;
    start(&rig, 1, 1 << 30);
    rig.payload_bytes_max = 2;
    for (int i = 1; i <= 5 * JOURNAL_SEGMENT_ENTRIES_MAX / ENTRIES_PER_APPEND; i++) {
        append(&rig);
        if (i % 1000 == 0)
            sim_run(rig.sim);
    }
    sim_run(rig.sim);
    assert_int_equal(journal_segment_count(rig.journal), 5);
    struct journal_query query = journal_query_all(1);
    query.reach = JOURNAL_REACH_MEMORY;
    struct journal_reader *reader = journal_reader_open(rig.journal, &query);
    struct journal_place place;
    struct error err;
    assert_int_equal(journal_reader_next(reader, &place, &err), JOURNAL_WOULD_BLOCK);
    journal_reader_close(reader);
    check_readable(&rig, 0);
    finish(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_appends_share_a_sync),
        cmocka_unit_test(test_tiny_frames_are_not_padded),
        cmocka_unit_test(test_only_old_entries_need_the_disk),
        cmocka_unit_test(test_every_call_fails),
        cmocka_unit_test(test_every_call_of_recovery_fails),
        cmocka_unit_test(test_crashes_set_torn_tails_aside),
        cmocka_unit_test(test_full_disk_refuses_and_recovers),
        cmocka_unit_test(test_damage_to_any_synced_byte_stops_recovery),
        cmocka_unit_test(test_checkpoint_vouches_for_the_last_frame),
        cmocka_unit_test(test_missing_and_damaged_files_stop_recovery),
        cmocka_unit_test(test_reader_finds_damage_in_a_sealed_segment),
        cmocka_unit_test(test_indexes_are_rebuilt),
        cmocka_unit_test(test_discarded_files_go_after_a_checkpoint),
        cmocka_unit_test(test_many_small_entries_roll_and_outgrow_the_index_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
