#include "model.h"

#include <stdlib.h>
#include <sys/param.h>

#include "records/batch.h"
#include "support/random.h"
#include "trace.h"

struct model model;

char model_pad_byte(int record, int index)
{
    uint64_t seed = (uint64_t)record << 32 | (uint64_t)index;
    return (char)('g' + test_random(&seed) % 16);
}

static void format_row(int number, struct buffer *out)
{
    const struct model_record *record = &model.records[number];
    buffer_printf(out, "{\"id\":%d,\"n\":%d,\"part\":%d,\"seq\":%d,\"pad\":\"", record->key, number,
                  record->part, record->sequence);
    for (int i = 0; i < record->pad_bytes; i++)
        buffer_byte(out, (uint8_t)model_pad_byte(number, i));
    buffer_byte(out, '"');
    if (one_in(40)) /* A new column makes the writer read its records again. */
        buffer_printf(out, ",\"c%d\":%d", roll(4), number);
    buffer_byte(out, '}');
}

static void add_record(struct model_batch *batch, struct batch_builder *builder)
{
    int number = model.record_count++;
    struct model_record *record = &model.records[number];
    record->batch = batch;
    record->key = (int)roll(KEYS / PARTITIONS) * PARTITIONS + batch->partition;
    record->part = (int)roll(2);
    record->sequence = model.batch_count + (int)roll(12);
    record->pad_bytes = (int)roll((uint32_t)model.pad_bytes_max + 1);
    if (one_in(30))
        record->kind = RECORD_BAD;
    else if (model_is_keyed(batch->topic) && one_in(5))
        record->kind = RECORD_DELETE;

    struct buffer key = {0};
    struct buffer value = {0};
    buffer_integer(&key, record->key);
    if (record->kind == RECORD_ROW)
        format_row(number, &value);
    else if (record->kind == RECORD_BAD)
        buffer_printf(&value, "bad %d", number);
    batch_add(builder, FIRST_TIMESTAMP_MS + (batch - model.batches), buffer_bytes(&key),
              buffer_bytes(&value), NULL, 0);
    buffer_free(&key);
    buffer_free(&value);
}

struct model_batch *model_add_batch(struct model_topic *topic, int partition, int64_t now_ms,
                                    struct batch_builder *builder)
{
    CHECK(model.batch_count < BATCHES_MAX, "the model has no room for another batch");
    struct model_batch *batch = &model.batches[model.batch_count++];
    *batch = (struct model_batch){.topic = topic,
                                  .after = NOWHERE,
                                  .sent_ms = now_ms,
                                  .latest_ms = now_ms,
                                  .partition = partition,
                                  .first = model.record_count,
                                  .count = 1 + (int)roll(BATCH_RECORDS_MAX),
                                  .sequence = -1};
    *builder = batch_begin(&batch->bytes);
    for (int i = 0; i < batch->count; i++)
        add_record(batch, builder);
    return batch;
}

void model_set_position(struct model_batch *batch, uint64_t after)
{
    batch->after = after;
    batch->topic->end = MAX(batch->topic->end, after + 1);
}

void model_see_clock(int64_t now_ms)
{
    EACH_BATCH(batch) {
        if (batch->state == BATCH_IN_DOUBT)
            batch->sent_ms = MIN(batch->sent_ms, now_ms);
        batch->latest_ms = MAX(batch->latest_ms, now_ms);
        batch->seems_early |= batch->latest_ms - now_ms > DAY_MS;
    }
}

struct model_topic *model_pick_topic(void)
{
    struct model_topic *picked = NULL;
    uint32_t count = 0;
    EACH_TOPIC(topic)
        if (topic->state == TOPIC_LIVE && one_in(++count))
            picked = topic;
    return picked;
}

int64_t model_offset(int record)
{
    const struct model_batch *batch = model.records[record].batch;
    return batch->base_offset + record - batch->first;
}

void fingerprint_add(struct fingerprint *fingerprint, int record)
{
    fingerprint->count++;
    fingerprint->sum += test_random(&(uint64_t){(uint64_t)record});
}

bool fingerprint_equal(struct fingerprint a, struct fingerprint b)
{
    return a.count == b.count && a.sum == b.sum;
}

struct key_state {
    int row;
    int sequence;
    int64_t offset; /* of the last record that was applied */
};

/* A transaction applies at its commit, but the higher offset still wins. */
static void apply_keyed(struct expected *expected, struct key_state *key, int number)
{
    const struct model_record *record = &model.records[number];
    bool is_row = record->kind == RECORD_ROW;
    bool has_sequence = is_row && record->batch->topic->kind == KIND_SEQUENCED;
    if (model_offset(number) < key->offset || (has_sequence && record->sequence < key->sequence))
        return;
    int after = is_row ? number : NO_ROW;
    if (after != key->row)
        expected->changes[expected->change_count++] =
            (struct key_change){record->key, key->row, after};
    *key = (struct key_state){after, has_sequence ? record->sequence : key->sequence,
                              model_offset(number)};
}

static int compare_positions(const void *a, const void *b)
{
    const struct model_batch *left = *(const struct model_batch *const *)a;
    const struct model_batch *right = *(const struct model_batch *const *)b;
    if (left->after != right->after)
        return left->after < right->after ? -1 : 1;
    return (left->base_offset > right->base_offset) - (left->base_offset < right->base_offset);
}

const struct expected *model_expect(const struct model_topic *topic, uint64_t position)
{
    static struct expected expected;
    expected.rows = expected.dead_letters = (struct fingerprint){0};
    expected.change_count = 0;
    const struct model_batch *batches[BATCHES_MAX];
    size_t count = 0;
    EACH_BATCH(batch)
        if (batch->topic == topic && batch->after < position)
            batches[count++] = batch;
    qsort(batches, count, sizeof *batches, compare_positions);

    struct key_state keys[KEYS];
    for (int key = 0; key < KEYS; key++)
        keys[key] = (struct key_state){NO_ROW, 0, -1};
    for (size_t i = 0; i < count; i++) {
        for (int n = batches[i]->first; n < batches[i]->first + batches[i]->count; n++) {
            if (model.records[n].kind == RECORD_BAD)
                fingerprint_add(&expected.dead_letters, n);
            else if (model_is_keyed(topic))
                apply_keyed(&expected, &keys[model.records[n].key], n);
            else
                fingerprint_add(&expected.rows, n);
        }
    }
    for (int key = 0; key < KEYS; key++)
        if (keys[key].row != NO_ROW)
            fingerprint_add(&expected.rows, keys[key].row);
    return &expected;
}

bool model_had_rows(const struct model_topic *topic, uint64_t earliest, struct fingerprint rows)
{
    if (fingerprint_equal(rows, model_expect(topic, earliest)->rows))
        return true;
    EACH_BATCH(batch)
        if (batch->topic == topic && batch->after != NOWHERE && batch->after >= earliest &&
            fingerprint_equal(rows, model_expect(topic, batch->after + 1)->rows))
            return true;
    return false;
}
