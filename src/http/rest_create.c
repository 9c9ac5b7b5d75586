/* The catalog's ways to make a table: at once, staged and then committed, or from a file. */
#include <stdlib.h>

#include "access/access.h"
#include "base/log.h"
#include "catalog/keying.h"
#include "catalog/reflect.h"
#include "catalog/views.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/rest_commit.h"
#include "http/trespass.h"
#include "iceberg/update.h"

enum creation_kind { CREATE_AT_ONCE, CREATE_STAGED, CREATE_FROM_COMMIT, CREATE_FROM_FILE };

/* In the request's arena. No step waits for a table that can be stuck, so none is cancelled. */
struct creation {
    struct call call;
    struct table_request result;
    struct http_request *request;
    enum creation_kind kind;
    struct identifier identifier;
    const json_t *body;
    const char *file; /* for CREATE_FROM_FILE */

    struct metadata *metadata;
    json_t *settings;
    json_t *keying; /* properties to set once the table is there, or NULL */
    uint64_t topic_id;
    const char *access; /* for the answer */
    struct error error;
};

/* ---- Off the loop ---- */

static bool make_metadata(struct creation *creation, const json_t *updates, struct error *err)
{
    const struct http_services *services = creation->request->services;
    const char *version = json_string_value(
        json_object_get(catalog_node_defaults(services->catalog), "format-version"));
    return update_make_table(store_io(services->store),
                             version ? (int)strtol(version, NULL, 10) : 2, updates,
                             &creation->metadata, err);
}

static bool read_file(struct creation *creation, struct error *err)
{
    const struct http_services *services = creation->request->services;
    if (metadata_load(services->store, creation->file, &creation->metadata, err))
        return true;
    if (err->code != ERROR_NOT_FOUND && err->code != ERROR_CORRUPT)
        return false;
    err->code = ERROR_INVALID;
    return error_hint(err, "Give the table's newest .metadata.json file.");
}

static bool read_request(struct creation *creation, struct error *err)
{
    const json_t *body = creation->body;
    if (creation->kind == CREATE_FROM_FILE)
        return read_file(creation, err);
    if (creation->kind == CREATE_FROM_COMMIT)
        return update_check_requirements(NULL, json_object_get(body, "requirements"), err) &&
               make_metadata(creation, json_object_get(body, "updates"), err);
    json_t *updates = NULL;
    bool ok = update_list_for_create(body, &updates, err) && make_metadata(creation, updates, err);
    json_decref(updates);
    return ok;
}

/* Whether the table as asked for is sound, and whether it has a key. */
static bool try_whole(struct creation *creation, const json_t *defaults, bool *is_keyed,
                      struct error *err)
{
    struct metadata *trial = metadata_copy(creation->metadata);
    json_t *explicit = NULL;
    struct settings settings;
    bool ok = reflect_new_table(defaults, trial, &explicit, err) &&
              settings_read(explicit, defaults, &settings, err);
    *is_keyed = ok && settings_is_keyed(&settings);
    json_decref(explicit);
    metadata_free(trial);
    return ok;
}

/* Only an edit can make the keys of another engine's rows unique. And a staged table has no key
 * yet, since that would make columns required, which engines then refuse to fill from a query. */
static bool is_keyed_later(const struct creation *creation)
{
    struct snapshot head;
    if (creation->kind == CREATE_FROM_FILE &&
        metadata_current_snapshot(creation->metadata, &head) && snapshot_text(&head, SUMMARY_ROWS))
        return false;
    return creation->kind == CREATE_STAGED || metadata_snapshot_count(creation->metadata) > 0;
}
static bool choose_settings(struct creation *creation, struct error *err)
{
    const json_t *defaults = catalog_node_defaults(creation->request->services->catalog);
    struct metadata *metadata = creation->metadata;
    bool is_keyed = false;
    TRY(try_whole(creation, defaults, &is_keyed, err));
    json_t *asked = json_copy((json_t *)metadata_properties(metadata));
    if (is_keyed && is_keyed_later(creation))
        creation->keying = reflect_take_keying(metadata);
    bool ok = reflect_new_table(defaults, metadata, &creation->settings, err);
    /* The client sends these back, perhaps with other columns: what was derived would be stale. */
    if (creation->kind == CREATE_STAGED)
        metadata_set_properties(metadata, asked);
    json_decref(asked);
    return ok;
}

static bool place(struct creation *creation, struct error *err)
{
    const json_t *given =
        creation->kind == CREATE_FROM_COMMIT ? NULL : json_object_get(creation->body, "location");
    if (given && !json_is_null(given) && !json_is_string(given))
        return error_set(err, ERROR_INVALID, "\"location\" must be a string");
    char *location = NULL;
    TRY(catalog_place_table(creation->request->services->catalog, creation->identifier,
                            json_string_length(given) ? json_string_value(given) : NULL, &location,
                            err));
    metadata_set_location(creation->metadata, location);
    free(location);
    return true;
}

/* A file is registered as it is, unless the settings change more of it than their own spelling. */
static bool renew_file(struct creation *creation, const struct metadata *given, struct error *err)
{
    struct store *store = creation->request->services->store;
    struct io *io = store_io(store);
    struct metadata *plain = metadata_copy(creation->metadata);
    metadata_set_properties(plain, metadata_properties(given));
    bool stays = !creation->keying && json_equal(metadata_json(plain), metadata_json(given));
    metadata_free(plain);
    if (!stays)
        return metadata_write(creation->metadata, store, io->wall_ms(io), NULL, NULL, err);
    metadata_set_properties(creation->metadata, metadata_properties(given));
    return true;
}

static bool check_bounds(const struct creation *creation, struct error *err)
{
    const struct http_services *services = creation->request->services;
    if (request_may(creation->request, RIGHT_ADMIN, EVERYTHING))
        return true;
    if (json_string_length(json_object_get(creation->body, "location")) > 0)
        return trespass_refuse_location(err);
    return trespass_check_new(services->catalog, services->store, creation->identifier,
                              creation->metadata, err);
}

static bool prepare(struct creation *creation, struct error *err)
{
    const struct http_services *services = creation->request->services;
    TRY(catalog_check_table(services->catalog, creation->identifier, err));
    TRY(read_request(creation, err) && check_bounds(creation, err));
    bool is_placed = creation->kind == CREATE_FROM_FILE || (creation->kind == CREATE_FROM_COMMIT &&
                                                            *metadata_location(creation->metadata));
    TRY(!is_placed || catalog_check_location(services->catalog, creation->metadata, err));
    TRY(rest_check_head(services->store, NULL, creation->metadata, err));
    struct metadata *given = metadata_copy(creation->metadata);
    bool ok = choose_settings(creation, err) &&
              (creation->kind == CREATE_FROM_FILE ? renew_file(creation, given, err)
                                                  : is_placed || place(creation, err));
    metadata_free(given);
    return ok;
}

static void prepare_work(struct call *call)
{
    struct creation *creation = CONTAINER_OF(call, struct creation, call);
    if (prepare(creation, &creation->error))
        creation->error.code = ERROR_NONE;
}

/* ---- On the loop ---- */

static void creation_clear(struct creation *creation)
{
    metadata_free(creation->metadata);
    json_decref(creation->settings);
    json_decref(creation->keying);
}

static void fail(struct creation *creation, struct error *err)
{
    creation_clear(creation);
    struct error ignored;
    if (err->code == ERROR_EXISTS && creation->kind == CREATE_FROM_COMMIT &&
        !catalog_check_view(creation->request->services->catalog, creation->identifier, &ignored))
        error_format_context(err, "Requirement failed: table already exists");
    if (err->code == ERROR_EXISTS && json_is_true(json_object_get(creation->body, "overwrite")))
        error_format_hint(err, "tarn registers no table over another: drop that one first.");
    rest_fail_commit(creation->request, REST_NAMESPACE, err);
}

static void on_dropped(struct table_request *result)
{
    struct creation *creation = CONTAINER_OF(result, struct creation, result);
    if (result->error.code && result->error.code != ERROR_NOT_FOUND) {
        log_error(&result->error, "cannot drop a new table that failed to gain its key");
        creation->error.code = ERROR_IO;
        error_format_context(&creation->error, "the table was made, but has no key");
    }
    rest_fail_commit(creation->request, REST_TABLE, &creation->error);
}

static void on_keying_failed(struct http_request *request, struct error *err)
{
    struct creation *creation = request->state;
    creation->error = *err;
    creation->result = (struct table_request){.done = on_dropped};
    tables_drop_now(request->services->tables, creation->topic_id,
                    creation->kind == CREATE_FROM_FILE, &creation->result);
}

static void on_created(struct table_request *result)
{
    struct creation *creation = CONTAINER_OF(result, struct creation, result);
    if (result->error.code) {
        fail(creation, &result->error);
        return;
    }
    struct http_request *request = creation->request;
    char *location = result->metadata_location;
    struct buffer text = result->metadata;
    json_t *commit = creation->keying
                         ? json_pack("{s:[], s:[{s:s, s:O}]}", "requirements", "updates", "action",
                                     "set-properties", "updates", creation->keying)
                         : NULL;
    creation->topic_id = result->topic_id;
    creation_clear(creation);
    if (commit)
        rest_commit_and_answer(request, creation->topic_id, commit, creation->access,
                               on_keying_failed);
    else
        rest_reply_metadata(request, location, creation->access, buffer_bytes(&text));
    json_decref(commit);
    buffer_free(&text);
    free(location);
}

static void on_prepared(struct call *call)
{
    struct creation *creation = CONTAINER_OF(call, struct creation, call);
    struct http_request *request = creation->request;
    if (creation->error.code) {
        fail(creation, &creation->error);
        return;
    }
    creation->access =
        rest_access(request, creation->identifier, metadata_location(creation->metadata), true);
    if (creation->kind == CREATE_STAGED) {
        struct buffer text = {0};
        metadata_format(creation->metadata, &text);
        access_lend(request->services->access, creation->identifier,
                    metadata_location(creation->metadata));
        creation_clear(creation);
        rest_reply_metadata(request, NULL, creation->access, buffer_bytes(&text));
        buffer_free(&text);
    } else {
        struct metadata *metadata = creation->metadata;
        creation->metadata = NULL;
        creation->result.done = on_created;
        tables_create_table(request->services->tables, creation->identifier, metadata,
                            creation->settings, &creation->result);
    }
}

static void start(struct http_request *request, struct creation filled)
{
    struct creation *creation = arena_alloc(&request->arena, 1, sizeof *creation);
    *creation = filled;
    creation->request = request;
    request->state = creation;
    runtime_call(request->services->runtime, &creation->call, prepare_work, on_prepared);
}

void rest_create_from_commit(struct http_request *request, struct identifier identifier,
                             json_t *body)
{
    start(request,
          (struct creation){.kind = CREATE_FROM_COMMIT, .identifier = identifier, .body = body});
}

void rest_create_table(struct http_request *request)
{
    struct creation creation = {0};
    if (!rest_read_new(request, &creation.identifier, &creation.body))
        return;
    creation.kind = json_is_true(json_object_get(creation.body, "stage-create")) ? CREATE_STAGED
                                                                                 : CREATE_AT_ONCE;
    start(request, creation);
}

void rest_register_table(struct http_request *request)
{
    struct creation creation = {.kind = CREATE_FROM_FILE};
    if (!rest_read_new(request, &creation.identifier, &creation.body))
        return;
    creation.file = rest_read_text(request, creation.body, "metadata-location");
    if (creation.file)
        start(request, creation);
}
