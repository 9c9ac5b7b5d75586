/* The node's side of maintenance: follows the catalog, and makes a step of each task that is due.
 */
#include "jobs/upkeep/schedule.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/log.h"
#include "catalog/jobs.h"
#include "erasure/erasures.h"
#include "jobs/publish/schedule.h"
#include "jobs/upkeep/due.h"
#include "table/edit.h"

enum { BACK_OFF_MAX_MS = 300000 };

struct schedule {
    struct scheduler *scheduler;
    const struct job_services *services;
    struct map by_id;
    int64_t next_ms; /* before which no task becomes due */
};

/* Hashes of what a table was last seen to have. */
enum sighting { SEEN_METADATA, SEEN_POLICY, SEEN_MISHAPS, SEEN_COUNT };

struct table_job {
    struct job job;
    struct schedule *schedule;
    const struct topic *topic;
    json_t *defaults;
    struct settings settings; /* borrows from those two */
    json_int_t seen[SEEN_COUNT];
    struct dues dues;
    enum upkeep_task task; /* of the step under way */
    bool was_due;          /* that task */
};

static struct table_job *table_of(const struct job *job)
{
    return CONTAINER_OF(job, struct table_job, job);
}

static int64_t now_ms(const struct schedule *schedule)
{
    struct io *io = schedule->services->runtime->io;
    return io->wall_ms(io);
}

/* Call after any change of its dues. */
static void appraise(struct table_job *table)
{
    struct schedule *schedule = table->schedule;
    int64_t now = now_ms(schedule);
    double worth = table->settings.maintenance ? dues_worth(&table->dues, now) : 0;
    table->job.behind_since_ms = worth > 0 ? table->dues.at_ms[dues_first(&table->dues)] : 0;
    job_set_worth(&table->job, worth);
    for (size_t task = 0; table->settings.maintenance && task < UPKEEP_TASK_COUNT; task++)
        if (table->dues.at_ms[task] > now)
            schedule->next_ms = MIN(schedule->next_ms, table->dues.at_ms[task]);
}

/* ---- Following the catalog ---- */

static struct table_job *add_table(struct schedule *schedule, const struct topic *topic)
{
    struct table_job *table = mem_zalloc(1, sizeof *table);
    char *key = mem_printf("%s#%" PRIu64, upkeep_kind.name, topic->id);
    table->schedule = schedule;
    table->topic = topic_retain(topic);
    scheduler_add(schedule->scheduler, &upkeep_kind, &table->job, key, key);
    map_put(&schedule->by_id, MAP_KEY(topic->id), table);
    free(key);
    return table;
}

static void free_table(void *value)
{
    struct table_job *table = value;
    job_remove(&table->job);
    topic_release(table->topic);
    json_decref(table->defaults);
    free(table);
}

/* Whether `text` differs from what was seen before. */
static bool see(struct table_job *table, enum sighting sighting, const char *text)
{
    json_int_t before = table->seen[sighting];
    table->seen[sighting] = (json_int_t)(XXH3_64bits(text, strlen(text)) >> 1);
    return table->seen[sighting] != before;
}

static bool see_policy(struct table_job *table)
{
    json_t *both = json_pack("[O, O]", table->topic->explicit_settings, table->defaults);
    char *text = json_dumps(both, JSON_COMPACT | JSON_SORT_KEYS);
    bool is_new = see(table, SEEN_POLICY, text);
    free(text);
    json_decref(both);
    return is_new;
}

static void take_topic(struct table_job *table, const struct topic *topic)
{
    topic_release(table->topic);
    json_decref(table->defaults);
    table->topic = topic_retain(topic);
    table->defaults = catalog_policy_defaults(table->schedule->services->catalog, topic);
    struct error err;
    if (!settings_read(topic->explicit_settings, table->defaults, &table->settings, &err)) {
        log_error(&err, "table \"%s\" gets no maintenance", topic->name);
        table->settings = (struct settings){0};
    }
    char *name = mem_printf(JOB_MAINTENANCE_PREFIX "%s", topic->name);
    job_rename(&table->job, name);
    free(name);

    bool is_new = !table->seen[SEEN_METADATA];
    bool has_commit = see(table, SEEN_METADATA, topic->metadata_location);
    bool has_policy = see_policy(table) && !is_new;
    bool has_mishaps = see(table, SEEN_MISHAPS, topic->writer_state) && *topic->writer_state;
    if (has_commit)
        dues_note_commit(&table->dues, &table->settings, now_ms(table->schedule));
    if (has_mishaps)
        dues_want(&table->dues, UPKEEP_RETYPE, now_ms(table->schedule));
    if (has_policy)
        job_rerun(&table->job);
    if (has_commit || has_policy || has_mishaps)
        job_touch(&table->job);
    appraise(table);
}

static void follow(void *state, uint64_t id)
{
    struct schedule *schedule = state;
    const struct topic *topic = catalog_find_id(schedule->services->catalog, id);
    struct table_job *table = map_get(&schedule->by_id, MAP_KEY(id));
    if (topic && topic->settings.has_table)
        take_topic(table ? table : add_table(schedule, topic), topic);
    else if (table)
        free_table(map_remove(&schedule->by_id, MAP_KEY(id)));
    topic_release(topic);
}

static void tick(void *state)
{
    struct schedule *schedule = state;
    if (now_ms(schedule) < schedule->next_ms)
        return;
    schedule->next_ms = INT64_MAX;
    for (size_t i = 0; i < schedule->by_id.count; i++)
        appraise(schedule->by_id.entries[i].value);
}

/* ---- Steps ---- */

/* Spares a worker what the node can tell by itself. */
static bool may_have_work(const struct table_job *table, enum upkeep_task task,
                          const json_t *rescued)
{
    const struct settings *settings = &table->settings;
    switch (task) {
    case UPKEEP_RETYPE:
        return json_object_size(rescued) > 0;
    case UPKEEP_TTL:
        return settings->ttl_ms > 0;
    case UPKEEP_EXPIRY:
        return settings->collects_garbage;
    case UPKEEP_ORPHANS:
        return settings->collects_garbage && settings->orphan_age_ms > 0;
    default:
        return true;
    }
}

/* UPKEEP_TASK_COUNT if nothing is left. A request's stage is the first task that it has yet to do.
 */
static enum upkeep_task choose_asked(const struct table_job *table,
                                     const struct job_request *request, const json_t *rescued)
{
    enum upkeep_task task = (enum upkeep_task)request->stage;
    while (task < UPKEEP_TASK_COUNT &&
           (request->task ? strcmp(request->task, upkeep_task_names[task]) != 0
                          : !may_have_work(table, task, rescued)))
        task++;
    return task;
}

static enum upkeep_task choose_due(struct table_job *table, const json_t *rescued)
{
    for (;;) {
        enum upkeep_task task = dues_first(&table->dues);
        if (task == UPKEEP_TASK_COUNT || !table->settings.maintenance ||
            !*table->topic->metadata_location || table->dues.at_ms[task] > now_ms(table->schedule))
            return UPKEEP_TASK_COUNT;
        if (may_have_work(table, task, rescued))
            return task;
        dues_clear(&table->dues, task);
    }
}

static json_t *make_input(const struct table_job *table, const struct job_request *request,
                          const json_t *rescued)
{
    const struct topic *topic = table->topic;
    return json_pack(
        "{s:s, s:s, s:I, s:s, s:s, s:s, s:s, s:O, s:O, s:O*, s:O*, s:I, s:b, s:b, s:o*}", "task",
        upkeep_task_names[table->task], "topic", topic->name, "id", (json_int_t)topic->id,
        "namespace", topic->namespace_name, "table", topic->table_name, "folder", topic->own_folder,
        "metadata", topic->metadata_location, "settings", topic->explicit_settings, "defaults",
        table->defaults, "rescued", rescued, "arguments", request ? request->arguments : NULL,
        "lease_ms", (json_int_t)table->schedule->services->lease_ms, "forced", request != NULL,
        "dry_run", request && request->is_dry_run, "published",
        publish_needs(table->schedule->scheduler, topic->id));
}

static json_t *begin(struct job *job, struct job_request *request)
{
    struct table_job *table = table_of(job);
    const struct job_services *services = table->schedule->services;
    /* The last step's commit may be newer than the last refresh. */
    const struct topic *topic = catalog_find_id(services->catalog, table->topic->id);
    if (!topic)
        return NULL;
    take_topic(table, topic);
    json_t *status = tables_status(services->tables, topic->id);
    const json_t *rescued = json_object_get(status, "rescued");
    json_t *input = NULL;
    table->task = request ? choose_asked(table, request, rescued) : choose_due(table, rescued);
    if (table->task < UPKEEP_TASK_COUNT) {
        input = make_input(table, request, rescued);
        table->was_due = table->dues.at_ms[table->task] != 0;
        if (!request || (!request->is_dry_run && !request->arguments))
            dues_clear(&table->dues, table->task);
    } else {
        appraise(table);
    }
    json_decref(status);
    topic_release(topic);
    return input;
}

/* A task that failed, or has more to do, goes behind the others that are due. */
static void end(struct job *job, struct job_request *request, const json_t *answer)
{
    struct table_job *table = table_of(job);
    int64_t now = now_ms(table->schedule);
    bool is_dry_run = request && request->is_dry_run;
    bool has_more = !is_dry_run && json_is_true(json_object_get(answer, "has_more"));
    if (request && answer)
        request->stage = (int)table->task + !has_more;
    if (!is_dry_run) {
        if (has_more || (!answer && table->was_due))
            dues_want(&table->dues, table->task, now);
        if (!answer)
            dues_note_litter(&table->dues, &table->settings, now);
        dues_want(&table->dues, table->task,
                  json_integer_value(json_object_get(answer, "again_ms")));
        job_touch(job);
    }
    appraise(table);
}

/* ---- The rest of the kind ---- */

static void *open_schedule(struct scheduler *scheduler, const struct job_services *services)
{
    struct schedule *schedule = mem_zalloc(1, sizeof *schedule);
    schedule->scheduler = scheduler;
    schedule->services = services;
    return schedule;
}

static void close_schedule(void *state)
{
    struct schedule *schedule = state;
    map_free(&schedule->by_id, free_table);
    free(schedule);
}

static json_t *definition(const struct job *job)
{
    return json_pack("{s:I}", "topic_id", (json_int_t)table_of(job)->topic->id);
}

/* A step under way is stored as due, since the node may not see it end. */
static json_t *progress(const struct job *job)
{
    const struct table_job *table = table_of(job);
    struct dues dues = table->dues;
    if (job->step)
        dues_want(&dues, table->task, now_ms(table->schedule));
    return json_pack("{s:o, s:[I, I, I]}", "due", dues_to_json(&dues), "seen",
                     table->seen[SEEN_METADATA], table->seen[SEEN_POLICY],
                     table->seen[SEEN_MISHAPS]);
}

static struct job *restore(void *state, const json_t *defined, const json_t *stored)
{
    struct schedule *schedule = state;
    const struct topic *topic =
        catalog_find_id(schedule->services->catalog,
                        (uint64_t)json_integer_value(json_object_get(defined, "topic_id")));
    if (!topic)
        return NULL;
    struct table_job *table = add_table(schedule, topic);
    topic_release(topic);
    dues_from_json(&table->dues, json_object_get(stored, "due"));
    for (size_t i = 0; i < SEEN_COUNT; i++)
        table->seen[i] = json_integer_value(json_array_get(json_object_get(stored, "seen"), i));
    return &table->job;
}

static const char *hindrance(struct job *job)
{
    const struct table_job *table = table_of(job);
    if (!table->settings.maintenance)
        return "off";
    return tables_held_ms(table->schedule->services->tables, table->topic->id) > 0 ? "held" : NULL;
}

static bool is_ready(struct job *job)
{
    return !erasures_occupy(job->scheduler, table_of(job)->topic);
}

static void rerun(struct job *job)
{
    struct table_job *table = table_of(job);
    for (enum upkeep_task task = 0; task < UPKEEP_TASK_COUNT; task++)
        dues_want(&table->dues, task, now_ms(table->schedule));
    job_touch(job);
    appraise(table);
}

static bool drop(struct job *job, struct error *err)
{
    error_set(err, ERROR_INVALID, "job \"%s\" lasts as long as its table", job->name);
    return error_hint(err, "Pause it, or give the table the setting tarn.maintenance=false.");
}

const struct job_kind upkeep_kind = {
    .name = "maintenance",
    .back_off_max_ms = BACK_OFF_MAX_MS,
    .open = open_schedule,
    .restore = restore,
    .follow = follow,
    .tick = tick,
    .close = close_schedule,
    .definition = definition,
    .progress = progress,
    .hindrance = hindrance,
    .is_ready = is_ready,
    .begin = begin,
    .end = end,
    .rerun = rerun,
    .drop = drop,
};
