/* Tags and rollback: edits that move a ref. */
#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "catalog/reflect.h"
#include "http/api_history.h"
#include "http/permit.h"
#include "http/table_call.h"
#include "iceberg/restore.h"
#include "iceberg/sort_order.h"
#include "iceberg/update.h"
#include "sql/point.h"
#include "table/edit.h"

enum { TAG_NAME_BYTES_MAX = 255, EDITS_LEFT_MAX = 256 };

struct ref_edit;
typedef bool ref_change(struct ref_edit *edit, struct edit_subject *subject, struct error *err);

/* It outlives a request that is cancelled, since an edit cannot be taken back. */
struct ref_edit {
    struct table_edit edit;
    struct table_request table;
    struct http_request *request; /* or NULL */
    atomic_bool is_cancelled;
    const json_t *node_defaults;
    ref_change *change;
    char *tag;   /* or NULL for a rollback */
    char *point; /* or NULL for the current snapshot */
    int64_t retention_ms;
    bool replaces;
    bool is_dry_run;
    int64_t uncommitted_rows;
    json_t *answer;
};

/* ---- Off the loop ---- */

static bool find_target(const struct ref_edit *edit, const struct edit_subject *subject,
                        struct snapshot *out, struct error *err)
{
    if (edit->point)
        return point_find(subject->before, edit->point, POINT_ANY,
                          subject->topic->settings.time_zone, out, err);
    if (metadata_current_snapshot(subject->before, out))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" has no snapshot yet", subject->topic->name);
    return error_hint(err, "Its first row makes one.");
}

/* Takes the reference to `update`. */
static bool apply_update(struct edit_subject *subject, json_t *update, struct error *err)
{
    json_t *updates = json_pack("[o]", update);
    bool ok = update_apply(subject->metadata, updates, subject->now_ms, err);
    json_decref(updates);
    return ok;
}

static bool check_not_branch(const struct ref_edit *edit, const json_t *ref, struct error *err)
{
    const char *type = json_string_value(json_object_get(ref, "type"));
    if (strcmp(edit->tag, "main") != 0 && (!type || strcmp(type, "tag") == 0))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is a branch, not a tag", edit->tag);
    return error_hint(err, "Choose another name.");
}

static void set_tag_answer(struct ref_edit *edit, const struct edit_subject *subject,
                           const struct metadata *metadata, const char *result)
{
    json_t *tag = history_find_ref(metadata, edit->tag) ? history_ref_json(metadata, edit->tag)
                                                        : json_pack("{s:s}", "name", edit->tag);
    edit->answer =
        json_pack("{s:s, s:s, s:o}", "name", subject->topic->name, "result", result, "tag", tag);
}

static bool create_tag(struct ref_edit *edit, struct edit_subject *subject, struct error *err)
{
    const json_t *ref = history_find_ref(subject->before, edit->tag);
    json_int_t tagged_id = json_integer_value(json_object_get(ref, "snapshot-id"));
    struct snapshot target;
    TRY(check_not_branch(edit, ref, err) && find_target(edit, subject, &target, err));
    /* Maintenance makes snapshots by itself, which must not turn a repeated command into a change.
     */
    bool has_same_rows =
        tagged_id == target.id ||
        (!edit->replaces && travel_has_rows_of(subject->before, target, tagged_id));
    if (ref && has_same_rows &&
        json_integer_value(json_object_get(ref, "max-ref-age-ms")) == edit->retention_ms) {
        set_tag_answer(edit, subject, subject->before, "unchanged");
        return true;
    }
    if (ref && !edit->replaces) {
        error_set(err, ERROR_EXISTS, "tag \"%s\" exists with another %s", edit->tag,
                  has_same_rows ? "retention" : "snapshot");
        return error_hint(err, "Add --replace to change it, or choose another name.");
    }
    if (edit->retention_ms > 0 && subject->now_ms - target.timestamp_ms >= edit->retention_ms) {
        error_set(err, ERROR_INVALID, "the snapshot is already older than the tag's retention");
        return error_hint(err, "A retention counts from the snapshot's time. Give a longer one.");
    }
    json_t *update = json_pack("{s:s, s:s, s:s, s:I}", "action", "set-snapshot-ref", "ref-name",
                               edit->tag, "type", "tag", "snapshot-id", (json_int_t)target.id);
    if (edit->retention_ms > 0)
        json_object_set_new(update, "max-ref-age-ms", json_integer(edit->retention_ms));
    TRY(apply_update(subject, update, err));
    set_tag_answer(edit, subject, subject->metadata, ref ? "replaced" : "created");
    return true;
}

static bool drop_tag(struct ref_edit *edit, struct edit_subject *subject, struct error *err)
{
    const json_t *ref = history_find_ref(subject->before, edit->tag);
    TRY(check_not_branch(edit, ref, err));
    set_tag_answer(edit, subject, subject->before, ref ? "dropped" : "absent");
    return !ref || apply_update(subject,
                                json_pack("{s:s, s:s}", "action", "remove-snapshot-ref", "ref-name",
                                          edit->tag),
                                err);
}

/* A spec and an order know their columns by id, and a restored column has another. */
static bool bind_layout(const struct ref_edit *edit, struct edit_subject *subject,
                        struct error *err)
{
    const json_t *explicit =
        subject->settings ? subject->settings : subject->topic->explicit_settings;
    struct settings settings;
    struct partition_terms terms = {0};
    struct partition_spec spec;
    TRY(settings_read(explicit, edit->node_defaults, &settings, err));
    TRY(partition_terms_parse(settings.partition_by, &terms, err));
    partition_spec_bind(&terms, metadata_schema(subject->metadata), &spec);
    if (terms.count > 0)
        metadata_set_default_spec(subject->metadata, &spec);
    partition_terms_free(&terms);
    if (*settings.sort_by)
        sort_order_set_default(subject->metadata, settings.sort_by);
    return true;
}

static bool restore_schema(const struct ref_edit *edit, struct edit_subject *subject,
                           const struct snapshot *target, json_t *paths, struct error *err)
{
    if (target->schema_id < 0 || target->schema_id == metadata_schema_id(subject->before))
        return true;
    struct schema *then = NULL;
    TRY(metadata_find_schema(subject->before, target->schema_id, &then, err));
    struct schema *schema = schema_copy(metadata_schema(subject->before));
    restore_columns(schema, then, paths);
    bool ok = true;
    if (!schema_equal(schema, metadata_schema(subject->before))) {
        metadata_set_schema(subject->metadata, schema);
        ok = metadata_check_readable(subject->before, err) &&
             reflect_commit(subject->topic, edit->node_defaults, subject->before, subject->metadata,
                            &subject->settings, err) &&
             bind_layout(edit, subject, err);
    }
    schema_free(schema);
    schema_free(then);
    return ok || error_wrap(err, "the snapshot's columns cannot be restored");
}

static bool roll_back(struct ref_edit *edit, struct edit_subject *subject, struct error *err)
{
    struct snapshot head = {.id = -1};
    struct snapshot target;
    bool has_head = metadata_current_snapshot(subject->before, &head);
    TRY(find_target(edit, subject, &target, err));
    json_t *paths = json_array();
    edit->answer = json_pack("{s:s, s:o, s:o, s:o}", "name", subject->topic->name, "from",
                             has_head ? history_snapshot_json(&head) : json_null(), "to",
                             history_snapshot_json(&target), "restored_columns", paths);
    TRY(restore_schema(edit, subject, &target, paths, err));
    TRY(head.id == target.id || restore_main(subject->metadata, target.id, subject->now_ms, err));

    bool changes = head.id != target.id || json_array_size(paths) > 0;
    const char *result = edit->is_dry_run ? "valid" : "rolled_back";
    json_object_set_new(edit->answer, "result", json_string(changes ? result : "unchanged"));
    if (edit->is_dry_run || !changes) {
        metadata_free(subject->metadata);
        subject->metadata = metadata_copy(subject->before);
        json_decref(subject->settings);
        subject->settings = NULL;
    }
    return true;
}

/* ---- On the loop ---- */

static size_t edits_left; /* that wait for their tables with no client */

static bool apply_unless_cancelled(struct table_edit *base, struct edit_subject *subject,
                                   struct error *err)
{
    struct ref_edit *edit = CONTAINER_OF(base, struct ref_edit, edit);
    if (atomic_load(&edit->is_cancelled))
        return error_set(err, ERROR_UNAVAILABLE, "the client no longer waits for the change");
    return edit->change(edit, subject, err);
}

static void on_edited(struct table_request *table)
{
    struct ref_edit *edit = CONTAINER_OF(table, struct ref_edit, table);
    if (!edit->request) {
        edits_left--;
    } else if (table->error.code) {
        http_fail(edit->request, &table->error);
    } else {
        if (edit->change == roll_back)
            json_object_set_new(edit->answer, "uncommitted_rows",
                                json_integer(edit->uncommitted_rows));
        http_reply_json(edit->request, 200, json_incref(edit->answer));
    }
    json_decref(edit->answer);
    free(edit->edit.metadata_location);
    buffer_free(&edit->edit.metadata);
    free(edit->tag);
    free(edit->point);
    free(edit);
}

static void on_cancel(struct http_request *request)
{
    struct ref_edit *edit = request->state;
    atomic_store(&edit->is_cancelled, true);
    edit->request = NULL;
    edits_left++;
    http_fail_cancelled(request);
}

/* Gives NULL, having failed the request. */
static struct ref_edit *edit_new(struct http_request *request, ref_change *change, const char *tag,
                                 const char *point)
{
    const struct topic *topic = request_find_table(request);
    if (!topic)
        return NULL;
    if (edits_left >= EDITS_LEFT_MAX) {
        struct error err;
        error_format(&err, ERROR_UNAVAILABLE,
                     "%d earlier tags and rollbacks still wait for their tables", EDITS_LEFT_MAX);
        error_format_hint(&err, "`tarn describe` shows what holds a table up.");
        http_fail(request, &err);
        return NULL;
    }
    struct ref_edit *edit = request->state = mem_alloc(sizeof *edit);
    *edit = (struct ref_edit){
        .edit = {.topic_id = topic->id, .is_users = true, .apply = apply_unless_cancelled},
        .table.done = on_edited,
        .request = request,
        .node_defaults = catalog_node_defaults(request->services->catalog),
        .change = change,
        .tag = tag ? mem_strdup(tag) : NULL,
        .point = point ? mem_strdup(point) : NULL,
    };
    request->on_cancel = on_cancel;
    return edit;
}

static void submit(struct ref_edit *edit, enum edit_kind kind)
{
    edit->edit.kind = kind;
    tables_edit(edit->request->services->tables, (struct table_edit *[]){&edit->edit}, 1,
                &edit->table);
}

static bool check_tag_name(const char *name, struct error *err)
{
    bool ok = name && *name && strlen(name) <= TAG_NAME_BYTES_MAX && utf8_valid(bytes_of(name));
    for (size_t i = 0; ok && name[i]; i++)
        ok = !iscntrl((unsigned char)name[i]);
    return ok || error_set(err, ERROR_INVALID,
                           "a tag needs a name of 1 to %d bytes, with no control character",
                           TAG_NAME_BYTES_MAX);
}

static bool read_body(struct http_request *request, const char *const *members, json_t **out,
                      struct error *err)
{
    return http_query_only(request, (const char *const[]){NULL}, err) &&
           http_body_object(request, members, out, err);
}

struct tag_order {
    const char *name;
    const char *at;
    json_int_t retention_ms;
    int replaces;
};

static bool read_tag_order(struct http_request *request, struct tag_order *out, struct error *err)
{
    static const char *const members[] = {"name", "at", "retention_ms", "replace", NULL};
    json_t *body = NULL;
    TRY(read_body(request, members, &body, err));
    if (json_unpack(body, "{s:s, s?s, s?I, s?b}", "name", &out->name, "at", &out->at,
                    "retention_ms", &out->retention_ms, "replace", &out->replaces) != 0)
        return error_set(err, ERROR_INVALID,
                         "\"name\" must be a string, and if given \"at\" a string, "
                         "\"retention_ms\" an integer and \"replace\" a boolean");
    if (json_object_get(body, "retention_ms") && out->retention_ms <= 0)
        return error_set(err, ERROR_INVALID, "\"retention_ms\" must be positive");
    return check_tag_name(out->name, err);
}

void api_create_tag(struct http_request *request)
{
    struct tag_order order = {0};
    struct error err;
    if (!read_tag_order(request, &order, &err)) {
        http_fail(request, &err);
        return;
    }
    if (order.replaces && !request_permit_topic(request, RIGHT_ADMIN, http_param(request, "topic")))
        return;
    struct ref_edit *edit = edit_new(request, create_tag, order.name, order.at);
    if (!edit)
        return;
    edit->retention_ms = order.retention_ms;
    edit->replaces = order.replaces;
    submit(edit, order.at ? EDIT_UNDER_RECORDS : EDIT_AFTER_RECORDS);
}

void api_drop_tag(struct http_request *request)
{
    const char *name = http_query(request, "name");
    struct error err;
    if (!http_query_only(request, (const char *const[]){"name", NULL}, &err) ||
        !check_tag_name(name, &err)) {
        http_fail(request, &err);
        return;
    }
    struct ref_edit *edit = edit_new(request, drop_tag, name, NULL);
    if (edit)
        submit(edit, EDIT_UNDER_RECORDS);
}

void api_roll_back(struct http_request *request)
{
    json_t *body = NULL;
    const char *to = NULL;
    int is_dry_run = 0;
    struct error err;
    bool ok = read_body(request, (const char *const[]){"to", "dry_run", NULL}, &body, &err);
    if (ok && json_unpack(body, "{s:s, s?b}", "to", &to, "dry_run", &is_dry_run) != 0)
        ok = error_set(&err, ERROR_INVALID,
                       "\"to\" must be a string, and if given \"dry_run\" a boolean");
    if (!ok) {
        http_fail(request, &err);
        return;
    }
    struct ref_edit *edit = edit_new(request, roll_back, NULL, to);
    if (!edit)
        return;
    json_t *status = tables_status(request->services->tables, edit->edit.topic_id);
    edit->uncommitted_rows = json_integer_value(json_object_get(status, "uncommitted_rows"));
    json_decref(status);
    edit->is_dry_run = is_dry_run;
    submit(edit, EDIT_UNDER_RECORDS);
}
