/* The map from a rewrite's old positions to its new ones. rewrite_format.c describes its bytes. */
#include <inttypes.h>
#include <stdlib.h>

#include "table/rewrite_private.h"

static size_t word_count_of(uint64_t row_count)
{
    return (row_count + 63) / 64;
}

/* Returns the number of all the bits that are set. */
static uint64_t count_ranks(struct rewrite_map *map, uint64_t row_count, struct arena *arena)
{
    map->ranks = arena_alloc(arena, word_count_of(row_count), sizeof *map->ranks);
    uint64_t total = 0;
    for (size_t i = 0; i < word_count_of(row_count); i++) {
        map->ranks[i] = (uint32_t)total;
        total += (uint64_t)__builtin_popcountll(load_le64(map->kept + i * 8));
    }
    return total;
}

static bool is_permutation(const uint8_t *order, uint64_t count)
{
    uint64_t *seen = mem_zalloc(word_count_of(count), sizeof *seen);
    uint64_t distinct = 0;
    for (uint64_t i = 0; i < count && load_le32(order + i * 4) < count; i++) {
        uint32_t row = load_le32(order + i * 4);
        distinct += ~seen[row / 64] >> row % 64 & 1;
        seen[row / 64] |= UINT64_C(1) << row % 64;
    }
    free(seen);
    return distinct == count;
}

bool rewrite_map_read(struct wire *wire, uint64_t input_rows, uint64_t output_rows,
                      struct arena *arena, struct rewrite_map *out)
{
    uint8_t kind = wire_u8(wire);
    TRY(kind <= MAP_REORDERS && output_rows <= input_rows);
    *out = (struct rewrite_map){.kind = kind};
    if (kind == MAP_NONE)
        return true;
    TRY(input_rows <= REWRITE_INPUT_ROWS_MAX);
    out->kept = wire_take(wire, word_count_of(input_rows) * 8);
    TRY(out->kept && count_ranks(out, input_rows, arena) == output_rows);
    TRY(input_rows % 64 == 0 || load_le64(out->kept + input_rows / 64 * 8) >> input_rows % 64 == 0);
    if (kind == MAP_KEEPS_ORDER)
        return true;
    TRY(output_rows <= REWRITE_REORDERED_ROWS_MAX);
    out->order = wire_take(wire, output_rows * 4);
    return out->order && is_permutation(out->order, output_rows);
}

/* False if a deleted position is past the end of its file. */
static bool mark_kept(const struct rewrite *rewrite, uint64_t row_count, uint8_t *kept)
{
    memset(kept, 0xff, row_count / 8);
    if (row_count % 8)
        kept[row_count / 8] = (uint8_t)((1U << row_count % 8) - 1);
    uint64_t start = 0;
    for (size_t i = 0; i < rewrite->input_count;
         start += (uint64_t)rewrite->inputs[i++].row_count) {
        if (!rewrite->inputs[i].deleted)
            continue;
        roaring_uint32_iterator_t at;
        roaring_init_iterator(rewrite->inputs[i].deleted, &at);
        for (; at.has_value; roaring_advance_uint32_iterator(&at)) {
            TRY(at.current_value < rewrite->inputs[i].row_count);
            uint64_t row = start + at.current_value;
            kept[row / 8] &= (uint8_t) ~(1U << row % 8);
        }
    }
    return true;
}

static bool changes_order(const struct rewrite *rewrite)
{
    int64_t previous = -1;
    for (size_t i = 0; i < rewrite->output_count; i++) {
        const struct rewrite_output *output = &rewrite->outputs[i];
        for (int64_t row = 0; output->origins && row < output->file.record_count; row++) {
            if (output->origins[row] <= previous)
                return true;
            previous = output->origins[row];
        }
    }
    return false;
}

/* Checks that each origin is a row that is kept. `order` may be NULL. A row that is named twice
 * leaves another's number unset, which reading the map finds. */
static bool invert_origins(const struct rewrite *rewrite, const struct rewrite_map *ranked,
                           uint64_t input_rows, uint8_t *order)
{
    uint32_t number = 0;
    for (size_t i = 0; i < rewrite->output_count; i++) {
        const struct rewrite_output *output = &rewrite->outputs[i];
        for (int64_t row = 0; output->origins && row < output->file.record_count; row++) {
            uint32_t rank = 0;
            TRY(output->origins[row] < input_rows &&
                rewrite_map_find(ranked, output->origins[row], &rank));
            if (order)
                store_le32(order + (size_t)rank * 4, number++);
        }
    }
    return true;
}

/* `bytes` has room for the bits, and then for the order if it `reorders`. */
static bool fill_map(const struct rewrite *rewrite, uint64_t input_rows, uint64_t output_rows,
                     bool reorders, uint8_t *bytes, struct arena *arena)
{
    size_t kept_bytes = word_count_of(input_rows) * 8;
    uint8_t *order = reorders ? bytes + kept_bytes : NULL;
    memset(bytes, 0, kept_bytes);
    if (order)
        memset(order, 0xff, output_rows * 4);
    struct rewrite_map ranked = {.kind = MAP_KEEPS_ORDER, .kept = bytes};
    return mark_kept(rewrite, input_rows, bytes) &&
           count_ranks(&ranked, input_rows, arena) == output_rows &&
           invert_origins(rewrite, &ranked, input_rows, order) &&
           (!order || is_permutation(order, output_rows));
}

bool rewrite_map_write(const struct rewrite *rewrite, struct buffer *out, struct error *err)
{
    if (!rewrite->has_map) {
        buffer_byte(out, MAP_NONE);
        return true;
    }
    uint64_t input_rows = 0;
    uint64_t output_rows = 0;
    for (size_t i = 0; i < rewrite->input_count; i++)
        input_rows += (uint64_t)rewrite->inputs[i].row_count;
    for (size_t i = 0; i < rewrite->output_count; i++)
        output_rows += (uint64_t)rewrite->outputs[i].file.record_count;
    bool reorders = changes_order(rewrite);
    if (input_rows > REWRITE_INPUT_ROWS_MAX ||
        (reorders && output_rows > REWRITE_REORDERED_ROWS_MAX)) {
        error_format(
            err, ERROR_LIMIT,
            "a keyed table's rewrite may read %d rows and reorder %d, but this one reads %" PRIu64
            " and writes %" PRIu64,
            REWRITE_INPUT_ROWS_MAX, REWRITE_REORDERED_ROWS_MAX, input_rows, output_rows);
        return error_hint(err, "Rewrite fewer files at a time.");
    }
    buffer_byte(out, reorders ? MAP_REORDERS : MAP_KEEPS_ORDER);
    uint8_t *bytes =
        buffer_extend(out, word_count_of(input_rows) * 8 + (reorders ? output_rows * 4 : 0));
    struct arena arena = {0};
    bool ok = fill_map(rewrite, input_rows, output_rows, reorders, bytes, &arena);
    arena_free(&arena);
    return ok || error_set(err, ERROR_INVALID,
                           "a rewrite's outputs do not have each live row of its inputs once");
}
