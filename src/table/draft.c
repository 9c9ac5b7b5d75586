#include "table/draft.h"

#include <stdlib.h>

#include "table/commit.h"

enum {
    REWIND_BYTES_MAX = 32 << 20, /* of input, for the sake of a new column */
    LETTERS_BYTES_MAX = 512 << 10,
    MEASURE_EVERY_BYTES = 64 << 10,
    BUFFER_BYTES_MIN = 256 << 10,
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void renew_maker(struct draft *draft)
{
    row_maker_free(draft->maker);
    draft->maker = row_maker_new(draft->shape, build_buffer(draft->build), &draft->topic->settings,
                                 draft->topic->source_id != 0);
    draft->run_slot_bytes = 0;
}

static void renew_build(struct draft *draft)
{
    const struct schema *schema = shape_schema(draft->shape);
    struct partition_spec spec;
    commit_bind_spec(&draft->topic->settings, schema, &spec, &draft->left_out);
    build_free(draft->build);
    draft->build = build_new(schema, &spec, &draft->options);
    renew_maker(draft);
}

struct draft *draft_new(const struct topic *topic, const struct schema *committed,
                        struct store *store, size_t buffer_bytes)
{
    const struct settings *settings = &topic->settings;
    /* Sizes are only known once rows are encoded, so a file can pass its target by a row group. */
    uint64_t group_bytes =
        smaller((uint64_t)settings->row_group_bytes, (uint64_t)settings->target_file_bytes);
    struct draft *draft = mem_alloc(sizeof *draft);
    *draft = (struct draft){
        .topic = topic,
        .options = {.store = store,
                    .parquet = file_options(settings),
                    .buffer_bytes =
                        smaller(buffer_bytes,
                                group_bytes < BUFFER_BYTES_MIN ? BUFFER_BYTES_MIN : group_bytes),
                    .target_file_bytes = (uint64_t)settings->target_file_bytes},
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
    build_free(draft->build);
    shape_free(draft->shape);
    mishaps_free(&draft->mishaps);
    mishaps_free(&draft->batch_mishaps);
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

static bool empty_buffer(struct draft *draft, struct workbench *bench, struct error *err)
{
    draft->run_slot_bytes = row_maker_slot_bytes(draft->maker);
    if (!draft_is_scouting(draft))
        return build_make_run(draft->build, bench, err);
    rows_truncate(build_buffer(draft->build), 0);
    return true;
}

bool draft_spill(struct draft *draft, struct workbench *bench, struct error *err)
{
    TRY(empty_buffer(draft, bench, err));
    build_release_buffer(draft->build);
    renew_maker(draft);
    return true;
}

static bool make_room(struct draft *draft, struct workbench *bench, struct error *err)
{
    size_t limit = draft_is_scouting(draft) ? BUFFER_BYTES_MIN : draft->options.buffer_bytes;
    bool full = row_maker_slot_bytes(draft->maker) - draft->run_slot_bytes >= limit ||
                rows_size(build_buffer(draft->build)) >= limit;
    return !full || empty_buffer(draft, bench, err);
}

static void add_letter(struct draft *draft, const struct batch_in_hand *batch,
                       const struct record *record, struct letters *letters)
{
    if (draft_is_scouting(draft) || !stream_mark_before(letters->mark, batch->mark))
        return;
    if (letters->batch.size == 0)
        letters->builder = batch_begin(&letters->batch);
    dead_letter_add(&letters->builder, batch->partition, record, row_maker_rejection(draft->maker));
    letters->mark = batch->mark;
}

/* A new type has to reach every value so far. New columns need not: earlier rows can be committed
 * without them. */
static bool commit_first(struct draft *draft, enum row_outcome outcome)
{
    return outcome == ROW_NEEDS_NEW_COLUMNS && !draft_is_scouting(draft) &&
           draft->input_bytes > REWIND_BYTES_MAX && draft->batch_first_row > 0 &&
           build_truncate(draft->build, draft->batch_first_row);
}

static void start_scouting(struct draft *draft)
{
    if (!draft_is_scouting(draft))
        draft->scout_until_bytes = 2 * draft->input_bytes + 1;
    renew_build(draft);
}

bool draft_take(struct draft *draft, struct workbench *bench, struct batch_in_hand *batch,
                struct letters *letters, enum take_outcome *out, struct error *err)
{
    const uint8_t *measured = batch->records.next;
    for (struct record record; record_next(&batch->records, &record);) {
        batch->mark.ordinal++;
        enum row_outcome outcome =
            row_maker_add(draft->maker, batch->partition, &record, &draft->batch_mishaps);
        while (UNLIKELY(outcome == ROW_NEEDS_NEW_COLUMNS || outcome == ROW_NEEDS_NEW_TYPES)) {
            *out = TAKE_COMMIT_FIRST;
            if (commit_first(draft, outcome))
                return true;
            start_scouting(draft);
            outcome = row_maker_add(draft->maker, batch->partition, &record, &draft->batch_mishaps);
        }
        if (UNLIKELY(outcome == ROW_REJECTED)) {
            add_letter(draft, batch, &record, letters);
            if (letters->batch.size >= LETTERS_BYTES_MAX)
                break;
        }
        /* Tiny records can ask for far more memory than their own size. */
        if (UNLIKELY(batch->records.next - measured >= MEASURE_EVERY_BYTES ||
                     row_maker_slot_bytes(draft->maker) - draft->run_slot_bytes >=
                         draft->options.buffer_bytes)) {
            draft->input_bytes += (uint64_t)(batch->records.next - measured);
            measured = batch->records.next;
            TRY(make_room(draft, bench, err));
        }
    }
    draft->input_bytes += (uint64_t)(batch->records.next - measured);
    *out = letters->batch.size >= LETTERS_BYTES_MAX ? TAKE_PAUSED : TAKE_DONE;
    if (*out == TAKE_DONE) {
        mishaps_add(&draft->mishaps, &draft->batch_mishaps);
        mishaps_free(&draft->batch_mishaps);
        draft->batch_first_row = build_row_count(draft->build);
    }
    return make_room(draft, bench, err);
}
