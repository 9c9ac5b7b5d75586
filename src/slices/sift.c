#include "slices/sift.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "records/batch.h"

enum { DECODED_BYTES_MAX = 16 << 20 }; /* a fetch opens no further batch past this */

struct sifted_part {
    size_t index;            /* in the fetch */
    int64_t told;            /* the offset that `batches` bring the client to */
    int64_t next;            /* no match lies between `told` and this */
    struct verdict *verdict; /* of the match that `next` started at; or NULL */
    struct buffer batches;
    struct bytes whole;
    struct error *error; /* or NULL */
};

static void fail(struct sifted_part *sifted, const struct error *err)
{
    sifted->error = mem_alloc(sizeof *err);
    *sifted->error = *err;
}

static void aim_part(struct sift *sift, struct slices *slices, struct stream_bounds bounds,
                     uint64_t view_id, struct stream_fetch_part *part, size_t index)
{
    struct sifted_part *sifted = ARRAY_PUSH(sift->parts, sift->part_count);
    *sifted = (struct sifted_part){index, .told = part->offset, .next = part->offset};
    struct error err;
    if (!slices_seek(slices, view_id, part->partition, bounds.last_stable, &sifted->next,
                     &sifted->verdict, &err))
        fail(sifted, &err);
    sift->awaits_verdict |= !sifted->verdict && sifted->next < bounds.last_stable;
    part->offset = sifted->verdict ? sifted->next : bounds.high_watermark;
}

void sift_aim(struct sift *sift, struct slices *slices, struct stream *stream,
              struct stream_fetch *fetch)
{
    sift->version = slices_version(slices);
    for (size_t i = 0; i < fetch->part_count; i++) {
        struct stream_fetch_part *part = &fetch->parts[i];
        uint64_t view_id = part->topic_id;
        struct stream_bounds bounds;
        part->topic_id = slices_source(slices, view_id);
        if (part->topic_id != view_id &&
            stream_bounds(stream, part->topic_id, part->partition, &bounds) &&
            part->offset >= bounds.log_start && part->offset <= bounds.high_watermark)
            aim_part(sift, slices, bounds, view_id, part, i);
    }
}

bool sift_has_batches(const struct sift *sift, const struct stream_fetch *fetch)
{
    for (size_t i = 0; i < sift->part_count; i++)
        if (fetch->parts[sift->parts[i].index].batch_count > 0)
            return true;
    return false;
}

struct sieve {
    struct decoder decoder;
    size_t decoded_bytes;
    size_t size, bytes_max; /* of what the fetch gives */
};

/* All that follows a record's offset delta. The record is known to parse. */
static struct bytes record_body(const uint8_t *start, const uint8_t *end)
{
    int64_t skipped;
    record_varint(&start, end, &skipped);
    start++;
    record_varint(&start, end, &skipped);
    record_varint(&start, end, &skipped);
    return bytes_make(start, (size_t)(end - start));
}

/* Adds the matches among a batch's records, and moves `next` past them. False if they do not all
 * fit. */
static bool sift_batch(struct sieve *sieve, struct sifted_part *sifted, size_t bytes_max,
                       const struct batch *batch, struct record_cursor cursor)
{
    const struct verdict *verdict = sifted->verdict;
    struct buffer *out = &sifted->batches;
    struct batch_builder builder = batch_begin(out);
    int64_t first = sifted->next;
    int64_t end = MIN(batch->base_offset + batch->last_offset_delta + 1, verdict->range.end);
    bool fits = true;
    struct record record;
    for (const uint8_t *start = cursor.next;
         fits && record_next(&cursor, &record) && record.offset < end; start = cursor.next) {
        if (record.offset < sifted->next || !verdict_has(verdict, record.offset))
            continue;
        size_t size = (size_t)(cursor.next - start);
        size_t total = sieve->size + out->size - builder.start + size;
        fits = (sieve->size == 0 && builder.record_count == 0) ||
               (out->size + size <= bytes_max && total <= sieve->bytes_max);
        if (builder.record_count == 0)
            first = record.offset;
        if (fits)
            batch_add_body(&builder, (int32_t)(record.offset - first), record.timestamp_ms,
                           record_body(start, cursor.next));
        sifted->next = record.offset + fits;
        sifted->told = fits ? sifted->next : sifted->told;
    }
    builder.flags = batch->flags & BATCH_LOG_APPEND_TIME;
    if (builder.record_count > 0)
        sieve->size += batch_finish_range(&builder, first, sifted->told).size;
    else
        out->size = builder.start;
    if (fits)
        sifted->next = verdict_next(verdict, end);
    return fits;
}

static bool sift_part(struct sieve *sieve, struct sifted_part *sifted,
                      const struct stream_fetch_part *part, struct error *err)
{
    for (size_t i = 0; i < part->batch_count && sifted->next < sifted->verdict->range.end &&
                       sieve->decoded_bytes < DECODED_BYTES_MAX;
         i++) {
        struct batch batch;
        struct record_cursor cursor = {0};
        TRY(batch_parse(part->batches[i], &batch, err));
        if (batch.base_offset + batch.last_offset_delta < sifted->next)
            continue;
        TRY(batch.flags & BATCH_CONTROL || batch_records(&batch, &sieve->decoder, &cursor, err));
        sieve->decoded_bytes += (size_t)(cursor.end - cursor.next);
        if (!sift_batch(sieve, sifted, part->bytes_max, &batch, cursor))
            break;
    }
    return true;
}

void sift_records(struct sift *sift, const struct stream_fetch *fetch)
{
    struct sieve sieve = {.size = fetch->size, .bytes_max = fetch->bytes_max};
    for (size_t i = 0; i < sift->part_count; i++)
        sieve.size -= fetch->parts[sift->parts[i].index].size;
    for (struct sifted_part *sifted = sift->parts; sifted < sift->parts + sift->part_count;
         sifted++) {
        struct error err;
        if (sifted->verdict && !sift_part(&sieve, sifted, &fetch->parts[sifted->index], &err))
            fail(sifted, &err);
    }
    decoder_free(&sieve.decoder);
}

/* A marker moves a consumer, and its group's offset, past what did not match. librdkafka would take
 * an empty batch for one that is too large to fetch. */
static void add_marker(struct buffer *out, int64_t offset)
{
    size_t start = out->size;
    batch_make_marker(out, -1, -1, true, -1);
    batch_assign(out->data + start, offset, -1);
}

void sift_finish(struct sift *sift, struct stream_fetch *fetch)
{
    for (struct sifted_part *sifted = sift->parts; sifted < sift->parts + sift->part_count;
         sifted++) {
        struct stream_fetch_part *part = &fetch->parts[sifted->index];
        if (sifted->error && part->result == STREAM_OK) {
            part->result = STREAM_FAILED;
            fetch->error = *sifted->error;
        }
        if (part->result != STREAM_OK) {
            sifted->batches.size = 0;
            sifted->next = sifted->told;
        }
        fetch->size = fetch->size - part->size + sifted->batches.size;
        if (sifted->next > sifted->told)
            add_marker(&sifted->batches, sifted->next - 1);
        sift->was_cut_short |=
            sifted->verdict && !part->is_pending && sifted->next < part->bounds.last_stable;
        sifted->whole = buffer_bytes(&sifted->batches);
        part->batches = &sifted->whole;
        part->batch_count = sifted->whole.size > 0;
        part->size = sifted->whole.size;
        part->aborted_count = 0;
    }
}

void sift_reset(struct sift *sift)
{
    for (size_t i = 0; i < sift->part_count; i++) {
        verdict_release(sift->parts[i].verdict);
        buffer_free(&sift->parts[i].batches);
        free(sift->parts[i].error);
    }
    free(sift->parts);
    *sift = (struct sift){0};
}
