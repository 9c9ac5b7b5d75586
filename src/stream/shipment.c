#include "stream/shipment.h"

#include "base/memory.h"
#include "base/wire.h"
#include "records/batch.h"
#include "stream/notes.h"

void stream_shipment_begin(struct buffer *shipment, struct bytes notes)
{
    shipment->size = 0;
    store_le32(buffer_extend(shipment, 4), (uint32_t)notes.size);
    buffer_append(shipment, notes.data, notes.size);
}

void stream_shipment_add_to(struct buffer *shipment, uint64_t topic_id, int32_t partition,
                            struct bytes batch)
{
    store_le64(buffer_extend(shipment, 8), topic_id);
    store_le32(buffer_extend(shipment, 4), (uint32_t)partition);
    buffer_append(shipment, batch.data, batch.size);
}

void stream_shipment_add(struct buffer *shipment, uint64_t topic_id, struct bytes batch)
{
    stream_shipment_add_to(shipment, topic_id, 0, batch);
}

static bool read_part(struct wire *wire, int64_t producer_id, struct stream_produce_part *part,
                      struct error *err)
{
    struct batch batch;
    part->topic_id = wire_le64(wire);
    part->partition = (int32_t)wire_le32(wire);
    uint8_t *data = (uint8_t *)wire->next;
    TRY(batch_parse(bytes_make(data, wire->left), &batch, err));
    if (batch.codec != CODEC_NONE || batch.flags != BATCH_TRANSACTIONAL ||
        batch.producer_id != producer_id)
        return error_set(err, ERROR_INVALID, "a batch is compressed, or not of this transaction");
    part->batch = wire_bytes(wire, batch.bytes.size);
    return batch_validate(data, batch.bytes.size, &(struct batch_rules){0}, NULL, &batch, err);
}

bool stream_shipment_read(struct buffer *shipment, int64_t producer_id, struct stream_shipment *out,
                          struct error *err)
{
    struct wire wire = wire_make(buffer_bytes(shipment));
    out->notes = wire_bytes(&wire, wire_le32(&wire));
    if (wire.failed || !notes_are_valid(out->notes))
        return error_set(err, ERROR_INVALID, "the shipment's notes are malformed");
    while (wire.left > 0) {
        if (!read_part(&wire, producer_id, ARRAY_PUSH(out->parts, out->part_count), err)) {
            err->code = ERROR_INVALID; /* It is the sender's fault, and not the node's. */
            return error_wrap(err, "the shipment");
        }
    }
    return true;
}
