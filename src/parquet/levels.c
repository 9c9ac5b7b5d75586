#include "parquet/levels.h"

#include <sys/param.h>

#include "parquet/rle.h"

static bool is_repeated(const struct column *column)
{
    return column->field->type.id == TYPE_LIST || column->field->type.id == TYPE_MAP;
}

/* Where a slot's elements or bytes start. Slots that are not stored have none. */
static uint32_t offset_of(const struct column *column, uint32_t slot)
{
    return column->count ? column->offsets[MIN(slot, column->count)] : 0;
}

static struct slots elements_of(const struct column *column, struct slots slots)
{
    return (struct slots){offset_of(column, slots.first), offset_of(column, slots.end)};
}

struct slots path_slots(const struct path *path, struct slots rows)
{
    for (size_t i = 0; i < path->depth; i++)
        if (is_repeated(path->columns[i]))
            rows = elements_of(path->columns[i], rows);
    return rows;
}

/* The size of all rows before `row`. */
static size_t size_before(const struct path *path, uint32_t row, struct page_limit limit)
{
    size_t size = row;
    uint32_t slot = row;
    for (size_t i = 0; i < path->depth; i++) {
        if (is_repeated(path->columns[i])) {
            slot = offset_of(path->columns[i], slot);
            size += slot;
        }
    }
    const struct column *leaf = path_leaf(path);
    size += MIN(slot, leaf->count) * limit.slot_bytes;
    return limit.counts_data ? size + offset_of(leaf, slot) : size;
}

struct slots path_page_rows(const struct path *path, struct slots rows, struct page_limit limit)
{
    size_t size_max = size_before(path, rows.first, limit) + limit.bytes;
    if (size_before(path, rows.end, limit) <= size_max)
        return rows;
    uint32_t fits = rows.first + 1;
    for (uint32_t too_far = rows.end; fits + 1 < too_far;) {
        uint32_t middle = fits + (too_far - fits) / 2;
        if (size_before(path, middle, limit) <= size_max)
            fits = middle;
        else
            too_far = middle;
    }
    return (struct slots){rows.first, fits};
}

/* Levels in a buffer, or if that is empty `count` times the same. */
struct series {
    struct buffer *numbers;
    uint16_t same;
    uint16_t max;
};

/* A data page holds each kind of level after its size in 4 bytes, unless all must be 0. */
static void encode_series(struct series series, size_t count, struct buffer *out)
{
    if (series.max == 0)
        return;
    size_t start = out->size;
    buffer_extend(out, 4);
    if (series.numbers->size)
        rle_encode((const uint16_t *)series.numbers->data, count, rle_width(series.max), out);
    else
        rle_encode_run(series.same, count, rle_width(series.max), out);
    store_le32(out->data + start, (uint32_t)(out->size - start - 4));
}

static void add_valid(const struct column *column, struct slots rows, struct buffer *numbers)
{
    size_t size = (rows.end - rows.first) * sizeof(uint16_t);
    if (numbers->size == 0)
        memset(buffer_extend(numbers, size), 0, size);
    uint16_t *restrict levels = (uint16_t *)numbers->data;
    const uint8_t *restrict valid = column->valid + rows.first;
    for (size_t i = 0, count = MIN(rows.end, column->count) - rows.first; i < count; i++)
        levels[i] += valid[i];
}

/* For rows with no elements on this path, which so have one level each: the number of optional
 * columns that are not null. Columns that are alike in every row cost nothing. */
static void define_flat(const struct path *path, struct slots rows, struct series *definition)
{
    size_t count = rows.end - rows.first;
    for (size_t i = 0; i < path->depth; i++) {
        const struct column *column = path->columns[i];
        size_t present = column->field->required ? 0 : values_count(column, rows);
        if (present == count)
            definition->same++;
        else if (present)
            add_valid(column, rows, definition->numbers);
        if (is_repeated(column))
            break;
    }
    uint16_t *levels = (uint16_t *)definition->numbers->data;
    uint16_t same = definition->same;
    for (size_t i = 0; same && i < definition->numbers->size / sizeof *levels; i++)
        levels[i] += same;
}

struct shredder {
    const struct path *path;
    uint16_t *repetition;
    uint16_t *definition;
    size_t count;
};

struct level {
    uint16_t repetition; /* of the next value */
    uint16_t definition;
    uint16_t lists; /* entered so far */
};

/* Adds the levels for a range of slots of the column at `depth`: rows, or one list's elements. */
static void shred(struct shredder *shredder, size_t depth, struct slots slots, struct level outer)
{
    const struct path *path = shredder->path;
    for (uint32_t slot = slots.first; slot < slots.end; slot++) {
        struct level level = outer;
        outer.repetition = outer.lists;
        struct slots elements = {0};
        size_t i = depth;
        for (; i < path->depth; i++) {
            const struct column *column = path->columns[i];
            if (slot >= column->count || !column->valid[slot])
                break;
            level.definition += !column->field->required;
            if (is_repeated(column)) {
                elements = (struct slots){column->offsets[slot], column->offsets[slot + 1]};
                break;
            }
        }
        if (elements.first < elements.end) {
            level.definition++;
            level.lists++;
            shred(shredder, i + 1, elements, level);
        } else {
            shredder->repetition[shredder->count] = level.repetition;
            shredder->definition[shredder->count++] = level.definition;
        }
    }
}

size_t levels_encode(struct levels *levels, const struct path *path, struct slots rows,
                     struct buffer *out)
{
    levels->repetition.size = 0;
    levels->definition.size = 0;
    struct series repetition = {.numbers = &levels->repetition};
    struct series definition = {.numbers = &levels->definition};
    size_t element_count = 0;
    struct slots slots = rows;
    for (size_t i = 0; i < path->depth; i++) {
        definition.max += !path->columns[i]->field->required;
        if (is_repeated(path->columns[i])) {
            repetition.max++;
            definition.max++;
            slots = elements_of(path->columns[i], slots);
            element_count += slots.end - slots.first;
        }
    }

    size_t count = rows.end - rows.first;
    if (element_count == 0) {
        define_flat(path, rows, &definition);
    } else {
        size_t room = (count + element_count) * sizeof(uint16_t);
        struct shredder shredder = {path, (uint16_t *)buffer_extend(&levels->repetition, room),
                                    (uint16_t *)buffer_extend(&levels->definition, room), 0};
        shred(&shredder, 0, rows, (struct level){0});
        count = shredder.count;
    }
    encode_series(repetition, count, out);
    encode_series(definition, count, out);
    return count;
}
