#include "http/survey.h"

#include <stdlib.h>

#include "catalog/column_notes.h"
#include "catalog/jobs.h"
#include "catalog/kept.h"
#include "catalog/keying.h"
#include "catalog/namespaces.h"
#include "http/advice.h"
#include "http/exchange.h"
#include "http/warning.h"
#include "scheduler/scheduler.h"
#include "stream/stream.h"
#include "table/misfits.h"
#include "table/tables.h"
#include "workers/workers.h"

enum { COUNT_WAIT_MS = 5000, TRIP_MS = 20 };

/* What a list needs of one metadata file. The server keeps each table's last, so that a list reads
 * only the tables that have changed. */
struct brief {
    char *metadata_location;
    json_t *members;
};

struct survey {
    struct call call;
    struct http_request *request;
    struct topic_list topics;
    enum survey_depth depth;
    struct buffer live;
    survey_done *done;
    json_t *tables;
    struct survey_entry {
        json_t *new_brief; /* or NULL */
        bool is_complete;  /* from memory alone */
    } * entries;
    size_t next; /* the topic whose metadata is to be read */

    /* Where only a worker can tell that topic's rows. */
    bool needs_count;
    bool has_asked;
    struct work work;
    struct buffer count; /* its answer */
    void *state;         /* the request's, meanwhile */
};

static void set_integer(json_t *object, const char *name, int64_t value)
{
    json_object_set_new(object, name, json_integer(value));
}

static json_t *describe_settings(struct catalog *catalog, const struct topic *topic)
{
    static const char *const sources[] = {
        [SETTING_FROM_DEFAULT] = "default",
        [SETTING_FROM_NODE] = "node",
        [SETTING_FROM_TOPIC] = "topic",
    };
    size_t count = 0;
    json_t *policy = catalog_namespace_policy(catalog, topic->namespace_name);
    json_t *defaults = settings_namespace_defaults(policy, catalog_node_defaults(catalog));
    struct setting_value *values = settings_describe(topic->explicit_settings, defaults, &count);
    json_t *settings = json_object();
    for (size_t i = 0; i < count; i++) {
        bool is_inherited =
            values[i].source == SETTING_FROM_NODE && json_object_get(policy, values[i].name);
        json_object_set_new(settings, values[i].name,
                            json_pack("{s:s,s:s}", "value", values[i].value, "source",
                                      is_inherited ? "namespace" : sources[values[i].source]));
    }
    free(values);
    json_decref(defaults);
    json_decref(policy);
    return settings;
}

static json_t *describe_offsets(struct stream *stream, const struct topic *topic)
{
    json_t *offsets = json_array();
    for (int32_t partition = 0; partition < topic->partition_count; partition++) {
        struct stream_bounds bounds;
        if (!stream_bounds(stream, topic->id, partition, &bounds))
            continue;
        json_t *item =
            json_pack("{s:i,s:I,s:I}", "partition", partition, "start",
                      (json_int_t)bounds.log_start, "end", (json_int_t)bounds.high_watermark);
        if (bounds.exact_start > bounds.log_start)
            json_object_set_new(item, "exact_start", json_integer(bounds.exact_start));
        if (bounds.last_stable < bounds.high_watermark)
            json_object_set_new(item, "open_from", json_integer(bounds.last_stable));
        json_array_append_new(offsets, item);
    }
    return offsets;
}

static json_t *describe_job(struct http_request *request, const char *prefix, const char *rest)
{
    const char *name = arena_printf(&request->arena, "%s%s", prefix, rest);
    struct job *job = NULL;
    struct error ignored; /* The topic has no such job, or has just gone. */
    return scheduler_find(request->services->scheduler, name, &job, &ignored) ? job_describe(job)
                                                                              : json_null();
}

/* The job that alone writes the table, as a materialized view's does. */
static json_t *describe_keeper(struct http_request *request, const struct topic *topic)
{
    const char *name = json_string_value(json_object_get(topic->explicit_settings, SETTING_FLOW));
    return name ? describe_job(request, "", name) : json_null();
}

static json_t *describe_plain(const struct survey *survey, const struct topic *topic)
{
    const struct http_services *services = survey->request->services;
    json_int_t records = 0;
    struct stream_bounds bounds;
    for (int32_t at = 0; stream_bounds(services->stream, topic->id, at, &bounds); at++)
        records += bounds.high_watermark - bounds.log_start;
    json_t *plain = json_pack("{s:s,s:b,s:i,s:I}", "name", topic->name, "plain", true, "partitions",
                              topic->partition_count, "records", records);
    if (survey->depth == SURVEY_FULL)
        json_object_update_new(
            plain, json_pack("{s:o,s:o}", "offsets", describe_offsets(services->stream, topic),
                             "settings", describe_settings(services->catalog, topic)));
    warning_add(plain, services->catalog, topic);
    return plain;
}

/* All that is in memory. */
static json_t *describe_topic(const struct survey *survey, const struct topic *topic)
{
    const struct http_services *services = survey->request->services;
    if (!topic->settings.has_table)
        return describe_plain(survey, topic);
    json_t *table =
        json_pack("{s:s,s:s,s:s,s:i}", "name", topic->name, "namespace", topic->namespace_name,
                  "table", topic->table_name, "partitions", topic->partition_count);
    json_t *status = tables_status(services->tables, topic->id);
    if (status)
        json_object_update_new(table, status);
    warning_add(table, services->catalog, topic);
    if (survey->depth == SURVEY_FULL)
        json_object_update_new(
            table,
            json_pack("{s:s,s:s,s:o,s:o,s:o,s:o,s:o}", "location", topic->location,
                      "metadata_location", topic->metadata_location, "offsets",
                      describe_offsets(services->stream, topic), "settings",
                      describe_settings(services->catalog, topic), "maintenance",
                      describe_job(survey->request, JOB_MAINTENANCE_PREFIX, topic->name),
                      "publishing", describe_job(survey->request, JOB_PUBLISH_PREFIX, topic->name),
                      "kept_by", describe_keeper(survey->request, topic)));
    return table;
}

static int64_t snapshot_total(const struct snapshot *snapshot, const char *name)
{
    int64_t count = snapshot_count(snapshot, name);
    return count < 0 ? 0 : count;
}

/* Another engine's summary may lack any total. */
static bool read_totals(struct store *store, const struct metadata *metadata,
                        struct census_totals *out, struct error *err)
{
    struct snapshot head = {0};
    *out = (struct census_totals){0};
    if (!metadata_current_snapshot(metadata, &head))
        return true;
    *out = (struct census_totals){.data_files = snapshot_count(&head, "total-data-files"),
                                  .delete_files = snapshot_count(&head, "total-delete-files"),
                                  .stored_rows = snapshot_count(&head, "total-records"),
                                  .delete_rows = snapshot_total(&head, "total-position-deletes")};
    return (out->data_files >= 0 && out->delete_files >= 0 && out->stored_rows >= 0) ||
           census_count(store, metadata, out, err);
}

/* Totals cannot tell what delete files take away. False if a worker has yet to be asked. */
static bool count_rows(struct survey *survey, const struct metadata *metadata,
                       const struct census_totals *totals, int64_t *out)
{
    struct snapshot head;
    *out = metadata_current_snapshot(metadata, &head) ? snapshot_count(&head, SUMMARY_ROWS) : 0;
    if (*out >= 0)
        return true;
    *out = totals->stored_rows;
    if (totals->delete_files == 0)
        return true;
    if (survey->count.size > 0) {
        *out = strtoll(buffer_string(&survey->count), NULL, 10);
    } else if (survey->has_asked) {
        *out -= totals->delete_rows < *out ? totals->delete_rows : *out;
    }
    return survey->has_asked;
}

/* Unless the writer has said, as a keyed table's does. */
static void set_rows(json_t *table, int64_t committed_rows)
{
    if (!json_object_get(table, "rows"))
        set_integer(table, "rows",
                    committed_rows +
                        json_integer_value(json_object_get(table, "uncommitted_rows")));
}

static void add_totals(json_t *table, const struct metadata *metadata,
                       const struct census_totals *totals, int64_t rows)
{
    struct snapshot head = {0};
    bool has_head = metadata_current_snapshot(metadata, &head);
    set_rows(table, rows);
    set_integer(table, "committed_rows", rows);
    set_integer(table, "files", totals->data_files);
    set_integer(table, "delete_files", totals->delete_files);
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

static void fold_rescues(json_t *table, const struct topic *topic, const struct schema *schema)
{
    json_t *notes = column_notes_read(topic->explicit_settings);
    json_object_set_new(table, "rescued",
                        misfits_fold(json_object_get(table, "rescued"), schema, notes));
    json_decref(notes);
}

static json_t *describe_spread(const struct spread *spread)
{
    return json_pack("{s:I,s:I,s:I}", "min", (json_int_t)spread->least, "median",
                     (json_int_t)spread->median, "max", (json_int_t)spread->most);
}

static json_t *describe_partitions(const struct census *census)
{
    const struct spread *rows = &census->partition_rows;
    if (rows->count == 0)
        return json_null();
    return json_pack("{s:I,s:o,s:o,s:s,s:f}", "count", (json_int_t)rows->count, "rows",
                     describe_spread(rows), "bytes", describe_spread(&census->partition_bytes),
                     "largest", census->largest_partition, "skew",
                     (double)rows->most / (double)(rows->median > 0 ? rows->median : 1));
}

static bool add_health(const struct survey *survey, json_t *table, const struct topic *topic,
                       const struct metadata *metadata, struct error *err)
{
    const struct http_services *services = survey->request->services;
    struct census census;
    TRY(census_take(services->store, metadata, &census, err));
    int64_t stored = census.totals.stored_rows;
    int64_t rows = json_integer_value(json_object_get(table, "committed_rows"));
    double delete_ratio = stored > rows ? (double)(stored - rows) / (double)stored : 0;
    json_object_update_new(
        table,
        json_pack("{s:o,s:I,s:f,s:o,s:I}", "file_bytes",
                  census.file_bytes.count ? describe_spread(&census.file_bytes) : json_null(),
                  "files_measured", (json_int_t)census.file_bytes.count, "delete_ratio",
                  delete_ratio, "partition_sizes", describe_partitions(&census), "old_spec_files",
                  (json_int_t)census.totals.old_spec_files));

    json_t *defaults = catalog_policy_defaults(services->catalog, topic);
    struct settings settings;
    bool ok = settings_read(topic->explicit_settings, defaults, &settings, err);
    bool is_paused = json_is_true(json_object_get(json_object_get(table, "maintenance"), "paused"));
    if (ok)
        json_object_set_new(table, "advice",
                            advice_give(&(struct advice_subject){
                                .topic = topic,
                                .settings = &settings,
                                .metadata = metadata,
                                .census = &census,
                                .rescued = json_object_get(table, "rescued"),
                                .fractions = json_object_get(table, "fractions"),
                                .rows = json_integer_value(json_object_get(table, "rows")),
                                .delete_ratio = delete_ratio,
                                .is_maintained = settings.maintenance && !is_paused}));
    json_decref(defaults);

    return ok;
}

static bool add_stored(struct survey *survey, json_t *table, const struct metadata *committed,
                       const struct metadata *live, struct error *err)
{
    const struct topic *topic = survey->topics.topics[survey->next];
    struct census_totals totals;
    int64_t rows;
    TRY(read_totals(survey->request->services->store, committed, &totals, err));
    survey->needs_count = !count_rows(survey, committed, &totals, &rows);
    if (survey->needs_count)
        return true;
    add_totals(table, committed, &totals, rows);
    json_object_set_new(table, "rows_estimated",
                        json_boolean(survey->has_asked && survey->count.size == 0));
    add_keying(table, topic, live ? live : committed);
    fold_rescues(table, topic, metadata_schema(live ? live : committed));
    if (survey->depth != SURVEY_FULL)
        return true;
    add_layout(table, committed, live);
    return add_health(survey, table, topic, committed, err);
}

void survey_free_brief(void *brief)
{
    struct brief *kept = brief;
    json_decref(kept->members);
    free(kept->metadata_location);
    free(kept);
}

static json_t *make_brief(const json_t *table)
{
    static const char *const names[] = {"committed_rows", "files",     "delete_files",
                                        "bytes",          "snapshots", "snapshot",
                                        "rows_estimated", "key",       "changelog"};
    json_t *members = json_object();
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        json_object_set(members, names[i], json_object_get(table, names[i]));
    return members;
}

/* Rescues are named by the schema, so a table that has any is always read. */
static bool recall_brief(const struct map *briefs, const struct topic *topic, json_t *table)
{
    const struct brief *brief = map_get(briefs, MAP_KEY(topic->id));
    TRY(brief && strcmp(brief->metadata_location, topic->metadata_location) == 0 &&
        json_object_size(json_object_get(table, "rescued")) == 0);
    json_object_update(table, brief->members);
    set_rows(table, json_integer_value(json_object_get(table, "committed_rows")));
    json_object_del(table, "fractions");
    return true;
}

static void keep_briefs(const struct survey *survey)
{
    struct map *briefs = &survey->request->server->briefs;
    bool has_news = false;
    for (size_t i = 0; i < survey->topics.count; i++) {
        const struct topic *topic = survey->topics.topics[i];
        if (!survey->entries[i].new_brief)
            continue;
        struct brief *brief = mem_alloc(sizeof *brief);
        *brief = (struct brief){mem_strdup(topic->metadata_location), survey->entries[i].new_brief};
        if ((brief = map_put(briefs, MAP_KEY(topic->id), brief)))
            survey_free_brief(brief);
        else
            has_news = true;
    }
    for (size_t i = briefs->count; has_news && i-- > 0;) {
        uint64_t id = 0;
        memcpy(&id, briefs->entries[i].key.data, sizeof id);
        const struct topic *topic = catalog_find_id(survey->request->services->catalog, id);
        if (!topic)
            survey_free_brief(map_remove(briefs, MAP_KEY(id)));
        topic_release(topic);
    }
}

static void read_next(struct survey *survey)
{
    const struct topic *topic = survey->topics.topics[survey->next];
    json_t *table = json_array_get(survey->tables, survey->next);
    struct metadata *committed = NULL;
    struct metadata *live = NULL;
    struct error err;
    survey->needs_count = false;
    bool ok = catalog_load_metadata(survey->request->services->catalog, topic, &committed, &err) &&
              (survey->live.size == 0 || metadata_parse(buffer_bytes(&survey->live),
                                                        topic->metadata_location, &live, &err)) &&
              add_stored(survey, table, committed, live, &err);
    if (!ok)
        json_object_set_new(table, "error",
                            json_pack("{s:s,s:s}", "message", err.message, "hint", err.hint));
    metadata_free(live);
    metadata_free(committed);
    if (survey->needs_count)
        return;
    if (ok && survey->depth == SURVEY_BRIEF &&
        !json_is_true(json_object_get(table, "rows_estimated")))
        survey->entries[survey->next].new_brief = make_brief(table);
    json_object_del(table, "fractions");
    buffer_free(&survey->count);
    survey->has_asked = false;
    survey->next++;
}

/* False if none is left. */
static bool find_unread(struct survey *survey)
{
    while (survey->next < survey->topics.count && survey->entries[survey->next].is_complete)
        survey->next++;
    return survey->next < survey->topics.count;
}

/* Each trip to the blocking executor is short, so that a long list holds up no commit. */
static void read_some(struct call *call)
{
    struct survey *survey = CONTAINER_OF(call, struct survey, call);
    struct io *io = survey->request->services->runtime->io;
    int64_t end_ms = io->steady_ms(io) + TRIP_MS;
    do
        read_next(survey);
    while (!survey->needs_count && io->steady_ms(io) < end_ms && find_unread(survey));
}

static void step(struct call *call);

static void on_count(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct survey, work)->count, piece.data, piece.size);
}

static void ignore_timeout(struct http_request *request)
{
    (void)request;
}

static void on_counted(struct work *work)
{
    struct survey *survey = CONTAINER_OF(work, struct survey, work);
    http_set_timeout(survey->request, COUNT_WAIT_MS, ignore_timeout);
    survey->request->state = survey->state;
    step(&survey->call);
}

static void stop_counting(struct http_request *request)
{
    struct survey *survey = request->state;
    work_cancel(&survey->work);
    on_counted(&survey->work);
}

static bool ask_for_count(struct survey *survey)
{
    struct http_request *request = survey->request;
    const struct topic *topic = survey->topics.topics[survey->next];
    struct error ignored; /* The answer then has an estimate. */
    survey->has_asked = true;
    survey->work = (struct work){.output = on_count, .done = on_counted};
    TRY(workers_submit(request->services->workers, "count", bytes_of(topic->metadata_location),
                       &survey->work, &ignored));
    survey->state = request->state;
    request->state = survey;
    http_set_timeout(request, COUNT_WAIT_MS, stop_counting);
    return true;
}

static void step(struct call *call)
{
    struct survey *survey = CONTAINER_OF(call, struct survey, call);
    if (survey->needs_count && !survey->has_asked && ask_for_count(survey))
        return;
    if (find_unread(survey)) {
        runtime_call(survey->request->services->runtime, call, read_some, step);
        return;
    }
    keep_briefs(survey);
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
    survey->entries = arena_alloc(&request->arena, topics.count, sizeof *survey->entries);
    /* All at once: the writers' counts must be from the moment of the topics' commits. */
    for (size_t i = 0; i < topics.count; i++) {
        const struct topic *topic = topics.topics[i];
        json_t *table = describe_topic(survey, topic);
        survey->entries[i].is_complete =
            !topic->settings.has_table ||
            (depth == SURVEY_BRIEF && recall_brief(&request->server->briefs, topic, table));
        json_array_append_new(survey->tables, table);
    }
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
