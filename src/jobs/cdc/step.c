#include "jobs/cdc/step.h"

#include <stdlib.h>

#include "jobs/cdc/engine.h"
#include "jobs/cdc/verify/verify.h"

/* A server that is away must not leave the others with a slot that keeps their log. */
static bool forget(struct cdc_run *run, struct error *err)
{
    TRY(cdc_call(run, "DELETE", "sessions", NULL, NULL, err));
    struct buffer left = {0};
    for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++) {
        struct error failure;
        if (!at->driver->forget ||
            (cdc_server_open(at, &failure) &&
             (at->driver->forget(at->source, &failure) || cdc_server_failed(at, &failure))))
            continue;
        if (left.size == 0)
            *err = failure;
        buffer_printf(&left, "%s%s", left.size ? ", " : "", at->options.label);
    }
    bool ok = left.size == 0 ||
              error_hint(err,
                         "The slot and publication named %s are still there. To remove them by "
                         "hand instead, `tarn jobs drop %s`.",
                         buffer_string(&left), run->name);
    buffer_free(&left);
    return ok;
}

/* Changes are never skipped unasked: only a rerun that has yet to be carried out gives up a log. */
static void decide_on_lost_log(const struct cdc_run *run, struct error *err)
{
    struct cdc_restart *restart = run->restart;
    restart->is_wanted = json_integer_at(run->order, "order", 0) > run->stored_order &&
                         !(restart->lost_servers & restart->renewed_servers);
    err->code = ERROR_EXISTS;
    error_format_hint(err, "Changes are missing. `tarn jobs rerun %s` loads its tables again.",
                      run->name);
}

static bool do_task(struct cdc_run *run, json_t *answer, struct error *err)
{
    const char *task = json_text_at(run->order, "task");
    if (strcmp(task, "plan") == 0)
        return cdc_plan(run, answer, err);
    if (strcmp(task, "verify") == 0)
        return cdc_verify(run, answer, err);
    return strcmp(task, "forget") == 0 ? forget(run, err) : cdc_follow(run, err);
}

static bool run_once(const struct job_site *site, const json_t *order, struct cdc_restart *restart,
                     json_t *answer, struct error *err)
{
    struct cdc_run run = {.site = site,
                          .order = order,
                          .name = json_text_at(order, "name"),
                          .definition = json_object_get(order, "source"),
                          .restart = restart,
                          .skipped = json_array()};
    restart->is_wanted = false;
    boundaries_init(&run.boundaries, io_system(), run.name,
                    json_array_size(json_object_get(run.definition, "sources")), 0);
    bool ok = cdc_servers_prepare(&run, err) && do_task(&run, answer, err);
    if (restart->lost_servers)
        decide_on_lost_log(&run, err);
    boundaries_free(&run.boundaries);
    cdc_state_free(&run);
    cdc_servers_close(&run);
    arena_free(&run.arena);
    return ok;
}

bool job_cdc(const struct job_site *site, struct bytes input, struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    json_t *answer = json_object();
    struct cdc_restart restart = {0};
    bool ok;
    do
        ok = run_once(site, order, &restart, answer, err);
    while (restart.is_wanted);
    free(restart.topic);
    ok = ok && job_answer(site, answer, err);
    json_decref(answer);
    json_decref(order);
    return ok;
}
