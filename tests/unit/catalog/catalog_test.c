#include "support/test.h"

#include <stdlib.h>

#include "catalog/namespaces.h"
#include "catalog/views.h"
#include "iceberg/metadata.h"
#include "metastore/metastore.h"
#include "storage/store.h"
#include "support/sim.h"

struct fixture {
    struct sim *sim;
    struct metastore *metastore;
    struct store *store;
    struct catalog *catalog;
    struct error err;
};

static void start(struct fixture *f)
{
    struct io *io = sim_io(f->sim);
    struct catalog_options options = {.node_id = 1, .partition_count = 3};
    assert_ok(metastore_open_sqlite(io, "/metastore.db", &f->metastore, &f->err) &&
                  store_open_local(io, "/store", "/staging", &f->store, &f->err) &&
                  catalog_open(f->metastore, f->store, &options, &f->catalog, &f->err),
              &f->err);
}

static void stop(struct fixture *f)
{
    catalog_close(f->catalog);
    store_close(f->store);
    f->metastore->close(f->metastore);
}

static void crash_and_start(struct fixture *f)
{
    sim_power_off(f->sim);
    stop(f);
    sim_crash(f->sim);
    start(f);
}

static void set_up(struct fixture *f, uint64_t seed)
{
    *f = (struct fixture){.sim = sim_new(seed)};
    start(f);
}

static void tear_down(struct fixture *f)
{
    stop(f);
    sim_free(f->sim);
}

/* The new topic's id, or 0. */
static uint64_t create(struct fixture *f, const char *name, int32_t partitions, json_t *settings)
{
    const struct topic *topic = NULL;
    bool ok = catalog_create(f->catalog, name, partitions, settings, &topic, &f->err);
    uint64_t id = ok ? topic->id : 0;
    topic_release(topic);
    json_decref(settings);
    return id;
}

static bool add_dead_letters(struct fixture *f, uint64_t source_id)
{
    const struct topic *topic = NULL;
    bool ok = catalog_create_companion(f->catalog, source_id, COMPANION_DEAD_LETTERS, NULL, &topic,
                                       &f->err);
    topic_release(topic);
    return ok;
}

static void a_new_topic_has_a_table_that_outlasts_a_crash(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 1);
    json_t *settings = json_pack("{ss ss}", "tarn.columns", "id long, at timestamptz",
                                 "tarn.partition-by", "day(at), country");
    assert_int_equal(create(&f, "Web.page.views", -1, settings), 1);
    crash_and_start(&f);
    const struct topic *topic = catalog_find_table(f.catalog, "Web", "page_views");
    assert_non_null(topic);
    assert_string_equal(topic->name, "Web.page.views");
    assert_string_equal(topic->location, "file:///store/tables/Web/page_views-1");
    assert_int_equal(topic->partition_count, 3);
    assert_null(catalog_find_table(f.catalog, "web", "page_views"));
    const struct topic *same = catalog_find_uuid(f.catalog, topic->uuid);
    assert_ptr_equal(same, topic);
    topic_release(same);

    struct metadata *metadata = NULL;
    assert_ok(metadata_load(f.store, topic->metadata_location, &metadata, &f.err), &f.err);
    assert_int_equal(metadata_schema(metadata)->root.child_count, 2);
    assert_int_equal(metadata_default_spec(metadata)->count, 1);
    assert_string_equal(metadata_property(metadata, "tarn.partition-by"), "day(at), country");
    metadata_free(metadata);
    tear_down(&f);
    assert_string_equal(topic->settings.columns, "id long, at timestamptz");
    topic_release(topic);
}

static void names_that_are_illegal_or_clash_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        enum error_code code;
    } cases[] = {
        {"web.a.b", ERROR_EXISTS},
        {"web.a_b", ERROR_CONFLICT},
        {"web.A.B", ERROR_CONFLICT},
        {"WEB.other", ERROR_CONFLICT},
        {"default.plain", ERROR_CONFLICT},
        {"Default.other", ERROR_CONFLICT},
        {"", ERROR_INVALID},
        {".", ERROR_INVALID},
        {"..", ERROR_INVALID},
        {".a", ERROR_INVALID},
        {"a.", ERROR_INVALID},
        {"a/b", ERROR_INVALID},
        {"a b", ERROR_INVALID},
        {"caf\xc3\xa9", ERROR_INVALID},
        {"x__changelog", ERROR_INVALID},
        {"plain__DEAD_letters", ERROR_INVALID},
        {"web.a.b._dead.letters", ERROR_INVALID},
    };
    struct fixture f;
    set_up(&f, 2);
    uint64_t id = create(&f, "web.a.b", 1, NULL);
    assert_ok(id && create(&f, "plain", 1, NULL), &f.err);
    for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
        if (create(&f, cases[i].name, 1, NULL) || f.err.code != cases[i].code)
            fail_msg("\"%s\" gave %d: %s", cases[i].name, f.err.code, f.err.message);
    assert_ok(catalog_drop(f.catalog, id, &f.err), &f.err);
    assert_int_equal(create(&f, "WEB.other", 1, NULL), 3);
    json_t *namespaces = catalog_namespaces(f.catalog, NULL);
    json_t *expected = json_pack("[ss]", "WEB", "default");
    assert_true(json_equal(namespaces, expected));
    json_decref(namespaces);
    json_decref(expected);
    tear_down(&f);
}

static void limits_never_refuse_a_companion(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 3);
    char name[TOPIC_NAME_BYTES_MAX + 2] = {0};
    memset(name, 'n', TOPIC_NAME_BYTES_MAX + 1);
    assert_false(create(&f, name, 1, NULL));
    name[TOPIC_NAME_BYTES_MAX] = '\0';
    assert_false(create(&f, name, 0, NULL) || create(&f, name, TOPIC_PARTITIONS_MAX + 1, NULL));
    for (int i = 0; i < CATALOG_PARTITIONS_MAX / TOPIC_PARTITIONS_MAX; i++, name[0]++)
        assert_ok(create(&f, name, TOPIC_PARTITIONS_MAX, NULL), &f.err);
    assert_false(create(&f, "one-more", 1, NULL));
    assert_int_equal(f.err.code, ERROR_LIMIT);
    assert_ok(add_dead_letters(&f, 1) && add_dead_letters(&f, 1), &f.err);
    const struct topic *companion = catalog_find_companion(f.catalog, 1, COMPANION_DEAD_LETTERS);
    assert_int_equal(companion->id, 11);
    assert_string_equal(companion->table_name + TOPIC_NAME_BYTES_MAX, DEAD_LETTERS_SUFFIX);
    topic_release(companion);
    tear_down(&f);
}

static void a_commit_changes_all_tables_or_none(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 4);
    assert_ok(create(&f, "a", 1, NULL) && create(&f, "b", 1, NULL), &f.err);
    struct topic_list before = catalog_list(f.catalog, NULL);
    int64_t epoch = catalog_owner(f.catalog, 1).epoch;
    json_t *settings = json_pack("{ss}", "retention.ms", "5");
    struct catalog_change changes[] = {
        {1,
         epoch,
         before.topics[0]->metadata_location,
         "a2",
         {UINT64_MAX},
         "state",
         settings,
         NULL},
        {2, epoch, "stale", "b2", {7}, NULL, NULL, NULL},
    };
    assert_false(catalog_commit(f.catalog, changes, 2, &f.err));
    assert_int_equal(f.err.code, ERROR_CONFLICT);
    changes[1].previous_metadata_location = before.topics[1]->metadata_location;
    assert_ok(catalog_commit(f.catalog, changes, 2, &f.err), &f.err);
    assert_int_equal(before.topics[0]->position.opaque, 0);

    for (int run = 0; run < 2; run++) {
        struct topic_list after = catalog_list(f.catalog, NAMESPACE_DEFAULT);
        assert_int_equal(after.topics[0]->position.opaque, UINT64_MAX);
        assert_int_equal(after.topics[0]->settings.retention_ms, 5);
        assert_string_equal(after.topics[0]->writer_state, "state");
        assert_string_equal(after.topics[1]->metadata_location, "b2");
        topic_list_free(&after);
        crash_and_start(&f);
    }
    struct catalog_change next = {2, epoch, "b2", "b3", {8}, NULL, NULL, NULL};
    assert_false(catalog_commit(f.catalog, &next, 1, &f.err));
    next.epoch = catalog_owner(f.catalog, 2).epoch;
    next.position.opaque = 6;
    assert_false(catalog_commit(f.catalog, &next, 1, &f.err));
    next.position.opaque = 8;
    assert_ok(catalog_commit(f.catalog, &next, 1, &f.err), &f.err);
    json_decref(settings);
    topic_list_free(&before);
    tear_down(&f);
}

static struct spy {
    struct catalog *catalog;
    bool (*sync)(struct io *io, struct io_file *file, struct error *err);
    unsigned look_ups;
} spy;

/* This would never return if a look-up waited for the commit. */
static bool look_up_and_sync(struct io *io, struct io_file *file, struct error *err)
{
    const struct topic *topic = catalog_find(spy.catalog, bytes_of("a"));
    assert_int_equal(topic->position.opaque, 0);
    topic_release(topic);
    spy.look_ups++;
    return spy.sync(io, file, err);
}

static void look_ups_give_the_old_state_while_a_commit_syncs(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 5);
    const struct topic *topic = catalog_find_id(f.catalog, create(&f, "a", 1, NULL));
    struct io *io = sim_io(f.sim);
    spy = (struct spy){f.catalog, io->sync, 0};
    io->sync = look_up_and_sync;
    struct catalog_change change = {1, 1, topic->metadata_location, "next", {9}, NULL, NULL, NULL};
    assert_ok(catalog_commit(f.catalog, &change, 1, &f.err), &f.err);
    io->sync = spy.sync;
    assert_true(spy.look_ups > 0);
    topic_release(topic);
    tear_down(&f);
}

static void count_entry(void *context, const char *name, bool is_folder)
{
    (void)name;
    *(size_t *)context += is_folder;
}

/* Each topic has readable metadata, and there is no folder without a topic. */
static size_t count_sound_tables(struct fixture *f)
{
    struct topic_list list = catalog_list(f->catalog, NULL);
    for (size_t i = 0; i < list.count; i++) {
        struct metadata *metadata = NULL;
        assert_ok(metadata_load(f->store, list.topics[i]->metadata_location, &metadata, &f->err),
                  &f->err);
        metadata_free(metadata);
    }
    size_t folders = 0;
    struct io *io = sim_io(f->sim);
    (void)io->list(io, "/store/tables/default", count_entry, &folders, &f->err);
    assert_int_equal(folders, list.count);
    topic_list_free(&list);
    return folders;
}

static void a_failure_anywhere_leaves_whole_tables_and_no_orphan(void **state)
{
    (void)state;
    bool fired = true;
    for (unsigned run = 2; fired; run++) {
        struct fixture f;
        set_up(&f, run);
        sim_fail_call(f.sim, run / 2, run % 2);
        uint64_t id = create(&f, "t", 1, NULL);
        bool has_both = id && add_dead_letters(&f, id);
        bool dropped = has_both && catalog_drop(f.catalog, id, &f.err);
        fired = sim_fault_fired(f.sim);
        assert_true(fired || (dropped && run > 40));
        crash_and_start(&f);
        size_t count = count_sound_tables(&f);
        if (has_both)
            assert_true(count == 0 || (count == 2 && !dropped));
        else
            assert_in_range(count, id != 0, (id != 0) + 1);
        tear_down(&f);
    }
}

static void a_failed_rename_or_unregister_loses_no_file(void **state)
{
    (void)state;
    bool fired = true;
    for (unsigned run = 2; fired; run++) {
        struct fixture f;
        set_up(&f, run);
        uint64_t id = create(&f, "t", 1, NULL);
        assert_ok(id && add_dead_letters(&f, id), &f.err);
        const struct topic *old = catalog_find_id(f.catalog, id);
        sim_fail_call(f.sim, run / 2, run % 2);
        bool renamed =
            catalog_rename(f.catalog, id, (struct identifier){NAMESPACE_DEFAULT, "u"}, &f.err);
        bool left = renamed && catalog_unregister(f.catalog, id, &f.err);
        fired = sim_fault_fired(f.sim);
        assert_true(fired || (left && run > 8));
        crash_and_start(&f);

        struct topic_list list = catalog_list(f.catalog, NULL);
        assert_true(list.count == 0 ? renamed : list.count == 2 && !left);
        for (size_t i = 0; i < list.count; i++)
            assert_int_equal(list.topics[i]->name[0], renamed ? 'u' : list.topics[0]->name[0]);
        struct metadata *metadata = NULL;
        assert_ok(metadata_load(f.store, old->metadata_location, &metadata, &f.err), &f.err);
        assert_int_equal(catalog_check_location(f.catalog, metadata, &f.err), list.count == 0);
        metadata_free(metadata);
        topic_list_free(&list);
        topic_release(old);
        tear_down(&f);
    }
}

static void a_failure_anywhere_leaves_a_whole_view_or_no_folder(void **state)
{
    (void)state;
    struct identifier view = {NAMESPACE_DEFAULT, "v"};
    json_t *request = json_pack(
        "{s:{s:s, s:[]}, s:{s:i, s:{}, s:[], s:[{s:s, s:s, s:s}]}}", "schema", "type", "struct",
        "fields", "view-version", "timestamp-ms", 1, "summary", "default-namespace",
        "representations", "type", "sql", "sql", "SELECT 1", "dialect", "spark");
    bool fired = true;
    for (unsigned run = 2; fired; run++) {
        struct fixture f;
        struct view_file file = {0};
        set_up(&f, run);
        sim_fail_call(f.sim, run / 2, run % 2);
        bool dropped = catalog_create_view(f.catalog, view, request, &file, &f.err) &&
                       catalog_drop_view(f.catalog, view, &f.err);
        view_file_free(&file);
        fired = sim_fault_fired(f.sim);
        assert_true(fired || (dropped && run > 20));
        crash_and_start(&f);

        bool exists = catalog_load_view(f.catalog, view, &file, &f.err);
        assert_true(exists ? !dropped : f.err.code == ERROR_NOT_FOUND);
        size_t folders = 0;
        (void)sim_io(f.sim)->list(sim_io(f.sim), "/store/views/default", count_entry, &folders,
                                  &f.err);
        assert_int_equal(folders, exists);
        view_file_free(&file);
        tear_down(&f);
    }
    json_decref(request);
}

static void the_nearest_namespace_sets_each_policy(void **state)
{
    (void)state;
    struct fixture f;
    set_up(&f, 6);
    json_t *outer =
        json_pack("{ss ss ss}", "tarn.ttl", "9d", "gc.enabled", "false", "owner", "ann");
    json_t *inner = json_pack("{ss}", "tarn.ttl", "1d");
    assert_ok(catalog_create_namespace(f.catalog, "x", outer, &f.err) &&
                  catalog_create_namespace(f.catalog, "x" NAMESPACE_SEPARATOR "y", inner, &f.err),
              &f.err);
    json_t *policy = catalog_namespace_policy(f.catalog, "x" NAMESPACE_SEPARATOR "y");
    json_object_set_new(inner, "gc.enabled", json_string("false"));
    assert_true(json_equal(policy, inner));
    json_decref(policy);
    json_decref(inner);
    json_decref(outer);
    tear_down(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_topic_has_a_table_that_outlasts_a_crash),
        cmocka_unit_test(names_that_are_illegal_or_clash_are_refused),
        cmocka_unit_test(limits_never_refuse_a_companion),
        cmocka_unit_test(a_commit_changes_all_tables_or_none),
        cmocka_unit_test(look_ups_give_the_old_state_while_a_commit_syncs),
        cmocka_unit_test(a_failure_anywhere_leaves_whole_tables_and_no_orphan),
        cmocka_unit_test(a_failed_rename_or_unregister_loses_no_file),
        cmocka_unit_test(a_failure_anywhere_leaves_a_whole_view_or_no_folder),
        cmocka_unit_test(the_nearest_namespace_sets_each_policy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
