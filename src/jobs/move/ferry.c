#include "jobs/move/ferry.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "journal/offload.h"

enum {
    BATCH_FILES = 128,
    BATCH_BYTES = 256 << 20, /* and one file more */
    RANGE_BYTES = 8 << 20,
    RANGES_AT_ONCE = 4,
};

const char *const ferry_areas[] = {"tables", "views", "differences", "live", OFFLOAD_AREA, NULL};

static void note_present(void *context, const struct store_entry *entry)
{
    uint64_t *size = mem_alloc(sizeof *size);
    *size = entry->size;
    free(map_put(context, bytes_of(store_name(entry->uri)), size));
}

bool ferry_survey(struct ferry *ferry, struct error *err)
{
    bool ok = true;
    for (const char *const *area = ferry_areas; ok && *area; area++) {
        char *uri = mem_printf("%s/%s", store_root(ferry->to), *area);
        ok = store_walk(ferry->to, uri, note_present, &ferry->present, err);
        free(uri);
    }
    return ok;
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

static bool fetch(struct store *store, const char *uri, uint64_t size, struct upload *upload,
                  struct error *err)
{
    size_t room = MIN(size, (size_t)RANGES_AT_ONCE * RANGE_BYTES);
    uint8_t *memory = mem_alloc(room + 1);
    bool ok = true;
    for (uint64_t done = 0; ok && done < size; done += room) {
        struct store_range ranges[RANGES_AT_ONCE];
        size_t count = 0;
        size_t wanted = MIN(room, size - done);
        for (size_t at = 0; at < wanted; at += RANGE_BYTES)
            ranges[count++] =
                (struct store_range){uri, done + at, MIN(wanted - at, RANGE_BYTES), memory + at};
        ok = store_read(store, ranges, count, err) &&
             upload_append(upload, bytes_make(memory, wanted), err);
    }
    free(memory);
    return ok;
}

bool ferry_copy(struct ferry *ferry, const char *from, const char *to, struct error *err)
{
    uint64_t size = 0;
    TRY(store_size(ferry->from, from, &size, err));
    const uint64_t *present = map_get(&ferry->present, bytes_of(store_name(to)));
    if (present && *present == size) {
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
