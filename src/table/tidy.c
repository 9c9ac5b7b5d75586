#include "table/tidy.h"

#include <stdlib.h>

#include "catalog/jobs.h"
#include "iceberg/regroup.h"
#include "iceberg/update.h"
#include "table/edit.h"
#include "table/tombstones.h"

struct tidying {
    struct table_edit edit;
    struct table_request edited;
    struct table_request *request;
    struct catalog *catalog;
    struct bytes body;
};

struct expiry_policy tidy_expiry_policy(const struct settings *settings)
{
    return (struct expiry_policy){
        .age_ms = settings->snapshot_age_ms,
        .count_min = settings->snapshots_min,
        .count_max = settings->has_snapshot_age ? INT64_MAX : settings->snapshots_max,
        .ref_age_ms = settings->ref_age_ms,
    };
}

json_t *tidy_ttl_terms(const struct settings *settings, const struct metadata *metadata)
{
    return json_pack("{s:I, s:s, s:s, s:i}", "ttl-ms", (json_int_t)settings->ttl_ms, "event-time",
                     settings->event_time, "time-zone", settings->time_zone, "format-version",
                     metadata_format_version(metadata));
}

/* Takes over `value`. */
static bool apply_update(struct metadata *metadata, const char *action, const char *name,
                         json_t *value, int64_t now_ms, struct error *err)
{
    json_t *updates = json_pack("[{s:s, s:o?}]", "action", action, name, value);
    bool ok = update_apply(metadata, updates, now_ms, err);
    json_decref(updates);
    return ok;
}

static bool tidy_expire(struct metadata *metadata, const json_t *expire, int64_t now_ms,
                        struct error *err)
{
    const json_t *refs = json_object_get(expire, "refs");
    for (size_t i = 0; i < json_array_size(refs); i++)
        TRY(apply_update(metadata, "remove-snapshot-ref", "ref-name",
                         json_incref(json_array_get(refs, i)), now_ms, err));
    TRY(apply_update(metadata, "remove-snapshots", "snapshot-ids",
                     json_incref(json_object_get(expire, "snapshots")), now_ms, err));
    metadata_set_extension(metadata, MEMBER_TOMBSTONES, json_object_get(expire, "tombstones"));
    return apply_update(metadata, "remove-schemas", "schema-ids", expiry_unused_schemas(metadata),
                        now_ms, err);
}

static bool is_among(const json_t *array, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}

static bool allows(const struct expiry *expiry, const json_t *expire)
{
    const json_t *ids = json_object_get(expire, "snapshots");
    const json_t *refs = json_object_get(expire, "refs");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const struct snapshot *snapshot =
            snapshot_index_find(&expiry->snapshots, json_integer_value(json_array_get(ids, i)));
        if (!snapshot || expiry_keeps(expiry, snapshot))
            return false;
    }
    for (size_t i = 0; i < json_array_size(refs); i++)
        if (!is_among(expiry->expired_refs, json_array_get(refs, i)))
            return false;
    return true;
}

static bool expire_if_allowed(struct edit_subject *subject, const struct settings *settings,
                              const json_t *expire, struct error *err)
{
    struct expiry_policy policy = tidy_expiry_policy(settings);
    struct expiry expiry;
    expiry_plan(subject->before, &policy, subject->now_ms, &expiry);
    bool ok = settings->collects_garbage && allows(&expiry, expire);
    expiry_free(&expiry);
    if (!ok)
        return error_set(err, ERROR_CONFLICT, "the table keeps something that was to expire");
    return tidy_expire(subject->metadata, expire, subject->now_ms, err);
}

static bool descends_from(const struct metadata *metadata, int64_t id)
{
    struct snapshot_index index;
    snapshot_index_init(&index, metadata);
    const struct snapshot *at = index.current;
    while (at && at->id != id)
        at = snapshot_index_parent(&index, at);
    bool is_found = at != NULL;
    snapshot_index_free(&index);
    return is_found;
}

/* A file may be listed whole because its young rows were deleted, and a rollback brings those back.
 */
static bool remove_if_allowed(struct edit_subject *subject, const struct settings *settings,
                              const json_t *remove, struct error *err)
{
    json_t *terms = tidy_ttl_terms(settings, subject->before);
    bool has_same_terms = json_equal(terms, json_object_get(remove, "terms"));
    json_decref(terms);
    if (!has_same_terms)
        return error_set(err, ERROR_CONFLICT, "the table's ttl, its clock or its format changed");
    if (!descends_from(subject->before, json_integer_value(json_object_get(remove, "base"))))
        return error_set(err, ERROR_CONFLICT, "the table was rolled back");
    return tidy_remove(subject, json_object_get(remove, "files"), err);
}

static bool regroup(struct edit_subject *subject, const json_t *order, struct error *err)
{
    struct regrouping regrouping = {.replaced = json_object_get(order, "replaced"),
                                    .list_uri = json_string_value(json_object_get(order, "list")),
                                    .now_ms = subject->now_ms};
    if (!regrouping.list_uri)
        return error_set(err, ERROR_INVALID, "\"regroup\" lacks its \"list\"");
    struct snapshot head = {0};
    (void)metadata_current_snapshot(subject->before, &head);
    json_t *summary = json_pack("{s:s, s:s*}", SUMMARY_TIDYING, "manifests", SUMMARY_ROWS,
                                snapshot_text(&head, SUMMARY_ROWS));
    regrouping.summary = summary;
    bool ok =
        regroup_commit(subject->metadata, subject->store, &regrouping, &subject->written, err);
    json_decref(summary);
    return ok;
}

static bool apply_body(struct edit_subject *subject, const struct settings *settings, json_t *body,
                       struct error *err)
{
    json_int_t id = 0;
    const char *uuid = NULL;
    json_t *expire = NULL;
    json_t *remove = NULL;
    json_t *order = NULL;
    if (json_unpack(body, "{s:I, s:s, s?o, s?o, s?o !}", "topic-id", &id, "table-uuid", &uuid,
                    "expire", &expire, "remove", &remove, "regroup", &order) != 0 ||
        json_object_size(body) > 3) {
        error_set(err, ERROR_INVALID, "the body is not a step of maintenance");
        return error_hint(err, "This route is for tarn's workers. `tarn compact` runs them.");
    }
    if ((uint64_t)id != subject->topic->id || strcmp(uuid, metadata_uuid(subject->before)) != 0)
        return error_set(err, ERROR_CONFLICT, "\"%s\" is now another table", subject->topic->name);
    if (expire)
        return expire_if_allowed(subject, settings, expire, err);
    if (remove)
        return remove_if_allowed(subject, settings, remove, err);
    return !order || regroup(subject, order, err);
}

static bool apply(struct table_edit *edit, struct edit_subject *subject, struct error *err)
{
    struct tidying *tidying = CONTAINER_OF(edit, struct tidying, edit);
    json_t *body = json_loadb((const char *)tidying->body.data, tidying->body.size, 0, NULL);
    json_t *defaults = catalog_policy_defaults(tidying->catalog, subject->topic);
    struct settings settings;
    bool ok = settings_read(subject->topic->explicit_settings, defaults, &settings, err) &&
              apply_body(subject, &settings, body, err);
    json_decref(defaults);
    json_decref(body);
    return ok;
}

static void on_edited(struct table_request *edited)
{
    struct tidying *tidying = CONTAINER_OF(edited, struct tidying, edited);
    struct table_request *request = tidying->request;
    request->error = edited->error;
    request->topic_id = tidying->edit.topic_id;
    free(tidying->edit.metadata_location);
    buffer_free(&tidying->edit.metadata);
    free(tidying);
    request->done(request);
}

void tables_tidy(struct tables *tables, struct catalog *catalog, uint64_t topic_id,
                 struct bytes body, struct table_request *request)
{
    struct tidying *tidying = mem_alloc(sizeof *tidying);
    *tidying = (struct tidying){
        .edit = {.topic_id = topic_id,
                 .kind = EDIT_UNDER_RECORDS,
                 .yields_to_hold = true,
                 .apply = apply},
        .edited = {.done = on_edited},
        .request = request,
        .catalog = catalog,
        .body = body,
    };
    tables_edit(tables, &(struct table_edit *){&tidying->edit}, 1, &tidying->edited);
}
