/* The catalog's loadTable: the metadata file's text, spliced into the answer as it is. */
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/log.h"
#include "http/handlers.h"
#include "http/rest.h"
#include "iceberg/metadata.h"

struct load {
    struct call call;
    struct http_request *request;
    const struct topic *topic;
    enum warehouse warehouse;
    bool wants_only_refs;
    const char *etag;
    bool is_known; /* to the client */
    struct buffer answer;
    size_t metadata_at; /* in `answer`, where it runs to the end */
    struct error error;
};

static bool is_referenced(json_t *refs, const json_t *snapshot)
{
    const char *name;
    json_t *ref;
    json_object_foreach(refs, name, ref)
        if (json_equal(json_object_get(ref, "snapshot-id"),
                       json_object_get(snapshot, "snapshot-id")))
            return true;
    return false;
}

static bool keep_only_refs(struct load *load, struct error *err)
{
    struct buffer *answer = &load->answer;
    json_t *metadata = json_loadb((const char *)answer->data + load->metadata_at,
                                  answer->size - load->metadata_at, JSON_ALLOW_NUL, NULL);
    if (!metadata)
        return error_set(err, ERROR_CORRUPT, "the metadata of \"%s\" is not JSON",
                         load->topic->name);
    json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = json_array_size(snapshots); i-- > 0;)
        if (!is_referenced(json_object_get(metadata, "refs"), json_array_get(snapshots, i)))
            json_array_remove(snapshots, i);
    char *text = json_dumps(metadata, JSON_COMPACT);
    answer->size = load->metadata_at;
    buffer_text(answer, text);
    free(text);
    json_decref(metadata);
    return true;
}

static void load_work(struct call *call)
{
    struct load *load = CONTAINER_OF(call, struct load, call);
    struct store *store = load->request->services->store;
    if (load->is_known) { /* The client's executors may yet open the file. */
        store_size(store, load->topic->metadata_location, &(uint64_t){0}, &load->error);
        return;
    }
    if (load->warehouse == WAREHOUSE_LAKE &&
        !store_get(store, load->topic->metadata_location, METADATA_BYTES_MAX, &load->answer,
                   &load->error))
        return;
    if (load->wants_only_refs)
        keep_only_refs(load, &load->error);
}

static void fail_missing_file(struct load *load)
{
    struct http_request *request = load->request;
    const char *file = load->topic->metadata_location;
    const struct topic *now = catalog_find_id(request->services->catalog, load->topic->id);
    if (!now) {
        rest_fail_missing(
            request, REST_TABLE,
            (struct identifier){load->topic->namespace_name, load->topic->table_name});
    } else if (strcmp(now->metadata_location, file) != 0) {
        error_format(&load->error, ERROR_UNAVAILABLE, "the table changed while it was being read");
        http_fail(request, &load->error);
    } else { /* Damage, which Iceberg's clients tell from "no such table" by its type and words. */
        error_format(&load->error, ERROR_NOT_FOUND, "Failed to open input stream for file: %s",
                     file);
        error_format_hint(&load->error, "The table exists. Restore that file from a backup.");
        log_error(&load->error, "table \"%s\" has lost its metadata", now->name);
        rest_fail(request, REST_FILE, &load->error);
    }
    topic_release(now);
}

static void reply(struct load *load)
{
    http_add_header(load->request, "ETag", load->etag);
    if (load->is_known) {
        http_reply_empty(load->request, 304);
        return;
    }
    buffer_byte(&load->answer, '}');
    http_reply(load->request, 200, HTTP_JSON, &load->answer);
}

static void load_done(struct call *call)
{
    struct load *load = CONTAINER_OF(call, struct load, call);
    struct http_request *request = load->request;
    if (load->error.code == ERROR_NONE) {
        reply(load);
        return;
    }
    buffer_free(&load->answer);
    if (load->error.code == ERROR_NOT_FOUND)
        fail_missing_file(load);
    else
        http_fail(request, &load->error);
}

/* Starts the answer, up to the metadata, unless the client has it. */
static void load_begin(struct load *load, const char *location)
{
    struct http_request *request = load->request;
    const struct topic *topic = load->topic;
    const char *access =
        rest_access(request, (struct identifier){topic->namespace_name, topic->table_name},
                    topic->location, false);
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(location, strlen(location), XXH3_64bits(access, strlen(access)));
    load->etag = arena_printf(&request->arena, "\"%016" PRIx64 "%016" PRIx64 "-%s\"", hash.high64,
                              hash.low64, load->wants_only_refs ? "refs" : "all");
    const char *known = http_header(request, "If-None-Match");
    load->is_known = known && (strstr(known, load->etag) || strcmp(known, "*") == 0);
    if (load->is_known)
        return;
    buffer_text(&load->answer, "{\"metadata-location\":");
    buffer_json_string(&load->answer, bytes_of(location));
    buffer_printf(&load->answer, ",%s,\"metadata\":", access);
    load->metadata_at = load->answer.size;
}

static void on_live(struct http_request *request, struct table_request *result)
{
    struct load *load = request->state;
    if (table_read_failed(request, result))
        return;
    load_begin(load, result->metadata_location);
    if (!load->is_known)
        buffer_append(&load->answer, result->metadata.data, result->metadata.size);
    if (load->wants_only_refs && !load->is_known)
        runtime_call(request->services->runtime, &load->call, load_work, load_done);
    else
        reply(load);
}

static void on_first_stored(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        rest_load_table(request);
}

void rest_load_table(struct http_request *request)
{
    struct load *load = arena_alloc(&request->arena, 1, sizeof *load);
    request->state = load;
    load->request = request;
    load->topic = rest_find_table(request, &load->warehouse);
    if (!load->topic)
        return;
    const char *snapshots = http_query(request, "snapshots");
    load->wants_only_refs = snapshots && strcmp(snapshots, "refs") == 0;
    if (snapshots && !load->wants_only_refs && strcmp(snapshots, "all") != 0) {
        error_set(&load->error, ERROR_INVALID, "snapshots is \"%s\", not all or refs", snapshots);
        http_fail(request, &load->error);
    } else if (load->warehouse == WAREHOUSE_LIVE) {
        if (request_refuses_loading(request, load->topic))
            return;
        struct table_request *call = table_call_new(request, load->topic->id, NULL, on_live);
        if (call)
            tables_live(request->services->tables, load->topic->id, call);
    } else if (!*load->topic->metadata_location) {
        struct table_request *call =
            table_call_new(request, load->topic->id, NULL, on_first_stored);
        if (call)
            tables_catch_up(request->services->tables, load->topic->id, call);
    } else {
        load_begin(load, load->topic->metadata_location);
        runtime_call(request->services->runtime, &load->call, load_work, load_done);
    }
}
