/* An edit's stages: borrow each table, apply, follow the keyed ones, swap, and give them back. */
#include "table/edit.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "catalog/label.h"
#include "catalog/uses.h"
#include "iceberg/travel.h"
#include "table/commit.h"
#include "table/follow.h"
#include "table/ledger_follow.h"
#include "table/table.h"
#include "table/tombstones.h"
#include "workers/workers.h"

struct edit_part {
    struct table_edit *edit;
    struct table *table; /* once it is borrowed */
    struct edit_subject subject;
    struct settings settings; /* after the edit */
    struct object_list obsolete;
    bool needs_following;
    struct follow *follow;
    char *writer_state;
    bool has_touched_keys; /* so that a failure takes the writer back to its commit */
};

struct edit_run {
    struct ticket *ticket;
    struct tables *tables;
    struct table_request loan;
    struct work work;
    struct task task;
    bool (*stage)(struct edit_run *run, struct error *err); /* off the loop */
    void (*then)(struct edit_run *run);
    bool ok;
    bool may_be_applied;
    bool has_followed; /* the part in hand */
    struct error error;
    size_t next; /* the part in hand */
    size_t count;
    struct edit_part parts[];
};

/* ---- Off the loop ---- */

static int64_t head_id(const struct metadata *metadata)
{
    struct snapshot head;
    return metadata_current_snapshot(metadata, &head) ? head.id : -1;
}

static bool is_changed(const struct edit_subject *subject)
{
    return !json_equal(metadata_json(subject->before), metadata_json(subject->metadata));
}

/* The index knows a key by its fields' ids, a row of format 3 by its lineage, and a file by its
 * path below the table's location. */
static bool check_keying(const struct edit_part *part, struct error *err)
{
    const struct edit_subject *subject = &part->subject;
    const struct settings *settings = &subject->topic->settings;
    const struct draft *draft = part->table->writer.draft;
    if (!settings_is_keyed(settings) ||
        (head_id(subject->before) < 0 && !(draft && draft_change_count(draft) > 0)))
        return true;
    int32_t before[KEY_COLUMNS_MAX] = {0};
    int32_t after[KEY_COLUMNS_MAX] = {0};
    size_t count = keying_key_ids(settings, metadata_schema(subject->before), before);
    keying_key_ids(&part->settings, metadata_schema(subject->metadata), after);
    if (!settings_is_keyed(&part->settings) ||
        (count > 0 && memcmp(before, after, sizeof before) != 0))
        return error_set(err, ERROR_INVALID,
                         "the key of \"%s\" is fixed by its first row: make a new table with the "
                         "key that you want",
                         subject->topic->name);
    if (metadata_format_version(subject->before) != metadata_format_version(subject->metadata))
        return error_set(err, ERROR_INVALID,
                         "keyed table \"%s\" cannot change its format-version: make a new table",
                         subject->topic->name);
    if (strcmp(metadata_location(subject->before), metadata_location(subject->metadata)) != 0)
        return error_set(err, ERROR_INVALID,
                         "keyed table \"%s\" cannot change its location: make a new table",
                         subject->topic->name);
    return true;
}

static bool write_metadata(struct edit_part *part, struct error *err)
{
    struct edit_subject *subject = &part->subject;
    label_stamp(part->table->writer.context->catalog, subject->topic,
                &(struct label_change){.settings = subject->settings}, subject->metadata);
    return metadata_write(subject->metadata, subject->store, subject->now_ms, &subject->written,
                          &part->obsolete, err);
}

static bool apply_part(struct edit_part *part, struct error *err)
{
    struct writer *writer = &part->table->writer;
    struct edit_subject *subject = &part->subject;
    const struct topic *topic = writer->topic;
    struct io *io = store_io(writer->context->store);
    bool was_keyed = settings_is_keyed(&topic->settings);
    bool is_rewrite = part->edit->kind == EDIT_REWRITE;
    part->has_touched_keys = is_rewrite && was_keyed;
    if (part->has_touched_keys)
        writer_discard_draft(writer);
    *subject = (struct edit_subject){.topic = topic,
                                     .before = writer->metadata,
                                     .store = writer->context->store,
                                     .now_ms = io->wall_ms(io),
                                     .metadata = metadata_copy(writer->metadata),
                                     .keystore = part->has_touched_keys ? &writer->keystore : NULL,
                                     .bench = subject->bench};
    if (is_rewrite)
        store_gather(subject->store);
    bool ok = part->edit->apply(part->edit, subject, err);
    TRY(is_rewrite ? store_send_gathered(subject->store, ok, err) : ok);
    part->settings = topic->settings;
    if (subject->settings)
        TRY(settings_parse(subject->settings, catalog_node_defaults(writer->context->catalog),
                           &part->settings, err));
    TRY(check_keying(part, err));
    TRY(part->settings.changelog || catalog_check_unfollowed(writer->context->catalog, topic, err));
    if (was_keyed && !is_rewrite)
        TRY(tombstones_follow_edit(subject->before, subject->metadata, subject->store,
                                   (uint32_t)(subject->now_ms / 1000), &subject->written, err));
    part->needs_following =
        !is_rewrite && part->edit->kind != EDIT_REDACTION && settings_is_keyed(&part->settings) &&
        head_id(subject->metadata) != (was_keyed ? head_id(subject->before) : -1);
    return !is_changed(subject) || write_metadata(part, err);
}

static bool apply_all(struct edit_run *run, struct error *err)
{
    for (size_t i = 0; i < run->count; i++)
        TRY(apply_part(&run->parts[i], err));
    return true;
}

static bool follow_some(struct edit_run *run, struct error *err)
{
    struct edit_part *part = &run->parts[run->next];
    struct edit_subject *subject = &part->subject;
    int64_t given_id = head_id(subject->metadata);
    part->has_touched_keys = true;
    if (!part->follow)
        TRY(follow_open(&part->table->writer, subject, &part->settings, &part->follow, err));
    TRY(follow_step(part->follow, &run->has_followed, err));
    if (run->has_followed)
        part->writer_state = follow_format_state(part->follow);
    return head_id(subject->metadata) == given_id || write_metadata(part, err);
}

int64_t edit_count_restatements(const struct topic *topic)
{
    json_t *state = json_loads(topic->writer_state, 0, NULL);
    int64_t count = json_integer_value(json_object_get(state, STATE_RESTATEMENTS));
    json_decref(state);
    return count;
}

static void count_restatement(struct edit_part *part)
{
    const struct edit_subject *subject = &part->subject;
    struct snapshot head;
    bool keeps_rows = metadata_current_snapshot(subject->metadata, &head)
                          ? travel_has_rows_of(subject->metadata, head, head_id(subject->before))
                          : head_id(subject->before) < 0;
    if (!part->edit->is_users || keeps_rows)
        return;
    json_t *state =
        json_loads(part->writer_state ? part->writer_state : subject->topic->writer_state, 0, NULL);
    state = state ? state : json_pack("{s:i}", "version", WRITER_STATE_VERSION);
    json_object_set_new(state, STATE_RESTATEMENTS,
                        json_integer(edit_count_restatements(subject->topic) + 1));
    free(part->writer_state);
    part->writer_state = json_dumps(state, JSON_COMPACT);
    json_decref(state);
}

static bool swap_all(struct edit_run *run, struct error *err)
{
    struct catalog *catalog = run->tables->context.catalog;
    struct catalog_change changes[EDITS_AT_ONCE_MAX];
    size_t count = 0;
    for (struct edit_part *part = run->parts; part < run->parts + run->count; part++) {
        const struct edit_subject *subject = &part->subject;
        const struct topic *topic = subject->topic;
        count_restatement(part);
        if (subject->ledger)
            TRY(keystore_prepare(&part->table->writer.keystore, subject->ledger, topic->position,
                                 subject->metadata, err));
        if (is_changed(subject) || subject->settings)
            changes[count++] =
                (struct catalog_change){.topic_id = topic->id,
                                        .epoch = catalog_owner(catalog, topic->id).epoch,
                                        .previous_metadata_location = topic->metadata_location,
                                        .metadata_location = metadata_file(subject->metadata),
                                        .position = topic->position,
                                        .writer_state = part->writer_state,
                                        .settings = subject->settings,
                                        .location = metadata_location(subject->metadata)};
    }
    bool ok = count == 0 || catalog_commit(catalog, changes, count, err);
    run->may_be_applied = ok || err->code == ERROR_IO;
    return ok;
}

static void hand_over(struct edit_part *part)
{
    struct edit_subject *subject = &part->subject;
    struct writer *writer = &part->table->writer;
    part->edit->metadata_location = mem_strdup(metadata_file(subject->metadata));
    metadata_format(subject->metadata, &part->edit->metadata);
    if (subject->ledger)
        keystore_commit(&writer->keystore, &subject->ledger, ledger_count_rows(subject->ledger), 0,
                        &writer->live.retired);
    writer_take_edit(writer, subject->metadata);
    subject->metadata = NULL;
    if (part->edit->kind == EDIT_REDACTION) {
        writer_reset(writer);
        keystore_delete(&writer->context->keys, writer->topic->id);
    }
}

static void end_part(struct edit_run *run, struct edit_part *part)
{
    struct edit_subject *subject = &part->subject;
    struct writer *writer = &part->table->writer;
    follow_free(part->follow);
    if (run->ok)
        hand_over(part);
    else if (run->may_be_applied)
        writer_doubt_edit(writer);
    else if (part->has_touched_keys)
        writer_reset(writer);

    if (run->ok || !run->may_be_applied)
        commit_discard(run->ok ? &part->obsolete : &subject->written, writer->context->store,
                       &writer->unwanted);
    object_list_free(&part->obsolete);
    object_list_free(&subject->written);
    ledger_free(subject->ledger);
    metadata_free(subject->metadata);
    json_decref(subject->settings);
    free(part->writer_state);
}

static bool end_all(struct edit_run *run, struct error *err)
{
    run->ok = run->ok && swap_all(run, err);
    for (size_t i = 0; i < run->count && run->parts[i].table; i++)
        end_part(run, &run->parts[i]);
    /* Only the swap can leave a doubt. */
    if (!run->ok && !run->may_be_applied && err->code == ERROR_IO)
        err->code = ERROR_UNAVAILABLE;
    return run->ok;
}

static void after_stage(struct task *task)
{
    struct edit_run *run = CONTAINER_OF(task, struct edit_run, task);
    run->then(run);
}

static void run_stage(struct task *task)
{
    struct edit_run *run = CONTAINER_OF(task, struct edit_run, task);
    struct workbench *bench = workbench_borrow(&run->tables->context.benches);
    for (size_t i = 0; i < run->count; i++)
        run->parts[i].subject.bench = bench;
    run->ok = run->stage(run, &run->error);
    workbench_return(&run->tables->context.benches, bench);
    executor_post(run->tables->runtime->loop, task, after_stage);
}

/* ---- On the loop ---- */

static void start_stage(struct edit_run *run, bool (*stage)(struct edit_run *, struct error *),
                        void (*then)(struct edit_run *))
{
    const struct runtime *runtime = run->tables->runtime;
    run->stage = stage;
    run->then = then;
    executor_post(stage == end_all ? runtime->blocking : runtime->compute, &run->task, run_stage);
}

static void give_back(struct edit_run *run)
{
    for (size_t i = 0; i < run->count && run->parts[i].table; i++)
        table_give_back(run->parts[i].table);
    ticket_finish(run->ticket, run->ok ? NULL : &run->error);
    free(run);
}

static void follow_next(struct edit_run *run);

static void follow_on(struct edit_run *run)
{
    if (run->ok && !run->has_followed) {
        start_stage(run, follow_some, follow_on);
        return;
    }
    run->next++;
    follow_next(run);
}

static void ignore_output(struct work *work, struct bytes piece)
{
    (void)work;
    (void)piece;
}

static void on_delta_made(struct work *work)
{
    struct edit_run *run = CONTAINER_OF(work, struct edit_run, work);
    run->ok = !work->error.code;
    run->has_followed = false;
    if (!run->ok) {
        run->error = work->error;
        if (run->error.code == ERROR_NOT_FOUND || run->error.code == ERROR_CORRUPT)
            run->error.code = ERROR_INVALID;
        error_format_context(&run->error, "keyed table \"%s\" cannot index the commit",
                             run->parts[run->next].subject.topic->name);
    }
    follow_on(run);
}

static void follow_next(struct edit_run *run)
{
    while (run->next < run->count && !run->parts[run->next].needs_following)
        run->next++;
    if (!run->ok || run->next == run->count) {
        start_stage(run, end_all, give_back);
        return;
    }
    const struct edit_part *part = &run->parts[run->next];
    run->work = (struct work){.output = ignore_output, .done = on_delta_made};
    if (!reindex_submit_delta(part->table, metadata_file(part->subject.metadata),
                              part->subject.settings, &run->work))
        on_delta_made(&run->work);
}

static void borrow_next(struct edit_run *run)
{
    if (run->next == run->count) {
        run->next = 0;
        start_stage(run, apply_all, follow_next);
        return;
    }
    const struct table_edit *edit = run->parts[run->next].edit;
    struct ticket *loan = ticket_new(run->tables, edit->topic_id, &run->loan);
    loan->commits_first = edit->kind == EDIT_AFTER_RECORDS || edit->kind == EDIT_REWRITE;
    loan->yields_to_hold = edit->yields_to_hold;
    ticket_submit(loan, edit->topic_id, TICKET_LOAN);
}

static void on_borrowed(struct table_request *loan)
{
    struct edit_run *run = CONTAINER_OF(loan, struct edit_run, loan);
    run->ok = !loan->error.code;
    run->error = loan->error;
    if (run->ok) {
        run->parts[run->next++].table = table_find(run->tables, loan->topic_id);
        borrow_next(run);
    } else {
        start_stage(run, end_all, give_back);
    }
}

/* Tables are borrowed in this order, so no two edits can wait for each other. */
static int compare_parts(const void *a, const void *b)
{
    uint64_t left = ((const struct edit_part *)a)->edit->topic_id;
    uint64_t right = ((const struct edit_part *)b)->edit->topic_id;
    return (left > right) - (left < right);
}

static bool check_parts(const struct edit_run *run, struct error *err)
{
    if (run->count > EDITS_AT_ONCE_MAX)
        return error_set(err, ERROR_LIMIT, "one commit can change at most %d tables",
                         EDITS_AT_ONCE_MAX);
    for (size_t i = 1; i < run->count; i++)
        if (compare_parts(&run->parts[i - 1], &run->parts[i]) == 0)
            return error_set(err, ERROR_INVALID,
                             "a commit names one table twice: put its changes together");
    return true;
}

void tables_edit(struct tables *tables, struct table_edit *const *edits, size_t count,
                 struct table_request *request)
{
    struct edit_run *run = mem_zalloc(1, sizeof *run + count * sizeof run->parts[0]);
    run->tables = tables;
    run->ticket = ticket_new(tables, count > 0 ? edits[0]->topic_id : 0, request);
    run->loan.done = on_borrowed;
    run->count = count;
    for (size_t i = 0; i < count; i++)
        run->parts[i].edit = edits[i];
    qsort(run->parts, count, sizeof run->parts[0], compare_parts);
    run->ok = check_parts(run, &run->error);
    if (run->ok)
        borrow_next(run);
    else
        give_back(run);
}
