#include "table/writer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/keying.h"
#include "catalog/label.h"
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
    struct stream_progress committed = commit_read_progress(topic);
    *writer = (struct writer){
        .context = context,
        .topic = topic_retain(topic),
        .position = topic->position,
        .open_since = committed.open_since,
        .watermark = watermark_read(topic),
        .cursor = stream_cursor_open(context->stream, topic->id, committed),
    };
    difference_read(topic, &writer->difference);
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
             (keystore->ledger ? ledger_allocated(keystore->ledger) : 0) +
             (writer->batch.rivals ? rivals_allocated(writer->batch.rivals) : 0);
    atomic_fetch_add(&writer->context->memory_bytes, bytes - writer->memory_bytes);
    writer->memory_bytes = bytes;
    writer->has_chores = keystore->index && index_wants_merging(keystore->index);
}

static void forget_metadata(struct writer *writer)
{
    metadata_free(writer->metadata);
    writer->metadata = NULL;
}

/* All events up to there have been taken whole. */
static void move_to(struct writer *writer, struct stream_progress progress)
{
    writer->position = progress.position;
    writer->open_since = progress.open_since;
    writer->is_in_transaction = false;
    rivals_free(writer->batch.rivals);
    writer->batch.rivals = NULL;
}

static void return_to_commit(struct writer *writer)
{
    struct stream_progress committed = commit_read_progress(writer->topic);
    move_to(writer, committed);
    stream_cursor_seek(writer->cursor, committed);
    watermark_free(&writer->watermark);
    writer->watermark = watermark_read(writer->topic);
    writer->has_batch = false;
    buffer_free(&writer->batch_copy);
    live_reset(&writer->live);
    keystore_rollback(&writer->keystore, &writer->live.retired);
}

void writer_discard_draft(struct writer *writer)
{
    draft_free(writer->draft);
    writer->draft = NULL;
    altered_free(&writer->altered);
    writer->alter_id = 0;
    writer->phase = writer->doubts_edit ? PHASE_SETTLING : PHASE_READING;
    difference_free(&writer->difference);
    difference_read(writer->topic, &writer->difference);
    return_to_commit(writer);
}

void writer_reset(struct writer *writer)
{
    writer_discard_draft(writer);
    keystore_close(&writer->keystore, &writer->context->keys, writer->topic->id);
    forget_metadata(writer);
    measure(writer);
}

void writer_free(struct writer *writer)
{
    writer_reset(writer);
    object_list_free(&writer->live.retired);
    object_list_free(&writer->unwanted);
    for (size_t i = 0; i < COMPANION_COUNT; i++)
        buffer_free(&writer->outboxes[i].batch);
    difference_free(&writer->difference);
    watermark_free(&writer->watermark);
    stream_cursor_close(writer->cursor);
    topic_release(writer->topic);
}

/* A topic is only dropped while its writer is between steps, so it is still there. */
static void renew_topic(struct writer *writer)
{
    const struct topic *before = writer->topic;
    writer->topic = catalog_find_id(writer->context->catalog, before->id);
    topic_release(before);
}

/* Commits no record. `state` may be NULL. */
static bool commit_in_place(struct writer *writer, const char *metadata_location, const char *state,
                            struct error *err)
{
    struct catalog *catalog = writer->context->catalog;
    const struct topic *topic = writer->topic;
    struct catalog_change change = {.topic_id = topic->id,
                                    .epoch = catalog_owner(catalog, topic->id).epoch,
                                    .previous_metadata_location = topic->metadata_location,
                                    .metadata_location = metadata_location,
                                    .position = topic->position,
                                    .writer_state = state};
    TRY(catalog_commit(catalog, &change, 1, err));
    renew_topic(writer);
    return true;
}

/* Stores the table's first metadata, if it has none. */
static bool load_metadata(struct writer *writer, struct error *err)
{
    struct store *store = writer->context->store;
    struct io *io = store_io(store);
    TRY(writer->metadata ||
        catalog_load_metadata(writer->context->catalog, writer->topic, &writer->metadata, err));
    if (*writer->topic->metadata_location)
        return true;
    label_stamp(writer->context->catalog, writer->topic, &(struct label_change){0},
                writer->metadata);
    return metadata_write(writer->metadata, store, io->wall_ms(io), NULL, NULL, err) &&
           commit_in_place(writer, metadata_file(writer->metadata), NULL, err);
}

/* A failed write costs the work that went into it. So after one, a small object is tried first. */
static bool check_store(struct writer *writer, struct error *err)
{
    struct store *store = writer->context->store;
    TRY(store_check_answering(store, err));
    if (!writer->doubts_store)
        return true;
    char *uri = mem_printf("%s/probe-%" PRIu64, writer->context->live_folder, writer->topic->id);
    writer->doubts_store = !store_put(store, uri, bytes_of("tarn"), STORE_VOLATILE, err);
    if (!writer->doubts_store)
        object_list_add(&writer->unwanted, uri, 0);
    free(uri);
    return !writer->doubts_store;
}

static bool may_commit(struct writer *writer, struct error *err)
{
    writer->retry_position = (struct position){0};
    return !store_is_remote(writer->topic->location) || check_store(writer, err);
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

static struct keystore *keystore_of(struct writer *writer)
{
    return writer->keystore.index ? &writer->keystore : NULL;
}

void writer_open_draft(struct writer *writer)
{
    if (!writer->draft)
        writer->draft = draft_new(writer->topic, metadata_schema(writer->metadata),
                                  keystore_of(writer), writer->context->store,
                                  writer->context->finder, writer->context->memory_limit_bytes);
}

static bool suits_draft(const struct metadata *before, const struct metadata *after)
{
    struct error obstacle;
    return metadata_check_writable(after, &obstacle) &&
           schema_equal(metadata_schema(before), metadata_schema(after)) &&
           metadata_schema(before)->last_field_id == metadata_schema(after)->last_field_id &&
           metadata_format_version(before) == metadata_format_version(after);
}

void writer_take_edit(struct writer *writer, struct metadata *metadata)
{
    const struct topic *before = topic_retain(writer->topic);
    renew_topic(writer);
    bool has_same_settings =
        json_equal(before->explicit_settings, writer->topic->explicit_settings);
    bool keeps_draft = writer->draft && suits_draft(writer->metadata, metadata) &&
                       strcmp(before->name, writer->topic->name) == 0;
    topic_release(before);
    metadata_free(writer->metadata);
    writer->metadata = metadata;
    if (!has_same_settings)
        writer_reset(writer);
    else if (!keeps_draft)
        writer_discard_draft(writer);
    else
        live_retire_answer(&writer->live);
    measure(writer);
}

void writer_doubt_edit(struct writer *writer)
{
    writer->doubts_edit = true;
    writer_reset(writer);
}

static bool is_scouting(const struct writer *writer)
{
    return writer->draft && draft_is_scouting(writer->draft);
}

/* Whether all that the events up to there make for the companions has been made. */
static bool has_passed(const struct writer *writer, struct position position)
{
    return !is_scouting(writer) && !position_before(writer->position, position);
}

bool writer_owes(const struct writer *writer, enum companion companion)
{
    const struct outbox *outbox = &writer->outboxes[companion];
    return outbox->batch.size > 0 ||
           (outbox->has_open_parts && has_passed(writer, outbox->mark.position));
}

bool writer_is_settled(const struct writer *writer)
{
    return !writer->is_in_transaction && !is_scouting(writer) && !writer->difference.folder &&
           !writer_owes(writer, COMPANION_CHANGELOG);
}

bool writer_sends_parts(const struct writer *writer, enum companion companion)
{
    const struct outbox *outbox = &writer->outboxes[companion];
    return outbox->has_open_parts ||
           (!position_before(outbox->mark.position, writer->transaction_end) &&
            !has_passed(writer, writer->transaction_end));
}

/* One step's surroundings. */
struct step {
    struct writer *writer;
    const struct orders *orders;
    struct workbench *bench;
    size_t work_bytes;
    bool at_goal;
    bool needs_index;
    bool is_barred;  /* by something in the table that tarn cannot write */
    bool is_stalled; /* the failure is the store's, and has left the writer whole */
    bool has_spilled;
};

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
    if (!writer->draft)
        TRY(load_table(step, err));
    writer_open_draft(writer);
    writer->draft->is_held = step->orders->is_held || writer->is_in_transaction;
    return true;
}

static bool prepare_for_records(struct step *step, const struct stream_event *event,
                                struct error *err)
{
    struct writer *writer = step->writer;
    if (!writer->oldest_ms)
        writer->oldest_ms = event->append_ms;
    if (!writer->draft) {
        TRY(load_metadata(writer, err));
        step->is_barred = !metadata_check_writable(writer->metadata, err);
        TRY(!step->is_barred);
    }
    return open_draft(step, err);
}

static bool open_batch(struct step *step, const struct stream_event *event, struct error *err)
{
    struct writer *writer = step->writer;
    struct batch batch;
    TRY(prepare_for_records(step, event, err));
    TRY(batch_parse(event->data, &batch, err));
    TRY(batch_records(&batch, &step->bench->decoder, &writer->batch.records, err));
    writer->batch.partition = event->partition;
    if (!writer->is_in_transaction)
        writer->batch.mark = (struct stream_mark){.position = event->progress.position};
    writer->batch.stored_ms = event->append_ms;
    writer->has_batch = true;
    event_reader_begin(&writer->draft->events, &writer->watermark, event->partition,
                       event->append_ms);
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

/* A topic grows between commits, and each new partition is an input from then on. */
static void take_event_times(struct writer *writer)
{
    if (!writer->draft->events.is_reading || is_scouting(writer))
        return;
    const struct topic *now = catalog_find_id(writer->context->catalog, writer->topic->id);
    event_reader_end(&writer->draft->events, &writer->watermark,
                     (now ? now : writer->topic)->partition_count);
    topic_release(now);
    if (!writer->is_in_transaction)
        watermark_follow_inputs(&writer->watermark, &writer->topic->settings);
}

static bool take_batch(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    enum take_outcome outcome;
    TRY(draft_take(writer->draft, step->bench, &writer->batch, writer->outboxes, &outcome, err));
    switch (outcome) {
    case TAKE_DONE:
        take_event_times(writer);
        if (!writer->is_in_transaction) {
            writer->position = writer->batch.mark.position;
            writer->position_ms = writer->batch.stored_ms;
        }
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

/* Its records share one position, and their marks count on from batch to batch. */
static bool begin_transaction(struct step *step, const struct stream_event *event,
                              struct error *err)
{
    struct writer *writer = step->writer;
    writer->is_in_transaction = true;
    writer->batch.mark = (struct stream_mark){.position = event->progress.position};
    TRY(prepare_for_records(step, event, err));
    if (is_scouting(writer))
        return true;
    if (position_before(writer->transaction_end, event->progress.position))
        writer->transaction_end = event->progress.position;
    struct stream_cursor *cursor =
        writer->draft->resolver ? stream_cursor_open_rivals(writer->cursor) : NULL;
    if (cursor)
        writer->batch.rivals = rivals_new(cursor, writer->topic, build_schema(writer->draft->build),
                                          writer->context->finder, &writer->context->keys);
    return true;
}

/* Open parts are committed before the next transaction can add to them. */
static void pass(struct step *step, const struct stream_event *event)
{
    struct writer *writer = step->writer;
    move_to(writer, event->progress);
    watermark_follow_inputs(&writer->watermark, &writer->topic->settings);
    writer->position_ms = event->append_ms;
    step->work_bytes += event->data.size;
    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++)
        if (writer->outboxes[kind].has_open_parts && writer_owes(writer, kind))
            step->work_bytes = STEP_BYTES;
}

/* The table commits just here if a period ends, or if its sources change. */
static bool take_mark(struct step *step, const struct stream_event *event, const struct mark *mark,
                      struct error *err)
{
    struct writer *writer = step->writer;
    struct watermark *watermark = &writer->watermark;
    bool has_other_sources = watermark_take_mark(watermark, mark);
    pass(step, event);
    /* An edit was made after this was first taken, so under the settings then it cut nothing. */
    if (writer->difference.folder && watermark->settled_ms < watermark->ms)
        watermark->settled_ms = watermark->ms;
    if (!has_other_sources && !watermark_ends_period(watermark, &writer->topic->settings))
        return true;
    struct error obstacle;
    TRY(load_table(step, err));
    if (metadata_check_writable(writer->metadata, &obstacle))
        writer_open_draft(writer);
    writer->phase = PHASE_FINISHING_FILES;
    return true;
}

/* A refused alter is committed past too, so that it is never met again. */
static bool take_alter(struct step *step, const struct stream_event *event, struct error *err)
{
    struct writer *writer = step->writer;
    struct mark mark;
    if (mark_decode(event->data, &mark))
        return take_mark(step, event, &mark, err);
    json_t *changes = NULL;
    TRY(load_table(step, err) && alter_decode(event->data, &writer->alter_id, &changes, err));
    if (writer_plan_alter(writer, changes, &writer->altered, &writer->alter_error))
        writer->alter_error.code = ERROR_NONE;
    json_decref(changes);
    move_to(writer, event->progress);
    writer->phase = PHASE_FINISHING_FILES;
    return true;
}

/* The writer is at the position of an edit that its changelog has yet to report. */
static bool report_edit(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    bool done = false;
    step->work_bytes = STEP_BYTES;
    /* The edit is settled only once all its records are durable. */
    if (writer->outboxes[COMPANION_CHANGELOG].batch.size > 0)
        return true;
    TRY(open_draft(step, err));
    TRY(difference_report(&writer->difference, writer->draft, writer->context->store,
                          &writer->outboxes[COMPANION_CHANGELOG], &done, err));
    if (done)
        writer->phase = PHASE_SETTLING;
    return true;
}

/* A commit that failed is made again of the same records, so that retries do not grow. */
static bool wants_commit(struct writer *writer)
{
    struct error put_off;
    bool is_retry = writer->retry_position.opaque && !writer->draft->is_held &&
                    !position_before(writer->position, writer->retry_position);
    return draft_is_ripe(writer->draft) || (is_retry && may_commit(writer, &put_off));
}

static bool take_event(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    struct draft *draft = writer->draft;
    bool scouting = is_scouting(writer);
    const struct difference *difference = &writer->difference;
    if (writer->batch.rivals && !rivals_are_read(writer->batch.rivals))
        return rivals_read_some(writer->batch.rivals, &step->work_bytes, STEP_BYTES, err);
    if (draft)
        draft->is_held = step->orders->is_held;
    if (draft && !scouting && !writer->is_in_transaction && !difference->folder &&
        wants_commit(writer)) {
        writer->phase = PHASE_FINISHING_FILES;
        return true;
    }
    struct stream_event event;
    struct position goal = difference->folder ? difference->floor.position : step->orders->goal;
    TRY(stream_cursor_next(writer->cursor, goal, &event, err));
    step->work_bytes += EVENT_COST_BYTES;
    bool ends_scouting = event.type == STREAM_EVENT_END || event.type == STREAM_EVENT_ALTER;
    if (scouting && (ends_scouting || draft_has_scouted_enough(draft))) {
        draft_rewind(draft);
        return_to_commit(writer);
        return true;
    }
    switch (event.type) {
    case STREAM_EVENT_RECORDS:
        return open_batch(step, &event, err) && take_batch(step, err);
    case STREAM_EVENT_ALTER:
        return take_alter(step, &event, err);
    case STREAM_EVENT_TRANSACTION:
        return begin_transaction(step, &event, err);
    case STREAM_EVENT_PASSED:
        pass(step, &event);
        break;
    case STREAM_EVENT_END:
        if (difference->folder)
            return report_edit(step, err);
        step->at_goal = true;
    }
    return true;
}

char *writer_live_folder(const struct writer_context *context, uint64_t topic_id)
{
    return mem_printf("%s/%" PRIu64, context->live_folder, topic_id);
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
    char *folder = writer_live_folder(writer->context, writer->topic->id);
    struct live_source source = {.store = writer->context->store,
                                 .folder = folder,
                                 .committed = metadata,
                                 .build = draft ? draft->build : NULL,
                                 .ledger = writer->keystore.ledger,
                                 .change_count = draft ? draft_change_count(draft) : 0,
                                 .may_write = step->orders->may_grow_live};
    bool writes_afar = store_is_remote(source.folder) && source.may_write &&
                       source.change_count > 0 && !live_is_current(&writer->live, &source);
    if (!writes_afar || check_store(writer, &writer->live_error)) {
        writer->live_progress = (struct stream_progress){writer->position, writer->open_since};
        if (live_update(&writer->live, &source, step->bench, &writer->live_error))
            writer->live_error.code = ERROR_NONE;
        else
            writer->doubts_store |= writes_afar;
    }
    free(folder);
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
    lookup_run(lookup, writer->draft, step->orders->changelog_end);
    if (writer->keystore.is_damaged)
        *err = *lookup->error;
    return !writer->keystore.is_damaged;
}

static bool carry_out_orders(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    const struct orders *orders = step->orders;
    bool must_commit = orders->commit && position_before(writer->topic->position, writer->position);
    if (must_commit && may_commit(writer, err)) {
        writer->phase = PHASE_FINISHING_FILES;
        return true;
    }
    writer->has_put_off_commit = must_commit;
    if (orders->live || orders->need_schema || !*writer->topic->metadata_location)
        TRY(load_metadata(writer, err));
    if (orders->need_table)
        TRY(load_table(step, err));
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
    struct stream_mark *mark = &writer->outboxes[COMPANION_CHANGELOG].mark;
    if (stream_mark_before(*mark, writer->difference.floor))
        *mark = writer->difference.floor;
    if (writer->has_batch)
        TRY(take_batch(step, err));
    while (writer->phase == PHASE_READING && !step->at_goal && step->work_bytes < STEP_BYTES)
        TRY(take_event(step, err));
    /* Nobody is told that the goal is reached before its companions' records are durable. */
    for (enum companion kind = 0; kind < COMPANION_COUNT; kind++)
        step->at_goal &= !writer_owes(writer, kind);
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
    struct error outage; /* in which the metadata could not be loaded again */
    if (step->has_spilled && !step->orders->need_schema &&
        store_check_answering(context->store, &outage))
        forget_metadata(writer);
    return !step->has_spilled || !writer->draft || draft_spill(writer->draft, step->bench, err);
}

static bool finish_files(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    bool done = true;
    step->is_stalled = !may_commit(writer, err);
    TRY(!step->is_stalled);
    if (writer->draft)
        TRY(draft_finish_some(writer->draft, step->bench, &done, err));
    if (done)
        writer->phase = PHASE_COMMITTING;
    return true;
}

/* In an outage the metadata and the key index stay, since they could not be loaded again. */
static void prepare_retry(struct step *step, const struct error *cause)
{
    struct writer *writer = step->writer;
    writer->doubts_store = true;
    writer->retry_position = writer->position;
    step->is_stalled = cause->code == ERROR_UNAVAILABLE;
    writer_discard_draft(writer);
}

static bool commit(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    const struct draft *draft = writer->draft;
    static const struct mishaps none;
    /* The index names its position, so it must follow even a commit that only passes events. */
    TRY(load_table(step, err));
    struct catalog *catalog = writer->context->catalog;
    struct commit commit = {.catalog = catalog,
                            .store = writer->context->store,
                            .topic = writer->topic,
                            .metadata = writer->metadata,
                            .position = writer->position,
                            .open_since = writer->open_since,
                            .build = draft ? draft->build : NULL,
                            .mishaps = draft ? &draft->mishaps : &none,
                            .watermark = &writer->watermark,
                            .altered = writer->altered.schema ? &writer->altered : NULL,
                            .offsets = step->orders->offsets,
                            .unwanted = &writer->unwanted,
                            .keystore = keystore_of(writer),
                            .resolved =
                                draft && draft->resolver ? resolver_result(draft->resolver) : NULL,
                            .bench = step->bench,
                            .retired = &writer->live.retired};
    /* Short of the goal, the changelog may have records from before a restart. */
    if (settings_has_changelog(&writer->topic->settings) && !writer->difference.folder &&
        !position_before(writer->position, step->orders->goal))
        commit.changelog_end = &step->orders->changelog_end;
    struct metadata *metadata = NULL;
    bool is_unsent = false;
    bool ok = commit_run(&commit, &metadata, &is_unsent, err);
    if (!ok) {
        if (is_unsent && store_is_remote(writer->topic->location))
            prepare_retry(step, err);
        return false;
    }
    writer->oldest_ms = 0;
    metadata_free(writer->metadata);
    writer->metadata = metadata;
    writer->settled_alter_id = writer->alter_id;

    renew_topic(writer);
    if (commit.altered)
        writer_reset(writer);
    else
        writer_discard_draft(writer);
    return true;
}

/* Any commit rules out an earlier one whose outcome was unknown. */
static bool settle(struct step *step, struct error *err)
{
    struct writer *writer = step->writer;
    struct difference reported = {.floor = writer->difference.floor,
                                  .made_ms = writer->difference.made_ms};
    char *state = writer->doubts_edit ? NULL : difference_format_state(writer->topic, &reported);
    bool ok = commit_in_place(writer, writer->topic->metadata_location, state, err);
    free(state);
    TRY(ok);
    const struct topic *topic = writer->topic;
    struct error cleanup;
    if (!writer->doubts_edit && !difference_delete_all(topic, writer->context->store, &cleanup))
        log_error(&cleanup, "table \"%s\" keeps files that it does not need", topic->name);
    difference_free(&writer->difference);
    difference_read(writer->topic, &writer->difference);
    writer->doubts_edit = false;
    writer->phase = PHASE_READING;
    return true;
}

enum step_outcome writer_step(struct writer *writer, const struct orders *orders)
{
    static bool (*const phases[])(struct step * step,
                                  struct error * err) = {[PHASE_READING] = read_on,
                                                         [PHASE_FINISHING_FILES] = finish_files,
                                                         [PHASE_COMMITTING] = commit,
                                                         [PHASE_SETTLING] = settle};
    struct step step = {.writer = writer, .orders = orders};
    struct error *err = &writer->error;
    writer->has_put_off_commit = false;
    step.bench = workbench_borrow(&writer->context->benches);
    bool ok = phases[writer->phase](&step, err);
    workbench_return(&writer->context->benches, step.bench);
    stream_cursor_pause(writer->cursor);
    if (!ok && !step.is_stalled) {
        bool was_damaged = writer->keystore.is_damaged;
        writer_reset(writer);
        struct error ignored; /* With its metadata the table can be lent all the same. */
        if (step.is_barred && orders->need_table)
            load_metadata(writer, &ignored);
        return step.needs_index || was_damaged ? STEP_NEEDS_INDEX : STEP_FAILED;
    }
    measure(writer);
    if (step.has_spilled)
        writer->spare_bytes = 0;
    if (!ok)
        return STEP_STALLED;
    return step.at_goal && writer->phase == PHASE_READING ? STEP_DONE : STEP_MORE;
}
