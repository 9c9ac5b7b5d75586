/* What each topic remembers of the commits that it must not get twice.
 *
 * An entry is the topic's id (8) and the receipt as text. In a checkpoint a topic has a count (4)
 * and that many texts, the oldest first. */
#include <stdlib.h>

#include "base/memory.h"
#include "stream/internal.h"

bool stream_has_receipt(struct stream *stream, uint64_t topic_id, struct bytes receipt)
{
    const struct stream_topic *topic = stream_topic(stream, topic_id);
    for (size_t i = 0; topic && i < topic->receipt_count; i++)
        if (bytes_equal(topic->receipts[i], receipt))
            return true;
    return false;
}

static void keep(struct stream_topic *topic, struct bytes receipt)
{
    if (topic->receipt_count == RECEIPTS_MAX) {
        free((void *)topic->receipts[0].data);
        memmove(topic->receipts, topic->receipts + 1,
                --topic->receipt_count * sizeof *topic->receipts);
    }
    *ARRAY_PUSH(topic->receipts, topic->receipt_count) =
        bytes_make(mem_copy(receipt.data, receipt.size), receipt.size);
}

void receipts_apply(struct stream *stream, const struct journal_entry *entry, struct wire *payload)
{
    (void)entry;
    struct stream_topic *topic = stream_topic(stream, wire_le64(payload));
    struct bytes receipt = text_decode(payload);
    if (topic && !payload->failed)
        keep(topic, receipt);
}

void receipts_encode(const struct stream_topic *topic, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)topic->receipt_count);
    for (size_t i = 0; i < topic->receipt_count; i++)
        text_encode(topic->receipts[i], out);
}

void receipts_decode(struct stream_topic *topic, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct bytes receipt = text_decode(wire);
        if (!wire->failed)
            keep(topic, receipt);
    }
}

void receipts_free(struct stream_topic *topic)
{
    for (size_t i = 0; i < topic->receipt_count; i++)
        free((void *)topic->receipts[i].data);
    free(topic->receipts);
}
