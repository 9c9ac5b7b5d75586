/* Commits a keyed table's rewrite: carries over the deletes that came after its base, and points
 * the index at the outputs. */
#include <inttypes.h>
#include <stdlib.h>

#include "formats/packed.h"
#include "table/rewrite_private.h"

struct keyed_swap {
    struct rewrite_swap *swap;
    const struct stored_rewrite *rewrite;
    struct ledger *ledger;
    uint32_t *numbers;  /* the ledger's for each input and then each output, or 0 */
    uint64_t *carried;  /* a bit for each row of the outputs: whether it is deleted */
    uint32_t first_new; /* the number of the first output */
    struct ledger_file *files;

    /* The inputs that are still in the table, in the order of their numbers. */
    uint32_t *live_numbers;
    size_t *live_inputs;
    size_t live_count;
};

/* False if the outputs leave the row out. */
static bool carry_delete(struct keyed_swap *keyed, uint64_t input_row)
{
    uint32_t row = 0;
    TRY(rewrite_map_find(&keyed->rewrite->map, input_row, &row));
    keyed->carried[row / 64] |= UINT64_C(1) << row % 64;
    keyed->swap->carried_count++;
    return true;
}

static uint64_t count_kept(const struct rewrite_map *map, uint64_t rows_before)
{
    if (rows_before == 0)
        return 0;
    uint64_t last = rows_before - 1;
    uint64_t word = load_le64(map->kept + last / 64 * 8) << (63 - last % 64);
    return map->ranks[last / 64] + (uint64_t)__builtin_popcountll(word);
}

static bool carry_deletes(struct keyed_swap *keyed, size_t input, struct error *err)
{
    const struct stored_rewrite *rewrite = keyed->rewrite;
    const char *path = rewrite->paths[input];
    uint32_t number = keyed->numbers[input];
    uint64_t start = rewrite->input_starts[input];
    uint64_t row_count = rewrite_input_rows(rewrite, input);
    if (number == 0) { /* A commit removes a file once all its rows are deleted. */
        if (keyed->swap->follows_rewrite)
            return rewrite_input_gone(path, err);
        for (uint64_t row = 0; row < row_count; row++)
            carry_delete(keyed, start + row);
        return true;
    }
    if (ledger_describe(keyed->ledger, number, &keyed->swap->arena).row_count != row_count)
        return rewrite_refuse_file(path, "has another number of rows than it is said to", err);
    uint64_t accounted =
        count_kept(&rewrite->map, start + row_count) - count_kept(&rewrite->map, start);
    roaring_bitmap_t *deleted = ledger_deleted(keyed->ledger, number);
    roaring_uint32_iterator_t at;
    roaring_init_iterator(deleted, &at);
    for (; at.has_value && at.current_value < row_count; roaring_advance_uint32_iterator(&at))
        accounted += !carry_delete(keyed, start + at.current_value);
    roaring_bitmap_free(deleted);
    return accounted == row_count ||
           rewrite_refuse_file(path, "has rows that are neither deleted nor in the outputs", err);
}

static size_t output_of(const struct stored_rewrite *rewrite, uint32_t row)
{
    const uint64_t *start = rewrite->output_starts;
    for (size_t left = rewrite->output_count; left > 1; left -= left / 2)
        start += start[left / 2] <= row ? left / 2 : 0;
    return (size_t)(start - rewrite->output_starts);
}

static roaring_bitmap_t *deletes_of(const struct keyed_swap *keyed, size_t output)
{
    uint64_t start = keyed->rewrite->output_starts[output];
    uint64_t end = keyed->rewrite->output_starts[output + 1];
    roaring_bitmap_t *deleted = roaring_bitmap_create();
    for (uint64_t i = start / 64; i * 64 < end; i++) {
        for (uint64_t word = keyed->carried[i]; word; word &= word - 1) {
            uint64_t row = i * 64 + (uint64_t)__builtin_ctzll(word);
            if (row >= start && row < end)
                roaring_bitmap_add(deleted, (uint32_t)(row - start));
        }
    }
    return deleted;
}

static void describe_outputs(struct keyed_swap *keyed)
{
    for (size_t i = 0; i < keyed->rewrite->output_count; i++) {
        struct ledger_file *file = &keyed->files[i];
        *file = (struct ledger_file){keyed->rewrite->outputs[i], deletes_of(keyed, i)};
        if (roaring_bitmap_get_cardinality(file->deleted) ==
            (uint64_t)file->description.record_count) {
            json_array_append_new(keyed->swap->unused, json_string(file->description.path));
            file->description.path = NULL;
        }
    }
}

static int compare_numbers(const void *a, const void *b)
{
    uint32_t left = **(const uint32_t *const *)a;
    uint32_t right = **(const uint32_t *const *)b;
    return (left > right) - (left < right);
}

static void list_live_inputs(struct keyed_swap *keyed)
{
    struct arena *arena = &keyed->swap->arena;
    size_t count = keyed->rewrite->input_count;
    const uint32_t **sorted = arena_alloc(arena, count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        if (keyed->numbers[i] != 0)
            sorted[keyed->live_count++] = &keyed->numbers[i];
    qsort(sorted, keyed->live_count, sizeof *sorted, compare_numbers);
    keyed->live_numbers = arena_alloc(arena, count, sizeof *keyed->live_numbers);
    keyed->live_inputs = arena_alloc(arena, count, sizeof *keyed->live_inputs);
    for (size_t i = 0; i < keyed->live_count; i++) {
        keyed->live_numbers[i] = *sorted[i];
        keyed->live_inputs[i] = (size_t)(sorted[i] - keyed->numbers);
    }
}

static bool move_place(void *context, size_t which, struct place *place)
{
    const struct keyed_swap *keyed = context;
    const struct stored_rewrite *rewrite = keyed->rewrite;
    size_t input = keyed->live_inputs[which];
    uint32_t row = 0;
    TRY(place->position < rewrite_input_rows(rewrite, input) &&
        rewrite_map_find(&rewrite->map, rewrite->input_starts[input] + place->position, &row));
    size_t output = output_of(rewrite, row);
    *place = (struct place){keyed->first_new + (uint32_t)output,
                            row - (uint32_t)rewrite->output_starts[output]};
    return true;
}

/* A row that inherited its id from its file would inherit another from the output. */
static void spell_out_row_id(void *context, struct place place, struct bytes row,
                             struct buffer *suffix)
{
    static const struct field row_id = {.id = FIELD_ID_ROW_ID, .type.id = TYPE_LONG};
    const struct keyed_swap *keyed = context;
    if (!packed_find(row, FIELD_ID_ROW_ID).data)
        packed_write_value(&row_id, (struct value){.integer = ledger_row_id(keyed->ledger, place)},
                           suffix);
}

static bool remap_index(struct keyed_swap *keyed, struct error *err)
{
    const struct edit_subject *subject = keyed->swap->subject;
    struct index_remapping remap = {
        .files = keyed->live_numbers,
        .file_count = keyed->live_count,
        .row_count = keyed->rewrite->output_starts[keyed->rewrite->output_count],
        .move = move_place,
        .amend = metadata_format_version(subject->before) >= 3 ? spell_out_row_id : NULL,
        .context = keyed};
    return index_remap(subject->keystore->index, &remap, err) ||
           keystore_failed(subject->keystore, err);
}

static bool add_snapshot(struct keyed_swap *keyed, struct error *err)
{
    struct edit_subject *subject = keyed->swap->subject;
    json_object_set_new(keyed->swap->summary, SUMMARY_ROWS,
                        json_sprintf("%" PRId64, subject->keystore->row_count));
    for (size_t i = 0; i < keyed->live_count; i++)
        ledger_delete_file(keyed->ledger, keyed->live_numbers[i]);
    struct ledger_change change = {.store = subject->store,
                                   .bench = subject->bench,
                                   .files = keyed->files,
                                   .file_count = keyed->rewrite->output_count,
                                   .operation = "replace"};
    return ledger_commit(keyed->ledger, &change, subject->metadata, keyed->swap->summary,
                         subject->now_ms, &subject->written, &subject->ledger, err);
}

static bool find_files(struct keyed_swap *keyed, struct error *err)
{
    const struct stored_rewrite *rewrite = keyed->rewrite;
    size_t count = rewrite->input_count + rewrite->output_count;
    keyed->numbers = arena_alloc(&keyed->swap->arena, count, sizeof *keyed->numbers);
    ledger_find_files(keyed->ledger, rewrite->paths, count, keyed->numbers);
    for (size_t i = rewrite->input_count; i < count; i++)
        if (keyed->numbers[i] != 0)
            return rewrite_refuse_file(rewrite->paths[i], "is in the table already", err);
    list_live_inputs(keyed);
    if (keyed->live_count > 0)
        return true;
    return rewrite->input_count > 0 ? rewrite_input_gone(rewrite->paths[0], err)
                                    : error_set(err, ERROR_INVALID, "the rewrite has no input");
}

bool rewrite_swap_keyed(struct rewrite_swap *swap, struct error *err)
{
    const struct stored_rewrite *rewrite = swap->rewrite;
    if (rewrite->map.kind == MAP_NONE) {
        error_format(err, ERROR_CONFLICT,
                     "the table has a key, but the rewrite has no map of its rows");
        return error_hint(err, "Compact again.");
    }
    struct ledger *ledger = swap->subject->keystore->ledger;
    uint64_t output_rows = rewrite->output_starts[rewrite->output_count];
    struct keyed_swap keyed = {
        .swap = swap,
        .rewrite = rewrite,
        .ledger = ledger,
        .carried = arena_alloc(&swap->arena, output_rows / 64 + 1, sizeof *keyed.carried),
        .first_new = ledger_next_file(ledger),
        .files = arena_alloc(&swap->arena, rewrite->output_count, sizeof *keyed.files)};
    TRY(find_files(&keyed, err));
    for (size_t i = 0; i < rewrite->input_count; i++)
        TRY(carry_deletes(&keyed, i, err));
    describe_outputs(&keyed);
    bool ok = remap_index(&keyed, err) && add_snapshot(&keyed, err);
    for (size_t i = 0; i < rewrite->output_count; i++)
        roaring_bitmap_free((roaring_bitmap_t *)keyed.files[i].deleted);
    return ok;
}
