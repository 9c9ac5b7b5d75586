#include "stream/copy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "stream/internal.h"

/* What a part may add beside its batches: a marker and a log start. */
enum { PART_EXTRA_ENTRIES = 2, PART_EXTRA_BYTES = 128 };

static bool take_batch(struct bytes *rest, struct batch *out)
{
    struct error ignored;
    TRY(rest->size > 0 && batch_parse(*rest, out, &ignored));
    *rest = bytes_make(rest->data + out->bytes.size, rest->size - out->bytes.size);
    return true;
}

static bool check_part(struct stream *stream, const struct stream_copy_part *part,
                       struct error *err)
{
    const struct partition *partition = stream_partition(stream, part->topic_id, part->partition);
    if (!partition)
        return error_set(err, ERROR_NOT_FOUND, "the topic has been dropped, or has no partition %d",
                         part->partition);
    TRY(budget_admit_topic(stream, stream_topic(stream, part->topic_id), err));
    if (partition->accepted.offset != part->from)
        return error_set(err, ERROR_CONFLICT,
                         "partition %d ends at offset %" PRId64 ", not %" PRId64, part->partition,
                         partition->accepted.offset, part->from);
    return true;
}

static bool begin(struct stream *stream, const struct stream_copy *copy, size_t group_bytes,
                  struct error *err)
{
    size_t entry_count = 1;
    size_t payload_bytes = group_bytes;
    for (size_t i = 0; i < copy->part_count; i++) {
        const struct stream_copy_part *part = &copy->parts[i];
        TRY(check_part(stream, part, err));
        entry_count += PART_EXTRA_ENTRIES;
        payload_bytes += PART_EXTRA_BYTES + part->batches.size;
        struct batch batch;
        for (struct bytes rest = part->batches; take_batch(&rest, &batch);)
            entry_count++;
    }
    if (entry_count > STREAM_APPEND_PARTS_MAX || payload_bytes > STREAM_APPEND_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "one append may hold %d batches and %d MiB",
                         STREAM_APPEND_PARTS_MAX, STREAM_APPEND_BYTES_MAX >> 20);
    return budget_admit(stream, payload_bytes, err) &&
           write_begin(stream, entry_count, payload_bytes, err);
}

static void add_batches(struct stream *stream, struct stream_topic *topic, int32_t partition,
                        struct bytes batches)
{
    for (struct batch batch; take_batch(&batches, &batch);) {
        topic->partitions[partition].accepted.offset = batch.base_offset;
        produce_add_batch(stream, topic, partition, &batch);
    }
}

static void add_part(struct stream *stream, const struct stream_copy_part *part)
{
    struct stream_topic *topic = stream_topic(stream, part->topic_id);
    add_batches(stream, topic, part->partition, part->batches);
    if (topic->partitions[part->partition].accepted.offset < part->to) {
        /* An empty batch would be legal, but librdkafka takes it for one too large to fetch. */
        struct buffer marker = {0};
        batch_make_marker(&marker, -1, -1, true, -1);
        batch_assign(marker.data, part->to - 1, -1);
        add_batches(stream, topic, part->partition, buffer_bytes(&marker));
        buffer_free(&marker);
    }
    if (part->starts_log && part->to > 0) {
        uint8_t payload[LOG_START_BYTES];
        write_copy(stream, log_start_entry(topic, part->partition, part->to, payload));
    }
}

void stream_copy(struct stream *stream, struct stream_copy *copy)
{
    struct error *err = &copy->request.error;
    struct stream_offset *offsets = mem_zalloc(copy->part_count, sizeof *offsets);
    for (size_t i = 0; i < copy->part_count; i++) {
        const struct stream_copy_part *part = &copy->parts[i];
        offsets[i] = (struct stream_offset){part->topic_id, part->partition, -1, part->to,
                                            .metadata = part->note};
    }
    struct buffer group = {0};
    err->code = ERROR_NONE;
    if (offsets_encode_commit(stream, copy->group, offsets, copy->part_count, &group, err) &&
        begin(stream, copy, group.size, err)) {
        for (size_t i = 0; i < copy->part_count; i++)
            add_part(stream, &copy->parts[i]);
        write_copy(stream,
                   (struct journal_entry){.type = ENTRY_OFFSETS, .payload = buffer_bytes(&group)});
    }
    buffer_free(&group);
    free(offsets);
    write_commit(stream, &copy->request, NULL);
}
