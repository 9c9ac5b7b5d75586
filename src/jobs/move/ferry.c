#include "jobs/move/ferry.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum {
    BATCH_FILES = 128,
    BATCH_BYTES = 256 << 20, /* and one file more */
    RANGE_BYTES = 8 << 20,
    PIECE_BYTES = 4 * RANGE_BYTES,
};

static void note_present(void *context, const struct store_entry *entry)
{
    uint64_t *size = mem_alloc(sizeof *size);
    *size = entry->size;
    free(map_put(context, bytes_of(store_name(entry->uri)), size));
}

bool ferry_survey(struct ferry *ferry, struct error *err)
{
    bool ok = true;
    for (const char *const *area = store_areas; ok && *area; area++) {
        char *uri = mem_printf("%s/%s", store_root(ferry->to), *area);
        ok = store_walk(ferry->to, uri, note_present, &ferry->present, err);
        free(uri);
    }
    return ok;
}

static bool probe(struct store *written, struct store *read, const char *area, struct error *err)
{
    uint8_t token[UUID_BYTES];
    io_uuid(store_io(written), token);
    char *there = mem_printf("%s/%s/probe", store_root(written), area);
    char *here = mem_printf("%s/%s/probe", store_root(read), area);
    struct buffer found = {0};
    bool ok = store_put(written, there, bytes_make(token, sizeof token), STORE_VOLATILE, err) &&
              (store_get(read, here, sizeof token, &found, err) || err->code == ERROR_NOT_FOUND) &&
              store_delete(written, there, err);
    if (ok && bytes_equal(buffer_bytes(&found), bytes_make(token, sizeof token)))
        ok = error_set(err, ERROR_CONFLICT, "\"%s/%s\" is another name for \"%s/%s\"",
                       store_root(read), area, store_root(written), area);
    buffer_free(&found);
    free(here);
    free(there);
    return ok;
}

/* Two places on S3 have no links, so one of their folders stands for all. */
bool ferry_check_distinct(struct store *written, struct store *read, struct error *err)
{
    bool has_links = !store_is_remote(store_root(written)) && !store_is_remote(store_root(read));
    for (const char *const *area = store_areas; *area && (has_links || area == store_areas); area++)
        TRY(probe(written, read, *area, err));
    return true;
}

static void drop_waiting(struct ferry *ferry)
{
    for (size_t i = 0; i < ferry->waiting_count; i++) {
        upload_free(ferry->uploads[i]);
        free(ferry->uris[i]);
    }
    ferry->waiting_count = 0;
    ferry->waiting_bytes = 0;
}

bool ferry_flush(struct ferry *ferry, struct error *err)
{
    bool ok = ferry->waiting_count == 0 ||
              store_publish(ferry->to, ferry->uploads, (const char *const *)ferry->uris,
                            ferry->waiting_count, STORE_DURABLE, err);
    drop_waiting(ferry);
    if (ok && ferry->progress)
        ferry->progress(&ferry->counts);
    /* Callers take ERROR_NOT_FOUND for a file that the table has lost. */
    if (!ok && err->code == ERROR_NOT_FOUND)
        err->code = ERROR_IO;
    return ok;
}

/* Takes over the upload, which is whole if `ok`. */
static bool send(struct ferry *ferry, struct upload *upload, const char *uri, bool ok,
                 struct error *err)
{
    if (!ok) {
        upload_free(upload);
        return false;
    }
    if (!ferry->uploads) {
        ferry->uploads = mem_zalloc(BATCH_FILES, sizeof(struct upload *));
        ferry->uris = mem_zalloc(BATCH_FILES, sizeof *ferry->uris);
    }
    ferry->uploads[ferry->waiting_count] = upload;
    ferry->uris[ferry->waiting_count++] = mem_strdup(uri);
    ferry->waiting_bytes += upload_size(upload);
    return (ferry->waiting_count < BATCH_FILES && ferry->waiting_bytes < BATCH_BYTES) ||
           ferry_flush(ferry, err);
}

/* Fills `out`, of at most PIECE_BYTES. */
static bool read_piece(struct store *store, const char *uri, uint64_t offset, size_t size,
                       uint8_t *out, struct error *err)
{
    struct store_range ranges[PIECE_BYTES / RANGE_BYTES];
    size_t count = 0;
    for (size_t at = 0; at < size; at += RANGE_BYTES)
        ranges[count++] =
            (struct store_range){uri, offset + at, MIN(size - at, RANGE_BYTES), out + at};
    return store_read(store, ranges, count, err);
}

static bool fetch(struct store *store, const char *uri, uint64_t size, struct upload *upload,
                  struct error *err)
{
    uint8_t *memory = mem_alloc(MIN(size, PIECE_BYTES) + 1);
    bool ok = true;
    for (uint64_t done = 0; ok && done < size; done += PIECE_BYTES) {
        size_t wanted = MIN(size - done, PIECE_BYTES);
        ok = read_piece(store, uri, done, wanted, memory, err) &&
             upload_append(upload, bytes_make(memory, wanted), err);
    }
    free(memory);
    return ok;
}

/* Clears `*is_same` if the two differ. */
static bool compare(struct ferry *ferry, const char *from, const char *to, uint64_t size,
                    bool *is_same, struct error *err)
{
    size_t room = MIN(size, PIECE_BYTES);
    uint8_t *memory = mem_alloc(2 * room + 1);
    struct error ignored; /* A copy that cannot be read is made again. */
    bool ok = true;
    for (uint64_t done = 0; ok && *is_same && done < size; done += room) {
        size_t wanted = MIN(size - done, room);
        ok = read_piece(ferry->from, from, done, wanted, memory, err);
        *is_same = ok && read_piece(ferry->to, to, done, wanted, memory + room, &ignored) &&
                   memcmp(memory, memory + room, wanted) == 0;
    }
    free(memory);
    return ok;
}

bool ferry_copy(struct ferry *ferry, const char *from, const char *to, struct error *err)
{
    const uint64_t *present = map_get(&ferry->present, bytes_of(store_name(to)));
    uint64_t size = present ? *present : 0;
    if (!present || ferry->from != ferry->to)
        TRY(store_size(ferry->from, from, &size, err));
    bool is_there = present && *present == size;
    TRY(ferry->is_dry_run || !is_there || compare(ferry, from, to, size, &is_there, err));
    if (is_there) {
        ferry->counts.present++;
        return true;
    }
    ferry->counts.copied++;
    ferry->counts.bytes += (int64_t)size;
    if (ferry->is_dry_run)
        return true;
    struct upload *upload = upload_new(ferry->to);
    return send(ferry, upload, to, fetch(ferry->from, from, size, upload, err), err);
}

bool ferry_put(struct ferry *ferry, const char *to, struct bytes data, struct error *err)
{
    ferry->counts.rewritten++;
    ferry->counts.bytes += (int64_t)data.size;
    if (ferry->is_dry_run)
        return true;
    struct upload *upload = upload_new(ferry->to);
    return send(ferry, upload, to, upload_append(upload, data, err), err);
}

void ferry_free(struct ferry *ferry)
{
    drop_waiting(ferry);
    free(ferry->uploads);
    free(ferry->uris);
    map_free(&ferry->present, free);
}
