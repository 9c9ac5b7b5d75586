#include "parquet/chunks.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/wire.h"
#include "parquet/thrift.h"

/* Fields in parquet.thrift. */
enum {
    FILE_ROW_GROUPS = 4,
    GROUP_COLUMNS = 1,
    CHUNK_METADATA = 3,
    METADATA_PATH = 3,
    METADATA_COMPRESSED_SIZE = 7,
    METADATA_DATA_OFFSET = 9,
    METADATA_DICTIONARY_OFFSET = 11,
};

enum { DEPTH_MAX = 32, MAGIC_BYTES = 4 };

struct reader {
    struct wire wire;
    uint64_t file_size;
    struct parquet_chunk *chunks;
    size_t count;
    uint32_t group;
};

/* Start with `{0}`. */
struct field {
    uint64_t id;
    unsigned type;
};

/* False at the struct's end, and so after a failure. */
static bool next_field(struct wire *wire, struct field *field)
{
    uint8_t header = wire_u8(wire);
    field->type = header & 15;
    if (field->type != 0)
        field->id = header >> 4 ? field->id + (header >> 4) : (uint64_t)wire_zigzag(wire);
    return field->type != 0;
}

static uint64_t begin_list(struct wire *wire, unsigned *type)
{
    uint8_t header = wire_u8(wire);
    *type = header & 15;
    return header >> 4 == 15 ? wire_varint(wire) : header >> 4;
}

static void skip(struct wire *wire, unsigned type, unsigned depth)
{
    unsigned item = 0;
    switch (depth < DEPTH_MAX ? type : 0) {
    case THRIFT_TRUE:
    case THRIFT_FALSE:
        break;
    case THRIFT_I8:
    case THRIFT_DOUBLE:
        wire_take(wire, type == THRIFT_I8 ? 1 : sizeof(double));
        break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64:
        wire_varint(wire);
        break;
    case THRIFT_BINARY:
        wire_take(wire, wire_varint(wire));
        break;
    case THRIFT_LIST: /* As an item, a boolean takes a byte. */
        for (uint64_t left = begin_list(wire, &item); left > 0 && !wire->failed; left--)
            skip(wire, item <= THRIFT_FALSE ? THRIFT_I8 : item, depth + 1);
        break;
    case THRIFT_STRUCT:
        for (struct field field = {0}; next_field(wire, &field);)
            skip(wire, field.type, depth + 1);
        break;
    default: /* Parquet has no sets or maps. */
        wire_fail(wire);
    }
}

static uint32_t read_path(struct wire *wire)
{
    unsigned item = 0;
    uint32_t crc = 0;
    for (uint64_t left = begin_list(wire, &item); left > 0 && !wire->failed; left--)
        crc = checksum_crc32c(crc + 1, wire_bytes(wire, wire_varint(wire)));
    return crc;
}

static void read_metadata(struct reader *reader)
{
    struct wire *wire = &reader->wire;
    struct parquet_chunk chunk = {.group = reader->group};
    uint64_t dictionary = 0;
    for (struct field field = {0}; next_field(wire, &field);) {
        if (field.id == METADATA_PATH)
            chunk.column = read_path(wire);
        else if (field.id == METADATA_COMPRESSED_SIZE)
            chunk.size = (uint64_t)wire_zigzag(wire);
        else if (field.id == METADATA_DATA_OFFSET)
            chunk.offset = (uint64_t)wire_zigzag(wire);
        else if (field.id == METADATA_DICTIONARY_OFFSET)
            dictionary = (uint64_t)wire_zigzag(wire);
        else
            skip(wire, field.type, 0);
    }
    /* Some writers give 0 for no dictionary. */
    if (dictionary >= MAGIC_BYTES && dictionary < chunk.offset)
        chunk.offset = dictionary;
    if (chunk.size > 0 && chunk.offset < reader->file_size &&
        chunk.size <= reader->file_size - chunk.offset)
        *ARRAY_PUSH(reader->chunks, reader->count) = chunk;
}

/* Reads a struct, and passes the struct in its field `id`, or each in a list there, to `read`. */
static void descend(struct reader *reader, uint64_t id, void (*read)(struct reader *reader))
{
    struct wire *wire = &reader->wire;
    for (struct field field = {0}; next_field(wire, &field);) {
        unsigned item = 0;
        if (field.id != id) {
            skip(wire, field.type, 0);
            continue;
        }
        uint64_t left = field.type == THRIFT_LIST ? begin_list(wire, &item) : 1;
        for (; left > 0 && !wire->failed; left--)
            read(reader);
    }
}

static void read_chunk(struct reader *reader)
{
    descend(reader, CHUNK_METADATA, read_metadata);
}

static void read_group(struct reader *reader)
{
    descend(reader, GROUP_COLUMNS, read_chunk);
    reader->group++;
}

static int compare_offsets(const void *a, const void *b)
{
    const struct parquet_chunk *x = a;
    const struct parquet_chunk *y = b;
    return (x->offset > y->offset) - (x->offset < y->offset);
}

uint32_t parquet_footer_size(struct bytes tail)
{
    if (tail.size < PARQUET_END_BYTES)
        return 0;
    const uint8_t *end = tail.data + tail.size - PARQUET_END_BYTES;
    return memcmp(end + 4, "PAR1", MAGIC_BYTES) == 0 ? load_le32(end) : 0;
}

size_t parquet_find_chunks(struct bytes footer, uint64_t file_size, struct parquet_chunk **out)
{
    struct reader reader = {.wire = wire_make(footer), .file_size = file_size};
    descend(&reader, FILE_ROW_GROUPS, read_group);
    if (reader.count > 0)
        qsort(reader.chunks, reader.count, sizeof *reader.chunks, compare_offsets);
    *out = reader.chunks;
    return reader.wire.failed ? 0 : reader.count;
}
