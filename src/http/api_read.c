/* GET tables/T/records and tables/T/batches: a long poll over all partitions, of committed records.
 */
#include <inttypes.h>
#include <xxhash.h>

#include "base/checksum.h"
#include "flows/batches.h"
#include "http/handlers.h"
#include "http/offsets.h"
#include "http/record_json.h"
#include "http/table_call.h"
#include "records/batch.h"
#include "stream/stream.h"

enum {
    READ_WAIT_MS_MAX = 60000,
    READ_FETCH_BYTES = 1 << 20,
    READ_ANSWER_BYTES = 4 << 20, /* no record is added past this */
};

struct reading {
    struct http_request *request;
    const struct topic *topic;
    int64_t records_left;
    int64_t fetch_bytes;
    bool is_raw; /* the answer is batches, and otherwise JSON */
    bool may_wait;
    bool is_cancelled;
    bool is_watching; /* otherwise the stream or the blocking executor is at work */

    struct stream_time_search search;
    /* Its parts are the partitions in order, starting from `first_partition` and wrapping round.
     * Their offsets advance as records are added to the answer. */
    struct stream_fetch fetch;
    size_t first_partition;
    struct stream_watch watch;

    struct call call;
    struct buffer answer;
    struct error error;
};

static struct stream_fetch_part *part_of(const struct reading *reading, size_t partition)
{
    size_t count = reading->fetch.part_count;
    return &reading->fetch.parts[(partition + count - reading->first_partition) % count];
}

static bool has_room(const struct reading *reading)
{
    return reading->records_left > 0 && reading->answer.size < READ_ANSWER_BYTES;
}

static bool add_batch(struct reading *reading, struct stream_fetch_part *part, struct bytes bytes,
                      struct decoder *decoder)
{
    struct buffer *answer = &reading->answer;
    struct batch batch;
    struct record_cursor cursor;
    TRY(batch_parse(bytes, &batch, &reading->error));
    if (!stream_part_shows(part, &batch)) {
        part->offset = batch.base_offset + batch.last_offset_delta + 1;
        return true;
    }
    TRY(batch_records(&batch, decoder, &cursor, &reading->error));
    for (struct record record; has_room(reading) && record_next(&cursor, &record);) {
        if (record.offset < part->offset)
            continue;
        if (answer->data[answer->size - 1] != '[')
            buffer_byte(answer, ',');
        record_json(&record, part->partition, answer);
        part->offset = record.offset + 1;
        reading->records_left--;
    }
    if (cursor.next == cursor.end)
        part->offset = batch.base_offset + batch.last_offset_delta + 1;
    return true;
}

static void build_answer(struct call *call)
{
    struct reading *reading = CONTAINER_OF(call, struct reading, call);
    struct buffer *answer = &reading->answer;
    size_t count = reading->fetch.part_count;
    struct decoder decoder = {0};
    bool ok = true;
    buffer_text(answer, "{\"records\":[");
    for (struct stream_fetch_part *part = reading->fetch.parts; part < reading->fetch.parts + count;
         part++)
        for (size_t i = 0; ok && i < part->batch_count && has_room(reading); i++)
            ok = add_batch(reading, part, part->batches[i], &decoder);
    decoder_free(&decoder);

    buffer_text(answer, "],\"next\":[");
    for (size_t i = 0; i < count; i++)
        buffer_printf(answer, "%s%" PRId64, i ? "," : "", part_of(reading, i)->offset);
    buffer_text(answer, "],\"end\":[");
    for (size_t i = 0; i < count; i++)
        buffer_printf(answer, "%s%" PRId64, i ? "," : "", part_of(reading, i)->bounds.last_stable);
    buffer_text(answer, "]}\n");
}

/* The topic that the request found may be older than its records. */
static uint64_t find_version(const struct reading *reading)
{
    const struct topic *topic =
        catalog_find_id(reading->request->services->catalog, reading->topic->id);
    struct bytes location = bytes_of(topic ? topic->metadata_location : "");
    uint64_t version = XXH3_64bits(location.data, location.size);
    topic_release(topic);
    return version;
}

static void build_raw_answer(struct call *call)
{
    struct reading *reading = CONTAINER_OF(call, struct reading, call);
    size_t count = reading->fetch.part_count;
    /* Growing in steps would copy it again and again. The eighth is for what divides batches. */
    buffer_reserve(&reading->answer, reading->fetch.size + reading->fetch.size / 8);
    flow_batches_begin(&reading->answer, find_version(reading), count);
    for (struct stream_fetch_part *part = reading->fetch.parts; part < reading->fetch.parts + count;
         part++) {
        struct batch batch;
        for (size_t i = 0; i < part->batch_count; i++) {
            if (!batch_parse(part->batches[i], &batch, &reading->error))
                return;
            if (stream_part_shows(part, &batch))
                flow_batches_add(&reading->answer, part->partition, part->batches[i]);
            part->offset = batch.base_offset + batch.last_offset_delta + 1;
        }
        flow_batches_set_offsets(&reading->answer, (size_t)part->partition, part->offset,
                                 part->bounds.last_stable);
    }
}

static void finish(struct call *call)
{
    struct reading *reading = CONTAINER_OF(call, struct reading, call);
    stream_fetch_release(reading->request->services->stream, &reading->fetch);
    if (reading->error.code == ERROR_NONE) {
        http_reply(reading->request, 200, reading->is_raw ? "application/octet-stream" : HTTP_JSON,
                   &reading->answer);
        return;
    }
    buffer_free(&reading->answer);
    request_fail_table(reading->request, &reading->error);
}

static void fetch(struct reading *reading)
{
    reading->is_watching = false;
    stream_fetch(reading->request->services->stream, &reading->fetch);
}

static void on_wake(struct stream_watch *watch)
{
    fetch(CONTAINER_OF(watch, struct reading, watch));
}

static void stop_waiting(struct http_request *request)
{
    struct reading *reading = request->state;
    reading->may_wait = false;
    if (!reading->is_watching)
        return;
    stream_cancel_watch(request->services->stream, &reading->watch);
    fetch(reading);
}

static void cancel(struct http_request *request)
{
    ((struct reading *)request->state)->is_cancelled = true;
    stop_waiting(request);
}

static bool fail_dropped(struct reading *reading)
{
    return error_set(&reading->error, ERROR_NOT_FOUND, "\"%s\" has been dropped",
                     reading->topic->name);
}

/* Moves an offset that retention has overtaken to the first that is left, and says so. */
static bool check_part(struct reading *reading, struct stream_fetch_part *part, bool *has_moved)
{
    if (part->result == STREAM_UNKNOWN)
        return fail_dropped(reading);
    if (part->result == STREAM_FAILED) {
        reading->error = reading->fetch.error;
        return false;
    }
    if (part->offset > part->bounds.high_watermark)
        return error_set(&reading->error, ERROR_INVALID,
                         "partition %d of \"%s\" ends at offset %" PRId64 ", before %" PRId64,
                         part->partition, reading->topic->name, part->bounds.high_watermark,
                         part->offset);
    if (reading->is_raw && part->offset < part->bounds.exact_start)
        return error_set(&reading->error, ERROR_NOT_FOUND,
                         "offset %" PRId64 " of partition %d of \"%s\" is past retention",
                         part->offset, part->partition, reading->topic->name);
    if (part->offset < part->bounds.log_start) {
        part->offset = part->bounds.log_start;
        *has_moved = true;
    }
    return true;
}

static void on_fetched(struct stream_fetch *fetched)
{
    struct reading *reading = CONTAINER_OF(fetched, struct reading, fetch);
    const struct http_services *services = reading->request->services;
    bool has_moved = false;
    bool is_pending = false;
    for (size_t i = 0; i < fetched->part_count; i++) {
        is_pending |= fetched->parts[i].is_pending;
        if (!check_part(reading, &fetched->parts[i], &has_moved)) {
            finish(&reading->call);
            return;
        }
    }
    if (fetched->size > 0 ||
        !(has_moved || reading->may_wait || (is_pending && !reading->is_cancelled))) {
        runtime_call(services->runtime, &reading->call,
                     reading->is_raw ? build_raw_answer : build_answer, finish);
        return;
    }
    stream_fetch_release(services->stream, fetched);
    if (has_moved) {
        fetch(reading);
        return;
    }
    reading->is_watching = true;
    stream_watch(services->stream, &reading->watch, fetched->parts, fetched->part_count);
}

static void on_time_found(struct stream_time_search *search)
{
    struct reading *reading = CONTAINER_OF(search, struct reading, search);
    if (search->result == STREAM_FAILED) {
        http_fail(reading->request, &search->error);
        return;
    }
    if (search->result == STREAM_OK && search->offset >= 0)
        part_of(reading, (size_t)search->partition)->offset = search->offset;
    if (++search->partition == reading->topic->partition_count)
        fetch(reading);
    else
        stream_search_time(reading->request->services->stream, search);
}

/* Starts every partition at its end. */
static void init_parts(struct reading *reading)
{
    const struct topic *topic = reading->topic;
    size_t count = (size_t)topic->partition_count;
    reading->fetch = (struct stream_fetch){
        .done = on_fetched,
        .parts = arena_alloc(&reading->request->arena, count, sizeof *reading->fetch.parts),
        .part_count = count,
        .bytes_max = (size_t)reading->fetch_bytes,
        .read_committed = true};
    for (int32_t partition = 0; partition < topic->partition_count; partition++) {
        struct stream_bounds bounds = {0};
        stream_bounds(reading->request->services->stream, topic->id, partition, &bounds);
        *part_of(reading, (size_t)partition) =
            (struct stream_fetch_part){.topic_id = topic->id,
                                       .partition = partition,
                                       .offset = bounds.last_stable,
                                       .bytes_max = (size_t)reading->fetch_bytes};
    }
}

static bool read_offsets(struct reading *reading, const char *text, struct error *err)
{
    size_t count = reading->fetch.part_count;
    int64_t *offsets = arena_alloc(&reading->request->arena, count, sizeof *offsets);
    TRY(offsets_parse(text, count, reading->is_raw, offsets, err));
    for (size_t i = 0; i < count; i++)
        part_of(reading, i)->offset = offsets[i];
    return true;
}

/* Sets the parts' offsets, or `search.done` if a time has yet to be found. */
static bool read_start(struct reading *reading, struct error *err)
{
    const char *offsets = http_query(reading->request, "offsets");
    const char *since = http_query(reading->request, "since");
    /* The first partition with records may fill the answer, so they take turns to be first. */
    if (offsets)
        reading->first_partition =
            checksum_crc32c(0, bytes_of(offsets)) % (uint32_t)reading->topic->partition_count;
    init_parts(reading);
    if (offsets && since)
        return error_set(err, ERROR_INVALID, "give offsets or since, not both");
    if (offsets)
        return read_offsets(reading, offsets, err);
    if (!since || strcmp(since, "latest") == 0)
        return true;
    if (strcmp(since, "earliest") == 0) {
        for (size_t i = 0; i < reading->fetch.part_count; i++)
            reading->fetch.parts[i].offset = 0;
        return true;
    }
    reading->search = (struct stream_time_search){
        .done = on_time_found, .topic_id = reading->topic->id, .read_committed = true};
    return http_query_integer(reading->request, "since", 0, INT64_MAX, &reading->search.time_ms,
                              err) ||
           error_hint(err, "Give earliest, latest or milliseconds since 1970.");
}

static void start_reading(struct http_request *request, const char *const *names, bool is_raw)
{
    const struct topic *topic = request_find_topic(request);
    if (!topic)
        return;
    struct reading *reading = arena_alloc(&request->arena, 1, sizeof *reading);
    *reading = (struct reading){.request = request,
                                .topic = topic,
                                .records_left = INT64_MAX,
                                .fetch_bytes = READ_FETCH_BYTES,
                                .is_raw = is_raw,
                                .watch = {.wake = on_wake, .read_committed = true}};
    int64_t wait_ms = 0;
    struct error err;
    if (!http_query_only(request, names, &err) ||
        !http_query_integer(request, "wait_ms", 0, READ_WAIT_MS_MAX, &wait_ms, &err) ||
        !http_query_integer(request, "limit", 1, INT64_MAX, &reading->records_left, &err) ||
        !http_query_integer(request, "bytes", 1, INT64_MAX, &reading->fetch_bytes, &err) ||
        !read_start(reading, &err)) {
        http_fail(request, &err);
        return;
    }
    request->state = reading;
    request->on_cancel = cancel;
    reading->may_wait = wait_ms > 0;
    if (reading->may_wait)
        http_set_timeout(request, wait_ms, stop_waiting);
    if (reading->search.done)
        stream_search_time(request->services->stream, &reading->search);
    else
        fetch(reading);
}

void api_read_records(struct http_request *request)
{
    start_reading(request, (const char *const[]){"offsets", "since", "limit", "wait_ms", NULL},
                  false);
}

void api_read_batches(struct http_request *request)
{
    start_reading(request, (const char *const[]){"offsets", "since", "bytes", "wait_ms", NULL},
                  true);
}
