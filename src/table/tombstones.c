#include "table/tombstones.h"

#include "base/checksum.h"
#include "base/wire.h"

#define MAGIC "TARNTMB1"

enum { MAGIC_BYTES = sizeof MAGIC - 1, HEADER_BYTES = 8 };

void tombstones_add(struct tombstones *tombstones, uint32_t until_s, struct bytes row)
{
    if (tombstones->block.size == 0)
        buffer_extend(&tombstones->block, HEADER_BYTES);
    buffer_varint(&tombstones->block, until_s);
    buffer_varint(&tombstones->block, row.size);
    buffer_append(&tombstones->block, row.data, row.size);
    if (until_s > tombstones->until_s)
        tombstones->until_s = until_s;
}

bool tombstones_flush(struct tombstones *tombstones, struct store *store, struct error *err)
{
    struct buffer *block = &tombstones->block;
    if (block->size == 0)
        return true;
    if (!tombstones->upload) {
        tombstones->upload = upload_new(store);
        TRY(upload_append(tombstones->upload, bytes_of(MAGIC), err));
    }
    struct bytes payload = bytes_make(block->data + HEADER_BYTES, block->size - HEADER_BYTES);
    store_le32(block->data, checksum_crc32c(0, payload));
    store_le32(block->data + 4, (uint32_t)payload.size);
    bool ok = upload_append(tombstones->upload, buffer_bytes(block), err);
    buffer_free(block);
    return ok;
}

void tombstones_free(struct tombstones *tombstones)
{
    upload_free(tombstones->upload);
    buffer_free(&tombstones->block);
    *tombstones = (struct tombstones){0};
}

struct reading {
    uint32_t since_s;
    tombstone_visit *visit;
    void *context;
};

static bool visit_block(const struct reading *reading, struct bytes payload, struct error *err)
{
    struct wire wire = wire_make(payload);
    while (wire.left > 0) {
        uint32_t until_s = (uint32_t)wire_varint(&wire);
        struct bytes row = wire_bytes(&wire, wire_varint(&wire));
        if (!wire.failed && until_s >= reading->since_s)
            TRY(reading->visit(reading->context, until_s, row, err));
    }
    return !wire.failed || error_set(err, ERROR_CORRUPT, "a block ends inside a key");
}

static bool visit_file(const struct reading *reading, struct bytes file, struct error *err)
{
    struct wire wire = wire_make(file);
    if (!bytes_equal(wire_bytes(&wire, MAGIC_BYTES), bytes_of(MAGIC)))
        return error_set(err, ERROR_CORRUPT, "it is not a tombstone file of version 1");
    while (wire.left > 0) {
        uint32_t checksum = wire_le32(&wire);
        struct bytes payload = wire_bytes(&wire, wire_le32(&wire));
        if (wire.failed || checksum != checksum_crc32c(0, payload))
            return error_set(err, ERROR_CORRUPT, "a block fails its checksum");
        TRY(visit_block(reading, payload, err));
    }
    return true;
}

bool tombstones_read_file(struct store *store, const char *uri, uint32_t since_s,
                          tombstone_visit *visit, void *context, struct error *err)
{
    struct reading reading = {since_s, visit, context};
    struct buffer file = {0};
    bool ok = store_get(store, uri, 2 * (size_t)TOMBSTONES_BYTES_SOFT_MAX, &file, err) &&
              visit_file(&reading, buffer_bytes(&file), err);
    buffer_free(&file);
    return ok || error_wrap(err, "tombstones \"%s\"", uri);
}
