/* The node's files as they are stored, for `tarn backup` and `tarn verify`. The node holds nothing
 * for them between requests. Integers are little-endian.
 *
 *   POST stored/cut    the metastore as a SQLite file, then the journal's end at that moment (8)
 *   GET stored/bytes   the file's size and the time of its last change in ms (8 each), then bytes
 */
#include "base/wire.h"
#include "catalog/catalog.h"
#include "http/handlers.h"
#include "journal/journal.h"
#include "metastore/image.h"
#include "storage/source.h"
#include "storage/store.h"
#include "stream/salvage.h"

#define BYTES_TYPE "application/octet-stream"

enum { STAT_BYTES = 16, NAMES_MAX = 200000 };

struct reading {
    struct call call;
    struct http_request *request;
    bool (*work)(struct reading *reading, struct error *err);
    struct direct_source direct;
    const char *name;
    int64_t offset, size;
    struct buffer bytes; /* the answer, unless the next is */
    json_t *json;
    struct error error;
    bool ok;
};

static void work(struct call *call)
{
    struct reading *reading = CONTAINER_OF(call, struct reading, call);
    reading->ok = reading->work(reading, &reading->error);
}

static void answer(struct call *call)
{
    struct reading *reading = CONTAINER_OF(call, struct reading, call);
    if (!reading->ok) {
        buffer_free(&reading->bytes);
        json_decref(reading->json);
        http_fail(reading->request, &reading->error);
    } else if (reading->json) {
        http_reply_json(reading->request, 200, reading->json);
    } else {
        http_reply(reading->request, 200, BYTES_TYPE, &reading->bytes);
    }
}

static void start(struct http_request *request, struct reading given)
{
    const struct http_services *services = request->services;
    struct reading *reading = arena_alloc(&request->arena, 1, sizeof *reading);
    *reading = given;
    reading->request = request;
    reading->direct = direct_source_make(services->runtime->io, store_s3(services->store));
    runtime_call_on(services->runtime, services->runtime->cold, &reading->call, work, answer);
}

static bool is_in(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/');
}

/* The rest of the data folder has secrets, and the conditions of erasures. */
static bool admit(struct http_request *request, const char *name, struct error *err)
{
    static const char *const parts[] = {"journal", "index", "formats.json"};
    const struct http_services *services = request->services;
    struct arena *arena = &request->arena;
    if (!name || !*name)
        return error_set(err, ERROR_INVALID, "the request needs a \"name\"");
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
        const char *part = arena_printf(arena, "%s/%s", services->data_folder, parts[i]);
        if (is_in(name, part) && !strstr(name + strlen(part), ".."))
            return true;
    }
    return store_check(services->store, *name == '/' ? name : arena_printf(arena, "s3://%s", name),
                       err);
}

static void start_named(struct http_request *request, int64_t size_max,
                        bool (*run)(struct reading *reading, struct error *err))
{
    struct reading reading = {.work = run, .name = http_query(request, "name")};
    struct error err;
    if (admit(request, reading.name, &err) &&
        http_query_integer(request, "offset", 0, INT64_MAX, &reading.offset, &err) &&
        http_query_integer(request, "size", 0, size_max, &reading.size, &err))
        start(request, reading);
    else
        http_fail(request, &err);
}

void api_describe_stored(struct http_request *request)
{
    const struct http_services *services = request->services;
    http_reply_json(request, 200,
                    json_pack("{s:s, s:s?, s:s, s:s?}", "cluster_id",
                              catalog_cluster_id(services->catalog), "data_folder",
                              services->data_folder, "storage", store_root(services->store),
                              "roots", services->storage_roots));
}

/* While the metastore stands still, no record can come that needs a later state of it. */
static bool take_cut(struct reading *reading, struct error *err)
{
    const struct http_services *services = reading->request->services;
    struct facts facts = catalog_facts(services->catalog);
    pthread_mutex_lock(facts.lock);
    bool ok = metastore_take_image(facts.metastore, &reading->bytes, err);
    store_le64(buffer_extend(&reading->bytes, 8), stream_durable_end(services->stream).opaque);
    pthread_mutex_unlock(facts.lock);
    return ok;
}

void api_cut_stored(struct http_request *request)
{
    start(request, (struct reading){.work = take_cut});
}

static bool read_bytes(struct reading *reading, struct error *err)
{
    struct source *source = &reading->direct.source;
    struct s3_stat stat;
    buffer_extend(&reading->bytes, STAT_BYTES);
    TRY(source->read(source, reading->name, (uint64_t)reading->offset, (size_t)reading->size,
                     &reading->bytes, &stat, err));
    store_le64(reading->bytes.data, stat.size);
    store_le64(reading->bytes.data + 8, (uint64_t)stat.changed_ms);
    return true;
}

void api_read_stored(struct http_request *request)
{
    start_named(request, SOURCE_PIECE_BYTES, read_bytes);
}

static bool sum_bytes(struct reading *reading, struct error *err)
{
    uint32_t crc = 0;
    TRY(source_checksum(&reading->direct.source, reading->name, (uint64_t)reading->size, &crc,
                        err));
    reading->json = json_pack("{s:I}", "crc32c", (json_int_t)crc);
    return true;
}

void api_checksum_stored(struct http_request *request)
{
    start_named(request, (int64_t)JOURNAL_SEGMENT_BYTES_MAX + JOURNAL_APPEND_BYTES_MAX, sum_bytes);
}

static void note_name(void *names, const char *rest)
{
    if (json_array_size(names) <= NAMES_MAX)
        json_array_append_new(names, json_string(rest));
}

static bool list_names(struct reading *reading, struct error *err)
{
    struct source *source = &reading->direct.source;
    json_t *names = json_array();
    reading->json = json_pack("{s:o}", "names", names);
    TRY(source->list(source, reading->name, note_name, names, err));
    return json_array_size(names) <= NAMES_MAX ||
           error_set(err, ERROR_LIMIT, "\"%s\" has more than %d files", reading->name, NAMES_MAX);
}

void api_list_stored(struct http_request *request)
{
    start_named(request, 0, list_names);
}
