/* Events made by hand. What real servers write is checked in the integration tests. */
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "jobs/cdc/mysql/binary_json.h"
#include "jobs/cdc/mysql/groups.h"
#include "jobs/cdc/mysql/rows.h"
#include "support/test.h"

#define BYTES(literal) bytes_make(literal, sizeof(literal) - 1)

enum { MUTATIONS = 20000 };

/* id int unsigned, price decimal(14,4), at datetime(3), span time(1), size enum('s','m'),
 * code binary(3), doc json, note text */
#define COLUMNS                                                                                    \
    "\x08\x03\xf6\x12\x13\xfe\xfe\xf5\xfc"                                                         \
    "\x0a\x0e\x04\x03\x01\xf7\x01\xfe\x03\x04\x02"                                                 \
    "\xfe"                                                                                         \
    "\x01\x01\x80"                                                                                 \
    "\x03\x02\x3f\x2d"                                                                             \
    "\x04\x24\2id\5price\2at\4span\4size\4code\3doc\4note"                                         \
    "\x06\x05\x02\1s\1m"

/* {"a": [1, 2.5, "x\n"]} */
#define DOCUMENT                                                                                   \
    "\x00\x01\x00\x24\x00\x0b\x00\x01\x00\x02\x0c\x00\x61"                                         \
    "\x03\x00\x18\x00\x05\x01\x00\x0b\x0d\x00\x0c\x15\x00\0\0\0\0\0\0\x04\x40\x02x\n"

#define ROW                                                                                        \
    "\x80"                                                                                         \
    "\xff\xff\xff\xff"                                                                             \
    "\x7e\xf2\x04\xc7\x2d\xfb\x2d"                                                                 \
    "\x80\0\0\0\0\0\0"                                                                             \
    "\x7f\xff\xfe\xf6"                                                                             \
    "\x02"                                                                                         \
    "\x01z"                                                                                        \
    "\x25\0\0\0" DOCUMENT

static void assert_bytes(struct bytes actual, struct bytes expected)
{
    assert_int_equal(actual.size, expected.size);
    assert_memory_equal(actual.data, expected.data, expected.size);
}

static void test_a_row(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct error err;
    struct binlog_map map;
    struct binlog_image image = {0};
    struct wire wire = wire_make(BYTES(ROW));
    assert_ok(binlog_map_parse(BYTES(COLUMNS), false, &arena, &map, &err), &err);
    assert_string_equal(map.columns[7].name, "note");
    assert_ok(binlog_image_read(&image, &map, &wire, &err), &err);
    assert_int_equal(wire.left, 0);
    assert_int_equal(image.values[0].integer, UINT32_MAX);
    assert_true(image.values[1].unscaled == -12345678901234);
    assert_int_equal(image.values[2].state, CDC_UNFIT);
    assert_bytes(image.values[2].bytes, BYTES("0000-00-00 00:00:00.000"));
    assert_bytes(image.values[3].bytes, BYTES("-00:00:01.1"));
    assert_bytes(image.values[4].bytes, BYTES("m"));
    assert_bytes(image.values[5].bytes, BYTES("z\0\0"));
    assert_bytes(image.values[6].bytes, BYTES("{\"a\": [1, 2.5, \"x\\n\"]}"));
    assert_int_equal(image.values[7].state, CDC_NULL);
    binlog_image_free(&image);
    arena_free(&arena);
}

/* A copy, perhaps cut short or with some bytes changed, in memory that ends where it does. */
static struct bytes mutate(struct bytes original, struct arena *arena, uint64_t *seed)
{
    size_t size = test_random(seed) % 8 ? original.size : test_random(seed) % original.size;
    uint8_t *copy = (uint8_t *)arena_alloc(arena, 4096, 1) + 4096 - size;
    memcpy(copy, original.data, size);
    for (uint64_t changes = test_random(seed) % 3; size > 0 && changes > 0; changes--)
        copy[test_random(seed) % size] = (uint8_t)(test_random(seed) >> test_random(seed) % 64);
    return bytes_make(copy, size);
}

static void test_damaged_rows(void **state)
{
    (void)state;
    uint64_t seed = 7;
    size_t refused = 0;
    struct binlog_image image = {0};
    for (int i = 0; i < MUTATIONS; i++) {
        struct arena arena = {0};
        struct error err;
        struct binlog_map map;
        struct wire wire = wire_make(mutate(BYTES(ROW), &arena, &seed));
        if (!binlog_map_parse(mutate(BYTES(COLUMNS), &arena, &seed), false, &arena, &map, &err) ||
            !binlog_image_read(&image, &map, &wire, &err)) {
            assert_true(err.code == ERROR_CORRUPT || err.code == ERROR_UNSUPPORTED);
            refused++;
        }
        arena_free(&arena);
    }
    assert_in_range(refused, MUTATIONS / 10, MUTATIONS * 9 / 10);
    binlog_image_free(&image);
}

static void test_json_that_points_at_itself(void **state)
{
    (void)state;
    struct buffer text = {0};
    assert_false(binary_json_text(BYTES("\x02\x02\x00\x0a\x00\x02\x00\x00\x02\x00\x00"), &text));
    assert_in_range(text.size, 1, 200);
    buffer_free(&text);
}

static void test_inflating(void **state)
{
    (void)state;
    uint8_t packed[64] = {0x81, 5};
    uLongf size = sizeof packed - 2;
    assert_int_equal(compress(packed + 2, &size, (const Bytef *)"hello", 5), Z_OK);
    struct buffer plain = {0};
    struct error err;
    assert_ok(binlog_inflate(bytes_make(packed, size + 2), &plain, &err), &err);
    assert_bytes(buffer_bytes(&plain), BYTES("hello"));
    assert_false(binlog_inflate(bytes_make(packed, size), &plain, &err));
    for (packed[1] = 4; packed[1] <= 6; packed[1] += 2)
        assert_false(binlog_inflate(bytes_make(packed, size + 2), &plain, &err));
    buffer_free(&plain);
}

/* ---- Groups ---- */

static bool wants_t(void *context, const struct binlog_map_head *table)
{
    (void)context;
    return bytes_equal(table->name, BYTES("t"));
}

static int make_groups(void **state)
{
    struct groups *groups = *state = mem_zalloc(1, sizeof *groups);
    *groups = (struct groups){.folder = test_folder_make(), .wants = wants_t};
    return 0;
}

static int free_groups(void **state)
{
    struct groups *groups = *state;
    groups_free(groups);
    test_folder_remove((char *)groups->folder);
    free(groups);
    return 0;
}

static void take(struct groups *groups, uint8_t type, struct bytes body)
{
    struct error err;
    assert_ok(groups_take(groups, &(struct binlog_event){.type = type, .body = body}, &err), &err);
}

static void say(struct groups *groups, const char *statement)
{
    struct buffer body = {0};
    memset(buffer_extend(&body, 14), 0, 14);
    buffer_text(&body, statement);
    take(groups, BINLOG_QUERY, buffer_bytes(&body));
    buffer_free(&body);
}

static void begin(struct groups *groups, const char *statement)
{
    static const uint8_t gtid[49];
    take(groups, BINLOG_ANONYMOUS_GTID, bytes_make(gtid, sizeof gtid));
    say(groups, statement);
}

#define MAP_OF_T "\x01\0\0\0\0\0\0\0\1d\0\1t\0"
#define ROWS_OF_T "\x01\0\0\0\0\0\x01\0"

/* The row event is `size` bytes of `letter`. */
static void insert(struct groups *groups, char letter, size_t size)
{
    struct buffer body = {0};
    buffer_append(&body, ROWS_OF_T, 8);
    memset(buffer_extend(&body, size), letter, size);
    take(groups, BINLOG_TABLE_MAP, BYTES(MAP_OF_T));
    take(groups, BINLOG_INSERT, buffer_bytes(&body));
    buffer_free(&body);
}

static void assert_committed(struct groups *groups, const char *letters)
{
    assert_int_equal(groups->state, GROUP_COMMITTED);
    for (;;) {
        struct error err;
        struct binlog_event event;
        assert_ok(spool_read(&groups->spool, &event, &err), &err);
        if (event.type == 0)
            break;
        if (event.type == BINLOG_INSERT) {
            assert_int_equal(event.body.data[8], *letters);
            assert_int_equal(event.body.data[event.body.size - 1], *letters++);
        }
    }
    assert_string_equal(letters, "");
    groups_drop(groups);
}

static void test_savepoints_in_memory_and_on_disk(void **state)
{
    struct groups *groups = *state;
    for (size_t size = 1; size <= SPOOL_MEMORY_BYTES; size *= 8) {
        begin(groups, "BEGIN");
        insert(groups, 'z', size);
        say(groups, "ROLLBACK TO `unlogged`");
        insert(groups, 'a', size);
        say(groups, "SAVEPOINT `É`");
        insert(groups, 'x', 3 * size);
        say(groups, "SAVEPOINT `other`");
        insert(groups, 'y', size);
        say(groups, "ROLLBACK TO `e`");
        insert(groups, 'b', 3 * size);
        take(groups, BINLOG_TABLE_MAP, BYTES("\x01\0\0\0\0\0\0\0\1d\0\1u\0"));
        take(groups, BINLOG_INSERT, BYTES(ROWS_OF_T "u"));
        insert(groups, 'c', 1);
        assert_in_range(groups->spool.memory.size, 0, SPOOL_MEMORY_BYTES);
        take(groups, BINLOG_XID, BYTES(""));
        assert_committed(groups, "abc");
    }
}

static void prepare(struct groups *groups, char name, size_t size)
{
    uint8_t body[] = {0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, (uint8_t)name};
    begin(groups, "XA START X'..'");
    insert(groups, name, size);
    say(groups, "XA END X'..'");
    take(groups, BINLOG_XA_PREPARE, bytes_make(body, sizeof body));
    assert_int_equal(groups->state, GROUP_NONE);
}

static void test_xa(void **state)
{
    struct groups *groups = *state;
    prepare(groups, 'j', 1);
    prepare(groups, 'k', SPOOL_MEMORY_BYTES);
    prepare(groups, 'l', 1);
    begin(groups, "XA COMMIT X'6B',X'',1");
    assert_committed(groups, "k");
    begin(groups, "XA ROLLBACK X'6c',X'',1");
    assert_committed(groups, "");
    begin(groups, "XA COMMIT X'6a',X'',1");
    assert_committed(groups, "j");
    assert_int_equal(groups->prepared_bytes, 0);
    begin(groups, "XA COMMIT X'6a',X'',1");
    assert_int_equal(groups->state, GROUP_ORPHANED);
}

static void test_a_transaction_that_never_ends(void **state)
{
    struct groups *groups = *state;
    begin(groups, "BEGIN");
    insert(groups, 'x', 1);
    begin(groups, "BEGIN");
    insert(groups, 'a', 1);
    say(groups, "COMMIT");
    assert_committed(groups, "a");
    struct error err;
    assert_false(groups_take(groups, &(struct binlog_event){.type = BINLOG_XID}, &err));
    assert_int_equal(err.code, ERROR_NOT_FOUND);
}

static void put_event(struct buffer *out, uint8_t type, struct bytes head, char letter, size_t size)
{
    uint8_t *header = memset(buffer_extend(out, BINLOG_HEADER_BYTES), 0, BINLOG_HEADER_BYTES);
    header[4] = type;
    store_le32(header + 9, (uint32_t)(BINLOG_HEADER_BYTES + head.size + size));
    buffer_append(out, head.data, head.size);
    memset(buffer_extend(out, size), letter, size);
}

static void test_a_compressed_transaction(void **state)
{
    struct groups *groups = *state;
    struct buffer plain = {0}, body = {0};
    for (char letter = 'a'; letter <= 'c'; letter++) {
        put_event(&plain, BINLOG_TABLE_MAP, BYTES(MAP_OF_T), 0, 0);
        put_event(&plain, BINLOG_INSERT, BYTES(ROWS_OF_T), letter, letter == 'b' ? 3 << 20 : 9);
    }
    put_event(&plain, BINLOG_XID, BYTES(""), 0, 8);
    buffer_append(&body, "\x02\x01\x00\x00", 4);
    body.size += ZSTD_compress(buffer_reserve(&body, 4096), 4096, plain.data, plain.size, 1);
    begin(groups, "BEGIN");
    take(groups, BINLOG_PAYLOAD, buffer_bytes(&body));
    assert_committed(groups, "abc");

    begin(groups, "BEGIN");
    struct error err;
    struct binlog_event cut = {.type = BINLOG_PAYLOAD,
                               .body = bytes_make(body.data, body.size - 9)};
    assert_false(groups_take(groups, &cut, &err));
    assert_int_equal(err.code, ERROR_CORRUPT);
    buffer_free(&plain);
    buffer_free(&body);
}

#define GROUPS_TEST(test) cmocka_unit_test_setup_teardown(test, make_groups, free_groups)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_row),
        cmocka_unit_test(test_damaged_rows),
        cmocka_unit_test(test_json_that_points_at_itself),
        cmocka_unit_test(test_inflating),
        GROUPS_TEST(test_savepoints_in_memory_and_on_disk),
        GROUPS_TEST(test_xa),
        GROUPS_TEST(test_a_transaction_that_never_ends),
        GROUPS_TEST(test_a_compressed_transaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
