#include "sql/remote/reading.h"

#include "sql/remote/ahead.h"

static bool fetch_end(struct remote_file *file, struct error *err)
{
    uint8_t last = 0;
    if (file->size < PARQUET_END_BYTES)
        return error_set(err, ERROR_CORRUPT, "\"%s\" is too short for a Parquet file", file->uri);
    if (remote_file_copy(file, file->size - 1, &last, 1, true) == 1)
        return true;
    struct fetch_batch batch = {.fetcher = file->fetcher};
    ahead_add_ends(&batch, file);
    return fetch_batch_run(&batch, err);
}

/* Some writers have put wrong sizes in manifests. */
static bool fetch_true_end(struct remote_file *file, struct error *err)
{
    uint64_t size = 0;
    pthread_mutex_unlock(&file->fetcher->lock);
    bool ok = store_size(file->store, file->uri, &size, err);
    pthread_mutex_lock(&file->fetcher->lock);
    file->size = ok ? size : file->size;
    return ok && fetch_end(file, err);
}

bool reading_open(struct reading *reading, struct remote_file *file, struct error *err)
{
    *reading = (struct reading){file, remote_file_find(file, true), 0};
    pthread_mutex_lock(&file->fetcher->lock);
    if (reading->entry && !file->was_opened)
        file->size = cache_entry_size(reading->entry);
    bool ok = reading->entry || file->was_opened || fetch_end(file, err) ||
              (err->code == ERROR_CORRUPT && fetch_true_end(file, err));
    file->was_opened |= ok;
    reading->size = file->size;
    pthread_mutex_unlock(&file->fetcher->lock);
    return ok;
}

void reading_close(struct reading *reading)
{
    cache_entry_close(reading->entry);
    reading->entry = NULL;
}

static bool read_cached(struct reading *reading, uint64_t offset, void *out, size_t size)
{
    return reading->entry && cache_entry_size(reading->entry) == reading->size &&
           cache_entry_read(reading->entry, offset, out, size);
}

/* The entry may have been made, or evicted and made again, since it was looked for. */
static bool read_cached_anew(struct reading *reading, uint64_t offset, void *out, size_t size)
{
    reading_close(reading);
    reading->entry = remote_file_find(reading->file, false);
    return read_cached(reading, offset, out, size);
}

bool reading_read(struct reading *reading, uint64_t offset, void *out, size_t size,
                  struct error *err)
{
    struct remote_file *file = reading->file;
    size_t done = read_cached(reading, offset, out, size) ? size : 0;
    bool ok = true;
    bool has_missed = false;
    pthread_mutex_lock(&file->fetcher->lock);
    ahead_note_read(file, offset);
    while (ok && done < size) {
        done += remote_file_copy(file, offset + done, (uint8_t *)out + done, size - done, true);
        if (done == size ||
            read_cached_anew(reading, offset + done, (uint8_t *)out + done, size - done))
            break;
        struct fetch_batch batch = {.fetcher = file->fetcher};
        ahead_add_chunks(&batch, file, offset + done, size - done);
        ok = fetch_batch_run(&batch, err);
        has_missed = true;
    }
    pthread_mutex_unlock(&file->fetcher->lock);
    if (!has_missed)
        cache_count_hit(store_cache(file->store), size);
    return ok;
}
