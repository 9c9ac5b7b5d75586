/* Decodes a load's records under the table's live schema, a slice at a time on the compute
 * executor. As in a table's writer, records that change the schema are then all taken again. */
#include <stdlib.h>

#include "http/loads.h"
#include "http/table_call.h"
#include "iceberg/metadata.h"
#include "table/rehearsal.h"

enum { SLICE_BYTES = 4 << 20 };

struct trial {
    struct http_request *request;
    void *callers_state;
    void (*done)(struct http_request *request, const struct mishaps *mishaps);
    const struct topic *topic;
    int64_t producer_id;
    bool is_cancelled;

    struct task task;
    char *metadata_location;
    struct buffer metadata;
    struct rehearsal rehearsal; /* opened by the first slice */
    uint64_t schema_count;      /* when this pass began */
    struct stream_cursor *cursor;
    bool is_at_end;
    struct error error;
};

static bool open_rehearsal(struct trial *trial, struct error *err)
{
    struct metadata *metadata = NULL;
    TRY(metadata_parse(buffer_bytes(&trial->metadata), trial->metadata_location, &metadata, err));
    rehearsal_open(&trial->rehearsal, trial->topic, metadata_schema(metadata),
                   schema_finder_of(trial->request->services->registry));
    trial->schema_count = trial->rehearsal.schema_count;
    metadata_free(metadata);
    return true;
}

static bool take_slice(struct trial *trial, struct error *err)
{
    TRY(trial->rehearsal.topic || open_rehearsal(trial, err));
    for (size_t taken = 0; taken < SLICE_BYTES && !trial->is_at_end;) {
        struct stream_event event;
        struct record_cursor records;
        TRY(stream_cursor_next(trial->cursor, (struct position){0}, &event, err));
        trial->is_at_end = event.type != STREAM_EVENT_RECORDS;
        if (trial->is_at_end)
            break;
        TRY(rehearsal_records(&trial->rehearsal, event.data, &records, err));
        taken += event.data.size;
        for (struct record record; record_next(&records, &record);)
            TRY(rehearsal_take(&trial->rehearsal, event.partition, &record, err));
    }
    return true;
}

static void finish(struct trial *trial)
{
    struct http_request *request = trial->request;
    request->state = trial->callers_state;
    request->on_cancel = NULL;
    http_set_timeout(request, 0, NULL);
    if (!trial->is_cancelled && !trial->error.code)
        trial->done(request, &trial->rehearsal.mishaps);
    struct error error = trial->error;
    bool is_cancelled = trial->is_cancelled;
    if (trial->rehearsal.topic)
        rehearsal_close(&trial->rehearsal);
    stream_cursor_close(trial->cursor);
    free(trial->metadata_location);
    buffer_free(&trial->metadata);
    if (is_cancelled)
        http_fail_cancelled(request);
    else if (error.code)
        http_fail(request, &error);
}

static void run_slice(struct task *task);

static void begin_pass(struct trial *trial)
{
    const struct http_services *services = trial->request->services;
    stream_cursor_close(trial->cursor);
    trial->cursor =
        stream_cursor_open_pending(services->stream, trial->topic->id, trial->producer_id);
    trial->is_at_end = false;
    trial->schema_count = trial->rehearsal.schema_count;
    mishaps_free(&trial->rehearsal.mishaps);
    executor_post(services->runtime->compute, &trial->task, run_slice);
}

static void after_slice(struct task *task)
{
    struct trial *trial = CONTAINER_OF(task, struct trial, task);
    bool may_go_on = !trial->is_cancelled && !trial->error.code;
    if (may_go_on && !trial->is_at_end)
        executor_post(trial->request->services->runtime->compute, task, run_slice);
    else if (may_go_on && trial->schema_count != trial->rehearsal.schema_count)
        begin_pass(trial);
    else
        finish(trial);
}

static void run_slice(struct task *task)
{
    struct trial *trial = CONTAINER_OF(task, struct trial, task);
    if (take_slice(trial, &trial->error))
        trial->error.code = ERROR_NONE;
    stream_cursor_pause(trial->cursor);
    executor_post(trial->request->services->runtime->loop, task, after_slice);
}

static void on_cancel(struct http_request *request)
{
    ((struct trial *)request->state)->is_cancelled = true;
}

static void on_live(struct http_request *request, struct table_request *result)
{
    struct trial *trial = request->state;
    if (table_call_failed(request, result))
        return;
    trial->metadata_location = result->metadata_location;
    trial->metadata = result->metadata;
    result->metadata_location = NULL;
    result->metadata = (struct buffer){0};
    request->on_cancel = on_cancel;
    begin_pass(trial);
}

static void keep_alive(struct http_request *request)
{
    const struct trial *trial = request->state;
    stream_prolong_transaction(request->services->stream, trial->producer_id);
    http_set_timeout(request, LOAD_IDLE_MS / 4, keep_alive);
}

void load_try(struct http_request *request, const struct topic *topic, int64_t producer_id,
              void (*done)(struct http_request *request, const struct mishaps *mishaps))
{
    struct trial *trial = arena_alloc(&request->arena, 1, sizeof *trial);
    *trial = (struct trial){.request = request,
                            .callers_state = request->state,
                            .done = done,
                            .topic = topic,
                            .producer_id = producer_id};
    request->state = trial;
    keep_alive(request);
    struct table_request *call = table_call_new(request, topic->id, NULL, on_live);
    if (call)
        tables_live(request->services->tables, topic->id, call);
}
