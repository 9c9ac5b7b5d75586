/* A file's FileMetaData. Each function writes the struct of parquet.thrift that it is named for,
 * and the comments name the fields. */
#include <stdlib.h>

#include "parquet/bounds.h"
#include "parquet/codec.h"
#include "parquet/layout.h"
#include "parquet/page_index.h"
#include "parquet/thrift.h"

enum { FORMAT_VERSION = 1 };

/* A stretch of the file; absent if its size is 0. */
struct extent {
    uint64_t offset;
    uint64_t size_bytes;
};

/* What a file has of one chunk beside its pages. */
struct chunk_extras {
    struct extent filter, bounds, offsets;
};

/* As two fields, from `id` on. */
static void write_extent(struct thrift *parent, int id, struct extent extent)
{
    if (extent.size_bytes == 0)
        return;
    thrift_i64(parent, id, extent.offset);
    thrift_i32(parent, id + 1, (int64_t)extent.size_bytes);
}

static void write_statistics(struct thrift statistics, struct type type, const struct chunk *chunk)
{
    thrift_i64(&statistics, 3, chunk->null_count);
    /* SQL engines put NaN above all numbers, and would skip it on the word of an upper bound. */
    if (chunk->lower.data && chunk->upper.data && chunk->nan_count == 0) {
        uint8_t room[BOUND_ROOM_BYTES];
        thrift_binary(&statistics, 5,
                      bound_as_plain(type, chunk->upper, true, room)); /* max_value */
        thrift_binary(&statistics, 6,
                      bound_as_plain(type, chunk->lower, false, room)); /* min_value */
        thrift_bool(&statistics, 7, chunk->upper_is_exact);
        thrift_bool(&statistics, 8, chunk->lower_is_exact);
    }
    thrift_end(&statistics);
}

static void write_page_encoding_stats(struct buffer *out, enum page_type type,
                                      enum encoding encoding, uint64_t page_count)
{
    if (page_count == 0)
        return;
    struct thrift stats = thrift_begin(out);
    thrift_i32(&stats, 1, type);
    thrift_i32(&stats, 2, encoding);
    thrift_i32(&stats, 3, (int64_t)page_count);
    thrift_end(&stats);
}

static void write_column_metadata(struct thrift column, const struct layout *layout,
                                  const struct leaf *leaf, const struct chunk *chunk,
                                  struct parquet_placement place, struct extent filter)
{
    struct buffer *out = column.out;
    bool has_dictionary = chunk->dictionary_bytes > 0;
    thrift_i32(&column, 1, physical_of(leaf->field->type).id);
    thrift_list(&column, 2, THRIFT_I32, 2 + has_dictionary); /* encodings */
    buffer_zigzag(out, ENCODING_PLAIN);
    buffer_zigzag(out, ENCODING_RLE);
    if (has_dictionary)
        buffer_zigzag(out, ENCODING_RLE_DICTIONARY);
    thrift_list(&column, 3, THRIFT_BINARY, leaf->path_depth); /* path_in_schema */
    buffer_append(out, layout->paths.data + leaf->path_start, leaf->path_bytes);
    thrift_i32(&column, 4, codec_number(place.group->codec));
    thrift_i64(&column, 5, chunk->value_count);
    thrift_i64(&column, 6, chunk->uncompressed_bytes);
    thrift_i64(&column, 7, chunk->size_bytes);
    thrift_i64(&column, 9, place.offset + chunk->dictionary_bytes); /* data_page_offset */
    if (has_dictionary)
        thrift_i64(&column, 11, place.offset); /* dictionary_page_offset */
    write_statistics(thrift_struct(&column, 12), leaf->field->type, chunk);
    /* encoding_stats: from these a reader knows that the dictionary has every value. */
    thrift_list(&column, 13, THRIFT_STRUCT, 2 * has_dictionary + (chunk->plain_pages > 0));
    write_page_encoding_stats(out, PAGE_DICTIONARY, ENCODING_PLAIN, has_dictionary);
    write_page_encoding_stats(out, PAGE_DATA, ENCODING_RLE_DICTIONARY, chunk->indexed_pages);
    write_page_encoding_stats(out, PAGE_DATA, ENCODING_PLAIN, chunk->plain_pages);
    write_extent(&column, 14, filter); /* bloom_filter_offset and _length */
    thrift_end(&column);
}

static void write_row_group(struct buffer *out, const struct layout *layout,
                            struct parquet_placement place, const struct chunk_extras *extras)
{
    struct thrift group = thrift_begin(out);
    thrift_list(&group, 1, THRIFT_STRUCT, layout->leaf_count); /* columns */
    struct wire chunks = group_chunks(place.group);
    struct parquet_placement chunk_place = place;
    uint64_t uncompressed_bytes = 0;
    for (size_t i = 0; i < layout->leaf_count; i++) {
        const struct leaf *leaf = &layout->leaves[i];
        struct chunk chunk = chunk_unpack(&chunks, leaf->field);
        struct thrift column = thrift_begin(out);
        thrift_i64(&column, 2, 0); /* file_offset: required, though no longer used */
        write_column_metadata(thrift_struct(&column, 3), layout, leaf, &chunk, chunk_place,
                              extras[i].filter);
        write_extent(&column, 4, extras[i].offsets); /* offset_index_offset and _length */
        write_extent(&column, 6, extras[i].bounds);  /* column_index_offset and _length */
        thrift_end(&column);
        chunk_place.offset += chunk.size_bytes;
        uncompressed_bytes += chunk.uncompressed_bytes;
    }
    assert(chunks.left == 0);
    thrift_i64(&group, 2, uncompressed_bytes);
    thrift_i64(&group, 3, place.group->row_count);
    thrift_i64(&group, 5, place.offset);
    thrift_i64(&group, 6, chunk_place.offset - place.offset); /* total_compressed_size */
    thrift_end(&group);
}

/* A group's filters come last in its bytes. */
static void place_filters(struct parquet_placement place, size_t leaf_count,
                          struct chunk_extras *extras)
{
    struct wire sizes = group_filter_sizes(place.group);
    for (size_t i = 0; i < leaf_count; i++)
        extras[i].filter.size_bytes = wire_varint(&sizes);
    uint64_t end = place.offset + place.group->size_bytes;
    for (size_t i = leaf_count; i-- > 0;) {
        end -= extras[i].filter.size_bytes;
        extras[i].filter.offset = end;
    }
}

/* Appends one of the two indexes of each of the group's chunks, at `*end` in the file. */
static void write_page_indexes(const struct layout *layout, struct parquet_placement place,
                               bool of_bounds, uint64_t *end, struct chunk_extras *extras,
                               struct buffer *out)
{
    struct wire chunks = group_chunks(place.group);
    for (size_t i = 0; place.group->has_page_index && i < layout->leaf_count; i++) {
        struct chunk chunk = chunk_unpack(&chunks, layout->leaves[i].field);
        size_t start = out->size;
        if (of_bounds)
            page_index_write_bounds(&chunk, layout->leaves[i].field->type, out);
        else
            page_index_write_offsets(&chunk, place.offset, out);
        *(of_bounds ? &extras[i].bounds : &extras[i].offsets) =
            (struct extent){*end, out->size - start};
        *end += out->size - start;
        place.offset += chunk.size_bytes;
    }
}

/* Gives those of each chunk of each group, for the caller to free. */
static struct chunk_extras *write_extras(const struct layout *layout,
                                         const struct parquet_placement *groups, size_t count,
                                         struct buffer *out)
{
    size_t leaves = layout->leaf_count;
    struct chunk_extras *extras = mem_zalloc(count * leaves + 1, sizeof *extras);
    uint64_t end = count ? groups[count - 1].offset + groups[count - 1].group->size_bytes : 0;
    for (size_t i = 0; i < count; i++) {
        place_filters(groups[i], leaves, extras + i * leaves);
        write_page_indexes(layout, groups[i], true, &end, extras + i * leaves, out);
    }
    for (size_t i = 0; i < count; i++)
        write_page_indexes(layout, groups[i], false, &end, extras + i * leaves, out);
    return extras;
}

void parquet_footer(const struct schema *schema, const struct parquet_placement *groups,
                    size_t group_count, struct buffer *out)
{
    struct layout layout;
    layout_init(&layout, schema);
    uint64_t row_count = 0;
    for (size_t i = 0; i < group_count; i++)
        row_count += groups[i].group->row_count;

    struct chunk_extras *extras = write_extras(&layout, groups, group_count, out);
    size_t start = out->size;
    struct thrift file = thrift_begin(out);
    thrift_i32(&file, 1, FORMAT_VERSION);
    thrift_list(&file, 2, THRIFT_STRUCT, layout.element_count); /* schema */
    buffer_append(out, layout.elements.data, layout.elements.size);
    thrift_i64(&file, 3, row_count);
    thrift_list(&file, 4, THRIFT_STRUCT, group_count); /* row_groups */
    for (size_t i = 0; i < group_count; i++)
        write_row_group(out, &layout, groups[i], extras + i * layout.leaf_count);
    thrift_binary(&file, 6, bytes_of("tarn version " TARN_VERSION)); /* created_by */
    thrift_list(&file, 7, THRIFT_STRUCT, layout.leaf_count);         /* column_orders */
    for (size_t i = 0; i < layout.leaf_count; i++) {
        struct thrift order = thrift_begin(out);
        thrift_empty(&order, 1); /* TYPE_ORDER */
        thrift_end(&order);
    }
    thrift_end(&file);

    uint32_t metadata_bytes = (uint32_t)(out->size - start);
    store_le32(buffer_extend(out, 4), metadata_bytes);
    buffer_text(out, PARQUET_MAGIC);
    free(extras);
    layout_free(&layout);
}
