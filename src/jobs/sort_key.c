#include "jobs/sort_key.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/arena.h"

enum {
    NULL_FIRST = 0,
    NOT_NULL = 1,
    NULL_LAST = 2,
    SAMPLES = 4096,
    SAMPLE_BYTES_MAX = 256,
    RANK_BITS = 16,
};

#define SIGN_BIT ((uint64_t)1 << 63)

static void put_u64(uint64_t value, struct buffer *out)
{
    store_be64(buffer_extend(out, sizeof value), value);
}

static uint64_t real_bits(double real)
{
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return isnan(real) ? UINT64_MAX : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

/* A zero byte becomes 00 FF, and 00 00 ends the text. */
static void put_text(struct bytes text, struct buffer *out)
{
    size_t size = MIN(text.size, SORT_TEXT_BYTES_MAX);
    uint8_t *at = buffer_reserve(out, 2 * size + 2);
    for (size_t i = 0; i < size; i++) {
        *at++ = text.data[i];
        if (UNLIKELY(text.data[i] == 0))
            *at++ = UINT8_MAX;
    }
    *at++ = 0;
    *at++ = 0;
    out->size = (size_t)(at - out->data);
}

static void put_value(enum type_id type, struct value value, struct buffer *out)
{
    switch (type) {
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        put_u64(real_bits(value.real), out);
        break;
    case TYPE_DECIMAL:
        put_u64((uint64_t)((uint128)value.unscaled >> 64) ^ SIGN_BIT, out);
        put_u64((uint64_t)value.unscaled, out);
        break;
    case TYPE_STRING:
    case TYPE_BINARY:
    case TYPE_FIXED:
    case TYPE_UUID:
        put_text(value.bytes, out);
        break;
    default:
        put_u64((uint64_t)value.integer ^ SIGN_BIT, out);
    }
}

static void put_field(const struct sort_field *field, const struct column *column, uint32_t row,
                      struct buffer *out)
{
    struct type type = column->field->type;
    struct value value = column_get(column, row);
    if (field->transform.id != TRANSFORM_IDENTITY) {
        value = transform_apply(field->transform, type, value);
        type = transform_result_type(field->transform, type);
    }
    buffer_byte(out, !value.is_null ? NOT_NULL : field->nulls_last ? NULL_LAST : NULL_FIRST);
    size_t start = out->size;
    if (!value.is_null)
        put_value(type.id, value, out);
    for (size_t i = start; field->descending && i < out->size; i++)
        out->data[i] = (uint8_t)~out->data[i];
}

/* ---- Z-order ---- */

struct zorder {
    const struct sort_order *order;
    uint64_t stride; /* one row in so many is sampled */
    uint64_t seen_count;
    struct bytes *samples[ZORDER_FIELDS_MAX]; /* the keys of each field; sorted once sealed */
    size_t counts[ZORDER_FIELDS_MAX];
    struct arena arena;
};

struct zorder *zorder_new(const struct sort_order *order, uint64_t row_count)
{
    struct zorder *zorder = mem_alloc(sizeof *zorder);
    *zorder = (struct zorder){.order = order, .stride = row_count / SAMPLES + 1};
    return zorder;
}

void zorder_sample(struct zorder *zorder, const struct rows *rows)
{
    struct sort_keyer keyer;
    struct buffer key = {0};
    const size_t field_count = zorder->order->count;
    sort_keyer_init(&keyer, zorder->order, NULL, rows);
    for (uint32_t row = 0; row < rows->count; row++) {
        /* Even steps would see only one phase of data that repeats. */
        uint64_t number = zorder->seen_count++;
        if (XXH3_64bits(&number, sizeof number) % zorder->stride != 0)
            continue;
        for (size_t i = 0; i < field_count; i++) {
            key.size = 0;
            put_field(&zorder->order->fields[i], keyer.columns[i], row, &key);
            size_t size = MIN(key.size, SAMPLE_BYTES_MAX);
            *ARRAY_PUSH(zorder->samples[i], zorder->counts[i]) =
                bytes_make(arena_copy(&zorder->arena, key.data, size), size);
        }
    }
    buffer_free(&key);
}

static int compare_samples(const void *a, const void *b)
{
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

void zorder_seal(struct zorder *zorder)
{
    for (size_t i = 0; i < zorder->order->count; i++)
        if (zorder->samples[i])
            qsort(zorder->samples[i], zorder->counts[i], sizeof(struct bytes), compare_samples);
}

void zorder_free(struct zorder *zorder)
{
    if (!zorder)
        return;
    for (size_t i = 0; i < ZORDER_FIELDS_MAX; i++)
        free(zorder->samples[i]);
    arena_free(&zorder->arena);
    free(zorder);
}

/* The share of the samples that are below `key`, in RANK_BITS bits. */
static uint32_t find_rank(const struct bytes *samples, size_t count, struct bytes key)
{
    key.size = MIN(key.size, SAMPLE_BYTES_MAX);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (bytes_compare(samples[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)((low << RANK_BITS) / (count + 1));
}

static void put_curve(const struct sort_keyer *keyer, uint32_t row, struct buffer *out)
{
    const struct zorder *zorder = keyer->zorder;
    size_t count = keyer->order->count;
    size_t start = out->size;
    uint32_t ranks[ZORDER_FIELDS_MAX];
    for (size_t i = 0; i < count; i++) {
        put_field(&keyer->order->fields[i], keyer->columns[i], row, out);
        ranks[i] = find_rank(zorder->samples[i], zorder->counts[i],
                             bytes_make(out->data + start, out->size - start));
        out->size = start;
    }
    uint32_t bits = 0;
    size_t bit_count = 0;
    for (int bit = RANK_BITS; bit-- > 0;) {
        for (size_t i = 0; i < count; i++) {
            bits = bits << 1 | (ranks[i] >> bit & 1);
            if (++bit_count % 8 == 0)
                buffer_byte(out, (uint8_t)bits);
        }
    }
}

/* ---- Keys ---- */

void sort_keyer_init(struct sort_keyer *keyer, const struct sort_order *order,
                     const struct zorder *zorder, const struct rows *rows)
{
    *keyer = (struct sort_keyer){.order = order, .zorder = zorder};
    for (size_t i = 0; i < order->count; i++)
        keyer->columns[i] =
            rows_column(rows, schema_find_id(rows->schema, order->fields[i].source_id));
}

void sort_keyer_key(const struct sort_keyer *keyer, uint32_t row, struct buffer *out)
{
    if (keyer->zorder) {
        put_curve(keyer, row, out);
        return;
    }
    for (size_t i = 0; i < keyer->order->count; i++)
        put_field(&keyer->order->fields[i], keyer->columns[i], row, out);
}
