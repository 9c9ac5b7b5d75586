#include "readers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "check_tables.h"
#include "machine.h"
#include "records/batch.h"

enum { ASSIGNED_BYTES = 16 }; /* at a batch's start, which the node sets */

static struct lease {
    struct scan scan;
    int64_t since_ms;
} leases[TOPICS_MAX];

static int64_t steady_ms(void)
{
    return machine.disk->steady_ms(machine.disk);
}

/* ---- Consumers ---- */

static void check_bounds(const struct model_topic *topic, const struct stream_fetch_part *part)
{
    EACH_BATCH(batch) {
        if (batch->topic != topic || batch->partition != part->partition ||
            batch->state != BATCH_STORED || batch->base_offset >= part->bounds.log_start)
            continue;
        CHECK(topic->expires &&
                  (batch->seems_early || batch->latest_ms - batch->sent_ms >= RETENTION_MS),
              "batch %td has left %s within retention", batch - model.batches, topic->name);
        reach(STEP_RETENTION);
    }
}

static void check_batch(const struct request *request, const struct batch *header)
{
    const struct stream_fetch_part *part = &request->fetch_part;
    const struct model_batch *found = NULL;
    int64_t number = header->base_timestamp_ms - FIRST_TIMESTAMP_MS;
    EACH_BATCH(batch)
        if (batch->topic == request->topic && batch->partition == part->partition &&
            (batch->state == BATCH_STORED
                 ? batch->base_offset == header->base_offset
                 : batch->state == BATCH_IN_DOUBT && !batch->is_in_flight &&
                       batch - model.batches == number && !(header->flags & BATCH_CONTROL)))
            found = batch;
    if (!found && header->flags & BATCH_CONTROL)
        return;
    CHECK(found, "offset %" PRId64 " of %s has a batch that was not acknowledged",
          header->base_offset, request->topic->name);
    CHECK(found->bytes.size == header->bytes.size &&
              memcmp(found->bytes.data + ASSIGNED_BYTES, header->bytes.data + ASSIGNED_BYTES,
                     found->bytes.size - ASSIGNED_BYTES) == 0,
          "offset %" PRId64 " of %s has other bytes than batch %td", header->base_offset,
          request->topic->name, found - model.batches);
    CHECK(!request->fetch.read_committed ||
              stream_part_shows(part, header) == (found->after != NOWHERE),
          "read_committed is wrong about batch %td", found - model.batches);
}

static void check_fetched(struct request *request)
{
    const struct stream_fetch_part *part = &request->fetch_part;
    check_bounds(request->topic, part);
    if (part->result == STREAM_FAILED) {
        machine_judge(&request->fetch.error);
        return;
    }
    if (part->result == STREAM_OUT_OF_RANGE && part->offset < part->bounds.log_start) {
        request->number = part->bounds.log_start;
        request->is_good = true;
        return;
    }
    CHECK(part->result == STREAM_OK, "a fetch has result %d", part->result);
    request->is_good = true;
    request->number = part->offset;
    for (size_t i = 0; i < part->batch_count; i++) {
        struct batch header;
        struct error err;
        MUST(batch_parse(part->batches[i], &header, &err), err);
        int64_t end = header.base_offset + header.record_count;
        CHECK(i == 0 ? header.base_offset <= part->offset && part->offset < end
                     : header.base_offset == request->number,
              "a fetch skips or repeats offset %" PRId64, request->number);
        check_batch(request, &header);
        request->number = end;
        reach(STEP_FETCH);
    }
}

static void heard_fetch(struct request *request)
{
    note("a fetch of %s has result %d, and %zu batches", request->topic->name,
         request->fetch_part.result, request->fetch_part.batch_count);
    if (request->topic->state == TOPIC_LIVE)
        check_fetched(request);
    AS_NODE(stream_fetch_release(node.stream, &request->fetch));
}

struct request *readers_fetch(struct model_topic *topic, int partition, int64_t offset)
{
    struct stream_bounds bounds;
    CHECK(stream_bounds(node.stream, topic->id, partition, &bounds), "the stream lacks %s",
          topic->name);
    struct request *request = request_fetch(topic, heard_fetch);
    request->fetch_part = (struct stream_fetch_part){
        .topic_id = topic->id,
        .partition = partition,
        .offset = offset >= 0 ? offset : roll((uint64_t)bounds.high_watermark + 1),
        .bytes_max = roll_scale(1 << 20)};
    request->fetch.bytes_max = SIZE_MAX;
    request->fetch.read_committed = one_in(2);
    note("a fetch of %s/%d from %" PRId64, topic->name, partition, request->fetch_part.offset);
    AS_NODE(stream_fetch(node.stream, &request->fetch));
    return request;
}

/* ---- Tables ---- */

static void heard_live(struct request *request)
{
    struct model_topic *topic = request->topic;
    if (!request_succeeded(request) || topic->state != TOPIC_LIVE)
        return;
    struct metadata *metadata = NULL;
    struct error err;
    MUST(metadata_parse(buffer_bytes(&request->table.metadata), request->table.metadata_location,
                        &metadata, &err),
         err);
    struct lease *lease = &leases[topic - model.topics];
    scan_free(&lease->scan);
    lease->since_ms = request->number;
    CHECK(model_had_rows(topic, request->end, check_rows(topic, metadata, &lease->scan)),
          "a live read of %s is stale or wrong", topic->name);
    metadata_free(metadata);
    buffer_free(&request->table.metadata);
    reach(STEP_LIVE);
}

struct request *readers_read_live(struct model_topic *topic)
{
    note("a live read of %s", topic->name);
    struct request *request = request_table(topic, heard_live);
    request->is_read = true;
    request->number = steady_ms();
    AS_NODE(tables_live(node.tables, topic->id, &request->table));
    return request;
}

static void heard_rows(struct request *request)
{
    struct model_topic *topic = request->topic;
    if (!request_succeeded(request) || topic->state != TOPIC_LIVE)
        return;
    json_t *answer = json_loads(buffer_string(&request->table.rows), 0, NULL);
    struct fingerprint rows = {0};
    CHECK(json_array_size(answer) == KEYS, "a look-up's answer is malformed");
    for (size_t key = 0; key < KEYS; key++) {
        const json_t *row = json_array_get(answer, key);
        if (json_is_null(row))
            continue;
        json_int_t n = json_integer_value(json_object_get(row, "n"));
        const json_t *pad = json_object_get(row, "pad");
        struct value value = {.bytes = bytes_make(json_string_value(pad), json_string_length(pad))};
        CHECK(n >= 0 && n < model.record_count && model.records[n].key == (int)key &&
                  check_pad(value, (int)n),
              "a look-up in %s gives a row that nobody sent", topic->name);
        fingerprint_add(&rows, (int)n);
    }
    CHECK(model_had_rows(topic, request->end, rows), "a look-up in %s is stale or wrong",
          topic->name);
    json_decref(answer);
    buffer_free(&request->table.rows);
    if (request->number == machine.flip_count)
        topic->may_rebuild = false;
    reach(STEP_LOOKUP);
}

struct request *readers_look_up(struct model_topic *topic)
{
    _Static_assert(KEYS == 12, "a look-up names every key");
    note("a look-up in %s", topic->name);
    struct request *request = request_table(topic, heard_rows);
    request->is_read = true;
    request->number = machine.flipped_path ? -1 : machine.flip_count;
    AS_NODE(tables_lookup(node.tables, topic->id, bytes_of("[0,1,2,3,4,5,6,7,8,9,10,11]"), false,
                          &request->table));
    return request;
}

void readers_check_leases(void)
{
    EACH_TOPIC(topic) {
        const struct lease *lease = &leases[topic - model.topics];
        if (topic->state != TOPIC_LIVE || steady_ms() - lease->since_ms >= LEASE_MS)
            continue;
        for (size_t i = 0; i < lease->scan.uri_count; i++) {
            scan_check_object(checker_store(), lease->scan.uris[i]);
            reach(STEP_LEASE);
        }
    }
}

void readers_end_leases(void)
{
    for (size_t i = 0; i < TOPICS_MAX; i++)
        scan_free(&leases[i].scan);
}
