#include "cli/wait_job.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/io.h"
#include "catalog/names.h"
#include "cli/remote.h"

enum { POLL_MS = 100, TABLE_WAIT_MS = 5000 };

struct watch {
    struct client *client;
    const char *name;
    json_t *job;  /* as last described */
    json_t *goal; /* its details at the moment to catch up with; or NULL */
};

static bool get(struct watch *watch, const char *kind, const char *name, int64_t wait_ms,
                json_t **out, struct error *err)
{
    struct buffer path = {0};
    buffer_printf(&path, "/api/v1/%s/", kind);
    client_escape(&path, name);
    if (wait_ms > 0)
        buffer_printf(&path, "?wait_ms=%d", (int)wait_ms);
    json_t *answer = NULL;
    bool ok = client_call(watch->client, "GET", buffer_string(&path), NULL, &answer, err);
    buffer_free(&path);
    TRY(ok);
    json_decref(*out);
    *out = answer;
    return true;
}

static json_t *details_of(const struct watch *watch)
{
    return json_object_get(watch->job, "details");
}

/* Fails if no wait would help. */
static bool look(struct watch *watch, struct error *err)
{
    TRY(get(watch, "jobs", watch->name, 0, &watch->job, err));
    const json_t *details = details_of(watch);
    if (!json_is_object(json_object_get(details, "plan"))) {
        error_set(err, ERROR_INVALID, "the job \"%s\" follows no table", watch->name);
        return error_hint(err, "Give a time in --until, such as now.");
    }
    if (json_is_true(json_object_get(details, "needs_rerun"))) {
        error_set(err, ERROR_CONFLICT, "the job \"%s\" needs a rerun", watch->name);
        return error_hint(err, "tarn jobs rerun %s", answer_text(details, "rerun_job"));
    }
    if (strcmp(answer_text(watch->job, "state"), "blocked") != 0)
        return true;
    const json_t *cause = json_object_get(watch->job, "last_error");
    error_set(err, ERROR_CONFLICT, "the job \"%s\" is blocked: %s", watch->name,
              answer_text(cause, "message"));
    return error_hint(err, "%s", answer_text(cause, "hint"));
}

/* A changelog has a record's change only once its table has taken that record in. */
static bool set_goal(struct watch *watch, int64_t left_ms, struct error *err)
{
    const char *source = answer_text(json_object_get(details_of(watch), "plan"), "source");
    const char *followed = answer_text(details_of(watch), "followed");
    if (*source && (!*followed || followed[names_stem_size(followed)])) {
        struct arena arena = {0};
        json_t *table = NULL;
        bool ok = get(watch, "tables", arena_copy(&arena, source, names_stem_size(source)),
                      MAX(MIN(left_ms, TABLE_WAIT_MS), 1), &table, err);
        bool is_caught_up = json_is_true(json_object_get(table, "caught_up"));
        json_decref(table);
        arena_free(&arena);
        if (!is_caught_up)
            return ok;
        TRY(look(watch, err));
    }
    watch->goal = json_incref(details_of(watch));
    return true;
}

static bool has_arrived(const struct watch *watch)
{
    const json_t *details = details_of(watch);
    if (json_object_get(json_object_get(details, "definition"), "batch"))
        return strcmp(answer_text(watch->job, "state"), "done") == 0;
    TRY(watch->goal);
    if (!*answer_text(json_object_get(details, "plan"), "source"))
        return answer_integer(details, "as_of_ms") > answer_integer(watch->goal, "now_ms");
    const json_t *offsets = json_object_get(details, "offsets");
    const json_t *ends = json_object_get(watch->goal, "ends");
    for (size_t i = 0; i < json_array_size(ends); i++)
        TRY(MAX(json_integer_value(json_array_get(offsets, i)), 0) >=
            json_integer_value(json_array_get(ends, i)));
    return json_is_array(offsets) || json_object_get(details, "awaits_columns");
}

/* Once a node has answered, the wait outlasts its restarts. */
static bool await(struct watch *watch, int64_t timeout_ms, struct error *err)
{
    struct io *io = io_system();
    int64_t started_ms = io->steady_ms(io);
    for (int64_t left_ms = timeout_ms;;) {
        bool ok = look(watch, err) && (watch->goal || set_goal(watch, left_ms, err));
        if (ok && has_arrived(watch))
            return true;
        left_ms = timeout_ms - (io->steady_ms(io) - started_ms);
        TRY(ok || (watch->job && err->code == ERROR_UNAVAILABLE && left_ms > 0));
        if (left_ms <= 0) {
            error_set(err, ERROR_UNAVAILABLE, "timed out: the job \"%s\" is behind, and %s",
                      watch->name, answer_text(watch->job, "state"));
            return error_hint(err, "`tarn jobs show %s` says more.", watch->name);
        }
        usleep(POLL_MS * 1000);
    }
}

bool wait_for_job(struct client *client, const char *name, int64_t timeout_ms, json_t **out,
                  struct error *err)
{
    struct watch watch = {.client = client, .name = name};
    bool ok = await(&watch, timeout_ms, err);
    json_decref(watch.goal);
    *out = watch.job;
    return ok;
}
