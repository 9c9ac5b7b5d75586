#include "avro/container.h"

#include <stdlib.h>

#include "base/checksum.h"

#define MAGIC "Obj\001"
#define SEAL_MAGIC "tarn-crc"

enum { BLOCK_BYTES = 60 << 10, SEAL_CHECKSUM_AT = AVRO_MARKER_BYTES - 4 };

static void put_property(struct buffer *out, const char *name, const char *value)
{
    avro_put_bytes(out, bytes_of(name));
    avro_put_bytes(out, bytes_of(value));
}

/* Ends the header or a block, which began at `start` in `out`. */
static void put_marker(struct avro_writer *writer, size_t start)
{
    struct bytes part = bytes_make(writer->out.data + start, writer->out.size - start);
    writer->checksum = checksum_crc32c(writer->checksum, part);
    *ARRAY_PUSH(writer->marker_offsets, writer->marker_count) = writer->size + part.size;
    writer->size += part.size + AVRO_MARKER_BYTES;
    buffer_append(&writer->out, writer->marker, AVRO_MARKER_BYTES);
}

void avro_writer_init(struct avro_writer *writer, const struct avro_header *header)
{
    *writer = (struct avro_writer){.deflate = header->deflate};
    memcpy(writer->marker, header->marker, AVRO_MARKER_BYTES);
    struct buffer *out = &writer->out;
    buffer_text(out, MAGIC);
    buffer_zigzag(out, (int64_t)header->property_count + 2);
    put_property(out, "avro.schema", header->schema);
    put_property(out, "avro.codec", header->deflate ? "deflate" : "null");
    for (size_t i = 0; i < header->property_count; i++)
        put_property(out, header->properties[i].name, header->properties[i].value);
    buffer_zigzag(out, 0);
    put_marker(writer, 0);
}

void avro_writer_next(struct avro_writer *writer)
{
    writer->block_count++;
    if (writer->block.size >= BLOCK_BYTES)
        avro_writer_flush(writer);
}

void avro_writer_flush(struct avro_writer *writer)
{
    if (writer->block_count == 0)
        return;
    if (writer->deflate)
        avro_deflate(buffer_bytes(&writer->block), &writer->packed);
    size_t start = writer->out.size;
    buffer_zigzag(&writer->out, (int64_t)writer->block_count);
    avro_put_bytes(&writer->out, buffer_bytes(writer->deflate ? &writer->packed : &writer->block));
    put_marker(writer, start);
    writer->block.size = 0;
    writer->block_count = 0;
}

size_t avro_writer_seal(struct avro_writer *writer)
{
    memcpy(writer->marker, SEAL_MAGIC, sizeof SEAL_MAGIC - 1);
    store_le32(writer->marker + SEAL_CHECKSUM_AT, writer->checksum);
    uint64_t taken_size = writer->size - writer->out.size;
    size_t count = writer->marker_count;
    for (; count > 0 && writer->marker_offsets[count - 1] >= taken_size; count--)
        memcpy(writer->out.data + (writer->marker_offsets[count - 1] - taken_size), writer->marker,
               AVRO_MARKER_BYTES);
    return count;
}

void avro_writer_free(struct avro_writer *writer)
{
    free(writer->marker_offsets);
    buffer_free(&writer->block);
    buffer_free(&writer->out);
    buffer_free(&writer->packed);
}

struct bytes avro_reader_property(const struct avro_reader *reader, const char *name)
{
    for (size_t i = 0; i < reader->properties.count; i += 2)
        if (bytes_equal(reader->properties.items[i].bytes, bytes_of(name)))
            return reader->properties.items[i + 1].bytes;
    return (struct bytes){0};
}

static bool choose_codec(struct avro_reader *reader, struct error *err)
{
    struct bytes name = avro_reader_property(reader, "avro.codec");
    if (!name.data || bytes_equal(name, bytes_of("null")))
        return true;
    reader->expand = avro_codec_find(name);
    if (reader->expand)
        return true;
    error_format(err, ERROR_UNSUPPORTED, "the Avro codec \"%.*s\" is not supported", (int)name.size,
                 name.data);
    return error_hint(err, "Write the file with deflate, snappy, zstandard or no compression.");
}

/* Call after the header. */
static bool breaks_seal(const struct avro_reader *reader, struct bytes file)
{
    if (memcmp(reader->marker.data, SEAL_MAGIC, sizeof SEAL_MAGIC - 1) != 0)
        return false;
    uint32_t checksum =
        checksum_crc32c(0, bytes_make(file.data, (size_t)(reader->marker.data - file.data)));
    for (struct wire rest = reader->file; rest.left > 0;) {
        const uint8_t *start = rest.next;
        wire_zigzag(&rest);
        avro_take_bytes(&rest);
        const uint8_t *marker = wire_take(&rest, AVRO_MARKER_BYTES);
        if (!marker)
            return true;
        checksum = checksum_crc32c(checksum, bytes_make(start, (size_t)(marker - start)));
    }
    return checksum != load_le32(reader->marker.data + SEAL_CHECKSUM_AT);
}

bool avro_reader_init(struct avro_reader *reader, struct bytes file, struct error *err)
{
    static const struct avro_schema bytes_schema = {.type = AVRO_BYTES};
    static const struct avro_schema properties_schema = {.type = AVRO_MAP, .items = &bytes_schema};
    *reader = (struct avro_reader){.file = wire_make(file)};
    if (!bytes_equal(wire_bytes(&reader->file, strlen(MAGIC)), bytes_of(MAGIC)))
        return error_set(err, ERROR_CORRUPT, "not an Avro container file");
    TRY(avro_decode(&properties_schema, &reader->file, &reader->header_arena, &reader->properties,
                    err));
    reader->marker = wire_bytes(&reader->file, AVRO_MARKER_BYTES);
    struct bytes schema = avro_reader_property(reader, "avro.schema");
    if (reader->file.failed || !schema.data)
        return error_set(err, ERROR_CORRUPT, "an Avro file's header is incomplete");
    if (breaks_seal(reader, file)) {
        error_format(err, ERROR_CORRUPT, "it fails its checksum");
        return error_hint(err, "Restore the file from a backup.");
    }
    if (!avro_schema_parse(schema, &reader->header_arena, &reader->schema, err)) {
        err->code = ERROR_CORRUPT;
        return false;
    }
    return choose_codec(reader, err);
}

static bool open_block(struct avro_reader *reader, struct error *err)
{
    int64_t count = wire_zigzag(&reader->file);
    struct bytes block = avro_take_bytes(&reader->file);
    if (count < 0 || !bytes_equal(wire_bytes(&reader->file, AVRO_MARKER_BYTES), reader->marker))
        return error_set(err, ERROR_CORRUPT, "an Avro block is cut short or lacks its marker");
    if (reader->expand) {
        if (!reader->expand(block, &reader->expanded))
            return error_set(err, ERROR_CORRUPT,
                             "a compressed Avro block is damaged, or holds more than %d bytes",
                             AVRO_BLOCK_BYTES_MAX);
        block = buffer_bytes(&reader->expanded);
    }
    /* Only values of no size can outnumber their bytes. */
    if ((uint64_t)count > block.size + AVRO_VALUES_MAX)
        return error_set(err, ERROR_CORRUPT, "an Avro block counts more values than it holds");
    reader->block = wire_make(block);
    reader->block_count = (uint64_t)count;
    return true;
}

bool avro_reader_next(struct avro_reader *reader, const struct avro_value **out, struct error *err)
{
    arena_free(&reader->value_arena);
    *out = NULL;
    while (reader->block_count == 0) {
        if (reader->block.left)
            return error_set(err, ERROR_CORRUPT, "an Avro block holds more values than it counts");
        if (reader->file.left == 0)
            return true;
        TRY(open_block(reader, err));
    }
    reader->block_count--;
    TRY((reader->keeps_pairs ? avro_decode_but_pairs : avro_decode)(
        reader->schema, &reader->block, &reader->value_arena, &reader->value, err));
    *out = &reader->value;
    return true;
}

void avro_reader_free(struct avro_reader *reader)
{
    arena_free(&reader->header_arena);
    arena_free(&reader->value_arena);
    buffer_free(&reader->expanded);
}
