/* A mirror's row in the metastore has the definition {"version": 1, "name", "phase", "source"},
 * where "source" is as definition.h says. Its positions are in the journal. */
#include "mirror/mirrors.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/metrics.h"
#include "catalog/catalog.h"
#include "iceberg/json.h"
#include "scheduler/kind.h"

enum { ROW_VERSION = 1, BACK_OFF_MAX_MS = 10000 };

enum phase { PHASE_FOLLOWING, PHASE_OPENING, PHASE_PROMOTED, PHASE_COUNT };

static const char *const phase_names[] = {"following", "opening", "promoted"};

struct mirrors {
    struct scheduler *scheduler;
    const struct job_services *services;
    struct map by_name;
};

struct mirror {
    struct job job;
    struct mirrors *mirrors;
    json_t *definition;
    enum phase phase;
    bool is_promoting; /* the step under way is part of a promotion */
    json_t *newer_row; /* one that this version cannot read, and keeps as it is; or NULL */
};

static struct mirror *mirror_of(const struct job *job)
{
    return CONTAINER_OF(job, struct mirror, job);
}

/* With no worker to say otherwise, it is behind. */
static void appraise(struct mirror *mirror)
{
    bool has_work = mirror->phase != PHASE_PROMOTED;
    if (has_work)
        job_fall_behind(&mirror->job);
    else
        mirror->job.behind_since_ms = 0;
    job_set_worth(&mirror->job, has_work);
}

static void enter(struct mirror *mirror, enum phase phase)
{
    job_restart(&mirror->job);
    mirror->phase = phase;
    appraise(mirror);
}

static struct mirror *add_mirror(struct mirrors *mirrors, const char *name)
{
    struct mirror *mirror = mem_zalloc(1, sizeof *mirror);
    char *key = mem_printf("%s#%s", mirror_kind.name, name);
    mirror->mirrors = mirrors;
    map_put(&mirrors->by_name, bytes_of(name), mirror);
    scheduler_add(mirrors->scheduler, &mirror_kind, &mirror->job, name, key);
    free(key);
    return mirror;
}

static void remove_mirror(struct mirror *mirror)
{
    map_remove(&mirror->mirrors->by_name, bytes_of(mirror->job.name));
    job_remove(&mirror->job);
    json_decref(mirror->definition);
    json_decref(mirror->newer_row);
    free(mirror);
}

/* ---- For the routes ---- */

bool mirror_find(struct scheduler *scheduler, const char *name, struct job **out, struct error *err)
{
    const struct mirrors *mirrors = scheduler_state(scheduler, &mirror_kind);
    struct mirror *mirror = map_get(&mirrors->by_name, bytes_of(name));
    if (!mirror) {
        error_set(err, ERROR_NOT_FOUND, "there is no mirror \"%.120s\"", name);
        return error_hint(err, "`tarn jobs` lists them.");
    }
    if (mirror->newer_row)
        return error_set(err, ERROR_UNSUPPORTED, "a newer tarn made the mirror \"%s\"", name);
    *out = &mirror->job;
    return true;
}

json_t *mirror_definition(const struct job *job)
{
    return mirror_of(job)->definition;
}

bool mirror_is_promoted(const struct job *job)
{
    return mirror_of(job)->phase == PHASE_PROMOTED;
}

static bool check_change(const struct mirror *mirror, bool replaces, struct error *err)
{
    /* Following again would close the topics that are still empty, and the registry. */
    if (mirror->phase == PHASE_PROMOTED) {
        error_set(err, ERROR_CONFLICT, "the mirror \"%s\" has been promoted", mirror->job.name);
        return error_hint(
            err, "Its topics take producers now. Give other topics a mirror of their own.");
    }
    if (!replaces) {
        error_set(err, ERROR_EXISTS, "the mirror \"%s\" has another definition", mirror->job.name);
        return error_hint(err, "Add --replace to change it; its topics and positions stay.");
    }
    if (mirror->is_promoting || mirror->phase == PHASE_OPENING)
        return error_set(err, ERROR_CONFLICT, "\"%s\" is being promoted", mirror->job.name);
    return true;
}

bool mirror_define(struct scheduler *scheduler, const char *name, json_t *definition, bool replaces,
                   struct job_request *request, const char **result, struct error *err)
{
    struct mirrors *mirrors = scheduler_state(scheduler, &mirror_kind);
    struct mirror *mirror = map_get(&mirrors->by_name, bytes_of(name));
    bool is_same = mirror && json_equal(mirror->definition, definition);
    *result = is_same ? "unchanged" : mirror ? "replaced" : "created";
    if (!mirror && scheduler_has(scheduler, name))
        return error_set(err, ERROR_EXISTS, "\"%s\" is another kind of job", name);
    if (!mirror && mirrors->by_name.count == MIRRORS_MAX) {
        error_set(err, ERROR_LIMIT, "a node may have %d mirrors", MIRRORS_MAX);
        return error_hint(err, "Give one of them more --topics, or drop one that is promoted.");
    }
    if (!is_same) {
        TRY(!mirror || check_change(mirror, replaces, err));
        mirror = mirror ? mirror : add_mirror(mirrors, name);
        json_decref(mirror->definition);
        json_decref(mirror->newer_row);
        mirror->definition = json_incref(definition);
        mirror->newer_row = NULL;
        enter(mirror, PHASE_FOLLOWING);
    }
    return job_set_paused(&mirror->job, mirror->job.is_paused, request, err);
}

void mirror_report(struct job *job, json_t *status)
{
    const json_t *first = json_array_get(json_object_get(status, "stopped"), 0);
    bool is_passing = json_is_true(json_object_get(first, "is_passing"));
    if (!mirror_of(job)->is_promoting) /* Otherwise its worker has just been killed. */
        job_report(job, status, first, is_passing ? ERROR_UNAVAILABLE : ERROR_EXISTS);
}

/* ---- The kind ---- */

static void *open_mirrors(struct scheduler *scheduler, const struct job_services *services)
{
    struct mirrors *mirrors = mem_alloc(sizeof *mirrors);
    *mirrors = (struct mirrors){.scheduler = scheduler, .services = services};
    return mirrors;
}

static struct job *restore(void *state, const json_t *row, const json_t *progress)
{
    (void)progress;
    const char *name = json_text_at(row, "name");
    const char *phase = json_text_at(row, "phase");
    if (!name)
        return NULL;
    struct mirror *mirror = add_mirror(state, name);
    if (json_integer_at(row, "version", 0) != ROW_VERSION)
        mirror->newer_row = json_deep_copy(row);
    else
        mirror->definition = json_deep_copy(json_object_get(row, "source"));
    for (enum phase at = 0; phase && at < PHASE_COUNT; at++)
        if (strcmp(phase_names[at], phase) == 0)
            mirror->phase = at;
    appraise(mirror);
    return &mirror->job;
}

static void close_mirrors(void *state)
{
    struct mirrors *mirrors = state;
    for (size_t i = mirrors->by_name.count; i-- > 0;)
        remove_mirror(mirrors->by_name.entries[i].value);
    map_free(&mirrors->by_name, NULL);
    free(mirrors);
}

static json_t *definition(const struct job *job)
{
    const struct mirror *mirror = mirror_of(job);
    if (mirror->newer_row)
        return json_incref(mirror->newer_row);
    return json_pack("{s:i, s:s, s:s, s:O?}", "version", ROW_VERSION, "name", job->name, "phase",
                     phase_names[mirror->phase], "source", mirror->definition);
}

static json_t *progress(const struct job *job)
{
    (void)job;
    return json_object();
}

static json_t *details(const struct job *job)
{
    const struct mirror *mirror = mirror_of(job);
    return json_pack("{s:s, s:O?, s:O?, s:O?, s:O?}", "phase", phase_names[mirror->phase],
                     "definition", mirror->definition, "topics",
                     json_object_get(mirror->job.status, "topics"), "lag_records",
                     json_object_get(mirror->job.status, "lag_records"), "stopped",
                     json_object_get(mirror->job.status, "stopped"));
}

static void metrics(const void *state, struct buffer *out)
{
    static const struct {
        const char *name, *member, *help;
    } gauges[] = {
        {"tarn_mirror_lag_records", "lag_records", "Offsets of the source that are yet to copy."},
        {"tarn_mirror_topics", "topics", "Topics that a mirror follows."},
        {"tarn_mirror_stopped_topics", "stopped_topics", "Topics that it cannot follow."},
    };
    const struct map *all = &((const struct mirrors *)state)->by_name;
    for (size_t gauge = 0; gauge < ARRAY_COUNT(gauges); gauge++) {
        metrics_family(out, gauges[gauge].name, METRIC_GAUGE, gauges[gauge].help);
        for (size_t i = 0; i < all->count; i++) {
            const struct mirror *mirror = all->entries[i].value;
            if (mirror->job.status)
                metrics_sample(out, gauges[gauge].name,
                               (double)json_integer_at(mirror->job.status, gauges[gauge].member, 0),
                               "name", mirror->job.name, NULL);
        }
    }
}

static const char *hindrance(struct job *job)
{
    if (mirror_of(job)->newer_row)
        return "off";
    return mirror_is_promoted(job) ? "promoted" : NULL;
}

static bool others_import(const struct mirror *mirror)
{
    const struct map *all = &mirror->mirrors->by_name;
    for (size_t i = 0; i < all->count; i++) {
        const struct mirror *other = all->entries[i].value;
        if (other != mirror && other->phase == PHASE_FOLLOWING &&
            json_object_get(other->definition, "registry"))
            return true;
    }
    return false;
}

static json_t *begin(struct job *job, struct job_request *request)
{
    struct mirror *mirror = mirror_of(job);
    if (mirror->phase == PHASE_PROMOTED)
        return NULL;
    mirror->is_promoting = request || mirror->phase == PHASE_OPENING;
    const char *task = mirror->phase == PHASE_OPENING ? "open" : request ? "drain" : "follow";
    return json_pack("{s:s, s:s, s:O, s:s, s:O*, s:b}", "task", task, "name", job->name,
                     "definition", mirror->definition, "cluster_id",
                     catalog_cluster_id(mirror->mirrors->services->catalog), "promotion",
                     request ? request->arguments : NULL, "others_import", others_import(mirror));
}

static void end(struct job *job, struct job_request *request, const json_t *answer)
{
    (void)request;
    struct mirror *mirror = mirror_of(job);
    if (answer && mirror->is_promoting)
        enter(mirror, mirror->phase + 1);
    mirror->is_promoting = false;
}

static bool drop(struct job *job, struct error *err)
{
    (void)err;
    job_store(job);
    remove_mirror(mirror_of(job));
    return true;
}

const struct job_kind mirror_kind = {
    .name = "mirror",
    .own_steps_max = MIRRORS_MAX,
    .is_endless = true,
    .back_off_max_ms = BACK_OFF_MAX_MS,
    .open = open_mirrors,
    .restore = restore,
    .close = close_mirrors,
    .definition = definition,
    .progress = progress,
    .details = details,
    .metrics = metrics,
    .hindrance = hindrance,
    .begin = begin,
    .end = end,
    .rerun = job_interrupt,
    .drop = drop,
};
