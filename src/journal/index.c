#include "journal/index.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/wire.h"
#include "journal/format.h"

#define INDEX_MAGIC "TRNI"
enum { INDEX_VERSION = 1, ITEM_BYTES = 8 + KEY_BYTES, FILTER_PROBES = 3 };

struct index *index_new(void)
{
    return mem_zalloc(1, sizeof(struct index));
}

static void free_run(void *value)
{
    struct index_run *run = value;
    free(run->items);
    free(run);
}

void index_free(struct index *index)
{
    if (index)
        map_free(&index->runs, free_run);
    free(index);
}

static struct index_run *run_of(struct index *index, uint64_t topic_id)
{
    struct index_run *run = map_get(&index->runs, MAP_KEY(topic_id));
    if (!run) {
        run = mem_zalloc(1, sizeof *run);
        run->topic_id = topic_id;
        map_put(&index->runs, MAP_KEY(topic_id), run);
    }
    return run;
}

void segment_index_add(struct index *index, uint64_t segment_start,
                       const struct journal_entry *entry)
{
    struct index_run *run = run_of(index, entry->topic_id);
    uint32_t size = (uint32_t)(JOURNAL_ENTRY_HEADER_BYTES + entry->payload.size);
    uint32_t offset = (uint32_t)(entry->end.opaque - size - segment_start);
    *ARRAY_PUSH(run->items, run->count) = (struct index_item){offset, size, entry->key};
    index->item_count++;
}

struct index_run segment_index_find(const struct index *index, uint64_t topic_id)
{
    const struct index_run *run = map_get(&index->runs, MAP_KEY(topic_id));
    return run ? *run : (struct index_run){.topic_id = topic_id};
}

size_t index_memory_bytes(const struct index *index)
{
    enum { RUN_OVERHEAD_BYTES = 160 };
    return (index->runs.count + 1) * RUN_OVERHEAD_BYTES +
           index->item_count * sizeof(struct index_item);
}

void index_encode(const struct index *index, struct segment_id id, struct buffer *out)
{
    envelope_begin(out, INDEX_MAGIC, INDEX_VERSION);
    store_le64(buffer_extend(out, 8), id.start);
    store_le64(buffer_extend(out, 8), id.end);
    store_le32(buffer_extend(out, 4), id.salt);
    for (size_t i = 0; i < index->runs.count; i++) {
        const struct index_run *run = index->runs.entries[i].value;
        store_le64(buffer_extend(out, 8), run->topic_id);
        store_le32(buffer_extend(out, 4), (uint32_t)run->count);
        uint8_t *at = buffer_extend(out, run->count * ITEM_BYTES);
        for (size_t j = 0; j < run->count; j++, at += ITEM_BYTES) {
            store_le32(at, run->items[j].offset);
            store_le32(at + 4, run->items[j].size);
            key_store(at + 8, &run->items[j].key);
        }
    }
    envelope_finish(out);
}

static void decode_run(struct wire *wire, struct index *index)
{
    struct index_run *run = run_of(index, wire_le64(wire));
    size_t count = wire_le32(wire);
    const uint8_t *at = wire_take(wire, count * ITEM_BYTES);
    if (!at)
        return;
    run->items = mem_resize(run->items, count, sizeof *run->items);
    run->count = count;
    for (size_t i = 0; i < count; i++, at += ITEM_BYTES)
        run->items[i] = (struct index_item){load_le32(at), load_le32(at + 4), key_load(at + 8)};
    index->item_count += count;
}

struct index *index_decode(struct bytes file, struct segment_id id)
{
    struct bytes contents;
    struct error ignored;
    if (!envelope_open(file, INDEX_MAGIC, INDEX_VERSION, &contents, &ignored))
        return NULL;
    struct wire wire = wire_make(contents);
    if (wire_le64(&wire) != id.start || wire_le64(&wire) != id.end || wire_le32(&wire) != id.salt)
        return NULL;
    struct index *index = index_new();
    while (wire.left > 0)
        decode_run(&wire, index);
    if (!wire.failed)
        return index;
    index_free(index);
    return NULL;
}

/* Part of the checkpoint's format, since filters are stored there. */
static size_t filter_bit(struct filter filter, uint64_t topic_id, int32_t partition, unsigned probe)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = (topic_id * odd + (uint32_t)partition) * odd;
    hash = (hash ^ hash >> 32) * odd;
    return (hash >> (48 - 16 * probe) & 0xffff) % (filter.size * 8);
}

static void filter_add(struct filter filter, uint64_t topic_id, int32_t partition)
{
    for (unsigned probe = 0; probe < FILTER_PROBES; probe++) {
        size_t bit = filter_bit(filter, topic_id, partition, probe);
        filter.bits[bit / 8] |= (uint8_t)(1U << bit % 8);
    }
}

/* Halves the filter while it would stay about a quarter full. */
static size_t filter_fold(uint8_t *bits, size_t size)
{
    size_t set = 0;
    for (size_t i = 0; i < size; i++)
        set += (size_t)__builtin_popcount(bits[i]);
    for (; size > 8 && set <= size; size /= 2)
        for (size_t i = 0; i < size / 2; i++)
            bits[i] |= bits[size / 2 + i];
    return size;
}

struct filter filter_build(const struct index *index)
{
    uint8_t bits[FILTER_BYTES_MAX] = {0};
    struct filter filter = {bits, sizeof bits};
    for (size_t i = 0; i < index->runs.count; i++) {
        const struct index_run *run = index->runs.entries[i].value;
        filter_add(filter, run->topic_id, JOURNAL_ANY_PARTITION);
        for (size_t j = 0; j < run->count; j++)
            filter_add(filter, run->topic_id, run->items[j].key.partition);
    }
    size_t size = filter_fold(bits, sizeof bits);
    return (struct filter){(uint8_t *)mem_copy(bits, size), size};
}

bool filter_may_hold(struct filter filter, uint64_t topic_id, int32_t partition)
{
    for (unsigned probe = 0; probe < FILTER_PROBES; probe++) {
        size_t bit = filter_bit(filter, topic_id, partition, probe);
        if (!(filter.bits[bit / 8] >> bit % 8 & 1))
            return false;
    }
    return true;
}
