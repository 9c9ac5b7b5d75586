#include "mirror/shipment.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/wire.h"
#include "records/batch.h"

static void add_bytes(struct buffer *shipment, struct bytes bytes)
{
    store_le32(buffer_extend(shipment, 4), (uint32_t)bytes.size);
    buffer_append(shipment, bytes.data, bytes.size);
}

void shipment_add(struct buffer *shipment, const struct stream_copy_part *part)
{
    store_le64(buffer_extend(shipment, 8), part->topic_id);
    store_le32(buffer_extend(shipment, 4), (uint32_t)part->partition);
    store_le64(buffer_extend(shipment, 8), (uint64_t)part->from);
    store_le64(buffer_extend(shipment, 8), (uint64_t)part->to);
    buffer_byte(shipment, part->starts_log);
    add_bytes(shipment, part->note);
    add_bytes(shipment, part->batches);
}

static bool check_batches(const struct stream_copy_part *part, struct error *err)
{
    int64_t next = part->from;
    struct batch batch;
    for (size_t at = 0; at < part->batches.size; at += batch.bytes.size) {
        uint8_t *data = (uint8_t *)part->batches.data + at;
        TRY(batch_parse(bytes_make(data, part->batches.size - at), &batch, err));
        if (batch.codec != CODEC_NONE || batch.flags & BATCH_TRANSACTIONAL ||
            batch.producer_id >= 0)
            return error_set(err, ERROR_INVALID, "a batch is compressed, or has a producer");
        struct batch_rules rules = {.log_append_time = batch.flags & BATCH_LOG_APPEND_TIME,
                                    .now_ms = batch.max_timestamp_ms,
                                    .has_gaps = true};
        TRY(batch_validate(data, batch.bytes.size, &rules, NULL, &batch, err));
        if (batch.base_offset < next || batch.base_offset >= part->to - batch.last_offset_delta)
            return error_set(err, ERROR_INVALID, "a batch's offsets are out of order");
        next = batch.base_offset + batch.last_offset_delta + 1;
    }
    return true;
}

static bool read_part(struct wire *wire, struct map *seen, struct stream_copy_part *part,
                      struct error *err)
{
    struct bytes place = bytes_make(wire->next, 12);
    part->topic_id = wire_le64(wire);
    part->partition = (int32_t)wire_le32(wire);
    part->from = (int64_t)wire_le64(wire);
    part->to = (int64_t)wire_le64(wire);
    part->starts_log = wire_u8(wire);
    part->note = wire_bytes(wire, wire_le32(wire));
    part->batches = wire_bytes(wire, wire_le32(wire));
    if (wire->failed || part->from < 0 || part->to < part->from ||
        (part->starts_log && part->from > 0) || map_put(seen, place, seen))
        return error_set(err, ERROR_INVALID, "a part is malformed, or repeats a partition");
    return check_batches(part, err);
}

bool shipment_read(struct buffer *shipment, struct stream_copy_part **parts, size_t *count,
                   struct error *err)
{
    struct map seen = {0};
    bool ok = true;
    for (struct wire wire = wire_make(buffer_bytes(shipment)); ok && wire.left > 0;)
        ok =
            *count < STREAM_APPEND_PARTS_MAX
                ? read_part(&wire, &seen, ARRAY_PUSH(*parts, *count), err)
                : error_set(err, ERROR_LIMIT, "it has more than %d parts", STREAM_APPEND_PARTS_MAX);
    map_free(&seen, NULL);
    if (!ok && err->code == ERROR_CORRUPT) /* That is the sender's fault, and not the node's. */
        err->code = ERROR_INVALID;
    return ok || error_wrap(err, "the shipment");
}
