#include "parquet/page_index.h"

#include "parquet/bounds.h"
#include "parquet/thrift.h"

enum boundary_order { ORDER_NONE, ORDER_ASCENDING, ORDER_DESCENDING };

static size_t page_count_of(const struct chunk *chunk)
{
    return chunk->pages.size ? chunk->indexed_pages + chunk->plain_pages : 0;
}

static int compare_bounds(struct type type, struct bytes a, struct bytes b)
{
    struct value left;
    struct value right;
    value_deserialize(type, a, &left);
    value_deserialize(type, b, &right);
    return value_compare(type, left, right);
}

/* False if a page lacks its bounds. */
static bool find_order(const struct chunk *chunk, struct type type, enum boundary_order *out)
{
    bool rises = false;
    bool falls = false;
    struct page_note last = {0};
    for (struct wire pages = wire_make(chunk->pages); pages.left > 0;) {
        struct page_note page = page_unpack(&pages);
        if (!page.has_values)
            continue;
        TRY(page.lower.data && page.upper.data);
        if (last.has_values) {
            int lower = compare_bounds(type, page.lower, last.lower);
            int upper = compare_bounds(type, page.upper, last.upper);
            rises |= lower > 0 || upper > 0;
            falls |= lower < 0 || upper < 0;
        }
        last = page;
    }
    *out = !falls ? ORDER_ASCENDING : ORDER_DESCENDING;
    if (rises && falls)
        *out = ORDER_NONE;
    return true;
}

static void write_bounds(const struct chunk *chunk, struct type type, bool is_upper,
                         struct buffer *out)
{
    for (struct wire pages = wire_make(chunk->pages); pages.left > 0;) {
        struct page_note page = page_unpack(&pages);
        uint8_t room[BOUND_ROOM_BYTES];
        thrift_binary_item(
            out, page.has_values
                     ? bound_as_plain(type, is_upper ? page.upper : page.lower, is_upper, room)
                     : bytes_of(""));
    }
}

void page_index_write_bounds(const struct chunk *chunk, struct type type, struct buffer *out)
{
    size_t count = page_count_of(chunk);
    enum boundary_order order = ORDER_NONE;
    if (count == 0 || !find_order(chunk, type, &order))
        return;
    struct thrift index = thrift_begin(out);
    thrift_list(&index, 1, THRIFT_TRUE, count); /* null_pages */
    for (struct wire pages = wire_make(chunk->pages); pages.left > 0;)
        buffer_byte(out, page_unpack(&pages).has_values ? THRIFT_FALSE : THRIFT_TRUE);
    thrift_list(&index, 2, THRIFT_BINARY, count); /* min_values */
    write_bounds(chunk, type, false, out);
    thrift_list(&index, 3, THRIFT_BINARY, count); /* max_values */
    write_bounds(chunk, type, true, out);
    thrift_i32(&index, 4, order);
    thrift_list(&index, 5, THRIFT_I64, count); /* null_counts */
    for (struct wire pages = wire_make(chunk->pages); pages.left > 0;)
        buffer_zigzag(out, (int64_t)page_unpack(&pages).null_count);
    thrift_end(&index);
}

void page_index_write_offsets(const struct chunk *chunk, uint64_t offset, struct buffer *out)
{
    if (page_count_of(chunk) == 0)
        return;
    struct thrift index = thrift_begin(out);
    thrift_list(&index, 1, THRIFT_STRUCT, page_count_of(chunk)); /* page_locations */
    uint64_t first_row = 0;
    offset += chunk->dictionary_bytes;
    for (struct wire pages = wire_make(chunk->pages); pages.left > 0;) {
        struct page_note page = page_unpack(&pages);
        struct thrift location = thrift_begin(out);
        thrift_i64(&location, 1, offset);
        thrift_i32(&location, 2, (int64_t)page.size_bytes);
        thrift_i64(&location, 3, first_row);
        thrift_end(&location);
        offset += page.size_bytes;
        first_row += page.row_count;
    }
    thrift_end(&index);
}
