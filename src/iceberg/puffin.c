#include "iceberg/puffin.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdlib.h>

#include "iceberg/bitmap.h"

#define PUFFIN_MAGIC "PFA1"
#define VECTOR_MAGIC UINT32_C(0xd1d33964)

/* Every deleted row has a `_pos`, and Java names that column in each vector's description. */
enum { FIELD_ID_POSITION = 2147483645 };

static uint32_t checksum(struct bytes data)
{
    return crc32_gzip_refl(0, data.data, data.size);
}

static bool damaged(struct error *err)
{
    return error_set(err, ERROR_CORRUPT, "it is damaged");
}

static bool decode_bitmap(struct wire *wire, roaring_bitmap_t **out, struct error *err)
{
    uint64_t bucket_count = wire_le64(wire);
    uint32_t upper_half = bucket_count > 0 ? wire_le32(wire) : 0;
    if (wire->failed)
        return damaged(err);
    if (bucket_count > 1 || upper_half > 0)
        return error_set(err, ERROR_LIMIT, "it has a position past %" PRIu32, UINT32_MAX);
    *out = bucket_count == 0 ? roaring_bitmap_create() : bitmap_take(wire);
    return *out || damaged(err);
}

static bool decode_vector(struct bytes file, const struct data_file *vector, roaring_bitmap_t **out,
                          struct error *err)
{
    struct wire wire = wire_make(file);
    wire_take(&wire, (size_t)vector->content_offset);
    wire = wire_make(wire_bytes(&wire, (size_t)vector->content_size_bytes));
    struct bytes body = wire_bytes(&wire, wire_be32(&wire));
    uint32_t crc = wire_be32(&wire);
    if (wire.failed || wire.left > 0 || crc != checksum(body))
        return damaged(err);
    wire = wire_make(body);
    if (wire_be32(&wire) != VECTOR_MAGIC)
        return damaged(err);
    TRY(decode_bitmap(&wire, out, err));
    uint64_t count = roaring_bitmap_get_cardinality(*out);
    if (count == (uint64_t)vector->record_count)
        return true;
    roaring_bitmap_free(*out);
    *out = NULL;
    return error_set(err, ERROR_CORRUPT,
                     "it has %" PRIu64 " positions, but its manifest says %" PRId64, count,
                     vector->record_count);
}

bool puffin_read_vector(struct puffin_reader *reader, struct store *store,
                        const struct data_file *vector, roaring_bitmap_t **out, struct error *err)
{
    if (!reader->uri || strcmp(reader->uri, vector->path) != 0) {
        free(reader->uri);
        reader->uri = NULL;
        reader->file.size = 0;
        TRY(store_get(store, vector->path, PUFFIN_BYTES_MAX, &reader->file, err));
        reader->uri = mem_strdup(vector->path);
    }
    return decode_vector(buffer_bytes(&reader->file), vector, out, err) ||
           error_wrap(err, "the deletion vector at byte %" PRId64 " of \"%s\"",
                      vector->content_offset, vector->path);
}

void puffin_reader_free(struct puffin_reader *reader)
{
    free(reader->uri);
    buffer_free(&reader->file);
    *reader = (struct puffin_reader){0};
}

static void encode_vector(const roaring_bitmap_t *positions, struct buffer *out)
{
    size_t bitmap_size = roaring_bitmap_portable_size_in_bytes(positions);
    size_t body_size = 4 + 8 + 4 + bitmap_size;
    store_be32(buffer_extend(out, 4), (uint32_t)body_size);
    uint8_t *body = buffer_extend(out, body_size + 4);
    store_be32(body, VECTOR_MAGIC);
    store_le64(body + 4, 1);
    store_le32(body + 12, 0);
    roaring_bitmap_portable_serialize(positions, (char *)body + 16);
    store_be32(body + body_size, checksum(bytes_make(body, body_size)));
}

struct puffin_span puffin_add_vector(struct puffin_writer *writer, const char *data_file,
                                     const roaring_bitmap_t *positions, struct buffer *out)
{
    bool is_first = writer->size_bytes == 0;
    if (is_first) {
        buffer_text(out, PUFFIN_MAGIC);
        writer->size_bytes = strlen(PUFFIN_MAGIC);
    }
    size_t start = out->size;
    encode_vector(positions, out);
    struct puffin_span span = {(int64_t)writer->size_bytes, (int64_t)(out->size - start)};
    writer->size_bytes += out->size - start;

    buffer_printf(&writer->footer,
                  "%s{\"type\":\"deletion-vector-v1\",\"fields\":[%d],\"snapshot-id\":-1,"
                  "\"sequence-number\":-1,\"offset\":%" PRId64 ",\"length\":%" PRId64
                  ",\"properties\":{\"cardinality\":\"%" PRIu64 "\",\"referenced-data-file\":",
                  is_first ? "{\"blobs\":[" : ",", FIELD_ID_POSITION, span.offset, span.size_bytes,
                  roaring_bitmap_get_cardinality(positions));
    buffer_json_string(&writer->footer, bytes_of(data_file));
    buffer_text(&writer->footer, "}}");
    return span;
}

void puffin_finish(struct puffin_writer *writer, struct buffer *out)
{
    size_t start = out->size;
    buffer_text(&writer->footer, "],\"properties\":{\"created-by\":\"tarn " TARN_VERSION "\"}}");
    buffer_text(out, PUFFIN_MAGIC);
    buffer_append(out, writer->footer.data, writer->footer.size);
    store_le32(buffer_extend(out, 4), (uint32_t)writer->footer.size);
    store_le32(buffer_extend(out, 4), 0);
    buffer_text(out, PUFFIN_MAGIC);
    writer->size_bytes += out->size - start;
}

void puffin_writer_free(struct puffin_writer *writer)
{
    buffer_free(&writer->footer);
}
