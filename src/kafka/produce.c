/* Produce: check each batch where it was read, wait for room in the stream, hand the batches over,
 * and answer once they are durable. The connection reads on as soon as they are handed over. */
#include <inttypes.h>

#include "catalog/keying.h"
#include "kafka/connection.h"
#include "kafka/guard.h"
#include "kafka/targets.h"
#include "records/batch.h"
#include "stream/transaction.h"

enum {
    /* How much one request may decompress on the loop, which takes about a millisecond. It covers
     * the largest batch that a stock client sends by default. */
    ON_LOOP_BYTES = 1280 << 10,
    OFF_LOOP_TURN_BYTES = 8 << 20, /* after this much, other requests get their turn */
};

struct produced {
    struct target target;
    struct bytes batch;
    bool log_append_time;
    bool needs_keys;
    int32_t record_count;
    int64_t base_offset;
    int64_t append_time_ms;
    const char *message;
};

struct produce {
    struct request *request;
    struct targets targets;
    int16_t acks;
    int64_t now_ms;

    size_t checked_count;
    size_t inflated_bytes;
    struct task task;
    /* A check stops at the first batch that it refuses, to keep this for the loop to report. */
    struct error refusal;

    struct stream_waiter waiter;
    struct stream_produce append;
};

static struct produced *produced_at(const struct produce *produce, size_t index)
{
    return (struct produced *)produce->targets.all[index];
}

static void refuse(struct request *request, struct produced *item, enum kafka_code code,
                   const struct error *err)
{
    item->target.code = code;
    item->message = request_describe(request, err);
}

static void refuse_all(struct produce *produce, enum kafka_code code, const struct error *err)
{
    const char *message = request_describe(produce->request, err);
    targets_refuse(&produce->targets, code);
    for (size_t i = 0; i < produce->targets.count; i++)
        if (produced_at(produce, i)->target.code == code)
            produced_at(produce, i)->message = message;
}

/* ---- Answering ---- */

static void write_produced(struct request *request, const struct target *target)
{
    const struct produced *item = (const struct produced *)target;
    struct writer *out = &request->out;
    struct stream_bounds bounds = {.log_start = -1};
    if (target->code == KAFKA_NONE)
        stream_bounds(request->server->stream, target->topic_id, target->partition, &bounds);
    target_write_code(request, target);
    write_i64(out, item->base_offset);
    if (request->version >= 2)
        write_i64(out, item->append_time_ms);
    if (request->version >= 5)
        write_i64(out, bounds.log_start);
    if (request->version >= 8) {
        write_count(out, 0); /* errors of single records */
        write_text(out, item->message);
    }
}

static void answer(struct produce *produce)
{
    struct request *request = produce->request;
    const struct produced *refused = NULL;
    for (size_t i = 0; i < produce->targets.count; i++)
        if (produced_at(produce, i)->target.code != KAFKA_NONE) {
            refused = produced_at(produce, i);
            request->server->refused_batches++;
        }
    struct error err;
    if (refused)
        error_format(&err, ERROR_INVALID, "%s (error %d)",
                     refused->message                             ? refused->message
                     : kafka_code_is_denial(refused->target.code) ? "denied"
                                                                  : "no such topic or partition",
                     refused->target.code);
    if (produce->acks == 0) {
        request_dismiss(request);
        if (refused) /* That is the only way to tell such a producer. */
            connection_fail(request->connection, &err);
        return;
    }
    if (refused && refused->message) /* Many clients show only the code. */
        request_log(request, "refused a batch", &err);
    targets_write(request, &produce->targets, write_produced);
    request_write_throttle(request, 1);
    request_answer(request);
}

/* ---- Storing ---- */

static void take_result(struct produce *produce, struct produced *item,
                        const struct stream_produce_part *part)
{
    struct request *request = produce->request;
    const struct error *failure = &produce->append.request.error;
    item->base_offset = part->base_offset;
    item->append_time_ms = part->append_time_ms;
    switch (part->result) {
    case STREAM_OK:
        request->server->produced_records += (uint64_t)item->record_count;
        break;
    case STREAM_DUPLICATE:
        break;
    case STREAM_UNKNOWN:
        item->target.code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        break;
    case STREAM_OUT_OF_ORDER:
        item->target.code = KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
        item->message = "the batch's sequence number does not follow the producer's last";
        break;
    case STREAM_OLD_EPOCH:
        item->target.code = KAFKA_INVALID_PRODUCER_EPOCH;
        item->message = "the producer has a newer epoch, or its transaction has timed out";
        break;
    case STREAM_UNKNOWN_PRODUCER:
        item->target.code = KAFKA_INVALID_PRODUCER_ID_MAPPING;
        item->message = "no transactional id has the batch's producer id";
        break;
    case STREAM_NOT_ADDED:
        item->target.code = KAFKA_INVALID_TXN_STATE;
        item->message = "the producer has no open transaction that has added the partition";
        break;
    case STREAM_TRANSACTION_FULL:
        item->target.code = KAFKA_POLICY_VIOLATION;
        item->message = "the transaction has as many records as it may. Commit more often.";
        break;
    case STREAM_TOO_LARGE:
        item->target.code = KAFKA_MESSAGE_TOO_LARGE;
        item->message = "the batch or its request is too large. Send less at a time.";
        break;
    case STREAM_OUT_OF_RANGE:
    case STREAM_FULL:
    case STREAM_FAILED:
        refuse(request, item,
               failure->code == ERROR_UNAVAILABLE ? KAFKA_REQUEST_TIMED_OUT
                                                  : storage_code(request, 4),
               failure);
        break;
    }
}

static void on_stored(struct stream_request *stored)
{
    struct produce *produce = CONTAINER_OF(stored, struct produce, append.request);
    const struct stream_produce_part *part = produce->append.parts;
    for (size_t i = 0; i < produce->targets.count; i++)
        if (produced_at(produce, i)->target.code == KAFKA_NONE)
            take_result(produce, produced_at(produce, i), part++);
    answer(produce);
}

static void give_up(struct request *request)
{
    struct produce *produce = request->state;
    stream_cancel_waiter(request->server->stream, &produce->waiter);
    targets_refuse(&produce->targets, KAFKA_NOT_LEADER_OR_FOLLOWER);
    answer(produce);
}

static void store(struct stream_waiter *waiter)
{
    struct produce *produce = CONTAINER_OF(waiter, struct produce, waiter);
    struct request *request = produce->request;
    struct stream_produce *append = &produce->append;
    if (!request_is_hurried(request) && !stream_may_produce(request->server->stream, waiter)) {
        request->holds_input = true;
        request_park(request, -1, give_up);
        return;
    }
    request_unpark(request);
    append->request.done = on_stored;
    append->parts = request_alloc(request, produce->targets.count, sizeof *append->parts);
    for (size_t i = 0; i < produce->targets.count; i++) {
        const struct produced *item = produced_at(produce, i);
        if (item->target.code == KAFKA_NONE)
            append->parts[append->part_count++] =
                (struct stream_produce_part){.topic_id = item->target.topic_id,
                                             .partition = item->target.partition,
                                             .batch = item->batch};
    }
    if (append->part_count == 0) {
        answer(produce);
        return;
    }
    stream_produce(request->server->stream, append);
    request_release_input(request);
}

/* ---- Checking batches ---- */

/* Any thread. Checks batches until all are done, one is refused or `turn_bytes` are decompressed.
 * A batch of more than `batch_bytes` is refused with ERROR_LIMIT. */
static void check_batches(struct produce *produce, struct decoder *decoder, size_t turn_bytes,
                          size_t batch_bytes)
{
    size_t end = produce->inflated_bytes + turn_bytes;
    for (; produce->checked_count < produce->targets.count && produce->inflated_bytes < end;
         produce->checked_count++) {
        struct produced *item = produced_at(produce, produce->checked_count);
        if (item->target.code != KAFKA_NONE)
            continue;
        struct batch_rules rules = {batch_bytes, item->log_append_time, produce->now_ms,
                                    .needs_keys = item->needs_keys};
        struct batch batch;
        /* The input is the connection's own buffer, so it may be changed. */
        if (!batch_validate((uint8_t *)item->batch.data, item->batch.size, &rules, decoder, &batch,
                            &produce->refusal))
            return;
        item->record_count = batch.record_count;
        if (batch.codec != CODEC_NONE)
            produce->inflated_bytes += decoder->plain.size;
    }
}

static enum kafka_code batch_code(const struct error *err)
{
    switch (err->code) {
    case ERROR_CORRUPT:
        return KAFKA_CORRUPT_MESSAGE;
    case ERROR_LIMIT:
        return KAFKA_MESSAGE_TOO_LARGE;
    case ERROR_UNSUPPORTED:
        return KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
    default:
        return KAFKA_INVALID_RECORD;
    }
}

static void check_off_loop(struct task *task);

static void start_next_check(struct kafka_server *server)
{
    struct task *next = server->checker.busy ? NULL : task_queue_pop(&server->checker.waiting);
    if (next) {
        server->checker.busy = true;
        executor_post(server->runtime->compute, next, check_off_loop);
    }
}

/* Stores the batches, or has the rest of them checked off the loop. */
static void after_check(struct produce *produce)
{
    struct request *request = produce->request;
    if (produce->refusal.code != ERROR_NONE) {
        refuse(request, produced_at(produce, produce->checked_count++),
               batch_code(&produce->refusal), &produce->refusal);
        produce->refusal.code = ERROR_NONE;
    }
    if (produce->checked_count == produce->targets.count) {
        request->connection->compresses_large = produce->inflated_bytes > ON_LOOP_BYTES;
        store(&produce->waiter);
    } else if (request_is_hurried(request)) {
        give_up(request);
    } else {
        request->holds_input = true;
        task_queue_push(&request->server->checker.waiting, &produce->task);
    }
    start_next_check(request->server);
}

static void back_on_loop(struct task *task)
{
    struct produce *produce = CONTAINER_OF(task, struct produce, task);
    struct kafka_server *server = produce->request->server;
    server->checker.busy = false;
    server->checker.used_ms = server_now_ms(server);
    after_check(produce);
}

static void check_off_loop(struct task *task)
{
    struct produce *produce = CONTAINER_OF(task, struct produce, task);
    struct kafka_server *server = produce->request->server;
    check_batches(produce, &server->checker.off_loop, OFF_LOOP_TURN_BYTES, BATCH_RECORDS_BYTES_MAX);
    executor_post(server->runtime->loop, task, back_on_loop);
}

/* ---- Reading the request ---- */

/* What can be told without reading the batch's records. */
static enum kafka_code screen(const struct request *request, const struct topic *topic,
                              struct bytes bytes, struct error *err)
{
    struct batch batch;
    if (!topic_check_writable(topic, err))
        return KAFKA_INVALID_TOPIC;
    if (bytes.size == 0) {
        error_format(err, ERROR_INVALID, "the request has no batch for the partition");
        return KAFKA_INVALID_RECORD;
    }
    if (!batch_parse(bytes, &batch, err))
        return request->version < 3 ? KAFKA_UNSUPPORTED_VERSION : batch_code(err);
    /* Whatever its flags, a batch under a transaction's producer id would disturb that one. */
    const struct transaction_view *transaction =
        batch.producer_id < 0 ? NULL
                              : stream_transaction_of(request->server->stream, batch.producer_id);
    if (transaction && !owners_allow(request, OWNED_TRANSACTION, transaction->id)) {
        error_format(err, ERROR_FORBIDDEN, "the batch's producer id is another user's");
        guard_deny(request, bytes_of(topic->name), err);
        return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    }
    if ((int64_t)bytes.size > topic->settings.max_message_bytes) {
        error_format(err, ERROR_LIMIT,
                     "a batch of %zu bytes passes the %" PRId64 " of topic \"%s\"", bytes.size,
                     topic->settings.max_message_bytes, topic->name);
        error_format_hint(err, "Send smaller batches, or raise the topic's max.message.bytes.");
        return KAFKA_MESSAGE_TOO_LARGE;
    }
    if (batch.codec == CODEC_ZSTD && request->version < 7) {
        error_format(err, ERROR_UNSUPPORTED, "zstd needs Produce version 7");
        return KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
    }
    return KAFKA_NONE;
}

static void read_produced(struct request *request, const struct topic *topic, struct target *target)
{
    struct produced *item = (struct produced *)target;
    item->batch = read_nullable_bytes(&request->in);
    read_tags(&request->in);
    item->base_offset = item->append_time_ms = -1;
    if (target->code != KAFKA_NONE || request->in.wire.failed)
        return;
    item->log_append_time = topic->settings.timestamp_type == TIMESTAMP_LOG_APPEND_TIME;
    item->needs_keys = settings_keys_by_record(&topic->settings);
    struct error err;
    enum kafka_code code = screen(request, topic, item->batch, &err);
    if (code != KAFKA_NONE)
        refuse(request, item, code, &err);
}

bool handle_produce(struct request *request, struct error *err)
{
    struct kafka_server *server = request->server;
    struct produce *produce = request->state = request_alloc(request, 1, sizeof *produce);
    produce->request = request;
    produce->waiter.wake = store;
    if (request->version >= 3)
        read_nullable_string(
            &request->in); /* The transactional id: a batch's producer id names it. */
    produce->acks = read_i16(&request->in);
    read_i32(&request->in); /* The timeout is for replicas, of which there are none. */
    produce->targets = targets_read(request, sizeof(struct produced), read_produced);
    TRY(request_check(request, err));

    if (produce->acks < -1 || produce->acks > 1) {
        error_format(err, ERROR_INVALID, "acks is %d, not 0, 1 or all", produce->acks);
        refuse_all(produce, KAFKA_INVALID_REQUIRED_ACKS, err);
    }
    produce->now_ms = server->runtime->io->wall_ms(server->runtime->io);
    server->produced_ms = request->connection->active_ms;
    if (!request->connection->compresses_large)
        check_batches(produce, &server->checker.on_loop, ON_LOOP_BYTES, ON_LOOP_BYTES);
    if (produce->refusal.code == ERROR_LIMIT) /* That was only the loop's limit. */
        produce->refusal.code = ERROR_NONE;
    after_check(produce);
    return true;
}
