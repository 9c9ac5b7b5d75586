/* Applies a commit's updates in order; and those that concern the table as a whole. */
#include <strings.h>

#include "iceberg/type_json.h"
#include "iceberg/update_private.h"

json_t *update_list(struct updating *updating, const char *name)
{
    if (!json_is_array(json_object_get(updating->json, name)))
        json_object_set_new(updating->json, name, json_array());
    return json_object_get(updating->json, name);
}

void update_remove_where(struct updating *updating, const char *name, const char *key,
                         const json_t *value)
{
    json_t *list = json_object_get(updating->json, name);
    for (size_t i = json_array_size(list); i-- > 0;)
        if (json_equal(json_object_get(json_array_get(list, i), key), value))
            json_array_remove(list, i);
}

static bool assign_uuid(struct updating *updating, const json_t *update)
{
    json_t *uuid = json_object_get(update, "uuid");
    if (!type_json_has_value("uuid", uuid))
        return error_set(updating->err, ERROR_INVALID, "\"uuid\" is not a UUID");
    if (updating->is_new)
        json_object_set(updating->json, "table-uuid", uuid);
    return strcasecmp(json_string_value(uuid), metadata_uuid(updating->metadata)) == 0 ||
           error_set(updating->err, ERROR_INVALID, "a table keeps its UUID for life");
}

static bool set_version(struct updating *updating, int64_t version)
{
    int current = metadata_format_version(updating->metadata);
    if (version < FORMAT_VERSION_MIN || version > FORMAT_VERSION_MAX)
        return error_set(updating->err, ERROR_INVALID, "format-version must be from %d to %d",
                         FORMAT_VERSION_MIN, FORMAT_VERSION_MAX);
    if (version < current)
        return error_set(updating->err, ERROR_INVALID,
                         "a table cannot go back from format %d to %d", current, (int)version);
    metadata_upgrade(updating->metadata, (int)version);
    return true;
}

/* The version that an update asks for: 0 if none, and -1 for one that is no number. */
static int64_t version_in(const json_t *update)
{
    const char *action = json_text_at(update, "action");
    const char *property = json_text_at(json_object_get(update, "updates"), "format-version");
    if (action && strcmp(action, "upgrade-format-version") == 0)
        return json_integer_at(update, "format-version", -1);
    return property ? count_parse(property, -1) : 0;
}

static bool upgrade_format(struct updating *updating, const json_t *update)
{
    return set_version(updating, version_in(update));
}

static bool set_location(struct updating *updating, const json_t *update)
{
    metadata_set_location(updating->metadata, json_text_at(update, "location"));
    return true;
}

static bool set_properties(struct updating *updating, const json_t *update)
{
    json_t *properties = json_object_get(updating->json, "properties");
    json_t *given = json_object_get(update, "updates");
    json_object_update(properties, given);
    if (!json_object_get(given, "format-version"))
        return true;
    json_object_del(properties, "format-version");
    return upgrade_format(updating, update);
}

static bool remove_properties(struct updating *updating, const json_t *update)
{
    const json_t *names = json_object_get(update, "removals");
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_del(json_object_get(updating->json, "properties"),
                        json_string_value(json_array_get(names, i)));
    return true;
}

static bool is_base64(const char *text)
{
    size_t size = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    size_t padding = strspn(text + size, "=");
    return !text[size + padding] && padding <= 2 && (size + padding) % 4 == 0;
}

static bool add_encryption_key(struct updating *updating, const json_t *update)
{
    const json_t *given = json_object_get(update, "encryption-key");
    if (metadata_format_version(updating->metadata) < 3)
        return error_set(updating->err, ERROR_INVALID, "encryption keys need format 3");
    update_remove_where(updating, "encryption-keys", "key-id", json_object_get(given, "key-id"));
    TRY(members_take(given,
                     MEMBERS(MUST("key-id", NAME), MUST("encrypted-key-metadata", TEXT),
                             MAY("encrypted-by-id", TEXT), MAY("properties", TEXT_MAP)),
                     update_list(updating, "encryption-keys"), updating->err));
    return is_base64(json_text_at(given, "encrypted-key-metadata")) ||
           error_set(updating->err, ERROR_INVALID, "\"encrypted-key-metadata\" is not base64");
}

static bool remove_encryption_key(struct updating *updating, const json_t *update)
{
    update_remove_where(updating, "encryption-keys", "key-id", json_object_get(update, "key-id"));
    return true;
}

static const struct action {
    const char *name;
    update_action *apply;
    struct member member; /* the one that it needs */
} actions[] = {
    {"assign-uuid", assign_uuid, MUST("uuid", TEXT)},
    {"upgrade-format-version", upgrade_format, MUST("format-version", LONG)},
    {"set-location", set_location, MUST("location", NAME)},
    {"set-properties", set_properties, MUST("updates", TEXT_MAP)},
    {"remove-properties", remove_properties, MUST("removals", TEXT_LIST)},
    {"add-encryption-key", add_encryption_key, MUST("encryption-key", OBJECT)},
    {"remove-encryption-key", remove_encryption_key, MUST("key-id", TEXT)},

    {"add-schema", update_add_schema, MUST("schema", OBJECT)},
    {"set-current-schema", update_set_current_schema, MUST("schema-id", ID_OR_LAST)},
    {"remove-schemas", update_remove_schemas, MUST("schema-ids", ID_LIST)},
    {"add-spec", update_add_spec, MUST("spec", OBJECT)},
    {"set-default-spec", update_set_default_spec, MUST("spec-id", ID_OR_LAST)},
    {"remove-partition-specs", update_remove_specs, MUST("spec-ids", ID_LIST)},
    {"add-sort-order", update_add_sort_order, MUST("sort-order", OBJECT)},
    {"set-default-sort-order", update_set_default_sort_order, MUST("sort-order-id", ID_OR_LAST)},

    {"add-snapshot", update_add_snapshot, MUST("snapshot", OBJECT)},
    {"remove-snapshots", update_remove_snapshots, MUST("snapshot-ids", LONG_LIST)},
    {"set-snapshot-ref", update_set_ref, MUST("ref-name", NAME)},
    {"remove-snapshot-ref", update_remove_ref, MUST("ref-name", TEXT)},
    {"set-statistics", update_set_statistics, MUST("statistics", OBJECT)},
    {"remove-statistics", update_remove_statistics, MUST("snapshot-id", LONG)},
    {"set-partition-statistics", update_set_partition_statistics,
     MUST("partition-statistics", OBJECT)},
    {"remove-partition-statistics", update_remove_partition_statistics, MUST("snapshot-id", LONG)},
};

static bool apply_one(struct updating *updating, const json_t *update)
{
    struct error *err = updating->err;
    TRY(members_check(update, MEMBERS(MUST("action", TEXT)), err));
    const char *name = json_text_at(update, "action");
    for (const struct action *action = actions; action < actions + ARRAY_COUNT(actions); action++)
        if (strcmp(action->name, name) == 0)
            return (members_check(update, MEMBERS(action->member), err) &&
                    action->apply(updating, update)) ||
                   error_wrap(err, "%s", name);
    return error_set(err, ERROR_INVALID, "the update \"%.100s\" is unknown", name);
}

static bool apply_all(struct updating *updating, const json_t *updates)
{
    if (!json_is_array(updates))
        return error_set(updating->err, ERROR_INVALID, "\"updates\" must be a list");
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)updating->before, name, value)
        if (json_is_array(value) || json_is_object(value))
            json_unshare(updating->json, name);
    for (size_t i = 0; i < json_array_size(updates); i++)
        TRY(apply_one(updating, json_array_get(updates, i)));
    TRY(update_finish_snapshots(updating));
    TRY(update_finish_layout(updating));
    if (metadata_read(updating->metadata, updating->err))
        return true;
    updating->err->code = ERROR_INVALID;
    return false;
}

static bool run(struct metadata *metadata, bool is_new, const json_t *updates, int64_t now_ms,
                struct error *err)
{
    json_t *before = json_copy(metadata->json);
    struct updating updating = {.metadata = metadata,
                                .json = metadata->json,
                                .before = before,
                                .now_ms = now_ms,
                                .is_new = is_new,
                                .last_schema_id = -1,
                                .last_spec_id = -1,
                                .last_order_id = -1,
                                .err = err};
    bool ok = apply_all(&updating, updates);
    map_free(&updating.removed_snapshots, NULL);
    map_free(&updating.removed_schemas, NULL);
    json_decref(before);
    return ok;
}

bool update_apply(struct metadata *metadata, const json_t *updates, int64_t now_ms,
                  struct error *err)
{
    return run(metadata, false, updates, now_ms, err);
}

bool update_make_table(struct io *io, int format_version, const json_t *updates,
                       struct metadata **out, struct error *err)
{
    int64_t version = 0;
    for (size_t i = 0; !version && i < json_array_size(updates); i++)
        version = version_in(json_array_get(updates, i));
    if (version < FORMAT_VERSION_MIN || version > FORMAT_VERSION_MAX)
        version = format_version; /* If it was asked for, its update fails. */
    int64_t now_ms = io->wall_ms(io);
    struct metadata *metadata = metadata_begin(io, "", now_ms);
    metadata_upgrade(metadata, (int)version);
    if (run(metadata, true, updates, now_ms, err)) {
        *out = metadata;
        return true;
    }
    metadata_free(metadata);
    return false;
}
