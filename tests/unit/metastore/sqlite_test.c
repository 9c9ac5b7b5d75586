#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

#include "metastore/database.h"
#include "metastore/metastore.h"
#include "support/sim.h"

#define PATH "/metastore.db"

enum { TABLES = 2, ROUNDS = 24, STATE_BYTES = 5000 };

struct fixture {
    struct sim *sim;
    struct metastore *metastore;
    struct claim claim;
    struct error err;
    uint64_t versions[TABLES + 1]; /* by id, as the last listing gave them */
    size_t topic_count;
    size_t orphan_count;
};

static bool try_start(struct fixture *f)
{
    f->metastore = NULL;
    return metastore_open_sqlite(sim_io(f->sim), PATH, &f->metastore, &f->err) &&
           f->metastore->claim(f->metastore, 1, &f->claim, &f->err);
}

static void stop(struct fixture *f)
{
    if (f->metastore)
        f->metastore->close(f->metastore);
    f->metastore = NULL;
}

static void crash_and_start(struct fixture *f)
{
    sim_power_off(f->sim);
    stop(f);
    sim_crash(f->sim);
    assert_ok(try_start(f), &f->err);
}

static uint64_t add(struct fixture *f, const char *name, uint64_t source_id)
{
    struct topic_row row = {.name = name,
                            .namespace_name = "n",
                            .table_name = name,
                            .partition_count = 1,
                            .source_id = source_id,
                            .state = {"{}", "0", {0}, "", "place"}};
    assert_ok(f->metastore->reserve_id(f->metastore, "t-", &row.id, &f->err), &f->err);
    char location[32];
    snprintf(location, sizeof location, "t-%d", (int)row.id);
    row.own_folder = location;
    assert_ok(f->metastore->add_topic(f->metastore, &row, &f->err), &f->err);
    return row.id;
}

static void set_up(struct fixture *f, uint64_t seed)
{
    *f = (struct fixture){.sim = sim_new(seed)};
    assert_ok(try_start(f), &f->err);
    add(f, "a", 0);
    add(f, "b", 0);
}

static void tear_down(struct fixture *f)
{
    stop(f);
    sim_free(f->sim);
}

/* Moves both tables from one version to another, with a state that spans pages. */
static bool swap(struct fixture *f, uint64_t from, uint64_t to)
{
    char previous[24], next[24], state[STATE_BYTES] = {0};
    snprintf(previous, sizeof previous, "%d", (int)from);
    snprintf(next, sizeof next, "%d", (int)to);
    memset(state, 'a' + (int)(to % 26), sizeof state - 1);
    struct table_swap swaps[TABLES];
    for (size_t i = 0; i < TABLES; i++)
        swaps[i] = (struct table_swap){
            i + 1, f->claim.epoch, previous, {"{}", next, {to}, state, "place"}};
    return f->metastore->swap_tables(f->metastore, swaps, TABLES, &f->err);
}

static bool note_topic(void *context, const struct topic_row *row, struct error *err)
{
    (void)err;
    struct fixture *f = context;
    uint64_t version = row->state.position.opaque;
    assert_int_equal(strtoull(row->state.metadata_location, NULL, 10), version);
    char letter[] = {(char)('a' + version % 26), '\0'};
    assert_int_equal(strspn(row->state.writer_state, letter), version ? STATE_BYTES - 1 : 0);
    if (row->id <= TABLES)
        f->versions[row->id] = version;
    f->topic_count++;
    return true;
}

static void note_orphan(void *context, const char *location)
{
    (void)location;
    ((struct fixture *)context)->orphan_count++;
}

static void list(struct fixture *f)
{
    f->topic_count = f->orphan_count = 0;
    assert_ok(f->metastore->list_topics(f->metastore, note_topic, f, &f->err), &f->err);
    assert_ok(f->metastore->list_unowned(f->metastore, UNOWNED_ORPHAN, note_orphan, f, &f->err),
              &f->err);
}

static uint64_t stored_version(struct fixture *f)
{
    list(f);
    assert_int_equal(f->topic_count, TABLES);
    assert_int_equal(f->versions[1], f->versions[2]);
    return f->versions[1];
}

static void identity_lasts_and_ids_never_return(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 1);
    struct claim first = f.claim;
    assert_int_equal(strlen(first.cluster_id), 22);
    assert_int_equal(add(&f, "b__dead_letters", 2), 3);
    assert_ok(f.metastore->drop_topic(f.metastore, 2, false, &f.err), &f.err);
    crash_and_start(&f);
    assert_string_equal(f.claim.cluster_id, first.cluster_id);
    assert_int_equal(f.claim.epoch, first.epoch + 1);
    assert_ok(f.metastore->forget_orphan(f.metastore, "t-3", &f.err), &f.err);
    list(&f);
    assert_int_equal(f.topic_count, 1);
    assert_int_equal(f.orphan_count, 1);
    assert_int_equal(add(&f, "b", 0), 4);
    tear_down(&f);
}

static void a_swap_checks_epoch_and_location_of_every_table(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 2);
    const struct table_swap wrong[] = {{2, f.claim.epoch + 1, "0", {"{}", "1", {1}, "", "place"}},
                                       {2, f.claim.epoch, "7", {"{}", "1", {1}, "", "place"}},
                                       {9, f.claim.epoch, "0", {"{}", "1", {1}, "", "place"}}};
    for (size_t i = 0; i < ARRAY_COUNT(wrong); i++) {
        struct table_swap swaps[] = {{1, f.claim.epoch, "0", {"{}", "1", {1}, "", "place"}},
                                     wrong[i]};
        assert_false(f.metastore->swap_tables(f.metastore, swaps, 2, &f.err));
        assert_int_equal(f.err.code, ERROR_CONFLICT);
        assert_int_equal(stored_version(&f), 0);
    }
    assert_ok(swap(&f, 0, 1), &f.err);
    assert_int_equal(stored_version(&f), 1);
    tear_down(&f);
}

/* Whichever call fails, a crash keeps what was acknowledged, and the failed swap whole or not at
 * all. If a later swap succeeds first, the failed one never comes back. */
static bool fail_one_call(unsigned call, bool persistent, bool carries_on)
{
    struct fixture f;
    set_up(&f, call);
    sim_fail_call(f.sim, call, persistent);
    uint64_t version = 0;
    while (version < ROUNDS && !sim_fault_fired(f.sim) && swap(&f, version, version + 1))
        version++;
    bool fired = sim_fault_fired(f.sim);
    if (carries_on) {
        sim_fail_call(f.sim, 0, false);
        for (uint64_t next = 100; next < 108; version = next++)
            assert_ok(swap(&f, version, next), &f.err);
    }
    crash_and_start(&f);
    assert_in_range(stored_version(&f), version, version + !carries_on);
    tear_down(&f);
    return fired;
}

static void every_failed_call_is_survived(void **state)
{
    (void)state;
    unsigned call = 1;
    while (fail_one_call(call, call % 2, true) && fail_one_call(call, true, false) && call < 200)
        call++;
    assert_true(call > 100);
}

static void a_crash_while_it_is_made_is_survived(void **state)
{
    (void)state;
    bool fired = true;
    for (unsigned call = 1; fired; call++) {
        struct fixture f = {.sim = sim_new(call)};
        sim_fail_call(f.sim, call, true);
        bool started = try_start(&f);
        fired = sim_fault_fired(f.sim);
        assert_true(fired || (started && call > 10));
        crash_and_start(&f);
        assert_int_equal(add(&f, "a", 0), 1);
        tear_down(&f);
    }
}

static void it_starts_and_drops_on_a_full_disk(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 3);
    stop(&f);
    sim_set_disk_bytes(f.sim, sim_used_bytes(f.sim));
    assert_ok(try_start(&f), &f.err);
    assert_ok(f.metastore->drop_topic(f.metastore, 1, false, &f.err), &f.err);
    tear_down(&f);
}

static void full_means_not_applied_and_passes_by_itself(void **state)
{
    (void)state;
    for (int crashes = 0; crashes < 2; crashes++) {
        struct fixture f;
        set_up(&f, 4);
        sim_set_disk_bytes(f.sim, sim_used_bytes(f.sim));
        uint64_t version = 0;
        while (version < 1000 && swap(&f, version, version + 1))
            version++;
        assert_int_equal(f.err.code, ERROR_FULL);
        assert_int_equal(stored_version(&f), version);
        sim_set_disk_bytes(f.sim, UINT64_MAX);
        if (crashes)
            crash_and_start(&f);
        assert_ok(swap(&f, version, version + 1), &f.err);
        tear_down(&f);
    }
}

static void read_files(struct fixture *f, struct buffer *out)
{
    assert_ok(io_read_file(sim_io(f->sim), PATH, SIZE_MAX, out, &f->err), &f->err);
    assert_ok(io_read_file(sim_io(f->sim), PATH "-wal", SIZE_MAX, out, &f->err), &f->err);
}

static void refuses_untouched(const char *change, enum error_code code)
{
    struct fixture f;
    set_up(&f, 5);
    stop(&f);
    struct database database = {0};
    assert_ok(database_open(&database, sim_io(f.sim), PATH, &f.err), &f.err);
    assert_ok(database_script(&database, change, &f.err), &f.err);
    database_close(&database);
    struct buffer before = {0}, after = {0};
    read_files(&f, &before);
    assert_false(try_start(&f));
    assert_int_equal(f.err.code, code);
    read_files(&f, &after);
    assert_true(bytes_equal(buffer_bytes(&before), buffer_bytes(&after)));
    buffer_free(&before);
    buffer_free(&after);
    tear_down(&f);
}

static void a_newer_or_foreign_file_is_left_alone(void **state)
{
    (void)state;
    refuses_untouched("PRAGMA user_version = 4", ERROR_UNSUPPORTED);
    refuses_untouched("PRAGMA application_id = 7", ERROR_CORRUPT);
}

static bool describe_topic(void *context, const struct topic_row *row, struct error *err)
{
    (void)err;
    buffer_printf(context, "%s %s %s %s;", row->namespace_name, row->table_name, row->own_folder,
                  row->state.metadata_location);
    return true;
}

static void version_1_is_upgraded_whole_or_not_at_all(void **state)
{
    (void)state;
    static const char version_1[] =
        "CREATE TABLE cluster (id, owner_node, owner_epoch, last_topic_id, writes);"
        "CREATE TABLE topics (id, uuid, name UNIQUE, partition_count, source_id, location,"
        " settings, metadata_location, position, writer_state);"
        "CREATE TABLE orphans (location);"
        "INSERT INTO cluster VALUES ('c', 1, 1, 7, 0);"
        "INSERT INTO orphans VALUES ('t-7');"
        "INSERT INTO topics VALUES (1, zeroblob(16), 'a', 1, 0, 't-1', '{}', '0', 0, ''),"
        " (2, zeroblob(16), 'web.b.c', 1, 0, 't-2', '{}', '0', 0, '');"
        "PRAGMA application_id = 0x7461726e; PRAGMA user_version = 1";
    bool fired = true;
    for (unsigned call = 1; fired; call++) {
        struct fixture f = {.sim = sim_new(call)};
        struct database database = {0};
        assert_ok(database_open(&database, sim_io(f.sim), PATH, &f.err) &&
                      database_start_writing(&database, &f.err) &&
                      database_script(&database, version_1, &f.err),
                  &f.err);
        database_close(&database);
        sim_fail_call(f.sim, call, true);
        bool started = try_start(&f);
        fired = sim_fault_fired(f.sim);
        assert_true(fired || started);
        crash_and_start(&f);
        struct buffer text = {0};
        assert_ok(f.metastore->list_topics(f.metastore, describe_topic, &text, &f.err), &f.err);
        assert_string_equal(buffer_string(&text), "default a t-1 0;web b_c t-2 0;");
        buffer_free(&text);
        list(&f);
        assert_int_equal(f.orphan_count, 1);
        assert_int_equal(add(&f, "d", 0), 8);
        tear_down(&f);
    }
}

static bool describe_fact(void *context, const struct fact *fact, struct error *err)
{
    (void)err;
    buffer_printf(context, "%s=%s;", fact->name, fact->value);
    return true;
}

static void version_2_keeps_its_topics_and_gains_facts(void **state)
{
    (void)state;
    struct fixture f = {.sim = sim_new(1)};
    assert_true(try_start(&f));
    uint64_t id = add(&f, "a", 0);
    f.metastore->close(f.metastore);
    f.metastore = NULL;
    struct database database = {0};
    assert_ok(database_open(&database, sim_io(f.sim), PATH, &f.err) &&
                  database_start_writing(&database, &f.err) &&
                  database_script(&database, "DROP TABLE facts; PRAGMA user_version = 2", &f.err),
              &f.err);
    database_close(&database);

    assert_true(try_start(&f));
    struct fact facts[] = {
        {"k", "a", "1"}, {"k", "b", "2"}, {"other", "a", "3"}, {"k", "a", "4"}, {"k", "b", NULL}};
    assert_ok(f.metastore->put_facts(f.metastore, facts, ARRAY_COUNT(facts), &f.err), &f.err);
    crash_and_start(&f);
    struct buffer text = {0};
    assert_ok(f.metastore->list_facts(f.metastore, "k", describe_fact, &text, &f.err), &f.err);
    assert_string_equal(buffer_string(&text), "a=4;");
    buffer_free(&text);
    assert_int_equal(add(&f, "b", 0), id + 1);
    tear_down(&f);
}

static void note_location(void *context, const char *location)
{
    buffer_printf(context, "%s;", location);
}

static void assert_unowned(struct fixture *f, enum unowned_kind kind, const char *expected)
{
    struct buffer text = {0};
    assert_ok(f->metastore->list_unowned(f->metastore, kind, note_location, &text, &f->err),
              &f->err);
    assert_string_equal(buffer_string(&text), expected);
    buffer_free(&text);
}

static bool note_folder(void *context, const struct topic_row *row, struct error *err)
{
    (void)err;
    note_location(context, row->own_folder);
    return true;
}

static void a_move_is_whole_or_not_at_all(void **state)
{
    (void)state;
    struct topic_row topics[] = {
        {.id = 1, .own_folder = "new/1", .state = {"{}", "0", {0}, "", ""}},
        {.id = 2, .own_folder = "new/2", .state = {"{}", "0", {0}, "", ""}}};
    struct moved_rows rows = {.from = "old", .to = "new", .topics = topics, .topic_count = TABLES};
    bool fired = true;
    for (unsigned call = 1; fired; call++) {
        struct fixture f;
        uint64_t id = 0;
        set_up(&f, call);
        assert_ok(f.metastore->reserve_id(f.metastore, "old/", &id, &f.err), &f.err);
        assert_ok(f.metastore->reserve_id(f.metastore, "older/", &id, &f.err), &f.err);
        sim_fail_call(f.sim, call, true);
        bool ok = f.metastore->move_tables(f.metastore, &rows, &f.err);
        fired = sim_fault_fired(f.sim);
        crash_and_start(&f);
        struct buffer text = {0};
        assert_ok(f.metastore->list_topics(f.metastore, note_folder, &text, &f.err), &f.err);
        bool has_moved = ok || strcmp(buffer_string(&text), "t-1;t-2;") != 0;
        assert_true(fired || ok);
        assert_string_equal(buffer_string(&text), has_moved ? "new/1;new/2;" : "t-1;t-2;");
        assert_unowned(&f, UNOWNED_ORPHAN, has_moved ? "new/3;older/4;" : "old/3;older/4;");
        assert_unowned(&f, UNOWNED_FORMER_ROOT, has_moved ? "old;" : "");
        buffer_free(&text);
        tear_down(&f);
    }
}

/* The failed call may be a sync, whose frames the next process then finds in the cache alone. */
static void commits_after_a_failure_and_a_kill_outlast_a_power_cut(void **state)
{
    (void)state;
    bool fired = true;
    for (unsigned call = 1; fired; call++) {
        struct fixture f;
        set_up(&f, call);
        sim_fail_call(f.sim, call, false);
        swap(&f, 0, 1);
        fired = sim_fault_fired(f.sim);
        sim_power_off(f.sim);
        stop(&f);
        sim_restart(f.sim);
        assert_ok(try_start(&f), &f.err);
        list(&f);
        assert_ok(swap(&f, f.versions[1], 2), &f.err);
        crash_and_start(&f);
        list(&f);
        assert_int_equal(f.versions[1], 2);
        tear_down(&f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_lasts_and_ids_never_return),
        cmocka_unit_test(a_swap_checks_epoch_and_location_of_every_table),
        cmocka_unit_test(every_failed_call_is_survived),
        cmocka_unit_test(commits_after_a_failure_and_a_kill_outlast_a_power_cut),
        cmocka_unit_test(a_crash_while_it_is_made_is_survived),
        cmocka_unit_test(it_starts_and_drops_on_a_full_disk),
        cmocka_unit_test(full_means_not_applied_and_passes_by_itself),
        cmocka_unit_test(a_newer_or_foreign_file_is_left_alone),
        cmocka_unit_test(a_move_is_whole_or_not_at_all),
        cmocka_unit_test(version_1_is_upgraded_whole_or_not_at_all),
        cmocka_unit_test(version_2_keeps_its_topics_and_gains_facts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
