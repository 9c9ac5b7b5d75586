#include "jobs/sorter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "table/spill.h"

enum {
    /* Up to a block of each spilled pool stays behind in every round of the merge. */
    BLOCKS_IN_POOL = 512,
    /* Rows are put in order fastest within the processor's cache. So the first pools are spilled
     * early, and later ones once they are a share of all before them, which keeps them few. */
    FIRST_POOL_BYTES = 8 << 20,
    POOL_GROWTH_SHARES = 32,
    INSERTION_COUNT_MAX = 24,
    WORD_BYTES = sizeof(uint64_t),
    RADIX = 256,
};

struct pool {
    struct rows rows;
    struct rows keys; /* of one binary column */
};

struct block {
    struct bytes first_key;
    struct spilled rows;
    struct spilled keys;
};

struct sorter {
    struct store *store;
    struct workbench *bench;
    size_t pool_bytes;
    size_t spilled_bytes;
    struct schema *key_schema;
    struct pool pool;
    struct pool spare;
    uint32_t *picks;      /* the pool's rows, in order */
    size_t yielded_count; /* of those */

    struct spill spill;
    struct block *blocks;
    size_t block_count;
    size_t loaded_count;
    bool is_merging;
    struct arena arena;
};

/* ---- Sorting in memory ---- */

struct entry {
    uint64_t word; /* of the key, at the depth being sorted */
    uint32_t row;
};

static uint64_t key_word(struct bytes key, size_t depth)
{
    if (LIKELY(depth + WORD_BYTES <= key.size))
        return load_be64(key.data + depth);
    uint8_t padded[WORD_BYTES] = {0};
    if (depth < key.size)
        memcpy(padded, key.data + depth, key.size - depth);
    return load_be64(padded);
}

static void sort_few(const struct column *keys, struct entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct entry moved = entries[i];
        struct bytes key = sorter_key(keys, moved.row);
        size_t at = i;
        for (; at > 0 && bytes_compare(sorter_key(keys, entries[at - 1].row), key) > 0; at--)
            entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

/* A radix sort on the bytes in which the words differ. */
static void sort_words(struct entry *entries, struct entry *scratch, size_t count)
{
    uint64_t differing = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing |= entries[i].word ^ entries[0].word;
        is_sorted &= entries[i - 1].word <= entries[i].word;
    }
    struct entry *from = entries;
    struct entry *to = scratch;
    for (unsigned shift = 0; !is_sorted && shift < 64; shift += 8) {
        if ((differing >> shift) % RADIX == 0)
            continue;
        uint32_t starts[RADIX + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(from[i].word >> shift) % RADIX + 1]++;
        for (size_t i = 1; i < RADIX; i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[(from[i].word >> shift) % RADIX]++] = from[i];
        struct entry *filled = to;
        to = from;
        from = filled;
    }
    if (from != entries)
        memcpy(entries, from, count * sizeof *entries);
}

/* The keys agree in their first `depth` bytes. */
static void sort_entries(const struct column *keys, struct entry *entries, struct entry *scratch,
                         size_t count, size_t depth)
{
    if (count <= INSERTION_COUNT_MAX) {
        sort_few(keys, entries, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        entries[i].word = key_word(sorter_key(keys, entries[i].row), depth);
    sort_words(entries, scratch, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].word == entries[first].word)
            end++;
        if (end - first > 1)
            sort_entries(keys, entries + first, scratch, end - first, depth + WORD_BYTES);
    }
}

static struct column *keys_of(const struct pool *pool)
{
    return &pool->keys.root.children[0];
}

static void sort_pool(struct sorter *sorter)
{
    uint32_t count = sorter->pool.rows.count;
    struct entry *entries = mem_resize(NULL, 2 * (size_t)count + 1, sizeof *entries);
    for (uint32_t row = 0; row < count; row++)
        entries[row].row = row;
    sort_entries(keys_of(&sorter->pool), entries, entries + count, count, 0);
    sorter->picks = mem_resize(sorter->picks, (size_t)count + 1, sizeof *sorter->picks);
    for (uint32_t i = 0; i < count; i++)
        sorter->picks[i] = entries[i].row;
    free(entries);
}

/* ---- Pools ---- */

static size_t pool_size(const struct pool *pool)
{
    return rows_size(&pool->rows) + rows_size(&pool->keys) +
           2 * sizeof(struct entry) * pool->rows.count;
}

static void pool_clear(struct pool *pool)
{
    rows_truncate(&pool->rows, 0);
    rows_truncate(&pool->keys, 0);
}

static void pool_replace(struct pool *pool, const struct pool *source, const uint32_t *picks,
                         size_t count)
{
    pool_clear(pool);
    rows_gather(&pool->rows, &source->rows, picks, count);
    rows_gather(&pool->keys, &source->keys, picks, count);
}

static uint32_t *pick_all(uint32_t count)
{
    uint32_t *picks = mem_resize(NULL, (size_t)count + 1, sizeof *picks);
    for (uint32_t row = 0; row < count; row++)
        picks[row] = row;
    return picks;
}

struct sorter *sorter_new(const struct schema *schema, struct store *store, struct workbench *bench,
                          size_t pool_bytes)
{
    struct sorter *sorter = mem_alloc(sizeof *sorter);
    *sorter = (struct sorter){.store = store, .bench = bench, .pool_bytes = pool_bytes};
    struct schema *keys = sorter->key_schema = schema_new();
    schema_add(keys, &keys->root, 0, bytes_of("key"), (struct type){.id = TYPE_BINARY});
    rows_init(&sorter->pool.rows, schema);
    rows_init(&sorter->pool.keys, keys);
    rows_init(&sorter->spare.rows, schema);
    rows_init(&sorter->spare.keys, keys);
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    rows_free(&sorter->pool.rows);
    rows_free(&sorter->pool.keys);
    rows_free(&sorter->spare.rows);
    rows_free(&sorter->spare.keys);
    schema_free(sorter->key_schema);
    spill_free(&sorter->spill);
    arena_free(&sorter->arena);
    free(sorter->picks);
    free(sorter->blocks);
    free(sorter);
}

/* ---- Spilling ---- */

static bool spill_block(struct sorter *sorter, const uint32_t *picks, size_t count,
                        struct error *err)
{
    struct pool *spare = &sorter->spare;
    pool_replace(spare, &sorter->pool, picks, count);
    struct bytes key = sorter_key(keys_of(spare), 0);
    struct block *block = ARRAY_PUSH(sorter->blocks, sorter->block_count);
    block->first_key = bytes_make(arena_copy(&sorter->arena, key.data, key.size), key.size);
    return spill_add(&sorter->spill, sorter->store, sorter->bench, &spare->rows, &block->rows,
                     err) &&
           spill_add(&sorter->spill, sorter->store, sorter->bench, &spare->keys, &block->keys, err);
}

/* A large row makes a block of its own, and so never stays behind. */
static bool spill_pool(struct sorter *sorter, struct error *err)
{
    uint32_t count = sorter->pool.rows.count;
    uint32_t *sizes = mem_resize(NULL, (size_t)count + 1, sizeof *sizes);
    rows_measure(&sorter->pool.rows, sizes);
    sort_pool(sorter);
    const uint32_t *picks = sorter->picks;
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < count; first = end) {
        for (size_t bytes = 0; end < count; end++) {
            bytes += sizes[picks[end]] + sorter_key(keys_of(&sorter->pool), picks[end]).size;
            if (end > first && bytes > sorter->pool_bytes / BLOCKS_IN_POOL)
                break;
        }
        ok = spill_block(sorter, picks + first, end - first, err);
    }
    free(sizes);
    pool_clear(&sorter->pool);
    return ok;
}

bool sorter_add(struct sorter *sorter, const struct rows *rows, sorter_make_key *make_key,
                void *context, struct error *err)
{
    struct pool *pool = &sorter->pool;
    uint32_t *picks = pick_all(rows->count);
    rows_gather(&pool->rows, rows, picks, rows->count);
    free(picks);
    struct column *keys = keys_of(pool);
    for (uint32_t row = 0; row < rows->count; row++) {
        column_open(keys, pool->keys.count);
        make_key(context, row, &keys->data);
        keys->offsets[++pool->keys.count] = (uint32_t)keys->data.size;
    }
    size_t full_bytes = MAX(FIRST_POOL_BYTES, sorter->spilled_bytes / POOL_GROWTH_SHARES);
    if (pool_size(pool) < MIN(full_bytes, sorter->pool_bytes))
        return true;
    sorter->spilled_bytes += pool_size(pool);
    return spill_pool(sorter, err);
}

/* ---- Merging ---- */

static int compare_blocks(const void *a, const void *b)
{
    return bytes_compare(((const struct block *)a)->first_key,
                         ((const struct block *)b)->first_key);
}

static bool begin_merge(struct sorter *sorter, struct error *err)
{
    sorter->is_merging = true;
    if (sorter->block_count == 0)
        return true;
    TRY(spill_pool(sorter, err) && spill_flush(&sorter->spill, err));
    qsort(sorter->blocks, sorter->block_count, sizeof *sorter->blocks, compare_blocks);
    return true;
}

static void drop_yielded(struct sorter *sorter)
{
    uint32_t left = sorter->pool.rows.count - (uint32_t)sorter->yielded_count;
    pool_replace(&sorter->spare, &sorter->pool, sorter->picks + sorter->yielded_count, left);
    struct pool drained = sorter->pool;
    sorter->pool = sorter->spare;
    sorter->spare = drained;
    sorter->yielded_count = 0;
}

/* Small rounds stay in the processor's cache, but must outweigh what stayed behind. */
static bool load_blocks(struct sorter *sorter, struct error *err)
{
    struct pool *pool = &sorter->pool;
    size_t behind = pool_size(pool);
    size_t goal = behind + MAX(sorter->pool_bytes / 32, MIN(4 * behind, sorter->pool_bytes / 2));
    while (sorter->loaded_count < sorter->block_count && pool_size(pool) <= goal) {
        const struct block *block = &sorter->blocks[sorter->loaded_count++];
        TRY(spill_read(&sorter->spill, sorter->bench, block->rows, &pool->rows, err));
        TRY(spill_read(&sorter->spill, sorter->bench, block->keys, &pool->keys, err));
    }
    return true;
}

/* The first row of the last block loaded is always among them. */
static size_t count_final(const struct sorter *sorter)
{
    size_t count = sorter->pool.rows.count;
    while (sorter->loaded_count < sorter->block_count &&
           bytes_compare(sorter_key(keys_of(&sorter->pool), sorter->picks[count - 1]),
                         sorter->blocks[sorter->loaded_count].first_key) > 0)
        count--;
    return count;
}

bool sorter_next(struct sorter *sorter, struct sorted *out, struct error *err)
{
    if (sorter->is_merging)
        drop_yielded(sorter);
    else
        TRY(begin_merge(sorter, err));
    TRY(load_blocks(sorter, err));
    sort_pool(sorter);
    sorter->yielded_count = count_final(sorter);
    *out = (struct sorted){&sorter->pool.rows, keys_of(&sorter->pool), sorter->picks,
                           sorter->yielded_count};
    return true;
}
