#include "table/writer.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "table/commit.h"
#include "table/tables.h"

enum {
    STEP_BYTES = 4 << 20, /* of records, before other tables get their turn */
    EVENT_COST_BYTES = 256,
    MERGE_STEP_BYTES = 16 << 20,
    SNAPSHOT_HEAP_BYTES = 4096,
    FIELD_HEAP_BYTES = 800,
};

void writer_init(struct writer *writer, struct writer_context *context, const struct topic *topic)
{
    *writer = (struct writer){
        .context = context,
        .topic = topic_retain(topic),
        .position = topic->position,
        .cursor = stream_cursor_open(context->stream, topic->id, topic->position),

    };
}

/* An estimate of the parsed JSON. Old schemas stay in it, so each counts as the current one. */
static size_t metadata_bytes(const struct metadata *metadata)
{
    size_t schema_count = json_array_size(json_object_get(metadata_json(metadata), "schemas"));
    return metadata_snapshot_count(metadata) * SNAPSHOT_HEAP_BYTES +
           schema_count * (size_t)metadata_schema(metadata)->last_field_id * FIELD_HEAP_BYTES;
}

static void measure(struct writer *writer)
{
    const struct draft *draft = writer->draft;
    const struct keystore *keystore = &writer->keystore;
    size_t bytes = writer->metadata ? metadata_bytes(writer->metadata) : 0;
    writer->spare_bytes = bytes + (draft ? draft_buffer_allocated(draft) : 0);
    bytes += (draft ? draft_allocated(draft) : 0) +
             (keystore->ledger ? ledger_allocated(keystore->ledger) : 0);
    atomic_fetch_add(&writer->context->memory_bytes, bytes - writer->memory_bytes);
    writer->memory_bytes = bytes;
    writer->has_chores = keystore->index && index_wants_merging(keystore->index);
}

static void forget_metadata(struct writer *writer)
{
    metadata_free(writer->metadata);
    writer->metadata = NULL;
}

static void return_to_commit(struct writer *writer)
{
    writer->position = writer->topic->position;
    stream_cursor_seek(writer->cursor, writer->position);
    writer->has_batch = false;
    buffer_free(&writer->batch_copy);
    live_reset(&writer->live);
    keystore_rollback(&writer->keystore, &writer->live.retired);
}

static void discard_draft(struct writer *writer)
{
    draft_free(writer->draft);
    writer->draft = NULL;
    altered_free(&writer->altered);
    writer->alter_id = 0;
    writer->phase = PHASE_READING;
    return_to_commit(writer);
}

void writer_reset(struct writer *writer)
{
    discard_draft(writer);
    keystore_close(&writer->keystore, &writer->context->keys, writer->topic->id);
    forget_metadata(writer);
    measure(writer);
}

void writer_free(struct writer *writer)
{
    writer_reset(writer);
    object_list_free(&writer->live.retired);
    for (size_t i = 0; i < COMPANION_COUNT; i++)
        buffer_free(&writer->outboxes[i].batch);
    stream_cursor_close(writer->cursor);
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
    bool has_changes = writer->draft && draft_change_count(writer->draft) > 0;
    struct alter_subject subject = {
        .topic = writer->topic,
        .node_defaults = catalog_node_defaults(writer->context->catalog),
        .schema =
            has_changes ? build_schema(writer->draft->build) : metadata_schema(writer->metadata),
        .has_had_rows = has_changes || metadata_snapshot_count(writer->metadata) > 0,
    };
    return alter_plan(&subject, changes, out, err);
}

/* One step's surroundings. */
struct step {
    struct writer *writer;
    const struct orders *orders;
    struct workbench *bench;
    size_t work_bytes;
    bool at_goal;
    bool needs_index;
    bool has_spilled;
};

static struct keystore *keystore_of(struct writer *writer)
{
    return writer->keystore.index ? &writer->keystore : NULL;
}

/* Loads what a commit builds on. */
static bool load_table(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    TRY(load_metadata(writer, err));
    if (keystore_of(writer) || !settings_is_keyed(&writer->topic->settings) ||
        keystore_open(&writer->keystore, &writer->context->keys, writer->topic, writer->metadata,
                      err))
        return true;
    step->needs_index = err->code == ERROR_NOT_FOUND;
    return false;
}

static bool open_draft(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    if (writer->draft)
        return true;
    TRY(load_table(step, err));
    writer->draft = draft_new(writer->topic, metadata_schema(writer->metadata), keystore_of(writer),
                              writer->context->store, writer->context->memory_limit_bytes);
    return true;
}

static bool open_batch(struct step *step, const struct stream_event *event, struct error *err)
{
    struct writer *writer = step->writer;
    struct batch batch;
    TRY(open_draft(step, err));
    TRY(batch_parse(event->data, &batch, err));
    TRY(batch_records(&batch, &step->bench->decoder, &writer->batch.records, err));
    writer->batch.partition = event->partition;
    writer->batch.mark = (struct stream_mark){.position = event->position};
    writer->batch.stored_ms = event->append_ms;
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
    TRY(draft_take(writer->draft, step->bench, &writer->batch, writer->outboxes, &outcome, err));
    switch (outcome) {
    case TAKE_DONE:
        writer->position = writer->batch.mark.position;
        writer->position_ms = writer->batch.stored_ms;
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
static bool take_alter(struct step *step, const struct stream_event *event, struct error *err)
{
    struct writer *writer = step->writer;
    json_t *changes = NULL;
    TRY(load_table(step, err) && alter_decode(event->data, &writer->alter_id, &changes, err));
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
    if (draft && !scouting && draft_is_ripe(draft)) {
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
        return take_alter(step, &event, err);
    case STREAM_EVENT_END:
        step->at_goal = true;
    }
    return true;
}

static void update_live(struct step *step)
{
    struct writer *writer = step->writer;
    struct draft *draft = writer->draft;
    struct metadata *metadata = metadata_copy(writer->metadata);
    if (settings_has_changelog(&writer->topic->settings)) {
        struct buffer offset = {0};
        buffer_integer(&offset, step->orders->changelog_end);
        metadata_set_property(metadata, PROPERTY_CHANGELOG_OFFSET, buffer_string(&offset));
        buffer_free(&offset);
    }
    struct live_source source = {.store = writer->context->store,
                                 .folder = writer->context->live_folder,
                                 .committed = metadata,
                                 .build = draft ? draft->build : NULL,
                                 .ledger = writer->keystore.ledger,
                                 .change_count = draft ? draft_change_count(draft) : 0,
                                 .may_write = step->orders->may_grow_live};
    if (live_update(&writer->live, &source, step->bench, &writer->live_error))
        writer->live_error.code = ERROR_NONE;
    metadata_free(metadata);
}

static bool look_up(struct step *step, const struct lookup *lookup, struct error *err)
{
    struct writer *writer = step->writer;
    if (!settings_is_keyed(&writer->topic->settings)) {
        error_format(lookup->error, ERROR_INVALID, "table \"%s\" has no key", writer->topic->name);
        error_format_hint(lookup->error, "Query it with tarn sql, or make a table with --key.");
        return true;
    }
    TRY(open_draft(step, err));
    buffer_free(lookup->answer);
    lookup_run(lookup, writer->draft);
    if (writer->keystore.is_damaged)
        *err = *lookup->error;
    return !writer->keystore.is_damaged;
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
    for (const struct lookup *lookup = orders->lookups; lookup; lookup = lookup->next)
        TRY(look_up(step, lookup, err));
    if (orders->rest && !position_before(writer->topic->position, writer->position))
        writer_reset(writer);
    return true;
}

static bool read_on(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    if (writer->has_batch)
        TRY(take_batch(step, err));
    while (writer->phase == PHASE_READING && !step->at_goal && step->work_bytes < STEP_BYTES)
        TRY(take_event(step, err));
    /* Nobody is told that the goal is reached before its companions' records are durable. */
    for (size_t i = 0; i < COMPANION_COUNT; i++)
        step->at_goal &= writer->outboxes[i].batch.size == 0;
    if (step->at_goal)
        TRY(carry_out_orders(step, err));

    measure(writer);
    if (writer->has_chores && !step->orders->is_awaited &&
        !index_merge(writer->keystore.index, MERGE_STEP_BYTES, err))
        return keystore_failed(&writer->keystore, err);
    struct writer_context *context = writer->context;
    step->has_spilled =
        writer->phase == PHASE_READING &&
        (step->orders->spill || writer_context_bytes(context) > context->memory_limit_bytes);
    if (step->has_spilled && !step->orders->need_schema)
        forget_metadata(writer);
    return !step->has_spilled || !writer->draft || draft_spill(writer->draft, step->bench, err);
}

static bool finish_files(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    bool done = true;
    if (writer->draft)
        TRY(draft_finish_some(writer->draft, step->bench, &done, err));
    if (done)
        writer->phase = PHASE_COMMITTING;
    return true;
}

static bool commit(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    const struct draft *draft = writer->draft;
    static const struct mishaps none;
    TRY(load_metadata(writer, err));
    struct catalog *catalog = writer->context->catalog;
    struct commit commit = {.catalog = catalog,
                            .store = writer->context->store,
                            .topic = writer->topic,
                            .metadata = writer->metadata,
                            .position = writer->position,
                            .build = draft ? draft->build : NULL,
                            .mishaps = draft ? &draft->mishaps : &none,
                            .altered = writer->altered.schema ? &writer->altered : NULL,
                            .keystore = keystore_of(writer),
                            .resolved =
                                draft && draft->resolver ? resolver_result(draft->resolver) : NULL,
                            .bench = step->bench,
                            .retired = &writer->live.retired};
    struct metadata *metadata = NULL;
    TRY(commit_run(&commit, &metadata, err));
    metadata_free(writer->metadata);
    writer->metadata = metadata;
    writer->settled_alter_id = writer->alter_id;

    /* A topic is only dropped while its writer is between steps, so it is still there. */
    const struct topic *before = writer->topic;
    writer->topic = catalog_find_id(catalog, before->id);
    if (commit.altered)
        writer_reset(writer);
    else
        discard_draft(writer);
    topic_release(before);
    return true;
}

enum step_outcome writer_step(struct writer *writer, const struct orders *orders)
{
    static bool (*const phases[])(struct step * step,
                                  struct error * err) = {[PHASE_READING] = read_on,
                                                         [PHASE_FINISHING_FILES] = finish_files,
                                                         [PHASE_COMMITTING] = commit};
    struct step step = {.writer = writer, .orders = orders};
    struct error *err = &writer->error;
    step.bench = workbench_borrow(&writer->context->benches);
    bool ok = phases[writer->phase](&step, err);
    workbench_return(&writer->context->benches, step.bench);
    stream_cursor_pause(writer->cursor);
    if (!ok) {
        bool was_damaged = writer->keystore.is_damaged;
        writer_reset(writer);
        return step.needs_index || was_damaged ? STEP_NEEDS_INDEX : STEP_FAILED;
    }
    measure(writer);
    if (step.has_spilled)
        writer->spare_bytes = 0;
    return step.at_goal && writer->phase == PHASE_READING ? STEP_DONE : STEP_MORE;
}
