#include "iceberg/view_metadata.h"

#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "iceberg/json.h"
#include "iceberg/schema_json.h"

enum { FORMAT_VERSION = 1, LAST_ADDED = -1, REPRESENTATIONS_MAX = 100 };

#define DROP_DIALECT "replace.drop-dialect.allowed"
#define HISTORY_SIZE "version.history.num-entries"

struct change {
    json_t *view;
    int64_t now_ms;
    int32_t last_schema_id; /* of those that this change added; or -1 */
    int32_t last_version_id;
    int32_t first_new_version_id;
};

static bool lacks(const char *what, const char *member, struct error *err)
{
    return error_set(err, ERROR_INVALID, "%s lacks a valid \"%s\"", what, member);
}

static bool is_strings(json_t *json, json_type type)
{
    const char *name;
    size_t index;
    json_t *value;
    json_object_foreach(json, name, value)
        TRY(json_is_string(value));
    json_array_foreach(json, index, value)
        TRY(json_is_string(value));
    return json && json_typeof(json) == type;
}

static json_t *find_version(const json_t *view, int64_t id)
{
    return json_find(json_object_get(view, "versions"), "version-id", id);
}

const json_t *view_metadata_version(const json_t *view)
{
    return find_version(view, json_id_at(view, "current-version-id"));
}

/* NULL for a representation that is not SQL. */
static const char *dialect_at(const json_t *version, size_t index)
{
    const json_t *item = json_array_get(json_object_get(version, "representations"), index);
    const char *type = json_text_at(item, "type");
    return type && strcasecmp(type, "sql") == 0 ? json_text_at(item, "dialect") : NULL;
}

static size_t count_dialect(const json_t *version, const char *dialect)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(json_object_get(version, "representations")); i++) {
        const char *other = dialect_at(version, i);
        count += other && strcasecmp(other, dialect) == 0;
    }
    return count;
}

static bool check_representations(const json_t *version, struct error *err)
{
    const json_t *items = json_object_get(version, "representations");
    if (json_array_size(items) < 1 || json_array_size(items) > REPRESENTATIONS_MAX)
        return error_set(err, ERROR_INVALID, "a view version needs 1 to %d \"representations\"",
                         REPRESENTATIONS_MAX);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *type = json_text_at(item, "type");
        const char *dialect = dialect_at(version, i);
        TRY(type || lacks("a representation", "type", err));
        if (strcasecmp(type, "sql") != 0)
            continue;
        TRY(dialect || lacks("a representation", "dialect", err));
        TRY(json_text_at(item, "sql") || lacks("a representation", "sql", err));
        if (count_dialect(version, dialect) > 1)
            return error_set(err, ERROR_INVALID,
                             "Invalid view version: Cannot add multiple queries for dialect %s",
                             dialect);
    }
    return true;
}

static bool check_version(const json_t *view, const json_t *version, struct error *err)
{
    const char *what = "a view version";
    const json_t *catalog = json_object_get(version, "default-catalog");
    TRY(json_id_at(version, "version-id") >= 0 || lacks(what, "version-id", err));
    TRY(json_integer_at(version, "timestamp-ms", -1) >= 0 || lacks(what, "timestamp-ms", err));
    TRY(is_strings(json_object_get(version, "summary"), JSON_OBJECT) ||
        lacks(what, "summary", err));
    TRY(is_strings(json_object_get(version, "default-namespace"), JSON_ARRAY) ||
        lacks(what, "default-namespace", err));
    TRY(!catalog || json_is_null(catalog) || json_is_string(catalog) ||
        lacks(what, "default-catalog", err));
    int32_t schema_id = json_id_at(version, "schema-id");
    TRY((schema_id >= 0 && json_find(json_object_get(view, "schemas"), "schema-id", schema_id)) ||
        lacks(what, "schema-id", err));
    return check_representations(version, err);
}

static bool check_schema(const json_t *json, struct error *err)
{
    struct schema *schema = NULL;
    if (!schema_from_json(json, &schema, err))
        return error_wrap(err, "the view's schema");
    schema_free(schema);
    return true;
}

static bool check_view(json_t *view, struct error *err)
{
    const char *what = "the view";
    TRY(json_text_at(view, "view-uuid") || lacks(what, "view-uuid", err));
    TRY(json_id_at(view, "format-version") == FORMAT_VERSION || lacks(what, "format-version", err));
    TRY(view_metadata_location(view) || lacks(what, "location", err));
    TRY(json_is_array(json_object_get(view, "version-log")) || lacks(what, "version-log", err));
    if (!json_object_get(view, "properties"))
        json_object_set_new(view, "properties", json_object());
    TRY(is_strings(json_object_get(view, "properties"), JSON_OBJECT) ||
        lacks(what, "properties", err));
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(view, "schemas"), index, item)
        TRY(check_schema(item, err));
    json_array_foreach(json_object_get(view, "versions"), index, item)
        TRY(check_version(view, item, err));
    return view_metadata_version(view) || lacks(what, "current-version-id", err);
}

bool view_metadata_parse(struct bytes text, json_t **out, struct error *err)
{
    json_t *view = json_loadb(text.size ? (const char *)text.data : "", text.size, 0, NULL);
    if (view ? check_view(view, err) : error_set(err, ERROR_INVALID, "it is not JSON")) {
        *out = view;
        return true;
    }
    json_decref(view);
    return false;
}

bool view_metadata_format(const json_t *view, struct buffer *out, struct error *err)
{
    json_format(view, out);
    if (out->size <= VIEW_BYTES_MAX)
        return true;
    error_set(err, ERROR_LIMIT, "the view's metadata would pass %d MiB", VIEW_BYTES_MAX >> 20);
    return error_hint(err, "Lower " HISTORY_SIZE ".");
}

/* An absent member, null and an empty list all mean the same. */
static bool same_member(const json_t *a, const json_t *b, const char *name)
{
    const json_t *pair[] = {json_object_get(a, name), json_object_get(b, name)};
    for (size_t i = 0; i < 2; i++)
        if (json_is_null(pair[i]) || (json_is_array(pair[i]) && !json_array_size(pair[i])))
            pair[i] = NULL;
    return pair[0] == pair[1] || json_equal(pair[0], pair[1]);
}

/* Takes `item`, and gives its id: that of one in `list` with the same `members`, or else a new one
 * of at least `least`. */
static bool add_unless_known(json_t *list, json_t *item, const char *id_name,
                             const char *const *members, int32_t least, int32_t *id,
                             struct error *err)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *known = json_array_get(list, i);
        const char *const *member = members;
        while (*member && same_member(known, item, *member))
            member++;
        if (!*member) {
            *id = json_id_at(known, id_name);
            json_decref(item);
            return true;
        }
    }
    *id = json_next_id(list, id_name);
    *id = *id < least ? least : *id;
    json_set_integer(item, id_name, *id);
    json_array_append_new(list, item);
    return *id < INT32_MAX || error_set(err, ERROR_LIMIT, "the view has no %s left", id_name);
}

static bool add_schema(struct change *change, const json_t *update, struct error *err)
{
    static const char *const members[] = {"fields", "identifier-field-ids", NULL};
    const json_t *schema = json_object_get(update, "schema");
    TRY(check_schema(schema, err));
    return add_unless_known(json_object_get(change->view, "schemas"), json_deep_copy(schema),
                            "schema-id", members, 0, &change->last_schema_id, err);
}

static bool add_version(struct change *change, const json_t *update, struct error *err)
{
    static const char *const members[] = {"summary",           "representations", "default-catalog",
                                          "default-namespace", "schema-id",       NULL};
    json_t *version = json_deep_copy(json_object_get(update, "view-version"));
    if (json_integer_at(version, "schema-id", 0) == LAST_ADDED)
        json_set_integer(version, "schema-id", change->last_schema_id);
    if (!check_version(change->view, version, err)) {
        json_decref(version);
        return false;
    }
    return add_unless_known(json_object_get(change->view, "versions"), version, "version-id",
                            members, json_id_at(version, "version-id"), &change->last_version_id,
                            err);
}

static bool make_current(struct change *change, int64_t id, struct error *err)
{
    const json_t *version = find_version(change->view, id);
    if (!version)
        return error_set(err, ERROR_INVALID, "the view has no such version to make current");
    if (version == view_metadata_version(change->view))
        return true;
    json_int_t at_ms = id >= change->first_new_version_id
                           ? json_integer_at(version, "timestamp-ms", 0)
                           : change->now_ms;
    json_set_integer(change->view, "current-version-id", id);
    json_array_append_new(
        json_object_get(change->view, "version-log"),
        json_pack("{s:I, s:I}", "timestamp-ms", at_ms, "version-id", (json_int_t)id));
    return true;
}

static bool set_current_version(struct change *change, const json_t *update, struct error *err)
{
    int64_t id = json_integer_at(update, "view-version-id", INT64_MIN);
    return make_current(change, id == LAST_ADDED ? change->last_version_id : id, err);
}

static bool assign_uuid(struct change *change, const json_t *update, struct error *err)
{
    const char *uuid = json_text_at(update, "uuid");
    return (uuid && strcasecmp(uuid, json_text_at(change->view, "view-uuid")) == 0) ||
           error_set(err, ERROR_INVALID, "a view's UUID cannot change");
}

static bool upgrade(struct change *change, const json_t *update, struct error *err)
{
    (void)change;
    return json_id_at(update, "format-version") == FORMAT_VERSION ||
           error_set(err, ERROR_INVALID, "views have only format version %d", FORMAT_VERSION);
}

static bool set_location(struct change *change, const json_t *update, struct error *err)
{
    const char *location = json_text_at(update, "location");
    TRY(location || lacks("the update", "location", err));
    view_metadata_set_location(change->view, location);
    return true;
}

static bool put_properties(struct change *change, const json_t *holder, const char *member,
                           struct error *err)
{
    json_t *properties = json_deep_copy(json_object_get(holder, member));
    bool ok = is_strings(properties, JSON_OBJECT) || lacks("the request", member, err);
    if (ok)
        json_object_update(json_object_get(change->view, "properties"), properties);
    json_decref(properties);
    return ok;
}

static bool set_properties(struct change *change, const json_t *update, struct error *err)
{
    return put_properties(change, update, "updates", err);
}

static bool remove_properties(struct change *change, const json_t *update, struct error *err)
{
    json_t *names = json_object_get(update, "removals");
    TRY(is_strings(names, JSON_ARRAY) || lacks("the update", "removals", err));
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_del(json_object_get(change->view, "properties"),
                        json_string_value(json_array_get(names, i)));
    return true;
}

static bool apply(struct change *change, const json_t *update, struct error *err)
{
    static const struct {
        const char *action;
        bool (*apply)(struct change *change, const json_t *update, struct error *err);
    } actions[] = {
        {"assign-uuid", assign_uuid},       {"upgrade-format-version", upgrade},
        {"add-schema", add_schema},         {"set-location", set_location},
        {"set-properties", set_properties}, {"remove-properties", remove_properties},
        {"add-view-version", add_version},  {"set-current-view-version", set_current_version},
    };
    const char *action = json_text_at(update, "action");
    TRY(action || lacks("an update", "action", err));
    for (size_t i = 0; i < ARRAY_COUNT(actions); i++)
        if (strcmp(action, actions[i].action) == 0)
            return actions[i].apply(change, update, err) || error_wrap(err, "%s", action);
    return error_set(err, ERROR_INVALID, "\"%.80s\" is not an update of a view", action);
}

static bool check_requirement(const json_t *view, const json_t *requirement, struct error *err)
{
    const char *type = json_text_at(requirement, "type");
    const char *uuid = json_text_at(requirement, "uuid");
    if (!type || !uuid || strcmp(type, "assert-view-uuid") != 0)
        return error_set(err, ERROR_INVALID, "a view's only requirement is assert-view-uuid");
    const char *actual = json_text_at(view, "view-uuid");
    return strcasecmp(uuid, actual) == 0 ||
           error_set(err, ERROR_CONFLICT,
                     "Requirement failed: view UUID does not match: expected %s != %.80s", actual,
                     uuid);
}

static bool check_dialects_stay(const json_t *base, const json_t *view, struct error *err)
{
    const json_t *before = view_metadata_version(base);
    if (strcasecmp(view_metadata_property(view, DROP_DIALECT, "false"), "true") == 0)
        return true;
    for (size_t i = 0; i < json_array_size(json_object_get(before, "representations")); i++) {
        const char *dialect = dialect_at(before, i);
        if (dialect && !count_dialect(view_metadata_version(view), dialect)) {
            error_set(err, ERROR_INVALID, "the view would lose its query for %.80s", dialect);
            return error_hint(err, "Give that query too, or set " DROP_DIALECT " to true.");
        }
    }
    return true;
}

/* Versions are in the order in which they were added. The log must have no gaps, so it starts after
 * the last entry whose version has gone. */
static bool expire(const struct change *change, struct error *err)
{
    json_t *view = change->view;
    const char *setting = view_metadata_property(view, HISTORY_SIZE, NULL);
    int64_t kept = setting ? count_parse(setting, 0) : VIEW_VERSIONS_DEFAULT;
    if (kept < 1 || kept > VIEW_LOG_MAX)
        return error_set(err, ERROR_INVALID, HISTORY_SIZE " must be from 1 to %d", VIEW_LOG_MAX);
    json_t *versions = json_object_get(view, "versions");
    size_t count = json_array_size(versions);
    for (size_t i = 0; i < json_array_size(versions) && json_array_size(versions) > (size_t)kept;) {
        int32_t id = json_id_at(json_array_get(versions, i), "version-id");
        if (id == json_id_at(view, "current-version-id") || id >= change->first_new_version_id)
            i++;
        else
            json_array_remove(versions, i);
    }
    json_t *log = json_object_get(view, "version-log");
    size_t start = json_array_size(log);
    while (start > 0 && json_array_size(log) - start < VIEW_LOG_MAX &&
           find_version(view, json_id_at(json_array_get(log, start - 1), "version-id")))
        start--;
    while (start > 0)
        json_array_remove(log, --start);

    /* The newest schema stays, so that no id is given twice. */
    json_t *schemas = json_object_get(view, "schemas");
    for (size_t i = json_array_size(schemas) - 1; count > json_array_size(versions) && i-- > 0;)
        if (!json_find(versions, "schema-id", json_id_at(json_array_get(schemas, i), "schema-id")))
            json_array_remove(schemas, i);
    return true;
}

static struct change change_begin(json_t *view, struct io *io)
{
    return (struct change){view, io->wall_ms(io), -1, -1,
                           json_next_id(json_object_get(view, "versions"), "version-id")};
}

static bool change_end(const struct change *change, bool ok, json_t **out, struct error *err)
{
    ok = ok && expire(change, err);
    if (ok)
        *out = change->view;
    else
        json_decref(change->view);
    return ok;
}

bool view_metadata_create(const json_t *request, struct io *io, json_t **out, struct error *err)
{
    uint8_t uuid[UUID_BYTES];
    char text[UUID_TEXT_BYTES];
    io_uuid(io, uuid);
    uuid_format(uuid, text);
    struct change change =
        change_begin(json_pack("{s:s, s:i, s:s, s:{}, s:[], s:[], s:[]}", "view-uuid", text,
                               "format-version", FORMAT_VERSION, "location", "", "properties",
                               "schemas", "versions", "version-log"),
                     io);
    /* The ids that a client sends with a new view do not count. */
    json_t *first = json_deep_copy(request);
    json_set_integer(json_object_get(first, "view-version"), "schema-id", LAST_ADDED);
    json_set_integer(json_object_get(first, "view-version"), "version-id", 1);
    const json_t *properties = json_object_get(request, "properties");
    bool ok = add_schema(&change, first, err) && add_version(&change, first, err) &&
              make_current(&change, change.last_version_id, err) &&
              (!properties || json_is_null(properties) ||
               put_properties(&change, request, "properties", err));
    json_decref(first);
    return change_end(&change, ok, out, err);
}

bool view_metadata_commit(const json_t *base, const json_t *request, struct io *io, json_t **out,
                          struct error *err)
{
    const json_t *requirements = json_object_get(request, "requirements");
    const json_t *updates = json_object_get(request, "updates");
    TRY(json_is_array(updates) || lacks("the request", "updates", err));
    TRY(!requirements || json_is_null(requirements) || json_is_array(requirements) ||
        lacks("the request", "requirements", err));
    if (json_array_size(updates) > VIEW_UPDATES_MAX)
        return error_set(err, ERROR_LIMIT, "a view takes at most %d updates at once",
                         VIEW_UPDATES_MAX);
    for (size_t i = 0; i < json_array_size(requirements); i++)
        TRY(check_requirement(base, json_array_get(requirements, i), err));
    struct change change = change_begin(json_deep_copy(base), io);
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(updates); i++)
        ok = apply(&change, json_array_get(updates, i), err);
    return change_end(&change, ok && check_dialects_stay(base, change.view, err), out, err);
}

static size_t size_without_slashes(const char *uri)
{
    size_t size = strlen(uri);
    while (size > 0 && uri[size - 1] == '/')
        size--;
    return size;
}

const char *view_metadata_location(const json_t *view)
{
    return json_text_at(view, "location");
}

void view_metadata_set_location(json_t *view, const char *location)
{
    json_object_set_new(view, "location", json_stringn(location, size_without_slashes(location)));
}

const char *view_metadata_property(const json_t *view, const char *name, const char *otherwise)
{
    const char *value = json_text_at(json_object_get(view, "properties"), name);
    return value ? value : otherwise;
}

char *view_metadata_next_file(const json_t *view, const char *previous, struct io *io)
{
    const char *slash = previous ? strrchr(previous, '/') : NULL;
    const char *custom = view_metadata_property(view, "write.metadata.path", NULL);
    const char *folder = custom ? custom : view_metadata_location(view);
    uint8_t uuid[UUID_BYTES];
    char text[UUID_TEXT_BYTES];
    io_uuid(io, uuid);
    uuid_format(uuid, text);
    return mem_printf("%.*s%s/%05lu-%s.metadata.json", (int)size_without_slashes(folder), folder,
                      custom ? "" : "/metadata", slash ? strtoul(slash + 1, NULL, 10) + 1 : 0,
                      text);
}
