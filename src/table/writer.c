#include "table/writer.h"

#include <stdlib.h>

#include "table/commit.h"

enum {
    STEP_BYTES = 4 << 20, /* of records, before other tables get their turn */
    EVENT_COST_BYTES = 256,
};

void writer_init(struct writer *writer, struct writer_context *context, const struct topic *topic,
                 struct stream_mark letters_mark)
{
    *writer = (struct writer){
        .context = context,
        .topic = topic_retain(topic),
        .position = topic->position,
        .cursor = stream_cursor_open(context->stream, topic->id, topic->position),
        .letters = {.mark = letters_mark},
    };
}

static void measure(struct writer *writer)
{
    size_t bytes = writer->draft ? build_allocated(writer->draft->build) : 0;
    atomic_fetch_add(&writer->context->memory_bytes, bytes - writer->memory_bytes);
    writer->memory_bytes = bytes;
}

static void return_to_commit(struct writer *writer)
{
    writer->position = writer->topic->position;
    stream_cursor_seek(writer->cursor, writer->position);
    writer->has_batch = false;
    buffer_free(&writer->batch_copy);
    live_reset(&writer->live);
}

void writer_discard(struct writer *writer)
{
    draft_free(writer->draft);
    writer->draft = NULL;
    altered_free(&writer->altered);
    writer->alter_id = 0;
    writer->phase = PHASE_READING;
    return_to_commit(writer);
    measure(writer);
}

void writer_free(struct writer *writer)
{
    writer_discard(writer);
    object_list_free(&writer->live.retired);
    buffer_free(&writer->letters.batch);
    stream_cursor_close(writer->cursor);
    metadata_free(writer->metadata);
    topic_release(writer->topic);
}

static bool load_metadata(struct writer *writer, struct error *err)
{
    return writer->metadata ||
           metadata_load(writer->context->store, writer->topic->metadata_location,
                         &writer->metadata, err);
}

bool writer_plan_alter(const struct writer *writer, const json_t *changes, struct altered *out,
                       struct error *err)
{
    const struct build *build = writer->draft ? writer->draft->build : NULL;
    const struct schema *schema = build && build_row_count(build) > 0
                                      ? build_schema(build)
                                      : metadata_schema(writer->metadata);
    return alter_plan(writer->topic, catalog_node_defaults(writer->context->catalog), schema,
                      changes, out, err);
}

/* One step's surroundings. */
struct step {
    struct writer *writer;
    const struct orders *orders;
    struct workbench *bench;
    size_t work_bytes;
    bool at_goal;
};

static bool open_batch(struct step *step, const struct stream_event *event, struct error *err)
{
    struct writer *writer = step->writer;
    struct batch batch;
    TRY(load_metadata(writer, err));
    TRY(batch_parse(event->data, &batch, err));
    TRY(batch_records(&batch, &step->bench->decoder, &writer->batch.records, err));
    if (!writer->draft)
        writer->draft = draft_new(writer->topic, metadata_schema(writer->metadata),
                                  writer->context->store, writer->context->buffer_bytes);
    writer->batch.partition = event->partition;
    writer->batch.mark = (struct stream_mark){.position = event->position};
    writer->batch_ms = event->append_ms;
    writer->has_batch = true;
    step->work_bytes += (size_t)(writer->batch.records.end - writer->batch.records.next);
    return true;
}

/* The batch's bytes belong to the cursor or the workbench, and neither lasts past the step. */
static void keep_rest_of_batch(struct writer *writer)
{
    struct record_cursor *records = &writer->batch.records;
    if (writer->batch_copy.data)
        return;
    size_t size = (size_t)(records->end - records->next);
    records->next = memcpy(buffer_extend(&writer->batch_copy, size), records->next, size);
    records->end = records->next + size;
}

static bool take_batch(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    enum take_outcome outcome;
    TRY(draft_take(writer->draft, step->bench, &writer->batch, &writer->letters, &outcome, err));
    switch (outcome) {
    case TAKE_DONE:
        writer->position = writer->batch.mark.position;
        writer->position_ms = writer->batch_ms;
        writer->has_batch = false;
        buffer_free(&writer->batch_copy);
        break;
    case TAKE_PAUSED:
        keep_rest_of_batch(writer);
        step->work_bytes = STEP_BYTES;
        break;
    case TAKE_COMMIT_FIRST:
        writer->phase = PHASE_FINISHING_FILES;
        break;
    }
    return true;
}

/* A refused alter is committed past too, so that it is never met again. */
static bool take_alter(struct writer *writer, const struct stream_event *event, struct error *err)
{
    json_t *changes = NULL;
    TRY(load_metadata(writer, err) && alter_decode(event->data, &writer->alter_id, &changes, err));
    if (writer_plan_alter(writer, changes, &writer->altered, &writer->alter_error))
        writer->alter_error.code = ERROR_NONE;
    json_decref(changes);
    writer->position = event->position;
    writer->phase = PHASE_FINISHING_FILES;
    return true;
}

static bool take_event(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    struct draft *draft = writer->draft;
    bool scouting = draft && draft_is_scouting(draft);
    if (draft && !scouting && build_is_ripe(draft->build)) {
        writer->phase = PHASE_FINISHING_FILES;
        return true;
    }
    struct stream_event event;
    TRY(stream_cursor_next(writer->cursor, step->orders->goal, &event, err));
    step->work_bytes += EVENT_COST_BYTES;
    if (scouting && (event.type != STREAM_EVENT_RECORDS || draft_has_scouted_enough(draft))) {
        draft_rewind(draft);
        return_to_commit(writer);
        return true;
    }
    switch (event.type) {
    case STREAM_EVENT_RECORDS:
        return open_batch(step, &event, err) && take_batch(step, err);
    case STREAM_EVENT_ALTER:
        return take_alter(writer, &event, err);
    case STREAM_EVENT_END:
        step->at_goal = true;
    }
    return true;
}

static void update_live(struct step *step)
{
    struct writer *writer = step->writer;
    struct live_source source = {.store = writer->context->store,
                                 .folder = writer->context->live_folder,
                                 .committed = writer->metadata,
                                 .build = writer->draft ? writer->draft->build : NULL,
                                 .may_write = step->orders->may_grow_live};
    if (live_update(&writer->live, &source, step->bench, &writer->live_error))
        writer->live_error.code = ERROR_NONE;
}

static bool carry_out_orders(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    const struct orders *orders = step->orders;
    if (orders->commit && position_before(writer->topic->position, writer->position)) {
        writer->phase = PHASE_FINISHING_FILES;
        return true;
    }
    if (orders->live || orders->need_schema)
        TRY(load_metadata(writer, err));
    if (orders->live)
        update_live(step);
    if (orders->rest && !writer->draft) {
        live_reset(&writer->live);
        metadata_free(writer->metadata);
        writer->metadata = NULL;
    }
    return true;
}

static bool read_on(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    if (writer->has_batch)
        TRY(take_batch(step, err));
    while (writer->phase == PHASE_READING && !step->at_goal && step->work_bytes < STEP_BYTES)
        TRY(take_event(step, err));
    /* Nobody is told that the goal is reached before its dead letters are durable. */
    step->at_goal &= writer->letters.batch.size == 0;
    if (step->at_goal)
        TRY(carry_out_orders(step, err));

    measure(writer);
    struct writer_context *context = writer->context;
    bool spill = step->orders->spill || context->memory_bytes > context->memory_limit_bytes;
    if (spill && writer->draft && writer->phase == PHASE_READING)
        TRY(draft_spill(writer->draft, step->bench, err));
    return true;
}

static bool finish_files(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    bool done = true;
    if (writer->draft)
        TRY(build_finish_some(writer->draft->build, step->bench, &done, err));
    if (done)
        writer->phase = PHASE_COMMITTING;
    return true;
}

static bool commit(struct writer *writer, struct error *err)
{
    static const struct mishaps none;
    struct catalog *catalog = writer->context->catalog;
    struct commit commit = {.catalog = catalog,
                            .store = writer->context->store,
                            .topic = writer->topic,
                            .metadata = writer->metadata,
                            .position = writer->position,
                            .build = writer->draft ? writer->draft->build : NULL,
                            .mishaps = writer->draft ? &writer->draft->mishaps : &none,
                            .altered = writer->altered.schema ? &writer->altered : NULL};
    struct metadata *metadata = NULL;
    TRY(commit_run(&commit, &metadata, err));
    metadata_free(writer->metadata);
    writer->metadata = metadata;
    writer->settled_alter_id = writer->alter_id;

    /* A topic is only dropped while its writer is between steps, so it is still there. */
    const struct topic *before = writer->topic;
    writer->topic = catalog_find_id(catalog, before->id);
    writer_discard(writer);
    topic_release(before);
    return true;
}

enum step_outcome writer_step(struct writer *writer, const struct orders *orders)
{
    struct step step = {.writer = writer, .orders = orders};
    struct error *err = &writer->error;
    bool ok;
    if (writer->phase == PHASE_COMMITTING) {
        ok = commit(writer, err);
    } else {
        step.bench = workbench_borrow(&writer->context->benches);
        ok = writer->phase == PHASE_READING ? read_on(&step, err) : finish_files(&step, err);
        workbench_return(&writer->context->benches, step.bench);
        stream_cursor_pause(writer->cursor);
    }
    if (!ok) {
        writer_discard(writer);
        return STEP_FAILED;
    }
    measure(writer);
    return step.at_goal && writer->phase == PHASE_READING ? STEP_DONE : STEP_MORE;
}
