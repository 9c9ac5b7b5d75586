#include "http/survey.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "iceberg/metadata.h"
#include "stream/stream.h"
#include "table/tables.h"

struct survey {
    struct call call;
    struct http_request *request;
    struct topic_list topics;
    enum survey_depth depth;
    struct buffer live;
    survey_done *done;
    json_t *tables;
    size_t next; /* the topic whose metadata is to be read */
};

static void set_integer(json_t *object, const char *name, int64_t value)
{
    json_object_set_new(object, name, json_integer(value));
}

static json_t *describe_settings(const struct topic *topic, const json_t *node_defaults)
{
    static const char *const sources[] = {
        [SETTING_FROM_DEFAULT] = "default",
        [SETTING_FROM_NODE] = "node",
        [SETTING_FROM_TOPIC] = "topic",
    };
    size_t count = 0;
    struct setting_value *values =
        settings_describe(topic->explicit_settings, node_defaults, &count);
    json_t *settings = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(
            settings, values[i].name,
            json_pack("{s:s,s:s}", "value", values[i].value, "source", sources[values[i].source]));
    free(values);
    return settings;
}

static json_t *describe_offsets(struct stream *stream, const struct topic *topic)
{
    json_t *offsets = json_array();
    for (int32_t partition = 0; partition < topic->partition_count; partition++) {
        struct stream_bounds bounds;
        if (stream_bounds(stream, topic->id, partition, &bounds))
            json_array_append_new(offsets, json_pack("{s:i,s:I,s:I}", "partition", partition,
                                                     "start", (json_int_t)bounds.log_start, "end",
                                                     (json_int_t)bounds.high_watermark));
    }
    return offsets;
}

/* All that is in memory. */
static json_t *describe_topic(const struct survey *survey, const struct topic *topic)
{
    const struct http_services *services = survey->request->services;
    json_t *table =
        json_pack("{s:s,s:s,s:s,s:i}", "name", topic->name, "namespace", topic->namespace_name,
                  "table", topic->table_name, "partitions", topic->partition_count);
    json_t *status = tables_status(services->tables, topic->id);
    if (status)
        json_object_update_new(table, status);
    if (survey->depth == SURVEY_FULL)
        json_object_update_new(
            table, json_pack("{s:s,s:s,s:o,s:o}", "location", topic->location, "metadata_location",
                             topic->metadata_location, "offsets",
                             describe_offsets(services->stream, topic), "settings",
                             describe_settings(topic, catalog_node_defaults(services->catalog))));
    return table;
}

static int64_t snapshot_total(const struct snapshot *snapshot, const char *name)
{
    int64_t count = snapshot_count(snapshot, name);
    return count < 0 ? 0 : count;
}

static void add_totals(json_t *table, const struct metadata *metadata)
{
    struct snapshot head = {0};
    bool has_head = metadata_current_snapshot(metadata, &head);
    const char *counter =
        has_head && snapshot_text(&head, SUMMARY_ROWS) ? SUMMARY_ROWS : "total-records";
    int64_t rows = has_head ? snapshot_total(&head, counter) : 0;
    if (!json_object_get(table, "rows"))
        set_integer(table, "rows",
                    rows + json_integer_value(json_object_get(table, "uncommitted_rows")));
    set_integer(table, "committed_rows", rows);
    set_integer(table, "files", has_head ? snapshot_total(&head, "total-data-files") : 0);
    set_integer(table, "delete_files", has_head ? snapshot_total(&head, "total-delete-files") : 0);
    set_integer(table, "bytes", has_head ? snapshot_total(&head, "total-files-size") : 0);
    set_integer(table, "snapshots", (int64_t)metadata_snapshot_count(metadata));
    json_object_set_new(table, "snapshot",
                        has_head ? json_pack("{s:I,s:I}", "id", (json_int_t)head.id, "timestamp_ms",
                                             (json_int_t)head.timestamp_ms)
                                 : json_null());
}

static json_t *describe_key(const struct settings *settings, const struct schema *schema)
{
    if (!settings_is_keyed(settings))
        return json_null();
    if (settings_keys_by_record(settings))
        return json_pack("[s,s]", "partition", "key");
    json_t *names = json_array();
    struct keying keying;
    struct error ignored; /* The settings have been checked. */
    (void)keying_parse(settings, &keying, &ignored);
    for (size_t i = 0; i < keying.key.count; i++)
        json_array_append_new(names, json_string(keying.key.names[i]));
    int32_t ids[KEY_COLUMNS_MAX];
    size_t count = keying.key.count ? 0 : keying_key_ids(settings, schema, ids);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(names, json_string(schema_find_id(schema, ids[i])->name));
    keying_free(&keying);
    return names;
}

static void add_keying(json_t *table, const struct topic *topic, const struct metadata *metadata)
{
    json_object_set_new(table, "key", describe_key(&topic->settings, metadata_schema(metadata)));
    json_object_set_new(table, "changelog",
                        settings_has_changelog(&topic->settings)
                            ? json_sprintf("%s" CHANGELOG_SUFFIX, topic->name)
                            : json_null());
}

static void add_layout(json_t *table, const struct metadata *committed, const struct metadata *live)
{
    const struct schema *fixed = metadata_schema(committed);
    const struct schema *schema = live ? metadata_schema(live) : fixed;
    json_t *columns = json_array();
    struct buffer text = {0};
    for (size_t i = 0; i < schema->root.child_count; i++) {
        const struct field *field = schema->root.children[i];
        text.size = 0;
        field_format_type(field, &text);
        bool is_committed = field_find_child(&fixed->root, bytes_of(field->name)) != NULL;
        json_array_append_new(columns, json_pack("{s:s,s:s,s:b}", "name", field->name, "type",
                                                 buffer_string(&text), "committed", is_committed));
    }
    json_object_set_new(table, "columns", columns);
    text.size = 0;
    partition_spec_format(metadata_default_spec(committed), fixed, &text);
    json_object_set_new(table, "partition_by", json_string(buffer_string(&text)));
    buffer_free(&text);
}

/* One table for each trip to the blocking executor, so that a long list holds up no commit. */
static void read_next(struct call *call)
{
    struct survey *survey = CONTAINER_OF(call, struct survey, call);
    const struct topic *topic = survey->topics.topics[survey->next];
    json_t *table = json_array_get(survey->tables, survey->next++);
    struct metadata *committed = NULL;
    struct metadata *live = NULL;
    struct error err;
    if (metadata_load(survey->request->services->store, topic->metadata_location, &committed,
                      &err) &&
        (survey->live.size == 0 ||
         metadata_parse(buffer_bytes(&survey->live), topic->metadata_location, &live, &err))) {
        add_totals(table, committed);
        add_keying(table, topic, live ? live : committed);
        if (survey->depth == SURVEY_FULL)
            add_layout(table, committed, live);
    } else {
        json_object_set_new(table, "error",
                            json_pack("{s:s,s:s}", "message", err.message, "hint", err.hint));
    }
    metadata_free(live);
    metadata_free(committed);
}

static void step(struct call *call)
{
    struct survey *survey = CONTAINER_OF(call, struct survey, call);
    if (survey->next < survey->topics.count) {
        runtime_call(survey->request->services->runtime, call, read_next, step);
        return;
    }
    topic_list_free(&survey->topics);
    buffer_free(&survey->live);
    survey->done(survey->request, survey->tables);
}

void survey_tables(struct http_request *request, struct topic_list topics, enum survey_depth depth,
                   struct buffer *live, survey_done *done)
{
    struct survey *survey = arena_alloc(&request->arena, 1, sizeof *survey);
    *survey = (struct survey){
        .request = request, .topics = topics, .depth = depth, .done = done, .tables = json_array()};
    if (live) {
        survey->live = *live;
        *live = (struct buffer){0};
    }
    /* All at once: the writers' counts must be from the moment of the topics' commits. */
    for (size_t i = 0; i < topics.count; i++)
        json_array_append_new(survey->tables, describe_topic(survey, topics.topics[i]));
    step(&survey->call);
}

struct topic_list survey_list(const struct topic *topic, struct catalog *catalog)
{
    struct topic_list list = {0};
    *ARRAY_PUSH(list.topics, list.count) = topic_retain(topic);
    for (enum companion kind = 0; catalog && kind < COMPANION_COUNT; kind++) {
        const struct topic *companion = catalog_find_companion(catalog, topic->id, kind);
        if (companion)
            *ARRAY_PUSH(list.topics, list.count) = companion;
    }
    return list;
}
