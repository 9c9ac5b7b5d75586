#include "sql/remote/fetcher.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    BATCH_MEMORY_SHARES = 64,
    BATCH_BYTES_MAX = 32 << 20,
    BATCH_RANGES_MAX = 128,
    KEPT_BATCHES = 4,
    GAP_BYTES_MAX = 16 << 10,    /* fetched to save a request */
    REQUEST_BYTES_MAX = 4 << 20, /* a longer range comes faster in several */
};

/* Whole blocks of the cache. */
struct span {
    struct remote_file *file;
    uint64_t offset;
    uint64_t end;
    uint8_t *data; /* NULL while it is on its way */
    struct span *next_in_file;
    struct span *newer;
};

void fetcher_init(struct fetcher *fetcher, size_t memory_bytes, bool is_query)
{
    size_t share = memory_bytes / BATCH_MEMORY_SHARES;
    *fetcher = (struct fetcher){
        .batch_bytes_max = share < BATCH_BYTES_MAX ? share : BATCH_BYTES_MAX, .is_query = is_query};
    pthread_mutex_init(&fetcher->lock, NULL);
    pthread_cond_init(&fetcher->fetched, NULL);
}

static void span_free(struct span *span)
{
    struct span **link = &span->file->spans;
    while (*link != span)
        link = &(*link)->next_in_file;
    *link = span->next_in_file;
    free(span->data);
    free(span);
}

static void keep_at_most(struct fetcher *fetcher, size_t bytes)
{
    while (fetcher->oldest && fetcher->kept_bytes > bytes) {
        struct span *span = fetcher->oldest;
        fetcher->oldest = span->newer;
        fetcher->kept_bytes -= span->end - span->offset;
        span_free(span);
    }
}

static void scan_free(void *freed)
{
    struct remote_scan *scan = freed;
    for (size_t i = 0; i < scan->file_count; i++) {
        struct remote_file *file = scan->files[i];
        free(file->uri);
        free(file->failure);
        free(file->chunks);
        free(file->groups_read);
        free(file);
    }
    free(scan->files);
    map_free(&scan->columns, NULL);
    free(scan);
}

void fetcher_free(struct fetcher *fetcher)
{
    keep_at_most(fetcher, 0);
    map_free(&fetcher->scans, scan_free);
    pthread_cond_destroy(&fetcher->fetched);
    pthread_mutex_destroy(&fetcher->lock);
}

struct remote_file *fetcher_add(struct fetcher *fetcher, struct store *store, const char *uri,
                                uint64_t size, const void *scan_key)
{
    pthread_mutex_lock(&fetcher->lock);
    if (fetcher->is_query && fetcher->reader == CACHE_READER_UNCOUNTED)
        fetcher->reader = cache_new_reader(store_cache(store));
    uintptr_t key = (uintptr_t)scan_key;
    struct remote_scan *scan = map_get(&fetcher->scans, MAP_KEY(key));
    if (!scan) {
        scan = mem_zalloc(1, sizeof *scan);
        map_put(&fetcher->scans, MAP_KEY(key), scan);
    }
    struct remote_file *file = mem_alloc(sizeof *file);
    *file =
        (struct remote_file){fetcher, scan, scan->file_count, store, mem_strdup(uri), .size = size};
    *ARRAY_PUSH(scan->files, scan->file_count) = file;
    pthread_mutex_unlock(&fetcher->lock);
    return file;
}

/* ---- What is at hand ---- */

struct cache_entry *remote_file_find(const struct remote_file *file, bool counts)
{
    return cache_find(store_cache(file->store), store_name(file->uri),
                      counts ? file->fetcher->reader : CACHE_READER_UNCOUNTED);
}

/* Prefers one that has arrived. */
static const struct span *span_at(const struct remote_file *file, uint64_t offset)
{
    const struct span *found = NULL;
    for (const struct span *span = file->spans; span; span = span->next_in_file)
        if (span->offset <= offset && offset < span->end && (!found || span->data))
            found = span;
    return found;
}

size_t remote_file_copy(struct remote_file *file, uint64_t offset, void *out, size_t size,
                        bool waits)
{
    size_t done = 0;
    for (const struct span *span; done < size && (span = span_at(file, offset + done));) {
        if (!span->data && !waits)
            break;
        if (!span->data) {
            pthread_cond_wait(&file->fetcher->fetched, &file->fetcher->lock);
            continue;
        }
        uint64_t at = offset + done;
        size_t step = span->end - at < size - done ? span->end - at : size - done;
        memcpy((uint8_t *)out + done, span->data + (at - span->offset), step);
        done += step;
    }
    return done;
}

bool remote_file_has(const struct remote_file *file, uint64_t offset, uint64_t end)
{
    for (const struct span *span; offset < end && (span = span_at(file, offset));)
        offset = span->end;
    return offset >= end;
}

/* ---- Fetching ---- */

static struct span *find_nearby(const struct fetch_batch *batch, const struct remote_file *file,
                                uint64_t offset, uint64_t end)
{
    for (size_t i = batch->count; i-- > 0;) {
        struct span *span = batch->spans[i];
        if (span->file == file && offset <= span->end + GAP_BYTES_MAX &&
            span->offset <= end + GAP_BYTES_MAX)
            return span;
    }
    return NULL;
}

bool fetch_batch_add(struct fetch_batch *batch, struct remote_file *file, uint64_t offset,
                     uint64_t end)
{
    if (file->size - offset < PARQUET_END_BYTES) /* so that `offer` can tell */
        offset = file->size - PARQUET_END_BYTES;
    offset -= offset % CACHE_BLOCK_BYTES;
    end += -end % CACHE_BLOCK_BYTES;
    end = end < file->size ? end : file->size;
    if (batch->count == BATCH_RANGES_MAX ||
        (batch->count > 0 && batch->bytes + (end - offset) > batch->fetcher->batch_bytes_max))
        return false;
    struct span *span = find_nearby(batch, file, offset, end);
    if (!span) {
        span = mem_alloc(sizeof *span);
        *span = (struct span){file, offset, offset, .next_in_file = file->spans};
        file->spans = *ARRAY_PUSH(batch->spans, batch->count) = span;
    }
    batch->bytes -= span->end - span->offset;
    span->offset = offset < span->offset ? offset : span->offset;
    span->end = end > span->end ? end : span->end;
    batch->bytes += span->end - span->offset;
    return true;
}

static bool request(struct span *const *spans, uint8_t *const *data, size_t count,
                    struct error *err)
{
    struct store *store = spans[0]->file->store;
    struct store_range *ranges = NULL;
    size_t range_count = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct span *span = spans[i];
        for (uint64_t at = span->offset; at < span->end; at += REQUEST_BYTES_MAX) {
            size_t size = span->end - at < REQUEST_BYTES_MAX ? span->end - at : REQUEST_BYTES_MAX;
            *ARRAY_PUSH(ranges, range_count) =
                (struct store_range){span->file->uri, at, size, data[i] + (at - span->offset)};
            bytes += size;
        }
    }
    bool ok = store_read(store, ranges, range_count, err);
    cache_count_miss(store_cache(store), ok ? bytes : 0);
    free(ranges);
    return ok;
}

/* A file's end is what is fetched of it first. So the cache never has one under a wrong size. */
static bool offer(const struct span *span, uint64_t file_size, const uint8_t *data)
{
    const struct remote_file *file = span->file;
    struct cache_part part = {store_name(file->uri), file_size, span->offset,
                              bytes_make(data, span->end - span->offset)};
    if (span->end == file_size && parquet_footer_size(part.data) == 0)
        return false;
    cache_fill(store_cache(file->store), &part, file->fetcher->reader);
    return true;
}

static void keep(struct fetcher *fetcher, struct span *span, uint8_t *data)
{
    span->data = data;
    *(fetcher->oldest ? &fetcher->newest->newer : &fetcher->oldest) = span;
    fetcher->newest = span;
    fetcher->kept_bytes += span->end - span->offset;
}

bool fetch_batch_run(struct fetch_batch *batch, struct error *err)
{
    struct fetcher *fetcher = batch->fetcher;
    uint8_t *data[BATCH_RANGES_MAX] = {0};
    uint64_t sizes[BATCH_RANGES_MAX] = {0};
    bool is_good[BATCH_RANGES_MAX] = {0};
    size_t count = batch->count;
    for (size_t i = 0; i < count; i++) {
        data[i] = mem_alloc(batch->spans[i]->end - batch->spans[i]->offset);
        sizes[i] = batch->spans[i]->file->size;
    }

    pthread_mutex_unlock(&fetcher->lock);
    bool ok = request(batch->spans, data, count, err);
    if (!ok && count > 1 && (err->code == ERROR_NOT_FOUND || err->code == ERROR_CORRUPT)) {
        count = 1; /* The fault may lie with a file that is never needed. */
        ok = request(batch->spans, data, count, err);
    }
    for (size_t i = 0; ok && i < count; i++)
        is_good[i] = offer(batch->spans[i], sizes[i], data[i]);
    if (ok && !is_good[0])
        ok = error_set(err, ERROR_CORRUPT, "\"%s\" does not end as a Parquet file does",
                       batch->spans[0]->file->uri);
    pthread_mutex_lock(&fetcher->lock);

    keep_at_most(fetcher, (KEPT_BATCHES - 1) * fetcher->batch_bytes_max);
    for (size_t i = 0; i < batch->count; i++) {
        if (is_good[i]) {
            keep(fetcher, batch->spans[i], data[i]);
        } else {
            span_free(batch->spans[i]);
            free(data[i]);
        }
    }
    pthread_cond_broadcast(&fetcher->fetched);
    free(batch->spans);
    return ok;
}
