/* Puts the source's records into batches with their own offsets, and hands those to the node. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "catalog/settings.h"
#include "client/client.h"
#include "jobs/mirror/schemas.h"
#include "jobs/mirror/state.h"
#include "mirror/shipment.h"

enum {
    BATCH_BYTES = 256 << 10, /* well within what consumers fetch by default */
    SHIPMENT_BYTES = 4 << 20,
    SHIPMENT_BATCHES = 4096,
    RECORD_FRAMING_BYTES = 32,
    RECORD_BYTES_MAX = MESSAGE_BYTES_MAX + (512 << 10), /* alone in a shipment, it fits a request */
    LINGER_MS = 10,                                     /* between shipments that are not full */
    POLL_MS = 100,
    FULL_TRIES_MAX = 30,
};

/* ---- Shipments ---- */

static void close_batch(struct lane *lane)
{
    if (lane->builder.record_count == 0)
        return;
    batch_finish(&lane->builder);
    batch_assign(lane->batches.data + lane->builder.start, lane->base_offset, -1);
    lane->builder.record_count = 0;
}

static void pack_lane(struct mirroring *run, struct lane *lane)
{
    char note[ANCHOR_TEXT_BYTES];
    close_batch(lane);
    anchor_format(lane->anchor, note);
    shipment_add(&run->shipment, &(struct stream_copy_part){.topic_id = lane->topic->id,
                                                            .partition = lane->partition,
                                                            .from = lane->stored,
                                                            .to = lane->next,
                                                            .starts_log = !lane->is_begun,
                                                            .batches = buffer_bytes(&lane->batches),
                                                            .note = bytes_of(note)});
}

static bool post_shipment(struct mirroring *run, struct error *err)
{
    run->shipment.size = 0;
    for (size_t i = 0; i < run->listed_count; i++)
        if (!run->listed[i]->topic->problem.code)
            pack_lane(run, run->listed[i]);
    char *path = mem_printf("/api/v1/mirrors/%s/shipments", run->name);
    struct client_request request = {.method = "POST",
                                     .path = path,
                                     .content_type = "application/octet-stream",
                                     .body = buffer_bytes(&run->shipment)};
    bool ok = run->shipment.size == 0 || client_send(run->node, &request, NULL, err);
    free(path);
    return ok;
}

/* A table that is stuck stops its own topic. A full journal stops all, but offloading soon makes
 * room. */
static bool deliver_shipment(struct mirroring *run, struct error *err)
{
    for (int tries = 0; !post_shipment(run, err); tries++) {
        size_t stuck_count = 0;
        TRY(err->code == ERROR_FULL && tries < FULL_TRIES_MAX &&
            followed_find_backlogged(run, &stuck_count, err));
        if (stuck_count == 0)
            usleep(POLL_MS * 1000);
    }
    return true;
}

/* Behind a connection that failed, the source may have become another. */
static void check_again(struct mirroring *run, struct followed *topic)
{
    struct error err;
    if (!topic->problem.code && topic->trouble_count != run->source.trouble_count &&
        !continuity_check(run, topic, &err))
        topic->problem = err;
}

/* What a topic with a problem has waiting is dropped, and read again when it starts anew. */
static bool send_shipment(struct mirroring *run, struct error *err)
{
    if (run->listed_bytes >= SHIPMENT_BYTES / 2)
        upstream_wake(&run->source);
    upstream_poll(&run->source);
    for (size_t i = 0; i < run->listed_count; i++)
        check_again(run, run->listed[i]->topic);
    bool ok = schemas_copy_noticed(run->schemas, err) && deliver_shipment(run, err);
    for (size_t i = 0; i < run->listed_count; i++) {
        struct lane *lane = run->listed[i];
        if (ok && !lane->topic->problem.code) {
            lane->stored = lane->next;
            lane->stored_anchor = lane->anchor;
            lane->is_begun = true;
        }
        lane->is_listed = false;
        lane->builder.record_count = 0;
        buffer_free(&lane->batches);
    }
    run->listed_count = run->listed_bytes = run->listed_batches = 0;
    run->sent_ms = steady_ms();
    return ok;
}

/* Sends what waits if the shipment cannot take so much more. */
static bool make_room(struct mirroring *run, size_t size, struct error *err)
{
    return run->listed_count == 0 ||
           (run->listed_bytes + size <= SHIPMENT_BYTES &&
            run->listed_batches + run->listed_count < SHIPMENT_BATCHES) ||
           send_shipment(run, err);
}

static void list_lane(struct mirroring *run, struct lane *lane)
{
    if (!lane->is_listed)
        *ARRAY_PUSH(run->listed, run->listed_count) = lane;
    lane->is_listed = true;
}

/* Moves past offsets that hold no record. */
static bool pass_to(struct mirroring *run, struct lane *lane, int64_t offset, struct error *err)
{
    TRY(make_room(run, 0, err));
    lane->next = offset;
    list_lane(run, lane);
    return true;
}

bool copier_begin(struct mirroring *run, struct followed *topic, struct error *err)
{
    for (struct lane *lane = topic->lanes; lane < topic->lanes + topic->lane_count; lane++)
        TRY((lane->is_begun && lane->next >= lane->low) || pass_to(run, lane, lane->low, err));
    return send_shipment(run, err);
}

/* ---- Records ---- */

/* Fills `run->headers`, and adds their bytes to `*size`. */
static bool read_headers(struct mirroring *run, const rd_kafka_message_t *message, size_t *count,
                         size_t *size)
{
    rd_kafka_headers_t *headers = NULL;
    rd_kafka_resp_err_t code = rdk.message_headers(message, &headers);
    if (code)
        return code == RD_KAFKA_RESP_ERR__NOENT;
    *count = rdk.header_cnt(headers);
    if (*count > run->header_capacity)
        run->headers =
            mem_resize(run->headers, run->header_capacity = *count, sizeof *run->headers);
    for (size_t i = 0; i < *count; i++) {
        const char *name = NULL;
        const void *value = NULL;
        size_t value_size = 0;
        TRY(!rdk.header_get_all(headers, i, &name, &value, &value_size));
        run->headers[i] = (struct record_header){bytes_of(name), bytes_make(value, value_size)};
        *size += run->headers[i].key.size + value_size + RECORD_FRAMING_BYTES;
    }
    return true;
}

/* Under log-append time, all records of a batch have its one timestamp. */
static bool fits_batch(const struct lane *lane, int64_t offset, size_t size, unsigned flags,
                       int64_t timestamp_ms)
{
    const struct batch_builder *builder = &lane->builder;
    return builder->record_count > 0 && offset - lane->base_offset < INT32_MAX &&
           lane->batches.size - builder->start + size <= BATCH_BYTES && builder->flags == flags &&
           (!flags || builder->base_timestamp_ms == timestamp_ms);
}

static bool take_record(struct mirroring *run, struct lane *lane, const rd_kafka_message_t *message,
                        struct error *err)
{
    struct bytes key = bytes_make(message->key, message->key_len);
    struct bytes value = bytes_make(message->payload, message->len);
    size_t size = key.size + value.size + RECORD_FRAMING_BYTES;
    size_t header_count = 0;
    if (!read_headers(run, message, &header_count, &size) || size > RECORD_BYTES_MAX) {
        error_format(&lane->topic->problem, ERROR_LIMIT,
                     "offset %" PRId64
                     " of partition %d has malformed headers, or more than %d MiB",
                     message->offset, lane->partition, MESSAGE_BYTES_MAX >> 20);
        return true;
    }
    TRY(make_room(run, size, err));
    rd_kafka_timestamp_type_t type;
    int64_t timestamp_ms = rdk.message_timestamp(message, &type);
    unsigned flags = type == RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME ? BATCH_LOG_APPEND_TIME : 0;
    if (!fits_batch(lane, message->offset, size, flags, timestamp_ms)) {
        close_batch(lane);
        lane->builder = batch_begin(&lane->batches);
        lane->builder.flags = flags;
        lane->base_offset = message->offset;
        run->listed_batches++;
    }
    lane->builder.skipped_count =
        (int32_t)(message->offset - lane->base_offset) - lane->builder.record_count;
    batch_add(&lane->builder, timestamp_ms, key, value, run->headers, header_count);
    schemas_notice(run->schemas, key);
    schemas_notice(run->schemas, value);
    lane->anchor = (struct anchor){message->offset, record_digest(message)};
    lane->next = message->offset + 1;
    run->listed_bytes += size;
    list_lane(run, lane);
    return true;
}

static struct followed *topic_of(struct mirroring *run, const rd_kafka_message_t *message)
{
    if (!run->last_topic || run->last_topic->handle != message->rkt)
        run->last_topic =
            message->rkt ? map_get(&run->topics, bytes_of(rdk.topic_name(message->rkt))) : NULL;
    return run->last_topic;
}

static void on_message(rd_kafka_message_t *message, void *context)
{
    struct mirroring *run = context;
    struct followed *topic = topic_of(run, message);
    if (run->failure.code || !topic || topic->problem.code ||
        message->partition >= topic->started_count)
        return;
    bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    /* librdkafka would go on behind a batch that it cannot read. */
    if (message->err && !is_end) {
        error_format(&topic->problem, ERROR_UNAVAILABLE, "cannot read partition %d: %s",
                     message->partition, rdk.message_errstr(message));
        return;
    }
    struct lane *lane = &topic->lanes[message->partition];
    struct error err;
    lane->is_at_end = is_end;
    if (message->offset >= lane->next + is_end &&
        !(is_end ? pass_to(run, lane, message->offset, &err)
                 : take_record(run, lane, message, &err)))
        run->failure = err;
}

bool copier_run(struct mirroring *run, int64_t duration_ms, struct error *err)
{
    for (int64_t until_ms = steady_ms() + duration_ms;
         steady_ms() < until_ms || run->listed_count > 0;) {
        rdk.consume_callback_queue(run->source.records, run->listed_count ? LINGER_MS : POLL_MS,
                                   on_message, run);
        if (run->failure.code) {
            *err = run->failure;
            return false;
        }
        int64_t now_ms = steady_ms();
        if (run->listed_count > 0 && (now_ms - run->sent_ms >= LINGER_MS || now_ms >= until_ms))
            TRY(send_shipment(run, err));
    }
    followed_stop_troubled(run);
    return true;
}
