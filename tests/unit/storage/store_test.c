#include <stdlib.h>

#include "base/memory.h"
#include "storage/store.h"
#include "support/sim.h"
#include "support/test.h"

struct fixture {
    char *folder;
    char *staging;
    struct store *store;
    char *uri; /* of an object two folders down */
};

static int set_up(void **state)
{
    struct fixture *f = *state = mem_zalloc(1, sizeof *f);
    struct error err;
    f->folder = test_folder_make();
    f->staging = mem_printf("%s/staging", f->folder);
    char *root = mem_printf("%s/my 100%%41 store/", f->folder);
    assert_ok(store_open_local(io_system(), root, f->staging, &f->store, &err), &err);
    f->uri = mem_printf("%s/t/c=a%%2Fb/file", store_root(f->store));
    free(root);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    store_close(f->store);
    test_folder_remove(f->folder);
    free(f->staging);
    free(f->uri);
    free(f);
    return 0;
}

static void assert_holds(struct store *store, const char *uri, struct bytes expected)
{
    struct buffer got = {0};
    struct error err;
    assert_ok(store_get(store, uri, SIZE_MAX, &got, &err), &err);
    assert_true(bytes_equal(buffer_bytes(&got), expected));
    buffer_free(&got);
}

static enum error_code get_error(struct store *store, const char *uri, size_t size_max)
{
    struct buffer got = {0};
    struct error err = {0};
    bool ok = store_get(store, uri, size_max, &got, &err);
    buffer_free(&got);
    return ok ? ERROR_NONE : err.code;
}

static void objects_are_put_read_and_deleted(void **state)
{
    struct fixture *f = *state;
    struct error err;
    char *expected = mem_printf("file://%s/my 100%%41 store/t/c=a%%2Fb/file", f->folder);
    assert_string_equal(f->uri, expected);
    free(expected);

    assert_ok(store_put(f->store, f->uri, bytes_of("hello"), STORE_DURABLE, &err), &err);
    assert_holds(f->store, f->uri, bytes_of("hello"));
    assert_int_equal(get_error(f->store, f->uri, 4), ERROR_LIMIT);
    assert_ok(store_delete(f->store, f->uri, &err), &err);
    assert_ok(store_delete(f->store, f->uri, &err), &err);
    assert_int_equal(get_error(f->store, f->uri, 5), ERROR_NOT_FOUND);

    assert_ok(store_put(f->store, f->uri, bytes_of(""), STORE_VOLATILE, &err), &err);
    assert_holds(f->store, f->uri, bytes_of(""));
    char *table = mem_printf("%s/t", store_root(f->store));
    assert_ok(store_delete_under(f->store, table, &err), &err);
    assert_int_equal(get_error(f->store, f->uri, 5), ERROR_NOT_FOUND);
    free(table);
}

static void uris_outside_the_store_are_refused(void **state)
{
    static const char *const endings[] = {"", "/", "x/a", "/../staging", "/a/..", "/./a", "/a//b"};
    struct fixture *f = *state;
    struct error err;
    for (size_t i = 0; i < ARRAY_COUNT(endings); i++) {
        char *uri = mem_printf("%s%s", store_root(f->store), endings[i]);
        assert_int_equal(get_error(f->store, uri, 1), ERROR_FORBIDDEN);
        assert_false(store_put(f->store, uri, bytes_of("x"), STORE_VOLATILE, &err));
        assert_int_equal(err.code, ERROR_FORBIDDEN);
        assert_false(store_delete_under(f->store, uri, &err));
        assert_int_equal(err.code, ERROR_FORBIDDEN);
        free(uri);
    }
}

static void folders_that_engines_cannot_read_are_refused(void **state)
{
    static const char *const names[] = {"a#b", "a?b", "a\nb", "a\xff"};
    struct fixture *f = *state;
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        struct store *store = NULL;
        struct error err;
        char *root = mem_printf("%s/%s", f->folder, names[i]);
        assert_false(store_open_local(io_system(), root, f->staging, &store, &err));
        assert_int_equal(err.code, ERROR_INVALID);
        free(root);
    }
}

static void add_size(void *context, const struct store_entry *entry)
{
    *(uint64_t *)context += entry->size;
}

static void objects_are_walked_and_read_in_ranges(void **state)
{
    struct fixture *f = *state;
    struct error err;
    char *table = mem_printf("%s/t", store_root(f->store));
    char *other = mem_printf("%s/other", table);
    assert_ok(store_put(f->store, f->uri, bytes_of("hello"), STORE_VOLATILE, &err) &&
                  store_put(f->store, other, bytes_of("you"), STORE_VOLATILE, &err),
              &err);
    char got[6] = {0};
    struct store_range ranges[] = {{f->uri, 1, 3, got}, {other, 1, 2, got + 3}, {other, 2, 2, got}};
    assert_ok(store_read(f->store, ranges, 2, &err), &err);
    assert_string_equal(got, "ellou");
    assert_false(store_read(f->store, ranges, 3, &err));
    assert_int_equal(err.code, ERROR_CORRUPT);

    uint64_t total = 0;
    assert_ok(store_walk(f->store, table, add_size, &total, &err), &err);
    assert_int_equal(total, 8);
    assert_ok(store_delete_many(f->store, (const char *[]){f->uri, other}, 2, &err) &&
                  store_walk(f->store, table, add_size, &total, &err),
              &err);
    assert_int_equal(total, 8);
    free(other);
    free(table);
}

static void a_reader_changes_nothing(void **state)
{
    struct fixture *f = *state;
    struct error err;
    assert_ok(store_put(f->store, f->uri, bytes_of("kept"), STORE_VOLATILE, &err), &err);
    struct store *reader = NULL;
    struct store_options options = {.root = store_root(f->store)};
    assert_ok(store_open(io_system(), &options, &reader, &err), &err);
    assert_false(store_put(reader, f->uri, bytes_of("new"), STORE_VOLATILE, &err));
    assert_false(store_delete(reader, f->uri, &err));
    assert_int_equal(err.code, ERROR_FORBIDDEN);
    assert_holds(reader, f->uri, bytes_of("kept"));
    store_close(reader);
}

/* Past its first megabyte an upload mixes direct and cached writes. */
static void large_uploads_keep_every_byte(void **state)
{
    struct fixture *f = *state;
    struct error err;
    struct buffer all = {0};
    uint64_t seed = 1;
    struct upload *upload = upload_new(f->store);
    for (unsigned i = 0; i < 40; i++) {
        size_t start = all.size;
        size_t size = i % 4 == 0 ? 16 * IO_BLOCK_BYTES : test_random(&seed) % (i % 2 ? 600000 : 99);
        while (all.size < start + size)
            store_le64(buffer_extend(&all, 8), test_random(&seed));
        all.size = start + size;
        assert_ok(upload_append(upload, bytes_make(all.data + start, size), &err), &err);
        uint8_t last[5000];
        assert_ok(upload_read(upload, all.size - sizeof last, last, sizeof last, &err), &err);
        assert_memory_equal(last, all.data + all.size - sizeof last, sizeof last);
    }
    assert_int_equal(upload_size(upload), all.size);
    const char *uri = f->uri;
    assert_ok(store_publish(f->store, &upload, &uri, 1, STORE_DURABLE, &err), &err);
    upload_free(upload);
    assert_holds(f->store, uri, buffer_bytes(&all));
    buffer_free(&all);
}

static void a_freed_upload_leaves_no_file(void **state)
{
    struct fixture *f = *state;
    struct error err;
    struct upload *upload = upload_new(f->store);
    assert_ok(upload_append(upload, bytes_of("spill"), &err), &err);
    assert_false(io_system()->remove(io_system(), f->staging, &err));
    upload_free(upload);
    assert_ok(io_system()->remove(io_system(), f->staging, &err), &err);
}

/* Whichever call fails, a put that succeeded survives a power cut, even in a folder that a volatile
 * put made, and one that failed is whole or absent. */
static void durable_objects_survive_a_crash(void **state)
{
    (void)state;
    const char *uri = "file:///store/a/b/object";
    for (uint64_t seed = 0; seed < 20; seed++) {
        bool fired = true;
        for (unsigned call = 1; fired; call++) {
            struct sim *sim = sim_new(seed);
            struct store *store = NULL;
            struct error err;
            assert_ok(store_open_local(sim_io(sim), "/store", "/staging", &store, &err), &err);
            assert_ok(store_put(store, "file:///store/a/x", bytes_of("x"), STORE_VOLATILE, &err),
                      &err);
            sim_fail_call(sim, call, false);
            bool ok = store_put(store, uri, bytes_of("whole"), STORE_DURABLE, &err);
            fired = sim_fault_fired(sim);
            assert_true(ok != fired);
            sim_crash(sim);
            if (ok || get_error(store, uri, SIZE_MAX) != ERROR_NOT_FOUND)
                assert_holds(store, uri, bytes_of("whole"));
            store_close(store);
            sim_free(sim);
        }
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(objects_are_put_read_and_deleted),
        TEST(uris_outside_the_store_are_refused),
        TEST(folders_that_engines_cannot_read_are_refused),
        TEST(objects_are_walked_and_read_in_ranges),
        TEST(a_reader_changes_nothing),
        TEST(large_uploads_keep_every_byte),
        TEST(a_freed_upload_leaves_no_file),
        cmocka_unit_test(durable_objects_survive_a_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
