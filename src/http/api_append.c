/* POST tables/T/records: each line of the body becomes a record, all in one append. */
#include <stdlib.h>

#include "http/exchange.h"
#include "http/handlers.h"
#include "http/loads.h"
#include "http/table_call.h"
#include "http/welcome.h"
#include "records/batch.h"

enum {
    /* Well within the 1 MiB that consumers fetch by default. A longer line is a batch alone. */
    APPEND_BATCH_BYTES = 256 << 10,
    /* Framing can outweigh very short lines: this keeps a body within one append. */
    APPEND_RECORDS_MAX = 2 << 20,
    RECORD_FRAMING_BYTES_MAX = 16,
};

struct append {
    struct http_request *request;
    uint64_t topic_id;
    int64_t partition; /* -1 until one is chosen */
    const char *load;  /* its token, or NULL */
    struct transaction_request enlisting;
    struct transaction_partition enlisted;
    struct call call;
    struct buffer batches;
    int64_t record_count;
    struct stream_produce produce;
};

static bool is_blank(struct bytes line)
{
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] != ' ' && line.data[i] != '\t' && line.data[i] != '\r')
            return false;
    return true;
}

/* Takes the next line that is not blank from `rest`, without its line end. */
static bool next_line(struct bytes *rest, struct bytes *line)
{
    while (rest->size > 0) {
        const uint8_t *end = memchr(rest->data, '\n', rest->size);
        *line = bytes_make(rest->data, end ? (size_t)(end - rest->data) : rest->size);
        size_t taken = line->size + (end != NULL);
        *rest = bytes_make(rest->data + taken, rest->size - taken);
        if (is_blank(*line))
            continue;
        line->size -= line->data[line->size - 1] == '\r';
        return true;
    }
    return false;
}

static struct bytes without_bom(struct bytes text)
{
    bool has_bom = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0;
    return has_bom ? bytes_make(text.data + 3, text.size - 3) : text;
}

static void build_batches(struct call *call)
{
    struct append *append = CONTAINER_OF(call, struct append, call);
    struct stream_produce *produce = &append->produce;
    struct io *io = append->request->services->runtime->io;
    int64_t now_ms = io->wall_ms(io);
    struct bytes rest = without_bom(buffer_bytes(&append->request->body));
    struct bytes line;
    bool has_line = next_line(&rest, &line);
    buffer_reserve(&append->batches, rest.size + rest.size / 8);
    while (has_line && append->record_count <= APPEND_RECORDS_MAX) {
        struct batch_builder builder = batch_begin(&append->batches);
        if (append->load) {
            builder.flags = BATCH_TRANSACTIONAL;
            builder.producer_id = append->enlisting.producer_id;
            builder.producer_epoch = append->enlisting.epoch;
        }
        do {
            batch_add(&builder, now_ms, bytes_make(NULL, 0), line, NULL, 0);
            has_line = next_line(&rest, &line);
        } while (has_line &&
                 append->batches.size - builder.start + line.size + RECORD_FRAMING_BYTES_MAX <=
                     APPEND_BATCH_BYTES);
        append->record_count += builder.record_count;
        *ARRAY_PUSH(produce->parts, produce->part_count) =
            (struct stream_produce_part){.topic_id = append->topic_id,
                                         .partition = (int32_t)append->partition,
                                         .batch.size = batch_finish(&builder).size};
    }
    /* Only now has the buffer stopped moving. */
    const uint8_t *next = append->batches.data;
    for (size_t i = 0; i < produce->part_count; i++) {
        produce->parts[i].batch.data = next;
        next += produce->parts[i].batch.size;
    }
}

/* What only a load's batches can meet. */
static void explain_refusal(enum stream_result result, struct error *err)
{
    if (result != STREAM_TRANSACTION_FULL) {
        error_format(err, ERROR_CONFLICT, "the load has ended");
        return;
    }
    error_format(err, ERROR_LIMIT, "a load may have %d rows", TRANSACTION_RECORDS_MAX);
    error_format_hint(err, "Load the files in several goes.");
}

static void on_stored(struct stream_request *stored)
{
    struct append *append = CONTAINER_OF(stored, struct append, produce.request);
    for (size_t i = 0; i < append->produce.part_count && !stored->error.code; i++)
        if (append->produce.parts[i].result != STREAM_OK)
            explain_refusal(append->produce.parts[i].result, &stored->error);
    json_int_t first = append->record_count ? append->produce.parts[0].base_offset : -1;
    free(append->produce.parts);
    if (stored->error.code != ERROR_NONE) {
        request_fail_table(append->request, &stored->error);
        return;
    }
    json_t *answer = json_pack("{s:I,s:I}", "records", (json_int_t)append->record_count,
                               "partition", (json_int_t)append->partition);
    if (append->record_count > 0)
        json_object_update_new(answer, json_pack("{s:I,s:I}", "first_offset", first, "last_offset",
                                                 first + append->record_count - 1));
    http_reply_json(append->request, 200, answer);
}

static void on_built(struct call *call)
{
    struct append *append = CONTAINER_OF(call, struct append, call);
    struct stream_produce *produce = &append->produce;
    buffer_free(&append->request->body);
    if (append->record_count == 0 || append->record_count > APPEND_RECORDS_MAX) {
        if (append->record_count > 0) {
            error_set(&produce->request.error, ERROR_LIMIT, "the body has more than %d lines",
                      APPEND_RECORDS_MAX);
            error_hint(&produce->request.error, "Send the lines in several requests.");
        }
        buffer_free(&append->batches);
        on_stored(&produce->request);
        return;
    }
    produce->request.done = on_stored;
    produce->all_or_none = true;
    produce->any_size = true;
    stream_produce(append->request->services->stream, produce);
    buffer_free(&append->batches);
}

/* Spreads requests evenly, and keeps the lines of each in order. */
static int32_t shortest_partition(struct stream *stream, const struct topic *topic)
{
    int32_t shortest = 0;
    int64_t lowest_end = INT64_MAX;
    struct stream_bounds bounds;
    for (int32_t partition = 0; stream_bounds(stream, topic->id, partition, &bounds); partition++) {
        if (bounds.high_watermark < lowest_end) {
            lowest_end = bounds.high_watermark;
            shortest = partition;
        }
    }
    return shortest;
}

static bool check_target(const struct topic *topic, int64_t partition, struct error *err)
{
    TRY(topic_check_writable(topic, err));
    if (partition >= topic->partition_count)
        return error_set(err, ERROR_INVALID, "\"%s\" has no partition %d: its last is %d",
                         topic->name, (int)partition, topic->partition_count - 1);
    return true;
}

static void on_enlisted(struct transaction_request *enlisting)
{
    struct append *append = CONTAINER_OF(enlisting, struct append, enlisting);
    if (enlisting->result == TRANSACTION_OK)
        welcome_call(append->request, &append->call, build_batches, on_built);
    else
        http_fail(append->request, &enlisting->write.error);
}

/* Adds the partition to the load's transaction. */
static void enlist(struct append *append, const struct topic *topic)
{
    struct transaction_request *enlisting = &append->enlisting;
    struct error err;
    if (!load_find(append->request, append->load, topic, enlisting, NULL, &err)) {
        http_fail(append->request, &err);
        return;
    }
    append->enlisted = (struct transaction_partition){append->topic_id, append->partition};
    enlisting->done = on_enlisted;
    enlisting->action = TRANSACTION_ADD;
    enlisting->partitions = &append->enlisted;
    enlisting->partition_count = 1;
    stream_transact(append->request->services->stream, enlisting);
}

static void append_to(struct http_request *request, const struct topic *topic)
{
    struct append *append = request->state;
    struct error err;
    if (!check_target(topic, append->partition, &err)) {
        http_fail(request, &err);
        return;
    }
    append->topic_id = topic->id;
    if (append->partition < 0)
        append->partition = shortest_partition(request->services->stream, topic);
    if (append->load)
        enlist(append, topic);
    else
        welcome_call(request, &append->call, build_batches, on_built);
}

static void on_created(struct http_request *request, struct table_request *result)
{
    exchange_of(request)->has_made_table = result->error.code == ERROR_NONE;
    if (result->error.code != ERROR_EXISTS && table_call_failed(request, result))
        return;
    const struct topic *topic = request_find_topic(request);
    if (topic)
        append_to(request, topic);
}

static void create_then_append(struct http_request *request, const char *name)
{
    struct error err;
    if (!catalog_check_name(bytes_of(name), &err)) {
        http_fail(request, &err);
        return;
    }
    json_t *kept = json_string(name);
    struct table_request *call = table_call_new(request, 0, kept, on_created);
    if (call)
        tables_create(request->services->tables, json_string_value(kept), -1, NULL, call);
    json_decref(kept);
}

void api_append_records(struct http_request *request)
{
    const struct http_services *services = request->services;
    struct append *append = arena_alloc(&request->arena, 1, sizeof *append);
    struct error err;
    request->state = append;
    append->request = request;
    append->partition = -1;
    append->load = http_query(request, "load");
    if (!http_query_only(request, (const char *const[]){"partition", "load", NULL}, &err) ||
        !http_query_integer(request, "partition", 0, INT32_MAX, &append->partition, &err)) {
        http_fail(request, &err);
        return;
    }
    const char *name = http_param(request, "topic");
    const struct topic *topic =
        request_hold_topic(request, catalog_find(services->catalog, bytes_of(name)));
    if (topic)
        append_to(request, topic);
    else if (append->load &&
             !load_find(request, append->load, NULL, &append->enlisting, NULL, &err))
        http_fail(request, &err);
    else
        create_then_append(request, name);
}
