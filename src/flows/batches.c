#include "flows/batches.h"

enum { VERSION_BYTES = 8, HEAD_BYTES = 12, OFFSETS_BYTES = 16 };

bool flow_batches_open(struct bytes answer, struct flow_batches *out, struct error *err)
{
    out->parts = wire_make(answer);
    out->version = wire_le64(&out->parts);
    out->partition_count = wire_le32(&out->parts);
    out->ends = wire_bytes(&out->parts, out->partition_count * OFFSETS_BYTES).data;
    return !out->parts.failed || error_set(err, ERROR_PROTOCOL, "the node's batches are cut short");
}

int64_t flow_batches_next_offset(const struct flow_batches *batches, size_t partition)
{
    return (int64_t)load_le64(batches->ends + partition * OFFSETS_BYTES);
}

int64_t flow_batches_end_offset(const struct flow_batches *batches, size_t partition)
{
    return (int64_t)load_le64(batches->ends + partition * OFFSETS_BYTES + 8);
}

bool flow_batches_next(struct flow_batches *batches, int32_t *partition, struct batch *out,
                       struct error *err)
{
    uint32_t given = wire_le32(&batches->parts);
    if (batches->parts.failed || given >= batches->partition_count)
        return error_set(err, ERROR_PROTOCOL, "one of the node's batches has no partition");
    *partition = (int32_t)given;
    TRY(batch_parse(bytes_make(batches->parts.next, batches->parts.left), out, err));
    wire_bytes(&batches->parts, out->bytes.size);
    return true;
}

void flow_batches_begin(struct buffer *answer, uint64_t version, size_t partition_count)
{
    uint8_t *head = buffer_extend(answer, HEAD_BYTES + partition_count * OFFSETS_BYTES);
    store_le64(head, version);
    store_le32(head + VERSION_BYTES, (uint32_t)partition_count);
}

void flow_batches_set_offsets(struct buffer *answer, size_t partition, int64_t next, int64_t end)
{
    uint8_t *at = answer->data + HEAD_BYTES + partition * OFFSETS_BYTES;
    store_le64(at, (uint64_t)next);
    store_le64(at + 8, (uint64_t)end);
}

void flow_batches_add(struct buffer *answer, int32_t partition, struct bytes batch)
{
    store_le32(buffer_extend(answer, 4), (uint32_t)partition);
    buffer_append(answer, batch.data, batch.size);
}
