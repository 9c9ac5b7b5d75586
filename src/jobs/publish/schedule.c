/* The node's side of publishing: one job for each place that has a table, or is to get it.
 *
 * A job first probes its place. It is then engaged: stored, before anything is written there, so
 * that no crash can leave a published table that tarn has forgotten. When the table is renamed or
 * dropped, or its setting changes, an engaged job stays to withdraw it. */
#include "jobs/publish/schedule.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/jobs.h"
#include "iceberg/json.h"
#include "outside/outside.h"

#define WITHDRAW_PREFIX "unpublish:"

enum {
    LOOK_INTERVAL_MS = 60000, /* at a table that does not change */
    LOOK_MS_EACH_TABLE = 100, /* which many tables stretch */
    LOOKS_MISSED_MAX = 10,    /* after which the last one proves nothing */
    STEPS_MAX = 3,
    BACK_OFF_MAX_MS = 30000,
};

struct schedule {
    struct scheduler *scheduler;
    const struct job_services *services;
    struct map by_id;       /* a topic's first publication */
    int64_t next_ms;        /* before which none becomes due */
    int failing_step_count; /* under way */
};

struct publication {
    struct job job;
    struct schedule *schedule;
    struct publication *next; /* of the same topic */
    uint64_t topic_id;
    json_t *place; /* {"catalog", "namespace", "table"} */
    char *topic;   /* its name when it was last wanted here */
    char *folder;
    char *seen; /* the outside table's metadata file; or NULL */
    bool is_engaged;
    bool is_unstored; /* that is not yet durable */
    bool is_leaving;
    bool is_over; /* to be removed */

    char *latest;      /* the table's metadata file */
    char *published;   /* the one that the outside table is known to show; or NULL */
    int64_t looked_ms; /* when that was last seen to be so */
    char *sent;        /* the one that the step under way has */
    int64_t sent_ms;
    bool is_retry; /* that step follows a failure */
};

static struct publication *publication_of(const struct job *job)
{
    return CONTAINER_OF(job, struct publication, job);
}

static int64_t now_ms(const struct schedule *schedule)
{
    struct io *io = schedule->services->runtime->io;
    return io->wall_ms(io);
}

static int64_t look_interval_ms(const struct schedule *schedule)
{
    return MAX(LOOK_INTERVAL_MS, (int64_t)schedule->by_id.count * LOOK_MS_EACH_TABLE);
}

static void set_text(char **text, const char *value)
{
    char *copy = value ? mem_strdup(value) : NULL;
    free(*text);
    *text = copy;
}

static uint64_t hash_place(const json_t *place)
{
    char *text = json_dumps(place, JSON_COMPACT | JSON_SORT_KEYS);
    uint64_t hash = XXH3_64bits(text, strlen(text));
    free(text);
    return hash;
}

static struct publication *first_of(const struct schedule *schedule, uint64_t topic_id)
{
    return map_get(&schedule->by_id, MAP_KEY(topic_id));
}

/* A table leaves its old place only once it is in its new one. */
static bool awaits_successor(const struct publication *publication)
{
    for (const struct publication *at = first_of(publication->schedule, publication->topic_id);
         at && publication->is_leaving; at = at->next)
        if (!at->is_leaving && !at->published)
            return true;
    return false;
}

/* Call after any change of it. */
static void appraise(struct publication *publication)
{
    struct schedule *schedule = publication->schedule;
    struct job *job = &publication->job;
    int64_t now = now_ms(schedule);
    int64_t look_ms = publication->looked_ms + look_interval_ms(schedule);
    bool is_behind = publication->is_leaving || !publication->published ||
                     strcmp(publication->published, publication->latest) != 0;
    bool is_due = !publication->is_over && (is_behind || now >= look_ms);
    if (!is_due || !job->behind_since_ms)
        job->behind_since_ms = is_due ? now : 0;
    job_set_worth(job, is_due ? 1 + is_behind : 0);
    if (!is_due)
        schedule->next_ms = MIN(schedule->next_ms, publication->is_over ? now : look_ms);
}

/* ---- Following the catalog ---- */

/* Takes over `place`. */
static struct publication *add_publication(struct schedule *schedule, uint64_t topic_id,
                                           json_t *place)
{
    struct publication *publication = mem_zalloc(1, sizeof *publication);
    char *key =
        mem_printf("%s#%" PRIu64 "#%" PRIx64, publish_kind.name, topic_id, hash_place(place));
    publication->schedule = schedule;
    publication->topic_id = topic_id;
    publication->place = place;
    publication->next = map_put(&schedule->by_id, MAP_KEY(topic_id), publication);
    scheduler_add(schedule->scheduler, &publish_kind, &publication->job, key, key);
    free(key);
    return publication;
}

static void remove_publication(struct publication *publication)
{
    struct schedule *schedule = publication->schedule;
    job_remove(&publication->job);
    struct publication *first = first_of(schedule, publication->topic_id);
    struct publication **link = &first;
    while (*link != publication)
        link = &(*link)->next;
    *link = publication->next;
    if (first)
        map_put(&schedule->by_id, MAP_KEY(publication->topic_id), first);
    else
        map_remove(&schedule->by_id, MAP_KEY(publication->topic_id));
    json_decref(publication->place);
    free(publication->topic);
    free(publication->folder);
    free(publication->seen);
    free(publication->latest);
    free(publication->published);
    free(publication);
}

static void leave(struct publication *publication)
{
    publication->is_leaving = true;
    publication->is_over |= !publication->is_engaged;
    set_text(&publication->published, NULL);
    char *name = mem_printf(WITHDRAW_PREFIX "%s", publication->topic);
    job_rename(&publication->job,
               scheduler_has(publication->schedule->scheduler, name) ? publication->job.key : name);
    free(name);
    job_forgive(&publication->job);
    appraise(publication);
}

/* A new object; NULL if the table is not to be published. A table may have no metadata yet. */
static json_t *wanted_place(struct catalog *catalog, const struct topic *topic)
{
    json_t *defaults = catalog_policy_defaults(catalog, topic);
    json_t *place = NULL;
    struct settings settings;
    struct error ignored; /* Maintenance reports it. */
    if (*topic->metadata_location &&
        settings_read(topic->explicit_settings, defaults, &settings, &ignored) &&
        settings_publishes(&settings)) {
        char *space = outside_space_parse(settings.publish_as);
        char *last = strrchr(space, OUTSIDE_LEVEL_SEPARATOR);
        const char *table = last ? last + 1 : space;
        if (last)
            *last = '\0';
        place = json_pack("{s:s, s:s, s:s}", "catalog", settings.publish, "namespace",
                          last ? space : topic->namespace_name, "table",
                          *table ? table : topic->table_name);
        free(space);
    }
    json_decref(defaults);
    return place;
}

static void follow(void *state, uint64_t topic_id)
{
    struct schedule *schedule = state;
    const struct topic *topic = catalog_find_id(schedule->services->catalog, topic_id);
    json_t *place = topic ? wanted_place(schedule->services->catalog, topic) : NULL;
    struct publication *current = NULL;
    for (struct publication *at = first_of(schedule, topic_id); at; at = at->next) {
        if (json_equal(at->place, place))
            current = at;
        else if (!at->is_leaving)
            leave(at);
    }
    if (place) {
        if (!current)
            current = add_publication(schedule, topic_id, json_incref(place));
        if (!current->is_engaged)
            set_text(&current->folder, topic->location);
        current->is_leaving = current->is_over = false;
        set_text(&current->topic, topic->name);
        set_text(&current->latest, topic->metadata_location);
        char *name = mem_printf(JOB_PUBLISH_PREFIX "%s", topic->name);
        job_rename(&current->job, name);
        free(name);
        appraise(current);
    }
    json_decref(place);
    topic_release(topic);
}

static void tick(void *state)
{
    struct schedule *schedule = state;
    if (now_ms(schedule) < schedule->next_ms)
        return;
    schedule->next_ms = INT64_MAX;
    for (size_t i = schedule->by_id.count; i-- > 0;) {
        for (struct publication *at = schedule->by_id.entries[i].value, *next; at; at = next) {
            next = at->next;
            if (at->is_over)
                remove_publication(at);
            else
                appraise(at);
        }
    }
}

json_t *publish_needs(struct scheduler *scheduler, uint64_t topic_id)
{
    const struct schedule *schedule = scheduler_state(scheduler, &publish_kind);
    json_t *needs = NULL;
    for (const struct publication *at = first_of(schedule, topic_id); at; at = at->next) {
        if (!at->is_engaged || at->is_over)
            continue;
        if (!needs)
            needs = json_pack("{s:b, s:[], s:[]}", "is_known", true, "sources", "mirrors");
        if (!at->published ||
            now_ms(schedule) - at->looked_ms > LOOKS_MISSED_MAX * look_interval_ms(schedule))
            json_object_set_new(needs, "is_known", json_false());
        /* A string that is NULL is not appended. */
        json_array_append_new(json_object_get(needs, "sources"), json_string(at->published));
        json_array_append_new(json_object_get(needs, "sources"), json_string(at->sent));
        json_array_append_new(json_object_get(needs, "mirrors"), json_string(at->seen));
    }
    return needs;
}

/* ---- Steps ---- */

/* Retries take turns, so that a catalog which hangs cannot take every worker. */
static bool is_ready(struct job *job)
{
    struct publication *publication = publication_of(job);
    publication->is_unstored &= !job_is_stored(job);
    return !publication->is_unstored && !awaits_successor(publication) &&
           !(job->is_failing && publication->schedule->failing_step_count > 0);
}

static json_t *begin(struct job *job, struct job_request *request)
{
    (void)request;
    struct publication *publication = publication_of(job);
    struct schedule *schedule = publication->schedule;
    /* Maintenance may already work from a version that is newer than the last refresh. */
    follow(schedule, publication->topic_id);
    if (publication->is_over)
        return NULL;
    if (awaits_successor(publication)) {
        schedule->next_ms = 0; /* The scheduler takes its worth away. */
        return NULL;
    }
    const char *task = publication->is_engaged ? "publish" : "probe";
    set_text(&publication->sent, publication->is_leaving ? NULL : publication->latest);
    publication->sent_ms = now_ms(schedule);
    publication->is_retry = job->is_failing;
    schedule->failing_step_count += publication->is_retry;
    json_t *input = json_pack(
        "{s:s, s:O, s:o, s:o, s:s, s:s*, s:s*}", "task", publication->sent ? task : "withdraw",
        "catalogs", schedule->services->catalogs, "owner",
        json_sprintf("%s/%" PRIu64, catalog_cluster_id(schedule->services->catalog),
                     publication->topic_id),
        "place", json_sprintf("%016" PRIx64, hash_place(publication->place)), "folder",
        publication->folder, "seen", publication->seen, "metadata", publication->sent);
    json_object_update(input, publication->place);
    return input;
}

static void note_published(struct publication *publication, const json_t *answer)
{
    const struct topic *topic =
        catalog_find_id(publication->schedule->services->catalog, publication->topic_id);
    if (topic)
        set_text(&publication->folder, topic->location);
    topic_release(topic);
    set_text(&publication->seen, json_text_at(answer, "seen"));
    set_text(&publication->published, publication->is_leaving ? NULL : publication->sent);
    publication->looked_ms = publication->job.behind_since_ms = publication->sent_ms;
    job_touch(&publication->job);
}

static void end(struct job *job, struct job_request *request, const json_t *answer)
{
    (void)request;
    struct publication *publication = publication_of(job);
    publication->schedule->failing_step_count -= publication->is_retry;
    if (answer)
        job_forgive(job);
    if (!answer) {
        set_text(&publication->published, NULL);
    } else if (!publication->sent) {
        publication->is_over = publication->is_leaving;
        if (json_text_at(answer, "summary"))
            log_info("job \"%s\": %s", job->name, json_text_at(answer, "summary"));
    } else if (!publication->is_engaged) {
        publication->is_engaged = publication->is_unstored = true;
        job_store(job);
    } else {
        note_published(publication, answer);
    }
    set_text(&publication->sent, NULL);
    appraise(publication);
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
    while (schedule->by_id.count > 0)
        remove_publication(schedule->by_id.entries[0].value);
    map_free(&schedule->by_id, NULL);
    free(schedule);
}

static json_t *definition(const struct job *job)
{
    const struct publication *publication = publication_of(job);
    return json_pack("{s:I, s:O, s:s, s:s, s:b}", "topic_id", (json_int_t)publication->topic_id,
                     "place", publication->place, "topic", publication->topic, "folder",
                     publication->folder, "engaged", publication->is_engaged);
}

static json_t *progress(const struct job *job)
{
    return json_pack("{s:s*}", "seen", publication_of(job)->seen);
}

/* The first refresh brings back those whose table still wants them. */
static struct job *restore(void *state, const json_t *defined, const json_t *stored)
{
    json_int_t topic_id = 0;
    json_t *place = NULL;
    const char *topic = NULL;
    const char *folder = NULL;
    int is_engaged = false;
    if (json_unpack((json_t *)defined, "{s:I, s:o, s:s, s:s, s:b}", "topic_id", &topic_id, "place",
                    &place, "topic", &topic, "folder", &folder, "engaged", &is_engaged) != 0)
        return NULL;
    struct publication *publication =
        add_publication(state, (uint64_t)topic_id, json_incref(place));
    set_text(&publication->topic, topic);
    set_text(&publication->folder, folder);
    set_text(&publication->seen, json_text_at(stored, "seen"));
    publication->is_engaged = is_engaged;
    leave(publication);
    return &publication->job;
}

static void rerun(struct job *job)
{
    struct publication *publication = publication_of(job);
    set_text(&publication->published, NULL);
    appraise(publication);
}

static bool drop(struct job *job, struct error *err)
{
    if (publication_of(job)->is_leaving) {
        remove_publication(publication_of(job));
        return true;
    }
    error_set(err, ERROR_INVALID, "job \"%s\" lasts as long as its table's setting", job->name);
    return error_hint(err, "Pause it, or give the table the setting tarn.publish=none.");
}

const struct job_kind publish_kind = {
    .name = "publish",
    .own_steps_max = STEPS_MAX,
    .back_off_max_ms = BACK_OFF_MAX_MS,
    .open = open_schedule,
    .restore = restore,
    .follow = follow,
    .tick = tick,
    .close = close_schedule,
    .definition = definition,
    .progress = progress,
    .is_ready = is_ready,
    .begin = begin,
    .end = end,
    .rerun = rerun,
    .drop = drop,
};
