#include "table/draft.h"

#include <stdlib.h>

#include "table/commit.h"

enum {
    REWIND_BYTES_MAX = 32 << 20, /* of input, for the sake of a new column */

    SETTLE_EVERY_BYTES = 64 << 10,
    FIELD_BYTES = 900, /* about what the shape, the schemas and the decoder keep of a field */
    BUFFER_BYTES_MIN = 256 << 10,
    /* About 70,000 rows of a few hundred bytes: past that, row groups compress no better. */
    BUFFER_BYTES_MAX = 16 << 20,
    BUFFERS_IN_BUDGET = 6,
    /* A keyed table gains from more: fewer runs to merge, and fewer replaced rows written. But
     * emptying its buffer takes two more copies of it. */
    KEYED_BUFFER_BYTES_MAX = 48 << 20,
    KEYED_BUFFERS_IN_BUDGET = 16,
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void renew_maker(struct draft *draft)
{
    row_maker_free(draft->maker);
    draft->maker = row_maker_new(draft->shape, build_buffer(draft->build), &draft->topic->settings,
                                 topic_is_companion(draft->topic, COMPANION_DEAD_LETTERS));
    row_maker_set_finder(draft->maker, draft->finder);
    draft->run_slot_bytes = 0;
}

static void renew_build(struct draft *draft)
{
    const struct schema *schema = shape_schema(draft->shape);
    struct partition_spec spec;
    commit_bind_spec(&draft->topic->settings, schema, &spec, &draft->left_out);
    resolver_free(draft->resolver);
    build_free(draft->build);
    draft->build = build_new(schema, &spec, &draft->options);
    event_reader_bind(&draft->events, &draft->topic->settings, schema);
    draft->resolver = draft->keystore ? resolver_new(draft->topic, draft->keystore, draft->build,
                                                     draft->options.store)
                                      : NULL;
    renew_maker(draft);
}

static size_t choose_buffer_bytes(const struct settings *settings, bool is_keyed,
                                  size_t budget_bytes)
{
    uint64_t share = is_keyed
                         ? smaller(budget_bytes / KEYED_BUFFERS_IN_BUDGET, KEYED_BUFFER_BYTES_MAX)
                         : smaller(budget_bytes / BUFFERS_IN_BUDGET, BUFFER_BYTES_MAX);
    /* Sizes are only known once rows are encoded, so a file can pass its target by a row group. */
    uint64_t asked =
        smaller((uint64_t)settings->row_group_bytes, (uint64_t)settings->target_file_bytes);
    return smaller(share, asked < BUFFER_BYTES_MIN ? BUFFER_BYTES_MIN : asked);
}

struct draft *draft_new(const struct topic *topic, const struct schema *committed,
                        struct keystore *keystore, struct store *store, struct schema_finder finder,
                        size_t budget_bytes)
{
    const struct settings *settings = &topic->settings;
    struct draft *draft = mem_alloc(sizeof *draft);
    *draft = (struct draft){
        .topic = topic_retain(topic),
        .finder = finder,
        .keystore = keystore,
        .options = {.store = store,
                    .parquet = file_options(settings),
                    .buffer_bytes = choose_buffer_bytes(settings, keystore, budget_bytes),
                    .target_file_bytes = (uint64_t)settings->target_file_bytes,
                    .has_row_id = keystore && settings->format_version >= 3},
        .shape = shape_new(committed, settings),
    };
    renew_build(draft);
    return draft;
}

void draft_free(struct draft *draft)
{
    if (!draft)
        return;
    row_maker_free(draft->maker);
    resolver_free(draft->resolver);
    build_free(draft->build);
    shape_free(draft->shape);
    event_reader_free(&draft->events);
    mishaps_free(&draft->mishaps);
    mishaps_free(&draft->batch_mishaps);
    topic_release(draft->topic);
    free(draft);
}

void draft_rewind(struct draft *draft)
{
    renew_build(draft);
    mishaps_free(&draft->mishaps);
    mishaps_free(&draft->batch_mishaps);
    draft->input_bytes = 0;
    draft->scout_until_bytes = 0;
    draft->batch_first_row = 0;
}

uint64_t draft_change_count(const struct draft *draft)
{
    return draft->resolver ? resolver_result(draft->resolver)->change_count
                           : build_row_count(draft->build);
}

bool draft_is_ripe(const struct draft *draft)
{
    const struct upload *tombstones =
        draft->resolver ? resolver_result(draft->resolver)->tombstones.upload : NULL;
    return build_is_at_limit(draft->build) ||
           (!draft->is_held && build_has_full_file(draft->build)) ||
           (tombstones && upload_size(tombstones) >= TOMBSTONES_BYTES_SOFT_MAX);
}

/* What a spill frees beside the buffer. */
static size_t working_bytes(const struct draft *draft)
{
    return row_maker_schema_bytes(draft->maker) +
           (draft->resolver ? resolver_allocated(draft->resolver) : 0);
}

size_t draft_allocated(const struct draft *draft)
{
    size_t field_count = (size_t)build_schema(draft->build)->last_field_id;
    return build_allocated(draft->build) + working_bytes(draft) + field_count * FIELD_BYTES;
}

size_t draft_buffer_allocated(const struct draft *draft)
{
    return build_buffer_allocated(draft->build) + working_bytes(draft);
}

static bool empty_buffer(struct draft *draft, struct workbench *bench, bool is_last,
                         struct error *err)
{
    draft->run_slot_bytes = row_maker_slot_bytes(draft->maker);
    if (draft_is_scouting(draft)) {
        rows_truncate(build_buffer(draft->build), 0);
        return true;
    }
    return draft->resolver ? resolver_make_run(draft->resolver, bench, is_last, err)
                           : build_make_run(draft->build, bench, is_last, NULL, err);
}

bool draft_finish_some(struct draft *draft, struct workbench *bench, bool *done, struct error *err)
{
    return empty_buffer(draft, bench, true, err) &&
           build_finish_some(draft->build, bench, done, err);
}

static bool has_waiting_changes(const struct draft *draft)
{
    return draft->resolver && resolver_has_waiting(draft->resolver);
}

bool draft_spill(struct draft *draft, struct workbench *bench, struct error *err)
{
    if (has_waiting_changes(draft))
        return true;
    TRY(empty_buffer(draft, bench, false, err));
    build_release_buffer(draft->build);
    if (draft->resolver)
        resolver_release_buffer(draft->resolver);
    renew_maker(draft);
    return true;
}

static bool slots_fill_buffer(const struct draft *draft)
{
    return row_maker_slot_bytes(draft->maker) - draft->run_slot_bytes >=
           draft->options.buffer_bytes;
}

/* Applies the changes that wait, and then empties the buffer if it is full. */
static bool settle(struct draft *draft, struct workbench *bench, struct outbox *changelog,
                   struct error *err)
{
    bool scouting = draft_is_scouting(draft);
    if (draft->resolver && scouting)
        resolver_skip(draft->resolver);
    else if (draft->resolver)
        TRY(resolver_run(draft->resolver, bench, changelog, &draft->batch_mishaps, err));
    size_t limit = scouting ? BUFFER_BYTES_MIN : draft->options.buffer_bytes;
    bool full = slots_fill_buffer(draft) || rows_size(build_buffer(draft->build)) >= limit;
    return !full || has_waiting_changes(draft) || empty_buffer(draft, bench, false, err);
}

static void add_letter(struct draft *draft, const struct batch_in_hand *batch,
                       const struct record *record, struct outbox *letters)
{
    struct batch_builder *out = draft_is_scouting(draft) ? NULL : outbox_open(letters, batch->mark);
    if (out)
        dead_letter_add(out, batch->partition, record, row_maker_rejection(draft->maker));
}

/* A new type has to reach every value so far. New columns need not: earlier rows can be committed
 * without them, unless the batch has already replaced some. */
static bool commit_first(struct draft *draft, enum row_outcome outcome)
{
    return outcome == ROW_NEEDS_NEW_COLUMNS && !draft_is_scouting(draft) && !draft->resolver &&
           !draft->is_held && draft->input_bytes > REWIND_BYTES_MAX && draft->batch_first_row > 0 &&
           build_truncate(draft->build, draft->batch_first_row);
}

static void start_scouting(struct draft *draft)
{
    if (!draft_is_scouting(draft))
        draft->scout_until_bytes = 2 * draft->input_bytes + 1;
    renew_build(draft);
}

static inline enum row_outcome add_record(struct draft *draft, const struct batch_in_hand *batch,
                                          const struct record *record)
{
    if (!draft->resolver)
        return row_maker_add(draft->maker, batch->partition, record, &draft->batch_mishaps);
    enum row_outcome outcome =
        row_maker_add_changes(draft->maker, batch->partition, record,
                              resolver_changes(draft->resolver), &draft->batch_mishaps);
    struct origin origin = {batch->partition, record->offset, record->timestamp_ms,
                            batch->stored_ms};
    resolver_note_record(draft->resolver, batch->mark, &origin);
    return outcome;
}

/* Decodes records until it is time to settle them. Gives ROW_ADDED, or the outcome that stopped it:
 * ROW_NEEDS_NEW_COLUMNS if the draft must be committed first, or ROW_UNAVAILABLE. */
static enum row_outcome take_some(struct draft *draft, struct batch_in_hand *batch,
                                  struct outbox *letters)
{
    const uint8_t *start = batch->records.next;
    uint32_t first_row = build_buffer(draft->build)->count;
    for (struct record record; record_next(&batch->records, &record);) {
        batch->mark.ordinal++;
        enum row_outcome outcome = add_record(draft, batch, &record);
        while (UNLIKELY(outcome == ROW_NEEDS_NEW_COLUMNS || outcome == ROW_NEEDS_NEW_TYPES)) {
            if (commit_first(draft, outcome))
                return outcome;
            start_scouting(draft);
            outcome = add_record(draft, batch, &record);
        }
        if (UNLIKELY(outcome == ROW_UNAVAILABLE))
            return outcome;
        if (UNLIKELY(outcome == ROW_REJECTED))
            add_letter(draft, batch, &record, letters);
        /* Tiny records can ask for far more memory than their own size. */
        if (batch->records.next - start >= SETTLE_EVERY_BYTES || slots_fill_buffer(draft) ||
            outbox_is_full(letters) || (draft->resolver && resolver_is_full(draft->resolver)))
            break;
    }
    draft->input_bytes += (uint64_t)(batch->records.next - start);
    if (!draft_is_scouting(draft))
        event_reader_add_rows(&draft->events, build_buffer(draft->build), first_row);
    return ROW_ADDED;
}

bool draft_take(struct draft *draft, struct workbench *bench, struct batch_in_hand *batch,
                struct outbox outboxes[COMPANION_COUNT], enum take_outcome *out, struct error *err)
{
    struct outbox *letters = &outboxes[COMPANION_DEAD_LETTERS];
    struct outbox *changelog = &outboxes[COMPANION_CHANGELOG];
    if (draft->resolver)
        resolver_set_rivals(draft->resolver, batch->rivals);
    for (bool more = true; more;) {
        const uint8_t *before = batch->records.next;
        more = has_waiting_changes(draft);
        *out = TAKE_COMMIT_FIRST;
        enum row_outcome outcome = more ? ROW_ADDED : take_some(draft, batch, letters);
        if (outcome == ROW_UNAVAILABLE)
            *err = *row_maker_failure(draft->maker);
        if (outcome != ROW_ADDED)
            return outcome != ROW_UNAVAILABLE;
        TRY(settle(draft, bench, changelog, err));
        *out = TAKE_PAUSED;
        if (outbox_is_full(letters) || outbox_is_full(changelog))
            return true;
        more = (more || batch->records.next != before) && batch->records.next != batch->records.end;
    }
    *out = TAKE_DONE;
    mishaps_add(&draft->mishaps, &draft->batch_mishaps);
    mishaps_free(&draft->batch_mishaps);
    draft->batch_first_row = build_row_count(draft->build);
    return true;
}
