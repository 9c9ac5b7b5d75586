/* Fetch: read what is there and, if that is too little, wait for more and read again.
 * Fetch sessions are declined, so every request names all its partitions. */
#include "auth/auth.h"
#include "kafka/targets.h"
#include "records/batch.h"
#include "slices/sift.h"
#include "stream/stream.h"

enum {
    WAIT_MS_MAX = 60000,
    PARTITION_FIELDS_BYTES = 64, /* at most, in the response */
    /* While requests are short of memory, a fetch that holds more than this does not wait. */
    PRESSED_WAITING_BYTES_MAX = 64 << 10,
};

enum fetch_phase { FETCH_AWAITING_MEMORY, FETCH_READING, FETCH_AWAITING_RECORDS };

struct fetched {
    struct target target;
    struct stream_fetch_part part;
};

struct fetch {
    struct request *request;
    struct targets targets;
    enum fetch_phase phase;
    size_t bytes_min;
    uint64_t grants_version; /* as of the last check */
    bool may_wait;
    struct budget_waiter memory;
    struct stream_fetch read;
    struct stream_watch watch;
    struct sift sift; /* of the parts that are views' */
    struct call sifting;
    struct slices_waiter verdict;
};

static size_t at_least_zero(int32_t value)
{
    return value > 0 ? (size_t)value : 0;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void write_fetched(struct request *request, const struct target *target)
{
    const struct stream_fetch_part *part = &((const struct fetched *)target)->part;
    struct writer *out = &request->out;
    bool known = target->code == KAFKA_NONE || target->code == KAFKA_OFFSET_OUT_OF_RANGE;
    target_write_code(request, target);
    write_i64(out, known ? part->bounds.high_watermark : -1);
    write_i64(out, known ? part->bounds.last_stable : -1);
    if (request->version >= 5)
        write_i64(out, known ? part->bounds.log_start : -1);
    write_count(out, part->aborted_count);
    for (size_t i = 0; i < part->aborted_count; i++) {
        write_i64(out, part->aborted[i].producer_id);
        write_i64(out, part->aborted[i].first_offset);
        write_tags(out);
    }
    if (request->version >= 11)
        write_i32(out, -1);       /* no other replica to prefer */
    write_count(out, part->size); /* Never null, which librdkafka cannot read. */
    for (size_t i = 0; i < part->batch_count; i++)
        write_raw(out, part->batches[i]);
}

static void write_head(struct request *request, enum kafka_code code)
{
    request_write_throttle(request, 1);
    if (request->version >= 7) {
        write_i16(&request->out, code);
        write_i32(&request->out, 0); /* no session */
    }
}

static enum kafka_code part_code(const struct request *request, enum stream_result result)
{
    switch (result) {
    case STREAM_OK:
        return KAFKA_NONE;
    case STREAM_UNKNOWN:
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    case STREAM_OUT_OF_RANGE:
        return KAFKA_OFFSET_OUT_OF_RANGE;
    default:
        return storage_code(request, 6);
    }
}

static void answer(struct fetch *fetch)
{
    struct request *request = fetch->request;
    struct buffer *buffer = &request->out.buffer;
    if (fetch->read.size >= BUDGET_SPARE_BYTES_MIN) {
        budget_enlarge(&request->server->output, buffer);
        request->server->fetched_ms = server_now_ms(request->server);
    }
    buffer_reserve(buffer, fetch->read.size + fetch->targets.count * PARTITION_FIELDS_BYTES);
    if (fetch->read.size > 0)
        request_charge(request, RATE_READ, fetch->read.size);
    write_head(request, KAFKA_NONE);
    targets_write(request, &fetch->targets, write_fetched);
    request_answer(request);
}

/* Whether a limit, rather than the partition's end, stopped the read. */
static bool was_cut_short(const struct stream_fetch *read, const struct stream_fetch_part *part)
{
    struct batch last;
    struct error err;
    return part->batch_count > 0 &&
           batch_parse(part->batches[part->batch_count - 1], &last, &err) &&
           last.base_offset + last.last_offset_delta + 1 < stream_fetch_end(read, part);
}

static bool should_wait(const struct fetch *fetch)
{
    const struct request *request = fetch->request;
    if (!fetch->may_wait || fetch->read.size >= fetch->bytes_min || fetch->sift.was_cut_short)
        return false;
    for (size_t i = 0; i < fetch->read.part_count; i++)
        if (fetch->read.parts[i].result != STREAM_OK ||
            (fetch->read.parts[i].topic_id == fetch->targets.all[i]->topic_id &&
             was_cut_short(&fetch->read, &fetch->read.parts[i])))
            return false;
    return request->input_share <= PRESSED_WAITING_BYTES_MAX ||
           budget_has_room(&request->server->input);
}

static void on_sifted(struct call *call)
{
    struct fetch *fetch = CONTAINER_OF(call, struct fetch, sifting);
    struct stream_fetch *read = &fetch->read;
    struct request *request = fetch->request;
    struct kafka_server *server = request->server;
    sift_finish(&fetch->sift, read);
    if (should_wait(fetch)) {
        fetch->phase = FETCH_AWAITING_RECORDS;
        stream_watch(server->stream, &fetch->watch, read->parts, read->part_count);
        if (fetch->sift.awaits_verdict)
            slices_wait(server->slices, &fetch->verdict, fetch->sift.version);
        budget_count(&server->output, &request->output_share, 0);
        server_schedule(server);
    } else {
        if (read->error.code != ERROR_NONE)
            request_log(request, "cannot fetch", &read->error);
        for (size_t i = 0; i < read->part_count; i++) {
            ((struct fetched *)fetch->targets.all[i])->part = read->parts[i];
            if (!kafka_code_is_denial(fetch->targets.all[i]->code))
                fetch->targets.all[i]->code = part_code(request, read->parts[i].result);
        }
        answer(fetch);
    }
    sift_reset(&fetch->sift);
    stream_fetch_release(server->stream, read);
}

static void sift_off_loop(struct call *call)
{
    struct fetch *fetch = CONTAINER_OF(call, struct fetch, sifting);
    sift_records(&fetch->sift, &fetch->read);
}

static void on_read(struct stream_fetch *read)
{
    struct fetch *fetch = CONTAINER_OF(read, struct fetch, read);
    if (sift_has_batches(&fetch->sift, read))
        runtime_call(fetch->request->server->runtime, &fetch->sifting, sift_off_loop, on_sifted);
    else
        on_sifted(&fetch->sifting);
}

/* Or a few consumers of old records would keep all others waiting for memory. */
static void on_slow_read(struct stream_fetch *read)
{
    struct request *request = CONTAINER_OF(read, struct fetch, read)->request;
    budget_count(&request->server->output, &request->output_share, 0);
    server_schedule(request->server);
}

static void on_memory(struct budget_waiter *waiter)
{
    struct fetch *fetch = CONTAINER_OF(waiter, struct fetch, memory);
    struct request *request = fetch->request;
    fetch->phase = FETCH_READING;
    budget_count(&request->server->output, &request->output_share, fetch->read.bytes_max);
    uint64_t grants_version = auth_generation(request->server->auth);
    if (grants_version != fetch->grants_version)
        targets_recheck(request, &fetch->targets);
    fetch->grants_version = grants_version;
    for (size_t i = 0; i < fetch->read.part_count; i++) {
        fetch->read.parts[i] = ((struct fetched *)fetch->targets.all[i])->part;
        if (kafka_code_is_denial(fetch->targets.all[i]->code))
            fetch->read.parts[i].topic_id = 0;
    }
    sift_aim(&fetch->sift, request->server->slices, request->server->stream, &fetch->read);
    stream_fetch(request->server->stream, &fetch->read);
}

static void start_read(struct fetch *fetch)
{
    struct budget *budget = &fetch->request->server->output;
    stream_cancel_watch(fetch->request->server->stream, &fetch->watch);
    slices_cancel_wait(&fetch->verdict);
    fetch->phase = FETCH_AWAITING_MEMORY;
    if (budget_has_room(budget) && !budget_has_waiters(budget))
        on_memory(&fetch->memory);
    else
        budget_wait(budget, &fetch->memory);
}

static void on_records(struct stream_watch *watch)
{
    start_read(CONTAINER_OF(watch, struct fetch, watch));
}

static void on_verdict(struct slices_waiter *waiter)
{
    start_read(CONTAINER_OF(waiter, struct fetch, verdict));
}

/* A fetch that waits for memory goes on waiting: slow readers lose theirs within seconds. */
static void stop_waiting(struct request *request)
{
    struct fetch *fetch = request->state;
    fetch->may_wait = false;
    if (fetch->phase == FETCH_AWAITING_RECORDS)
        start_read(fetch);
}

static void read_fetched(struct request *request, const struct topic *topic, struct target *target)
{
    (void)topic;
    struct reader *in = &request->in;
    struct stream_fetch_part *part = &((struct fetched *)target)->part;
    part->topic_id = target->topic_id;
    part->partition = target->partition;
    /* Epochs do not matter: no acknowledged record is ever taken back. */
    if (request->version >= 9)
        read_i32(in);
    part->offset = read_i64(in);
    if (request->version >= 12)
        read_i32(in);
    if (request->version >= 5)
        read_i64(in); /* a follower's log start */
    part->bytes_max = at_least_zero(read_i32(in));
    read_tags(in);
}

bool handle_fetch(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    struct fetch *fetch = request->state = request_alloc(request, 1, sizeof *fetch);
    struct stream_fetch *read = &fetch->read;
    read_i32(in); /* the replica */
    size_t wait_ms = smaller(at_least_zero(read_i32(in)), WAIT_MS_MAX);
    fetch->bytes_min = at_least_zero(read_i32(in));
    size_t bytes_max = smaller(at_least_zero(read_i32(in)), STREAM_FETCH_BYTES_MAX);
    read->read_committed = read_bool(in);
    int32_t session_epoch = -1;
    if (request->version >= 7) {
        read_i32(in); /* the session */
        session_epoch = read_i32(in);
    }
    fetch->grants_version = auth_generation(request->server->auth);
    fetch->targets = targets_read(request, sizeof(struct fetched), read_fetched);
    if (request->version >= 7)
        targets_read(request, sizeof(struct target), NULL); /* what the session should forget */
    if (request->version >= 11)
        read_nullable_string(in); /* the rack */
    TRY(request_check(request, err));

    if (session_epoch > 0 || fetch->targets.count == 0) {
        write_head(request, session_epoch > 0 ? KAFKA_FETCH_SESSION_ID_NOT_FOUND : KAFKA_NONE);
        write_count(&request->out, 0);
        request_answer(request);
        return true;
    }
    read->done = on_read;
    read->waits = on_slow_read;
    read->part_count = fetch->targets.count;
    read->parts = request_alloc(request, read->part_count, sizeof *read->parts);
    for (size_t i = 0; i < read->part_count; i++)
        read->bytes_max += ((struct fetched *)fetch->targets.all[i])->part.bytes_max;
    read->bytes_max = smaller(read->bytes_max, bytes_max);
    fetch->request = request;
    fetch->memory.wake = on_memory;
    fetch->watch.wake = on_records;
    fetch->verdict.wake = on_verdict;
    fetch->watch.read_committed = read->read_committed;
    fetch->may_wait = wait_ms > 0;
    if (fetch->may_wait)
        request_park(request, (int64_t)wait_ms, stop_waiting);
    start_read(fetch);
    return true;
}
