/* DescribeConfigs, AlterConfigs and IncrementalAlterConfigs. */
#include "kafka/configs.h"

#include <stdlib.h>

#include "auth/reserved.h"
#include "base/utf8.h"
#include "catalog/kept.h"
#include "catalog/view_topics.h"
#include "kafka/config_names.h"
#include "kafka/guard.h"
#include "table/tables.h"

enum { RESOURCE_TOPIC = 2, RESOURCE_BROKER = 4 };

/* Kafka's numbers for ours. */
static const int8_t source_numbers[] = {
    [SETTING_FROM_TOPIC] = 1, [SETTING_FROM_NODE] = 4, [SETTING_FROM_DEFAULT] = 5};
static const int8_t type_numbers[] = {
    [SETTING_BOOLEAN] = 1, [SETTING_STRING] = 2, [SETTING_INT] = 3,
    [SETTING_LONG] = 5,    [SETTING_DOUBLE] = 6, [SETTING_LIST] = 7};

struct resource {
    int8_t type;
    struct bytes name;
    struct configs configs;   /* to alter */
    const struct bytes *keys; /* to describe; none means all */
    size_t key_count;
};

const struct topic *configs_find_topic(struct request *request, struct bytes name,
                                       struct error *err)
{
    const struct topic *topic = catalog_find_readable(request->server->catalog, name);
    if (!guard_check(request, name, topic, err) ||
        (topic && topic_is_view(topic) && !topic_check_writable(topic, err))) {
        topic_release(topic);
        return NULL;
    }
    /* Finding the nearest name reads them all, which a long list of names must not multiply. It
     * may also be one that the user is not to see. */
    if (!topic && request->each.count == 1 && guard_is_administrator(request))
        catalog_unknown_topic(request->server->catalog,
                              (const char *)request_copy(request, name).data, err);
    else if (!topic)
        error_format(err, ERROR_NOT_FOUND, "there is no topic \"%.*s\"", (int)name.size, name.data);
    return topic;
}

bool configs_may_start(const struct request *request, struct error *err)
{
    return !request_is_hurried(request) ||
           error_set(err, ERROR_UNAVAILABLE, "the node is stopping");
}

enum kafka_code configs_error_code(const struct request *request, const struct error *err)
{
    switch (err->code) {
    case ERROR_NONE:
        return KAFKA_NONE;
    case ERROR_INVALID:
    case ERROR_UNSUPPORTED:
        return KAFKA_INVALID_CONFIG;
    case ERROR_NOT_FOUND:
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    case ERROR_EXISTS:
        return KAFKA_TOPIC_ALREADY_EXISTS;
    case ERROR_FORBIDDEN:
        return request->was_denied ? KAFKA_TOPIC_AUTHORIZATION_FAILED : KAFKA_POLICY_VIOLATION;
    case ERROR_CONFLICT:
    case ERROR_LIMIT:
        return KAFKA_POLICY_VIOLATION;
    case ERROR_PROTOCOL:
        return KAFKA_INVALID_REQUEST;
    case ERROR_UNAVAILABLE:
        return KAFKA_REQUEST_TIMED_OUT;
    case ERROR_CORRUPT:
    case ERROR_IO:
    case ERROR_FULL:
        break;
    }
    return KAFKA_STORAGE_ERROR;
}

static struct setting_value *describe(const struct request *request, const json_t *settings,
                                      size_t *count)
{
    return settings_describe(settings, catalog_node_defaults(request->server->catalog), count);
}

/* ---- From configs to settings ---- */

struct configs configs_read(struct request *request, bool has_operations)
{
    struct reader *in = &request->in;
    struct configs configs = {.count = read_count(in)};
    configs.items = request_alloc(request, configs.count, sizeof *configs.items);
    for (struct config *item = configs.items; item < configs.items + configs.count; item++) {
        item->name = read_string(in);
        if (has_operations)
            item->operation = read_i8(in);
        item->value = read_nullable_string(in);
        read_tags(in);
    }
    return configs;
}

static bool is_text(struct bytes text)
{
    return text.size == 0 || (utf8_valid(text) && !memchr(text.data, 0, text.size));
}

/* Takes the next item of a list with commas, without the spaces around it. */
static bool next_item(struct bytes *list, struct bytes *item)
{
    while (list->size > 0 && (list->data[0] == ',' || list->data[0] == ' '))
        *list = bytes_make(list->data + 1, list->size - 1);
    if (list->size == 0)
        return false;
    const uint8_t *comma = memchr(list->data, ',', list->size);
    *item = bytes_make(list->data, comma ? (size_t)(comma - list->data) : list->size);
    *list = bytes_make(list->data + item->size, list->size - item->size);
    while (item->data[item->size - 1] == ' ')
        item->size--;
    return true;
}

/* Appends the items of `list` that `except` lacks. */
static void append_items(struct buffer *out, struct bytes list, struct bytes except)
{
    struct map unwanted = {0};
    struct bytes item;
    while (next_item(&except, &item))
        map_put(&unwanted, item, &unwanted);
    while (next_item(&list, &item))
        if (!map_get(&unwanted, item))
            buffer_printf(out, "%s%.*s", out->size ? "," : "", (int)item.size, item.data);
    map_free(&unwanted, NULL);
}

/* The list's new value, or NULL if the setting is not a list. */
static json_t *change_list(const struct request *request, const struct topic *topic,
                           const struct config *config)
{
    size_t count;
    struct setting_value *values = describe(request, topic->explicit_settings, &count);
    json_t *changed = NULL;
    for (size_t i = 0; i < count && !changed; i++) {
        if (values[i].type != SETTING_LIST || !bytes_equal(bytes_of(values[i].name), config->name))
            continue;
        struct bytes old = bytes_of(values[i].value);
        bool appends = config->operation == CONFIG_APPEND;
        struct buffer text = {0};
        append_items(&text, old, appends ? bytes_of("") : config->value);
        if (appends)
            append_items(&text, config->value, old);
        changed = json_string(buffer_string(&text));
        buffer_free(&text);
    }
    free(values);
    return changed;
}

static bool add_change(struct request *request, const struct config *config,
                       const struct topic *topic, json_t *changes, struct error *err)
{
    const char *name = (const char *)config->name.data;
    int size = (int)config->name.size;
    if (!is_text(config->name) || !is_text(config->value))
        return error_set(err, ERROR_INVALID, "config \"%.*s\" is not UTF-8 text", size, name);
    if (json_object_getn(changes, name, config->name.size))
        return error_set(err, ERROR_PROTOCOL, "config \"%.*s\" is given twice", size, name);
    if (config->operation < CONFIG_SET || config->operation > CONFIG_SUBTRACT)
        return error_set(err, ERROR_PROTOCOL, "config \"%.*s\" has unknown operation %d", size,
                         name, config->operation);
    if (config->operation != CONFIG_DELETE && !config->value.data)
        return error_set(err, ERROR_INVALID, "config \"%.*s\" has no value", size, name);
    /* A client may send back all that it was shown, with properties that engines have set. */
    bool is_shown = topic && json_object_getn(topic->explicit_settings, name, config->name.size);
    if (config->operation != CONFIG_DELETE && !is_shown)
        TRY(config_check_name((const char *)request_copy(request, config->name).data, err));
    json_t *value = config->operation == CONFIG_DELETE ? json_null()
                    : config->operation == CONFIG_SET
                        ? json_stringn((const char *)config->value.data, config->value.size)
                        : change_list(request, topic, config);
    if (!value) {
        error_format(err, ERROR_INVALID, "config \"%.*s\" is not a list", size, name);
        return error_hint(err, "Set its whole value.");
    }
    json_object_setn_new(changes, name, config->name.size, value);
    return true;
}

bool configs_to_changes(struct request *request, struct configs configs, const struct topic *topic,
                        json_t *changes, struct error *err)
{
    if (configs.count > SETTINGS_COUNT_MAX)
        return error_set(err, ERROR_INVALID,
                         "%zu configs are more than the %d that a topic can have", configs.count,
                         SETTINGS_COUNT_MAX);
    for (size_t i = 0; i < configs.count; i++)
        TRY(add_change(request, &configs.items[i], topic, changes, err));
    request->was_denied =
        !auth_check_settings(request->server->auth, &request->principal, changes, err);
    if (request->was_denied)
        guard_deny(request, topic ? bytes_of(topic->name) : (struct bytes){0}, err);
    return !request->was_denied;
}

/* ---- Describing ---- */

static void write_common(struct writer *out, const struct setting_value *value, bool read_only)
{
    write_text(out, value->name);
    write_text(out, value->value);
    write_bool(out, read_only);
    write_i8(out, source_numbers[value->source]);
    write_bool(out, false); /* sensitive */
}

void configs_write_brief(struct request *request, const json_t *settings)
{
    size_t count;
    struct setting_value *values = describe(request, settings, &count);
    write_count(&request->out, count);
    for (size_t i = 0; i < count; i++) {
        write_common(&request->out, &values[i], false);
        write_tags(&request->out);
    }
    free(values);
}

struct description {
    struct resource *resources;
    bool wants_synonyms;
    bool wants_help;
};

static void write_synonym(struct writer *out, const char *name, const char *text,
                          enum setting_source source)
{
    write_text(out, name);
    write_text(out, text);
    write_i8(out, source_numbers[source]);
    write_tags(out);
}

static void write_value(struct request *request, const struct setting_value *value, bool read_only)
{
    const struct description *description = request->state;
    struct writer *out = &request->out;
    write_common(out, value, read_only);
    bool hides_default = value->source != SETTING_FROM_DEFAULT && value->default_value;
    write_count(out, description->wants_synonyms ? 1U + hides_default : 0);
    if (description->wants_synonyms)
        write_synonym(out, value->name, value->value, value->source);
    if (description->wants_synonyms && hides_default)
        write_synonym(out, value->name, value->default_value, SETTING_FROM_DEFAULT);
    if (request->version >= 3) {
        write_i8(out, type_numbers[value->type]);
        write_text(out, description->wants_help ? value->help : NULL);
    }
    write_tags(out);
}

static bool is_wanted(const struct resource *resource, const char *name)
{
    struct bytes wanted = bytes_of(name);
    for (size_t i = 0; i < resource->key_count; i++)
        if (bytes_equal(resource->keys[i], wanted))
            return true;
    return resource->key_count == 0;
}

static void write_resource_head(struct request *request, const struct resource *resource,
                                const struct error *err)
{
    request_write_error(request, configs_error_code(request, err), err, 0);
    write_i8(&request->out, resource->type);
    write_string(&request->out, resource->name);
}

static void write_values(struct request *request, const struct resource *resource,
                         const struct setting_value *values, size_t count)
{
    size_t wanted_count = 0;
    for (size_t i = 0; i < count; i++)
        wanted_count += is_wanted(resource, values[i].name);
    write_count(&request->out, wanted_count);
    for (size_t i = 0; i < count; i++)
        if (is_wanted(resource, values[i].name))
            write_value(request, &values[i], resource->type != RESOURCE_TOPIC);
}

/* The broker configs that tools look for. The empty name asks for dynamic defaults: none. */
static void write_broker_values(struct request *request, const struct resource *resource)
{
    struct arena *arena = &request->arena;
    bool creates = !request->server->never_creates;
    const struct setting_value values[] = {
        {"auto.create.topics.enable", creates ? "true" : "false", "true",
         "Whether producing to an unknown topic creates it.", SETTING_BOOLEAN,
         creates ? SETTING_FROM_DEFAULT : SETTING_FROM_NODE},
        {"connections.max.idle.ms",
         arena_printf(arena, "%lld", (long long)request->server->limits.idle_ms), NULL,
         "An idle connection closes after this long.", SETTING_LONG, SETTING_FROM_DEFAULT},
        {"default.replication.factor", "1", NULL, "There is one node.", SETTING_INT,
         SETTING_FROM_DEFAULT},
        {"num.partitions", arena_printf(arena, "%d", request->server->partition_count), NULL,
         "The partitions of a topic made without a count.", SETTING_INT, SETTING_FROM_NODE},
        {"socket.request.max.bytes", arena_printf(arena, "%d", REQUEST_BYTES_MAX), NULL,
         "The largest request.", SETTING_INT, SETTING_FROM_DEFAULT},
    };
    write_values(request, resource, values, resource->name.size ? ARRAY_COUNT(values) : 0);
}

static bool describe_resource(struct request *request, size_t index)
{
    const struct resource *resource = &((struct description *)request->state)->resources[index];
    struct error err = {0};
    bool is_topic = resource->type == RESOURCE_TOPIC;
    const struct topic *topic =
        is_topic ? catalog_find_readable(request->server->catalog, resource->name) : NULL;
    if (topic && !guard_shows(request, topic)) {
        topic_release(topic);
        topic = NULL;
    }
    if (is_topic && !topic)
        topic = configs_find_topic(request, resource->name, &err);
    else if (!is_topic && resource->type != RESOURCE_BROKER)
        error_format(&err, ERROR_PROTOCOL, "only topics and brokers have configs");
    write_resource_head(request, resource, &err);
    if (resource->type == RESOURCE_BROKER) {
        write_broker_values(request, resource);
    } else {
        size_t count = 0;
        struct setting_value *values =
            topic ? describe(request, topic->explicit_settings, &count) : NULL;
        write_values(request, resource, values, count);
        free(values);
    }
    write_tags(&request->out);
    topic_release(topic);
    return true;
}

enum resource_body { BODY_KEYS, BODY_CONFIGS, BODY_OPERATIONS };

static struct resource *read_resources(struct request *request, enum resource_body body,
                                       size_t *count)
{
    *count = read_count(&request->in);
    struct resource *resources = request_alloc(request, *count, sizeof *resources);
    for (struct resource *resource = resources; resource < resources + *count; resource++) {
        resource->type = read_i8(&request->in);
        resource->name = read_string(&request->in);
        if (body == BODY_KEYS)
            resource->keys = request_read_strings(request, &resource->key_count);
        else
            resource->configs = configs_read(request, body == BODY_OPERATIONS);
        read_tags(&request->in);
    }
    return resources;
}

static bool answer_each(struct request *request, size_t count, request_step *step,
                        struct error *err)
{
    TRY(request_check(request, err));
    request_write_throttle(request, 0);
    write_count(&request->out, count);
    request_each(request, count, step, request_answer);
    return true;
}

bool handle_describe_configs(struct request *request, struct error *err)
{
    struct description *description = request->state =
        request_alloc(request, 1, sizeof *description);
    size_t count;
    description->resources = read_resources(request, BODY_KEYS, &count);
    description->wants_synonyms = read_bool(&request->in);
    description->wants_help = request->version >= 3 && read_bool(&request->in);
    return answer_each(request, count, describe_resource, err);
}

/* ---- Altering ---- */

struct alteration {
    struct request *request;
    struct resource *resources;
    bool replaces_all;
    bool dry_run;
    const struct resource *current;
    json_t *changes;
    struct table_request change;
};

/* The audit has the names of the settings, and never their values. */
static void audit_change(const struct alteration *alteration)
{
    struct buffer names = {0};
    const char *name;
    const json_t *value;
    json_object_foreach(alteration->changes, name, value)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
    guard_audit(alteration->request, alteration->current->name,
                configs_error_code(alteration->request, &alteration->change.error),
                buffer_string(&names));
    buffer_free(&names);
}

static void end_resource(struct alteration *alteration)
{
    if (!alteration->dry_run)
        audit_change(alteration);
    write_resource_head(alteration->request, alteration->current, &alteration->change.error);
    write_tags(&alteration->request->out);
    json_decref(alteration->changes);
}

static void on_altered(struct table_request *change)
{
    struct alteration *alteration = CONTAINER_OF(change, struct alteration, change);
    end_resource(alteration);
    request_resume(alteration->request);
}

/* The column notes and the marks of jobs are tarn's and tarn.table is fixed, so a client that
 * replaces its settings does not mean those. */
static void delete_unnamed(json_t *changes, const json_t *settings)
{
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)settings, name, value)
        if (!json_object_get(changes, name) && !setting_is_kept(name) &&
            strcmp(name, SETTING_TABLE) != 0 && strcmp(name, SETTING_MIRROR) != 0 &&
            strcmp(name, SETTING_CDC) != 0 && strcmp(name, SETTING_LOADING) != 0)
            json_object_set_new(changes, name, json_null());
}

static bool start_alter(struct alteration *alteration, struct error *err)
{
    struct request *request = alteration->request;
    const struct resource *resource = alteration->current;
    TRY(configs_may_start(request, err));
    if (resource->type != RESOURCE_TOPIC) {
        error_format(err, ERROR_PROTOCOL, "only a topic's configs can be altered");
        return error_hint(err, "Give the node's settings to tarn serve, with --set.");
    }
    const struct topic *topic = configs_find_topic(request, resource->name, err);
    bool ok =
        topic && configs_to_changes(request, resource->configs, topic, alteration->changes, err);
    if (ok && alteration->replaces_all)
        delete_unnamed(alteration->changes, topic->explicit_settings);
    if (ok)
        tables_alter(request->server->tables, topic->id, alteration->changes, alteration->dry_run,
                     &alteration->change);
    topic_release(topic);
    return ok;
}

static bool alter_resource(struct request *request, size_t index)
{
    struct alteration *alteration = request->state;
    alteration->current = &alteration->resources[index];
    alteration->changes = json_object();
    alteration->change = (struct table_request){.done = on_altered};
    if (start_alter(alteration, &alteration->change.error))
        return false;
    end_resource(alteration);
    return true;
}

static bool alter(struct request *request, enum resource_body body, struct error *err)
{
    struct alteration *alteration = request->state = request_alloc(request, 1, sizeof *alteration);
    size_t count;
    alteration->request = request;
    alteration->replaces_all = body == BODY_CONFIGS;
    alteration->resources = read_resources(request, body, &count);
    alteration->dry_run = read_bool(&request->in);
    return answer_each(request, count, alter_resource, err);
}

bool handle_alter_configs(struct request *request, struct error *err)
{
    return alter(request, BODY_CONFIGS, err);
}

bool handle_change_configs(struct request *request, struct error *err)
{
    return alter(request, BODY_OPERATIONS, err);
}
