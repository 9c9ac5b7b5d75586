/* The updates of snapshots, and of the references and statistics that name them. */
#include <inttypes.h>

#include "iceberg/update_private.h"

static int64_t head_of(const json_t *json)
{
    return json_integer_at(json, "current-snapshot-id", -1);
}

static bool is_removed(const struct updating *updating, const json_t *naming)
{
    int64_t id = json_integer_at(naming, "snapshot-id", -1);
    return map_get(&updating->removed_snapshots, MAP_KEY(id)) != NULL;
}

static bool check_operation(const json_t *summary, struct error *err)
{
    static const char *const operations[] = {"append", "replace", "overwrite", "delete"};
    const char *operation = json_text_at(summary, "operation");
    for (size_t i = 0; operation && i < ARRAY_COUNT(operations); i++)
        if (strcmp(operation, operations[i]) == 0)
            return true;
    return error_set(err, ERROR_INVALID,
                     "the summary's \"operation\" must be append, replace, overwrite or delete");
}

/* A snapshot without a parent replaces the table, so no older file can outrank its own. */
static bool take_sequence_number(struct updating *updating, const json_t *snapshot)
{
    int64_t number = json_integer_at(snapshot, "sequence-number", 0);
    int64_t last = json_integer_at(updating->json, "last-sequence-number", 0);
    if (metadata_format_version(updating->metadata) == 1)
        return number == 0 ||
               error_set(updating->err, ERROR_INVALID, "format 1 has no sequence numbers");
    if (number > last)
        json_set_integer(updating->json, "last-sequence-number", number);
    return number > last || !json_object_get(snapshot, "parent-snapshot-id") ||
           error_set(updating->err, ERROR_CONFLICT,
                     "sequence number %" PRId64 " is taken: the table has reached %" PRId64, number,
                     last);
}

static bool take_row_ids(struct updating *updating, json_t *snapshot)
{
    if (metadata_format_version(updating->metadata) < 3) {
        json_object_del(snapshot, "first-row-id");
        json_object_del(snapshot, "added-rows");
        return true;
    }
    int64_t first = json_integer_at(snapshot, "first-row-id", -1);
    int64_t count = json_integer_at(snapshot, "added-rows", -1);
    int64_t next = json_integer_at(updating->json, "next-row-id", 0);
    /* The table may have been upgraded meanwhile, so this too is a conflict. */
    if (first < next)
        return error_set(updating->err, ERROR_CONFLICT,
                         "\"first-row-id\" must be at least the table's next row id, %" PRId64,
                         next);
    if (count < 0)
        return error_set(updating->err, ERROR_INVALID, "format 3 needs \"added-rows\"");
    json_set_integer(updating->json, "next-row-id", first + count);
    return true;
}

bool update_add_snapshot(struct updating *updating, const json_t *update)
{
    struct error *err = updating->err;
    const json_t *given = json_object_get(update, "snapshot");
    json_t *snapshots = update_list(updating, "snapshots");
    int64_t id = json_integer_at(given, "snapshot-id", -1);
    bool is_taken = json_find(snapshots, "snapshot-id", id) != NULL;
    json_t *snapshot = members_take(
        given,
        MEMBERS(MUST("snapshot-id", POSITIVE), MAY("parent-snapshot-id", LONG),
                MAY("sequence-number", COUNT), MUST("timestamp-ms", COUNT),
                MUST("manifest-list", NAME), MUST("summary", TEXT_MAP), MAY("schema-id", ID),
                MAY("first-row-id", COUNT), MAY("added-rows", COUNT), MAY("key-id", TEXT)),
        snapshots, err);
    TRY(snapshot && check_operation(json_object_get(snapshot, "summary"), err));
    /* The second test keeps every line of ancestors from becoming a ring. */
    if (is_taken || json_find(snapshots, "parent-snapshot-id", id))
        return error_set(err, ERROR_INVALID, "the snapshot id %" PRId64 " is in use", id);
    if (json_integer_at(snapshot, "timestamp-ms", 0) - UPDATE_CLOCK_AHEAD_MS_MAX >
        updating->now_ms) {
        error_format(err, ERROR_INVALID, "\"timestamp-ms\" is over %d minutes in the future",
                     UPDATE_CLOCK_AHEAD_MS_MAX / 60000);
        return error_hint(err, "Set the clocks of the client and the node.");
    }
    return take_sequence_number(updating, snapshot) && take_row_ids(updating, snapshot);
}

bool update_remove_snapshots(struct updating *updating, const json_t *update)
{
    const json_t *ids = json_object_get(update, "snapshot-ids");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int64_t id = json_integer_value(json_array_get(ids, i));
        map_put(&updating->removed_snapshots, MAP_KEY(id), updating);
    }
    return true;
}

static bool check_ref(struct updating *updating, const char *name, const json_t *ref)
{
    struct error *err = updating->err;
    const char *type = json_text_at(ref, "type");
    int64_t id = json_integer_at(ref, "snapshot-id", -1);
    bool is_branch = strcmp(type, "branch") == 0;
    if (!is_branch && strcmp(type, "tag") != 0)
        return error_set(err, ERROR_INVALID, "\"type\" must be branch or tag");
    if (!is_branch && strcmp(name, "main") == 0)
        return error_set(err, ERROR_INVALID, "\"main\" must be a branch");
    if (!is_branch && (json_object_get(ref, "min-snapshots-to-keep") ||
                       json_object_get(ref, "max-snapshot-age-ms")))
        return error_set(err, ERROR_INVALID, "a tag's only retention is \"max-ref-age-ms\"");
    if (json_integer_at(ref, "min-snapshots-to-keep", 1) > INT32_MAX)
        return error_set(err, ERROR_INVALID, "\"min-snapshots-to-keep\" must fit 32 bits");
    return json_find(update_list(updating, "snapshots"), "snapshot-id", id) ||
           error_set(err, ERROR_INVALID, "the table has no snapshot %" PRId64, id);
}

bool update_set_ref(struct updating *updating, const json_t *update)
{
    const char *name = json_text_at(update, "ref-name");
    json_t *taken = json_array();
    json_t *ref =
        members_take(update,
                     MEMBERS(MUST("snapshot-id", LONG), MUST("type", TEXT),
                             MAY("min-snapshots-to-keep", POSITIVE),
                             MAY("max-snapshot-age-ms", POSITIVE), MAY("max-ref-age-ms", POSITIVE)),
                     taken, updating->err);
    bool ok = ref && check_ref(updating, name, ref);
    if (ok)
        json_object_set(json_object_get(updating->json, "refs"), name, ref);
    if (ok && strcmp(name, "main") == 0)
        json_set_integer(updating->json, "current-snapshot-id",
                         json_integer_at(ref, "snapshot-id", -1));
    json_decref(taken);
    return ok;
}

bool update_remove_ref(struct updating *updating, const json_t *update)
{
    const char *name = json_text_at(update, "ref-name");
    if (json_object_del(json_object_get(updating->json, "refs"), name) == 0 &&
        strcmp(name, "main") == 0)
        json_set_integer(updating->json, "current-snapshot-id", -1);
    return true;
}

bool update_remove_statistics(struct updating *updating, const json_t *update)
{
    update_remove_where(updating, "statistics", "snapshot-id",
                        json_object_get(update, "snapshot-id"));
    return true;
}

bool update_set_statistics(struct updating *updating, const json_t *update)
{
    const json_t *given = json_object_get(update, "statistics");
    update_remove_statistics(updating, given);
    json_t *file = members_take(given,
                                MEMBERS(MUST("snapshot-id", LONG), MUST("statistics-path", NAME),
                                        MUST("file-size-in-bytes", COUNT),
                                        MUST("file-footer-size-in-bytes", COUNT),
                                        MAY("key-metadata", TEXT), MUST("blob-metadata", ARRAY)),
                                update_list(updating, "statistics"), updating->err);
    TRY(file);
    const json_t *blobs = json_object_get(given, "blob-metadata");
    json_object_set_new(file, "blob-metadata", json_array());
    for (size_t i = 0; i < json_array_size(blobs); i++)
        TRY(members_take(json_array_get(blobs, i),
                         MEMBERS(MUST("type", TEXT), MUST("snapshot-id", LONG),
                                 MUST("sequence-number", LONG), MUST("fields", ID_LIST),
                                 MAY("properties", TEXT_MAP)),
                         json_object_get(file, "blob-metadata"), updating->err));
    return true;
}

bool update_remove_partition_statistics(struct updating *updating, const json_t *update)
{
    update_remove_where(updating, "partition-statistics", "snapshot-id",
                        json_object_get(update, "snapshot-id"));
    return true;
}

bool update_set_partition_statistics(struct updating *updating, const json_t *update)
{
    const json_t *given = json_object_get(update, "partition-statistics");
    update_remove_partition_statistics(updating, given);
    return members_take(given,
                        MEMBERS(MUST("snapshot-id", LONG), MUST("statistics-path", NAME),
                                MUST("file-size-in-bytes", COUNT)),
                        update_list(updating, "partition-statistics"), updating->err) != NULL;
}

/* With `unbroken`, also all before them: a log with a gap would mislead time travel. */
static void drop_removed(struct updating *updating, const char *name, bool unbroken)
{
    const json_t *list = json_object_get(updating->json, name);
    if (!list)
        return;
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!is_removed(updating, json_array_get(list, i)))
            json_array_append(kept, json_array_get(list, i));
        else if (unbroken)
            json_array_clear(kept);
    }
    json_object_set_new(updating->json, name, kept);
}

/* No requirement can say that no tag was added meanwhile, and its files are about to be deleted. */
static bool remove_snapshots(struct updating *updating)
{
    const char *name;
    const json_t *ref;
    json_object_foreach(json_object_get(updating->json, "refs"), name, ref)
        if (is_removed(updating, ref))
            return error_set(updating->err, ERROR_CONFLICT,
                             "snapshot %" PRId64 " cannot be removed while \"%.200s\" names it",
                             json_integer_at(ref, "snapshot-id", -1), name);
    drop_removed(updating, "snapshots", false);
    drop_removed(updating, "statistics", false);
    drop_removed(updating, "partition-statistics", false);
    drop_removed(updating, "snapshot-log", true);
    return true;
}

/* Only where `main` ends up is logged: no reader could see the steps between. */
static void log_head(struct updating *updating, int64_t head)
{
    json_t *log = update_list(updating, "snapshot-log");
    int64_t last_ms =
        json_integer_at(json_array_get(log, json_array_size(log) - 1), "timestamp-ms", 0);
    int64_t at_ms = updating->now_ms;
    if (!json_find(json_object_get(updating->before, "snapshots"), "snapshot-id", head))
        at_ms = json_integer_at(json_find(update_list(updating, "snapshots"), "snapshot-id", head),
                                "timestamp-ms", at_ms);
    if (at_ms <= last_ms && last_ms < MEMBER_COUNT_MAX)
        at_ms = last_ms + 1;
    metadata_stamp(updating->metadata, at_ms);
    json_array_append_new(log, json_pack("{s:I, s:I}", "snapshot-id", (json_int_t)head,
                                         "timestamp-ms", (json_int_t)at_ms));
}

bool update_finish_snapshots(struct updating *updating)
{
    TRY(updating->removed_snapshots.count == 0 || remove_snapshots(updating));
    int64_t head = head_of(updating->json);
    if (head != -1 && head != head_of(updating->before))
        log_head(updating, head);
    return true;
}
