/* A job's row in the metastore has the definition
 *   {"version": 1, "name", "id", "source", "passwords", "order", "reloads", "repairs", "dropping"}
 * where "source" is as definition.h says. "order" counts reruns and reloads, and "reloads" maps a
 * topic to the order that asked for it. "repairs" maps one to {"order", "delete"}. Positions are in
 * the journal. */
#include "cdc/captures.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/metrics.h"
#include "catalog/catalog.h"
#include "cdc/definition.h"
#include "iceberg/json.h"
#include "scheduler/kind.h"

enum { ROW_VERSION = 1, BACK_OFF_MAX_MS = 5000, ID_BYTES = 8, REPAIRS_BYTES_MAX = 2 << 20 };

struct captures {
    struct scheduler *scheduler;
    const struct job_services *services;
    struct map by_key;
};

struct capture {
    struct job job;
    struct captures *captures;
    json_t *row;       /* one of a newer version is kept as it is */
    bool is_forgotten; /* it is being dropped, and nothing is left to remove */
};

static struct capture *capture_of(const struct job *job)
{
    return CONTAINER_OF(job, struct capture, job);
}

static bool is_readable(const struct capture *capture)
{
    return json_integer_at(capture->row, "version", 0) == ROW_VERSION;
}

static bool is_dropping(const struct capture *capture)
{
    return json_is_true(json_object_get(capture->row, "dropping"));
}

/* Takes `row`. */
static struct capture *add_capture(struct captures *captures, json_t *row)
{
    struct capture *capture = mem_zalloc(1, sizeof *capture);
    char *key = mem_printf("tarn-cdc/%s", json_text_at(row, "id"));
    capture->captures = captures;
    capture->row = row;
    map_put(&captures->by_key, bytes_of(key), capture);
    scheduler_add(captures->scheduler, &capture_kind, &capture->job, json_text_at(row, "name"),
                  key);
    job_set_worth(&capture->job, 1);
    job_fall_behind(&capture->job);
    free(key);
    return capture;
}

static void remove_capture(struct capture *capture)
{
    map_remove(&capture->captures->by_key, bytes_of(capture->job.key));
    job_remove(&capture->job);
    json_decref(capture->row);
    free(capture);
}

static struct capture *find_named(const struct captures *captures, const char *name)
{
    for (size_t i = 0; i < captures->by_key.count; i++) {
        struct capture *capture = captures->by_key.entries[i].value;
        if (strcmp(capture->job.name, name) == 0)
            return capture;
    }
    return NULL;
}

/* ---- For the routes ---- */

bool capture_find(struct scheduler *scheduler, const char *name, struct job **out,
                  struct error *err)
{
    struct capture *capture = find_named(scheduler_state(scheduler, &capture_kind), name);
    if (!capture) {
        error_set(err, ERROR_NOT_FOUND, "no job \"%.120s\" follows a database", name);
        return error_hint(err, "`tarn jobs` lists them.");
    }
    *out = &capture->job;
    return is_readable(capture) ||
           error_set(err, ERROR_UNSUPPORTED, "a newer tarn made the job \"%s\"", name);
}

const char *capture_owner(const struct job *job)
{
    return job->key;
}

json_t *capture_order(const struct job *job, const char *task)
{
    json_t *order = json_deep_copy(capture_of(job)->row);
    json_object_set_new(order, "task", json_string(task));
    return order;
}

bool capture_check(struct scheduler *scheduler, const struct capture_wish *wish,
                   const char **result, struct error *err)
{
    const struct captures *captures = scheduler_state(scheduler, &capture_kind);
    struct job *job = NULL;
    *result = "created";
    if (!scheduler_has(scheduler, wish->name)) {
        if (captures->by_key.count < CAPTURES_MAX)
            return true;
        error_set(err, ERROR_LIMIT, "a node may have %d jobs that follow databases", CAPTURES_MAX);
        return error_hint(err, "Give one of them more URLs, or drop one.");
    }
    if (!find_named(captures, wish->name)) {
        error_set(err, ERROR_EXISTS, "\"%s\" is another kind of job", wish->name);
        return error_hint(err, "Choose another name, and keep the tables' with --namespace.");
    }
    TRY(capture_find(scheduler, wish->name, &job, err));
    const json_t *row = capture_of(job)->row;
    bool is_same = json_equal(json_object_get(row, "source"), wish->definition) &&
                   json_equal(json_object_get(row, "passwords"), wish->passwords);
    *result = is_same ? "unchanged" : "replaced";
    if (is_same || wish->replaces)
        return cdc_check_replacement(json_object_get(row, "source"), wish->definition, err);
    error_set(err, ERROR_EXISTS, "the job \"%s\" has another definition", wish->name);
    return error_hint(err, "Add --replace to change it; its tables and its position stay.");
}

static json_t *new_row(const struct captures *captures, const char *name)
{
    struct io *io = captures->services->runtime->io;
    uint8_t id[ID_BYTES];
    io->random(io, id, sizeof id);
    return json_pack("{s:i, s:s, s:o, s:i, s:{}, s:{}}", "version", ROW_VERSION, "name", name, "id",
                     json_sprintf("%016llx", (unsigned long long)load_le64(id)), "order", 0,
                     "reloads", "repairs");
}

bool capture_define(struct scheduler *scheduler, const struct capture_wish *wish,
                    struct job_request *request, const char **result, struct error *err)
{
    struct captures *captures = scheduler_state(scheduler, &capture_kind);
    TRY(capture_check(scheduler, wish, result, err));
    struct capture *capture = find_named(captures, wish->name);
    if (strcmp(*result, "unchanged") != 0) {
        capture = capture ? capture : add_capture(captures, new_row(captures, wish->name));
        json_object_set(capture->row, "source", wish->definition);
        json_object_set(capture->row, "passwords", wish->passwords);
        job_restart(&capture->job);
    }
    return job_set_paused(&capture->job, capture->job.is_paused, request, err);
}

static void rerun(struct job *job)
{
    struct capture *capture = capture_of(job);
    if (!is_readable(capture))
        return;
    json_set_integer(capture->row, "order", json_integer_at(capture->row, "order", 0) + 1);
    job_restart(&capture->job);
}

void capture_reload(struct job *job, const char *topic)
{
    json_t *row = capture_of(job)->row;
    rerun(job);
    json_set_integer(json_object_get(row, "reloads"), topic, json_integer_at(row, "order", 0));
}

bool capture_repair(struct job *job, const char *topic, const char *keys)
{
    json_t *row = capture_of(job)->row;
    json_t *repairs = json_object_get(row, "repairs");
    TRY(json_dumpb(repairs, NULL, 0, 0) + strlen(keys) <= REPAIRS_BYTES_MAX);
    rerun(job);
    json_object_set_new(repairs, topic,
                        json_pack("{s:I, s:s}", "order",
                                  (json_int_t)json_integer_at(row, "order", 0), "delete", keys));
    return true;
}

void capture_report(struct job *job, json_t *status)
{
    struct capture *capture = capture_of(job);
    const json_t *first = json_array_get(json_object_get(status, "tables"), 0);
    const char *source = json_text_at(first, "source");
    const char *message = json_text_at(first, "message");
    const char *state = json_text_at(first, "state");
    json_t *trouble =
        source && message && state && strcmp(state, "paused") == 0
            ? json_pack("{s:o, s:O*}", "message", json_sprintf("%s: %s", source, message), "hint",
                        json_object_get(first, "hint"))
            : NULL;
    if (job_report(job, status, trouble, ERROR_EXISTS) &&
        json_equal(json_object_get(status, "order"), json_object_get(capture->row, "order"))) {
        json_object_clear(json_object_get(capture->row, "reloads"));
        json_object_clear(json_object_get(capture->row, "repairs"));
    }
    json_decref(trouble);
}

/* ---- The kind ---- */

static void *open_captures(struct scheduler *scheduler, const struct job_services *services)
{
    struct captures *captures = mem_alloc(sizeof *captures);
    *captures = (struct captures){.scheduler = scheduler, .services = services};
    return captures;
}

static struct job *restore(void *state, const json_t *row, const json_t *progress)
{
    (void)progress;
    bool is_named = json_text_at(row, "name") && json_text_at(row, "id");
    return is_named ? &add_capture(state, json_deep_copy(row))->job : NULL;
}

static void tick(void *state)
{
    const struct map *all = &((struct captures *)state)->by_key;
    for (size_t i = all->count; i-- > 0;) {
        struct capture *capture = all->entries[i].value;
        if (capture->is_forgotten) {
            job_store(&capture->job);
            remove_capture(capture);
        }
    }
}

static void close_captures(void *state)
{
    struct captures *captures = state;
    for (size_t i = captures->by_key.count; i-- > 0;)
        remove_capture(captures->by_key.entries[i].value);
    map_free(&captures->by_key, NULL);
    free(captures);
}

static json_t *definition(const struct job *job)
{
    return json_incref(capture_of(job)->row);
}

static json_t *progress(const struct job *job)
{
    (void)job;
    return json_object();
}

static json_t *details(const struct job *job)
{
    const struct capture *capture = capture_of(job);
    json_t *tables = json_object_get(capture->job.status, "tables");
    return json_pack("{s:O?, s:O?, s:o}", "definition",
                     is_readable(capture) ? json_object_get(capture->row, "source") : NULL,
                     "counts", json_object_get(capture->job.status, "counts"), "tables",
                     tables ? json_incref(tables) : json_array());
}

static void metrics(const void *state, struct buffer *out)
{
    const struct map *all = &((const struct captures *)state)->by_key;
    if (all->count > 0)
        metrics_family(out, "tarn_cdc_tables", METRIC_GAUGE, "Tables of a database, by state.");
    for (size_t i = 0; i < all->count; i++) {
        const struct capture *capture = all->entries[i].value;
        const char *name;
        json_t *count;
        json_object_foreach(json_object_get(capture->job.status, "counts"), name, count)
            metrics_sample(out, "tarn_cdc_tables", (double)json_integer_value(count), "name",
                           capture->job.name, "state", name, NULL);
    }
}

static const char *hindrance(struct job *job)
{
    return is_readable(capture_of(job)) ? NULL : "off";
}

static bool is_ready(struct job *job)
{
    return !capture_of(job)->is_forgotten;
}

static json_t *begin(struct job *job, struct job_request *request)
{
    (void)request;
    return capture_order(job, is_dropping(capture_of(job)) ? "forget" : "follow");
}

static void end(struct job *job, struct job_request *request, const json_t *answer)
{
    (void)request;
    struct capture *capture = capture_of(job);
    capture->is_forgotten = answer && is_dropping(capture);
}

/* A second drop gives up on a server that is away. */
static bool drop(struct job *job, struct error *err)
{
    (void)err;
    struct capture *capture = capture_of(job);
    job_restart(&capture->job);
    if (is_dropping(capture) || !is_readable(capture)) {
        remove_capture(capture);
        return true;
    }
    json_t *name = json_sprintf("dropping:%s:%s", job->name, json_text_at(capture->row, "id"));
    json_object_update_new(capture->row, json_pack("{s:o, s:b}", "name", name, "dropping", true));
    job_rename(job, json_string_value(name));
    job->is_paused = false;
    return true;
}

const struct job_kind capture_kind = {
    .name = "cdc",
    .own_steps_max = CAPTURES_MAX,
    .is_endless = true,
    .back_off_max_ms = BACK_OFF_MAX_MS,
    .secret.name = "passwords",
    .open = open_captures,
    .restore = restore,
    .tick = tick,
    .close = close_captures,
    .definition = definition,
    .progress = progress,
    .details = details,
    .metrics = metrics,
    .hindrance = hindrance,
    .is_ready = is_ready,
    .begin = begin,
    .end = end,
    .rerun = rerun,
    .drop = drop,
};
