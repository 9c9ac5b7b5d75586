#include "parquet_file.h"

#include <zlib.h>
#include <zstd.h>

#include "base/wire.h"
#include "trace.h"

/* The numbers of parquet.thrift and of Thrift's compact protocol. */
enum { T_TRUE = 1, T_FALSE, T_I8, T_I16, T_I32, T_I64, T_BINARY = 8, T_LIST, T_STRUCT = 12 };
enum { INT32 = 1, INT64 = 2, BYTE_ARRAY = 6 };
enum { REQUIRED, OPTIONAL, REPEATED };
enum { DICTIONARY_PAGE = 2, PLAIN = 0, UNCOMPRESSED = 0, ZSTD = 6 };
enum { FIELD_IDS = 16 };

struct parquet_leaf {
    struct value *values; /* NULL under a list */
    int32_t field_id;
    int type;
    unsigned definition_max;
};

/* A Thrift value. A struct's items are its fields by id, and an absent one is zero. */
struct item {
    int64_t number; /* or a list's length */
    struct item *items;
};

struct reading {
    struct bytes contents;
    const char *uri;
    struct arena *arena;
    struct arena scratch;
    struct parquet_file file;
};

static void expect(const struct reading *reading, bool holds, const char *what)
{
    CHECK(holds, "%s is not whole Parquet: %s", reading->uri, what);
}

static struct item take_item(struct reading *reading, struct wire *wire, unsigned type)
{
    struct item item = {0};
    if (type == T_I8) {
        item.number = wire_u8(wire);
    } else if (type >= T_I16 && type <= T_I64) {
        item.number = wire_zigzag(wire);
    } else if (type == T_BINARY) {
        wire_take(wire, wire_varint(wire));
    } else if (type == T_LIST) {
        unsigned head = wire_u8(wire);
        item.number = head >> 4 == 15 ? (int64_t)wire_varint(wire) : head >> 4;
        expect(reading, (uint64_t)item.number <= wire->left, "a list's length");
        item.items = arena_alloc(&reading->scratch, (size_t)item.number + 1, sizeof item);
        for (int64_t i = 0; i < item.number; i++)
            item.items[i] = take_item(reading, wire, head & 15);
    } else if (type == T_STRUCT) {
        item.items = arena_alloc(&reading->scratch, FIELD_IDS, sizeof item);
        for (unsigned id = 0, head; (head = wire_u8(wire)) != 0;) {
            id += head >> 4;
            expect(reading, id < FIELD_IDS, "a field's id");
            item.items[id] = take_item(reading, wire, head & 15);
        }
    } else {
        expect(reading, type == T_TRUE || type == T_FALSE, "a field's type");
    }
    expect(reading, !wire->failed, "a structure ends early");
    return item;
}

/* Gives the element after this one's descendants. */
static const struct item *find_leaves(struct reading *reading, const struct item *element,
                                      unsigned definition, bool is_repeated)
{
    const struct item *fields = element++->items;
    definition += fields[3].number != REQUIRED;
    is_repeated |= fields[3].number == REPEATED;
    for (int64_t i = 0; i < fields[5].number; i++)
        element = find_leaves(reading, element, definition, is_repeated);
    size_t row_count = (size_t)reading->file.row_count;
    if (fields[5].number == 0)
        reading->file.leaves[reading->file.leaf_count++] = (struct parquet_leaf){
            is_repeated ? NULL : arena_alloc(reading->arena, row_count, sizeof(struct value)),
            (int32_t)fields[9].number, (int)fields[1].number, definition};
    return element;
}

/* Runs and packed groups, mixed. */
static uint32_t *take_hybrid(struct reading *reading, struct wire wire, unsigned width,
                             size_t count)
{
    uint32_t *numbers = arena_alloc(&reading->scratch, count + 1, sizeof *numbers);
    for (size_t done = 0; done < count;) {
        uint64_t head = wire_varint(&wire);
        bool is_packed = head & 1;
        size_t length = is_packed ? (head >> 1) * 8 : head >> 1;
        struct bytes bits = wire_bytes(&wire, is_packed ? (head >> 1) * width : (width + 7) / 8);
        expect(reading, !wire.failed && length > 0, "a run");
        for (size_t i = 0; i < length && done < count; i++, done++)
            for (size_t bit = 0, at = is_packed ? i * width : 0; bit < width; bit++, at++)
                numbers[done] |= (uint32_t)(bits.data[at / 8] >> at % 8 & 1) << bit;
    }
    return numbers;
}

static struct value take_plain(struct reading *reading, struct wire *wire, int type)
{
    expect(reading, type == INT32 || type == INT64 || type == BYTE_ARRAY, "a column's type");
    if (type == BYTE_ARRAY)
        return (struct value){.bytes = wire_bytes(wire, wire_le32(wire))};
    return (struct value){.integer =
                              type == INT32 ? (int32_t)wire_le32(wire) : (int64_t)wire_le64(wire)};
}

static struct wire take_page(struct reading *reading, struct wire *chunk, const struct item *header,
                             int64_t codec)
{
    size_t size = (size_t)header[2].number;
    struct bytes stored = wire_bytes(chunk, (size_t)header[3].number);
    expect(reading, !chunk->failed, "a page ends early");
    expect(reading, crc32_z(0, stored.data, stored.size) == (uint32_t)header[4].number,
           "a page's checksum");
    if (codec == UNCOMPRESSED)
        return wire_make(stored);
    static ZSTD_DCtx *context;
    context = context ? context : ZSTD_createDCtx();
    void *plain = arena_alloc(reading->arena, size + 1, 1);
    expect(reading,
           codec == ZSTD &&
               ZSTD_decompressDCtx(context, plain, size, stored.data, stored.size) == size,
           "a page's compression");
    return wire_make(bytes_make(plain, size));
}

static void read_chunk(struct reading *reading, const struct item *column,
                       const struct parquet_leaf *leaf, int64_t first_row)
{
    struct wire chunk = wire_make(reading->contents);
    wire_take(&chunk, (size_t)(column[11].number ? column[11].number : column[9].number));
    struct value *dictionary = NULL;
    size_t dictionary_count = 0;
    for (int64_t row = first_row; row < first_row + column[5].number;) {
        const struct item *header = take_item(reading, &chunk, T_STRUCT).items;
        expect(reading, header[5].items || header[7].items, "a page's header");
        struct wire page = take_page(reading, &chunk, header, column[4].number);
        if (header[1].number == DICTIONARY_PAGE) {
            dictionary_count = (size_t)header[7].items[1].number;
            dictionary = arena_alloc(&reading->scratch, dictionary_count + 1, sizeof *dictionary);
            for (size_t i = 0; i < dictionary_count; i++)
                dictionary[i] = take_plain(reading, &page, leaf->type);
            continue;
        }
        size_t count = (size_t)header[5].items[1].number;
        expect(reading, row + (int64_t)count <= reading->file.row_count, "a page's count");
        const uint32_t *levels = NULL;
        size_t present_count = count;
        if (leaf->definition_max > 0) {
            struct wire runs = wire_make(wire_bytes(&page, wire_le32(&page)));
            levels = take_hybrid(reading, runs, 32 - (unsigned)__builtin_clz(leaf->definition_max),
                                 count);
            for (size_t i = 0; i < count; i++)
                present_count -= levels[i] != leaf->definition_max;
        }
        const uint32_t *indexes = NULL;
        if (header[5].items[2].number != PLAIN) {
            unsigned width = wire_u8(&page);
            indexes = take_hybrid(reading, page, width, present_count);
        }
        for (size_t i = 0; i < count; i++, row++) {
            if (levels && levels[i] != leaf->definition_max) {
                leaf->values[row].is_null = true;
                continue;
            }
            expect(reading, !indexes || *indexes < dictionary_count, "a dictionary's index");
            leaf->values[row] =
                indexes ? dictionary[*indexes++] : take_plain(reading, &page, leaf->type);
        }
        expect(reading, !page.failed, "a page's values");
    }
}

struct parquet_file parquet_file_read(struct bytes contents, const char *uri, struct arena *arena)
{
    struct reading reading = {
        bytes_make(arena_copy(arena, contents.data, contents.size), contents.size), uri, arena};
    expect(&reading, contents.size > 12, "its size");
    const uint8_t *end = contents.data + contents.size - 8;
    size_t footer_size = load_le32(end);
    expect(&reading,
           memcmp(contents.data, "PAR1", 4) == 0 && memcmp(end + 4, "PAR1", 4) == 0 &&
               footer_size <= contents.size - 12,
           "its ends");
    struct wire wire = wire_make(bytes_make(end - footer_size, footer_size));
    const struct item *footer = take_item(&reading, &wire, T_STRUCT).items;
    expect(&reading, footer[2].number > 1 && footer[4].number > 0, "its footer");
    struct parquet_file *file = &reading.file;
    file->row_count = footer[3].number;
    file->leaves = arena_alloc(arena, (size_t)footer[2].number, sizeof *file->leaves);
    find_leaves(&reading, footer[2].items, 0, false);

    int64_t row = 0;
    for (int64_t i = 0; i < footer[4].number; i++) {
        const struct item *group = footer[4].items[i].items;
        expect(&reading, group[1].number == (int64_t)file->leaf_count, "a group's columns");
        for (size_t k = 0; k < file->leaf_count; k++)
            if (file->leaves[k].values)
                read_chunk(&reading, group[1].items[k].items[3].items, &file->leaves[k], row);
        row += group[3].number;
    }
    expect(&reading, row == file->row_count, "its groups' rows");
    arena_free(&reading.scratch);
    return *file;
}

struct value parquet_file_value(const struct parquet_file *file, int32_t field_id, int64_t row)
{
    for (size_t i = 0; i < file->leaf_count; i++)
        if (file->leaves[i].field_id == field_id && file->leaves[i].values)
            return file->leaves[i].values[row];
    return (struct value){.is_null = true};
}
