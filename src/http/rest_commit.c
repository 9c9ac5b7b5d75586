/* The catalog's commits: to one table, or to several at once. */
#include "http/rest_commit.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#include "catalog/owned.h"
#include "catalog/reflect.h"
#include "catalog/stale_files.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/trespass.h"
#include "iceberg/manifest.h"
#include "iceberg/update.h"
#include "table/edit.h"

enum { COMMITS_LEFT_MAX = 256 }; /* that wait for their tables with no client */

struct change {
    struct table_edit edit;
    struct commit *commit;
    const json_t *requirements;
    const json_t *updates;
    bool may_roll_back;
};

/* An edit cannot be taken back, so this outlives a request that is cancelled. */
struct commit {
    struct table_request result;
    struct catalog *catalog;
    json_t *body;
    struct http_request *request; /* NULL once it is cancelled */
    atomic_bool is_cancelled;
    bool is_transaction;
    bool is_confined; /* by trespass.h */
    bool has_begun;   /* to be applied */
    rest_commit_failure *on_failure;
    const char *access; /* for the answer, in the request's arena; or NULL */
    size_t count;
    struct change changes[];
};

static size_t commits_left;

/* ---- Off the loop ---- */

static const char *head_list(const struct metadata *metadata)
{
    struct snapshot head;
    return metadata_current_snapshot(metadata, &head) ? head.manifest_list : NULL;
}

/* For an error in reading what a client wrote. What tarn cannot read is not for it to judge. */
static bool excuse(struct error *err)
{
    if (err->code == ERROR_NOT_FOUND || err->code == ERROR_CORRUPT)
        err->code = ERROR_INVALID;
    return err->code == ERROR_UNSUPPORTED;
}

/* tarn's next commit builds on that file, so one that is missing would stop the table. */
bool rest_check_head(struct store *store, const struct metadata *before,
                     const struct metadata *after, struct error *err)
{
    const char *uri = head_list(after);
    if (!uri || (before && head_list(before) && strcmp(uri, head_list(before)) == 0))
        return true;
    struct manifest_list list = {0};
    bool ok = manifest_list_read(store, uri, &list, err);
    manifest_list_free(&list);
    return ok || excuse(err) || error_wrap(err, "tarn cannot read the snapshot's manifest list");
}

static bool apply_change(struct table_edit *edit, struct edit_subject *subject, struct error *err)
{
    struct change *change = CONTAINER_OF(edit, struct change, edit);
    struct commit *commit = change->commit;
    commit->has_begun = true;
    if (atomic_load(&commit->is_cancelled))
        return error_set(err, ERROR_UNAVAILABLE, "the client no longer waits for the commit");
    struct metadata *after = subject->metadata;
    TRY(update_check_requirements(subject->before, change->requirements, err));
    TRY(update_apply(after, change->updates, subject->now_ms, err));
    TRY(!commit->is_confined ||
        trespass_check_commit(subject->store, subject->topic, subject->before, after, err));
    TRY(change->may_roll_back || trespass_check_refs(subject->before, after, err));
    TRY(catalog_check_move(commit->catalog, subject->topic, metadata_location(after), err));
    TRY(reflect_commit(subject->topic, catalog_node_defaults(commit->catalog), subject->before,
                       after, &subject->settings, err));
    TRY(owned_check_change(subject->topic, metadata_schema(subject->before),
                           metadata_schema(subject->metadata), subject->settings, err));
    TRY(rest_check_head(subject->store, subject->before, after, err));
    return stale_files_check(subject->store, subject->before, after, err) || excuse(err);
}

/* ---- On the loop ---- */

static bool is_text(const json_t *object, const char *name, const char *text)
{
    const char *value = json_string_value(json_object_get(object, name));
    return value && strcmp(value, text) == 0;
}

static bool reshapes(const json_t *update)
{
    static const char *const actions[] = {"set-current-schema", "set-default-spec",
                                          "set-default-sort-order", "upgrade-format-version"};
    for (size_t i = 0; i < ARRAY_COUNT(actions); i++)
        if (is_text(update, "action", actions[i]))
            return true;
    const char *name;
    size_t index;
    json_t *value;
    json_object_foreach(json_object_get(update, "updates"), name, value)
        if (settings_knows(name))
            return true;
    json_array_foreach(json_object_get(update, "removals"), index, value)
        if (json_is_string(value) && settings_knows(json_string_value(value)))
            return true;
    return false;
}

/* Records were sent for the table as it was, so they go in before it changes shape. But that moves
 * `main`, which would fail a commit that moves it too. */
static enum edit_kind choose_kind(const json_t *updates)
{
    enum edit_kind kind = EDIT_UNDER_RECORDS;
    for (size_t i = 0; i < json_array_size(updates); i++) {
        if (is_text(json_array_get(updates, i), "ref-name", "main"))
            return EDIT_UNDER_RECORDS;
        if (reshapes(json_array_get(updates, i)))
            kind = EDIT_AFTER_RECORDS;
    }
    return kind;
}

void rest_fail_commit(struct http_request *request, enum rest_subject subject, struct error *err)
{
    /* Clients take only a few statuses for a promise that nothing was applied. */
    if (err->code == ERROR_LIMIT || err->code == ERROR_UNSUPPORTED)
        err->code = ERROR_INVALID;
    if (err->code == ERROR_IO)
        http_fail_as(request, 500, "CommitStateUnknownException", err);
    else
        rest_fail(request, subject, err);
}

static void commit_free(struct commit *commit)
{
    for (size_t i = 0; i < commit->count; i++) {
        free(commit->changes[i].edit.metadata_location);
        buffer_free(&commit->changes[i].edit.metadata);
    }
    json_decref(commit->body);
    free(commit);
}

static void submit(struct commit *commit);

/* Records that tarn cannot write must not hold up the change that would let it. */
static bool retry_under_records(struct commit *commit)
{
    bool waited = false;
    if (commit->result.error.code != ERROR_UNSUPPORTED || commit->has_begun)
        return false;
    for (size_t i = 0; i < commit->count; i++) {
        waited |= commit->changes[i].edit.kind == EDIT_AFTER_RECORDS;
        commit->changes[i].edit.kind = EDIT_UNDER_RECORDS;
    }
    if (waited)
        submit(commit);
    return waited;
}

static void on_edited(struct table_request *result)
{
    struct commit *commit = CONTAINER_OF(result, struct commit, result);
    struct http_request *request = commit->request;
    const struct table_edit *first = &commit->changes[0].edit;
    if (!request)
        commits_left--;
    else if (retry_under_records(commit))
        return;
    else if (result->error.code)
        commit->on_failure(request, &result->error);
    else if (commit->is_transaction)
        http_reply_empty(request, 204);
    else
        rest_reply_metadata(request, first->metadata_location, commit->access,
                            buffer_bytes(&first->metadata));
    commit_free(commit);
}

static void submit(struct commit *commit)
{
    struct table_edit *edits[EDITS_AT_ONCE_MAX];
    for (size_t i = 0; i < commit->count; i++)
        edits[i] = &commit->changes[i].edit;
    commit->result = (struct table_request){.done = on_edited};
    tables_edit(commit->request->services->tables, edits, commit->count, &commit->result);
}

/* The status, 503, leaves the outcome open. */
static void on_cancel(struct http_request *request)
{
    struct commit *commit = request->state;
    atomic_store(&commit->is_cancelled, true);
    commit->request = NULL;
    commits_left++;
    http_fail_cancelled(request);
}

static void fail_table(struct http_request *request, struct error *err)
{
    rest_fail_commit(request, REST_TABLE, err);
}

static struct commit *commit_new(struct http_request *request, json_t *body, size_t count)
{
    struct commit *commit = mem_zalloc(1, sizeof *commit + count * sizeof commit->changes[0]);
    commit->catalog = request->services->catalog;
    commit->body = json_incref(body);
    commit->request = request;
    commit->is_confined =
        !request->principal.is_worker && !request_may(request, RIGHT_ADMIN, EVERYTHING);
    commit->on_failure = fail_table;
    return commit;
}

static bool administers(const struct http_request *request, uint64_t topic_id)
{
    const struct topic *topic = catalog_find_id(request->services->catalog, topic_id);
    bool may = topic && request_may_topic(request, RIGHT_ADMIN, topic->name);
    topic_release(topic);
    return may;
}

static void add_change(struct commit *commit, uint64_t topic_id, const json_t *json)
{
    const char *maintenance = http_header(commit->request, "X-Tarn-Maintenance");
    const json_t *updates = json_object_get(json, "updates");
    commit->changes[commit->count++] = (struct change){
        .edit = {.topic_id = topic_id,
                 .kind = choose_kind(updates),
                 .yields_to_hold = maintenance && strcasecmp(maintenance, "true") == 0,
                 .is_users = true,
                 .apply = apply_change},
        .commit = commit,
        .requirements = json_object_get(json, "requirements"),
        .updates = updates,
        .may_roll_back = !commit->is_confined || administers(commit->request, topic_id),
    };
}

static void start(struct commit *commit)
{
    struct http_request *request = commit->request;
    if (commits_left >= COMMITS_LEFT_MAX) {
        error_format(&commit->result.error, ERROR_UNAVAILABLE,
                     "%d earlier commits still wait for their tables", COMMITS_LEFT_MAX);
        on_edited(&commit->result);
        return;
    }
    request->state = commit;
    request->on_cancel = on_cancel;
    submit(commit);
}

void rest_commit_and_answer(struct http_request *request, uint64_t topic_id, json_t *body,
                            const char *access, rest_commit_failure *on_failure)
{
    struct commit *commit = commit_new(request, body, 1);
    commit->access = access;
    commit->on_failure = on_failure;
    add_change(commit, topic_id, body);
    submit(commit);
}

static bool only_writes_rows(const json_t *update)
{
    static const char *const actions[] = {"add-snapshot", "set-snapshot-ref", "set-statistics",
                                          "set-partition-statistics"};
    for (size_t i = 0; i < ARRAY_COUNT(actions); i++)
        if (is_text(update, "action", actions[i]))
            return true;
    return false;
}

/* A worker's changes are tarn's own doing, such as the columns that `sql --into` adds. False has
 * failed the request. */
static bool permit_change(struct http_request *request, struct identifier table,
                          const json_t *change)
{
    const json_t *updates = json_object_get(change, "updates");
    unsigned rights = RIGHT_READ | RIGHT_WRITE;
    for (size_t i = 0; !request->principal.is_worker && i < json_array_size(updates); i++)
        if (!only_writes_rows(json_array_get(updates, i)))
            rights = RIGHT_ADMIN;
    return request_permit(request, rights, table);
}

void rest_commit_table(struct http_request *request)
{
    const char *namespace_name = rest_find_lake(request);
    json_t *body = namespace_name ? rest_body(request) : NULL;
    if (!body)
        return;
    struct identifier table = {namespace_name, http_param(request, "table")};
    if (update_asserts_create(json_object_get(body, "requirements"))) {
        rest_create_from_commit(request, table, body);
        return;
    }
    enum warehouse warehouse;
    const struct topic *topic =
        permit_change(request, table, body) ? rest_find_table(request, &warehouse) : NULL;
    if (!topic)
        return;
    struct commit *commit = commit_new(request, body, 1);
    add_change(commit, topic->id, body);
    start(commit);
}

/* False has failed the request. */
static bool add_named_change(struct commit *commit, const json_t *json)
{
    struct http_request *request = commit->request;
    struct identifier identifier;
    struct error err;
    if (!rest_read_identifier(request, json_object_get(json, "identifier"), &identifier, &err)) {
        fail_table(request, &err);
        return false;
    }
    if (update_asserts_create(json_object_get(json, "requirements"))) {
        error_format(&err, ERROR_INVALID, "a transaction cannot create a table: create it first");
        fail_table(request, &err);
        return false;
    }
    TRY(permit_change(request, identifier, json));
    const struct topic *topic = rest_hold_table(request, identifier);
    if (topic)
        add_change(commit, topic->id, json);
    return topic != NULL;
}

void rest_commit_transaction(struct http_request *request)
{
    json_t *body = rest_check_lake(request) ? rest_body(request) : NULL;
    if (!body)
        return;
    const json_t *changes = json_object_get(body, "table-changes");
    size_t count = json_array_size(changes);
    if (count == 0 || count > EDITS_AT_ONCE_MAX) {
        struct error err;
        error_format(&err, ERROR_INVALID, "\"table-changes\" must list from 1 to %d tables",
                     EDITS_AT_ONCE_MAX);
        fail_table(request, &err);
        return;
    }
    struct commit *commit = commit_new(request, body, count);
    commit->is_transaction = true;
    for (size_t i = 0; i < count; i++) {
        if (!add_named_change(commit, json_array_get(changes, i))) {
            commit_free(commit);
            return;
        }
    }
    start(commit);
}
