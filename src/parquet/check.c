/* Reads Thrift's compact protocol. The numbers of fields are those of parquet.thrift. */
#include "parquet/check.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <sys/param.h>

#include "base/wire.h"
#include "parquet/parquet.h"
#include "parquet/thrift.h"

enum {
    DEPTH_MAX = 32,
    TRAILER_BYTES = 8,
    WINDOW_BYTES = 4 << 20,
    HEADER_BYTES_USUAL = 4 << 10,
    HEADER_BYTES_MAX = 16 << 20,
    THRIFT_MAP = 11,
};

enum { FILE_ROWS = 3, FILE_GROUPS = 4, GROUP_COLUMNS = 1, GROUP_ROWS = 3, CHUNK_METADATA = 3 };
enum { COLUMN_VALUES = 5, COLUMN_SIZE = 7, COLUMN_DATA_AT = 9, COLUMN_DICTIONARY_AT = 11 };
enum { PAGE_STORED_SIZE = 3, PAGE_CRC = 4, PAGE_DATA = 5, PAGE_DATA_2 = 8, DATA_VALUES = 1 };

struct field_head {
    int id;
    int type;
};

/* False at the struct's end. */
static bool next_field(struct wire *wire, struct field_head *field)
{
    uint8_t byte = wire_u8(wire);
    field->type = byte & 15;
    field->id = (int16_t)(byte >> 4 ? field->id + (byte >> 4) : byte ? wire_zigzag(wire) : 0);
    return byte != 0 && !wire->failed;
}

static bool is_field(const struct field_head *field, int id, enum thrift_type type)
{
    return field->id == id && field->type == (int)type;
}

static uint64_t begin_list(struct wire *wire, int *type)
{
    uint8_t byte = wire_u8(wire);
    *type = byte & 15;
    return byte >> 4 == 15 ? wire_varint(wire) : byte >> 4;
}

static void skip(struct wire *wire, int type, int depth);

/* A boolean takes a byte here, and none as a field. */
static void skip_item(struct wire *wire, int type, int depth)
{
    skip(wire, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_I8 : type, depth + 1);
}

static void skip_container(struct wire *wire, int type, int depth)
{
    int item = 0;
    if (type == THRIFT_STRUCT) {
        for (struct field_head field = {0}; next_field(wire, &field);)
            skip(wire, field.type, depth + 1);
    } else if (type == THRIFT_MAP) {
        uint64_t left = wire_varint(wire);
        for (item = left ? wire_u8(wire) : 0; left > 0 && !wire->failed; left--) {
            skip_item(wire, item >> 4, depth);
            skip_item(wire, item & 15, depth);
        }
    } else {
        for (uint64_t left = begin_list(wire, &item); left > 0 && !wire->failed; left--)
            skip_item(wire, item, depth);
    }
}

static void skip(struct wire *wire, int type, int depth)
{
    if (type < THRIFT_TRUE || type > THRIFT_STRUCT || depth > DEPTH_MAX)
        wire_fail(wire);
    else if (type >= THRIFT_LIST)
        skip_container(wire, type, depth);
    else if (type == THRIFT_BINARY)
        wire_take(wire, wire_varint(wire));
    else if (type == THRIFT_DOUBLE || type == THRIFT_I8)
        wire_take(wire, type == THRIFT_I8 ? 1 : sizeof(double));
    else if (type >= THRIFT_I16)
        wire_varint(wire);
}

/* Reads a struct, and keeps its integers by their fields' numbers. */
static void read_integers(struct wire *wire, int64_t *values, int count)
{
    for (struct field_head field = {0}; next_field(wire, &field);)
        if (field.id > 0 && field.id < count &&
            (field.type == THRIFT_I32 || field.type == THRIFT_I64))
            values[field.id] = wire_zigzag(wire);
        else
            skip(wire, field.type, 0);
}

struct checker {
    const struct parquet_input *input;
    uint64_t data_end; /* where the footer starts */
    uint64_t window_at;
    struct buffer window;
    uint64_t row_count; /* of the groups so far */
};

static bool view(struct checker *checker, uint64_t offset, size_t size, struct bytes *out,
                 struct error *err)
{
    const struct parquet_input *input = checker->input;
    if (offset < checker->window_at || offset + size > checker->window_at + checker->window.size) {
        checker->window_at = offset;
        checker->window.size = 0;
        TRY(input->read(input->context, offset,
                        MIN(MAX(size, WINDOW_BYTES), checker->data_end - offset), &checker->window,
                        err));
    }
    *out = bytes_make(checker->window.data + (offset - checker->window_at), size);
    return true;
}

struct page {
    int64_t size_bytes;
    int64_t value_count;
    size_t header_bytes; /* 0 if it is cut short or malformed */
    uint32_t crc;
    bool has_crc;
};

static struct page read_page_header(struct bytes bytes)
{
    struct wire wire = wire_make(bytes);
    struct page page = {.size_bytes = -1};
    int64_t data[DATA_VALUES + 1] = {0};
    for (struct field_head field = {0}; next_field(&wire, &field);) {
        if (is_field(&field, PAGE_STORED_SIZE, THRIFT_I32)) {
            page.size_bytes = wire_zigzag(&wire);
        } else if (is_field(&field, PAGE_CRC, THRIFT_I32)) {
            page.crc = (uint32_t)wire_zigzag(&wire);
            page.has_crc = true;
        } else if (is_field(&field, PAGE_DATA, THRIFT_STRUCT) ||
                   is_field(&field, PAGE_DATA_2, THRIFT_STRUCT)) {
            read_integers(&wire, data, ARRAY_COUNT(data));
        } else {
            skip(&wire, field.type, 0);
        }
    }
    page.value_count = data[DATA_VALUES];
    page.header_bytes = wire.failed ? 0 : bytes.size - wire.left;
    return page;
}

static bool check_page(struct checker *checker, uint64_t at, uint64_t end, struct page *page,
                       struct error *err)
{
    struct bytes bytes;
    TRY(view(checker, at, MIN(end - at, HEADER_BYTES_USUAL), &bytes, err));
    *page = read_page_header(bytes);
    if (page->header_bytes == 0) {
        TRY(view(checker, at, MIN(end - at, HEADER_BYTES_MAX), &bytes, err));
        *page = read_page_header(bytes);
    }
    if (page->header_bytes == 0 || (uint64_t)page->size_bytes > end - at - page->header_bytes)
        return error_set(err, ERROR_CORRUPT, "the page header at offset %" PRIu64 " is damaged",
                         at);
    if (!page->has_crc)
        return true;
    if (page->size_bytes > PARQUET_PAGE_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "the page at offset %" PRIu64 " is over 1 GiB", at);
    TRY(view(checker, at + page->header_bytes, (size_t)page->size_bytes, &bytes, err));
    return crc32_gzip_refl(0, bytes.data, bytes.size) == page->crc ||
           error_set(err, ERROR_CORRUPT, "the page at offset %" PRIu64 " fails its checksum", at);
}

static bool damaged_footer(struct error *err)
{
    return error_set(err, ERROR_CORRUPT, "its Parquet footer is damaged");
}

static bool check_chunk(struct checker *checker, struct wire *wire, struct error *err)
{
    int64_t column[COLUMN_DICTIONARY_AT + 1] = {[COLUMN_SIZE] = -1};
    for (struct field_head field = {0}; next_field(wire, &field);)
        if (is_field(&field, CHUNK_METADATA, THRIFT_STRUCT))
            read_integers(wire, column, ARRAY_COUNT(column));
        else
            skip(wire, field.type, 0);
    uint64_t start = (uint64_t)column[COLUMN_DATA_AT];
    uint64_t size = (uint64_t)column[COLUMN_SIZE];
    uint64_t dictionary_at = (uint64_t)column[COLUMN_DICTIONARY_AT];
    if (dictionary_at > 0 && (dictionary_at < start || start == 0))
        start = dictionary_at;
    if (wire->failed || start > checker->data_end || size > checker->data_end - start)
        return damaged_footer(err);
    uint64_t value_count = 0;
    struct page page;
    for (uint64_t at = start; at < start + size;
         at += page.header_bytes + (uint64_t)page.size_bytes) {
        TRY(check_page(checker, at, start + size, &page, err));
        value_count += (uint64_t)page.value_count;
    }
    return value_count == (uint64_t)column[COLUMN_VALUES] ||
           error_set(err, ERROR_CORRUPT,
                     "the column at offset %" PRIu64 " has %" PRIu64
                     " values, and its footer says %" PRId64,
                     start, value_count, column[COLUMN_VALUES]);
}

static bool check_each(struct checker *checker, struct wire *wire,
                       bool (*check)(struct checker *, struct wire *, struct error *),
                       struct error *err)
{
    int type = 0;
    for (uint64_t left = begin_list(wire, &type); left > 0; left--)
        TRY(type == THRIFT_STRUCT && !wire->failed ? check(checker, wire, err)
                                                   : damaged_footer(err));
    return true;
}

static bool check_group(struct checker *checker, struct wire *wire, struct error *err)
{
    for (struct field_head field = {0}; next_field(wire, &field);)
        if (is_field(&field, GROUP_COLUMNS, THRIFT_LIST))
            TRY(check_each(checker, wire, check_chunk, err));
        else if (is_field(&field, GROUP_ROWS, THRIFT_I64))
            checker->row_count += (uint64_t)wire_zigzag(wire);
        else
            skip(wire, field.type, 0);
    return true;
}

static bool check_footer(struct checker *checker, struct bytes footer, int64_t *row_count,
                         struct error *err)
{
    struct wire wire = wire_make(footer);
    *row_count = -1;
    for (struct field_head field = {0}; next_field(&wire, &field);)
        if (is_field(&field, FILE_GROUPS, THRIFT_LIST))
            TRY(check_each(checker, &wire, check_group, err));
        else if (is_field(&field, FILE_ROWS, THRIFT_I64))
            *row_count = wire_zigzag(&wire);
        else
            skip(&wire, field.type, 0);
    return (!wire.failed && checker->row_count == (uint64_t)*row_count) || damaged_footer(err);
}

static bool is_magic(const uint8_t *at)
{
    return memcmp(at, PARQUET_MAGIC, PARQUET_MAGIC_BYTES) == 0;
}

static bool read_footer(struct checker *checker, struct buffer *footer, struct error *err)
{
    const struct parquet_input *input = checker->input;
    if (input->size_bytes < PARQUET_MAGIC_BYTES + TRAILER_BYTES)
        return error_set(err, ERROR_CORRUPT, "it is too short for a Parquet file");
    uint64_t end = input->size_bytes - TRAILER_BYTES;
    TRY(input->read(input->context, end, TRAILER_BYTES, footer, err));
    uint32_t size = load_le32(footer->data);
    if (!is_magic(footer->data + 4) ||
        size > MIN(end - PARQUET_MAGIC_BYTES, PARQUET_FOOTER_BYTES_MAX))
        return damaged_footer(err);
    checker->data_end = end - size;
    footer->size = 0;
    struct bytes start;
    TRY(input->read(input->context, checker->data_end, size, footer, err) &&
        view(checker, 0, PARQUET_MAGIC_BYTES, &start, err));
    return is_magic(start.data) || error_set(err, ERROR_CORRUPT, "its first bytes are damaged");
}

bool parquet_check(const struct parquet_input *input, int64_t *row_count, struct error *err)
{
    struct checker checker = {.input = input};
    struct buffer footer = {0};
    bool ok = read_footer(&checker, &footer, err) &&
              check_footer(&checker, buffer_bytes(&footer), row_count, err);
    buffer_free(&footer);
    buffer_free(&checker.window);
    return ok;
}
