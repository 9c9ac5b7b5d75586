/* Dropping a table. That of a materialized view takes its job and its state with it. */
#include "catalog/kept.h"
#include "catalog/uses.h"
#include "flows/flows.h"
#include "flows/work.h"
#include "http/api_views.h"
#include "http/handlers.h"
#include "http/survey.h"
#include "http/table_call.h"
#include "iceberg/json.h"
#include "table/undrop.h"

/* The job goes first and the table last, so a drop that was cut short can be repeated. */
struct drop {
    struct http_request *request;
    struct job_request storing;
    const char *job; /* or NULL */
    uint64_t topic_ids[2];
    size_t topic_count; /* yet to go */
    int64_t grace_ms;   /* for which it can be brought back */
    bool is_dry_run;
    const char *answer;
};

static void drop_next(struct drop *drop);

static void on_dropped(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        drop_next(request->state);
}

static void drop_next(struct drop *drop)
{
    struct http_request *request = drop->request;
    if (drop->topic_count == 0) {
        http_reply_json(request, 200, json_loads(drop->answer, 0, NULL));
        return;
    }
    /* Under no topic's limit: dropping is a way out for a stuck table. */
    struct table_request *call = table_call_new(request, 0, NULL, on_dropped);
    if (!call)
        return;
    uint64_t id = drop->topic_ids[--drop->topic_count];
    if (drop->grace_ms)
        tables_drop(request->services->tables, id, call);
    else
        tables_drop_now(request->services->tables, id, false, call);
}

static void on_job_dropped(struct job_request *storing)
{
    struct drop *drop = CONTAINER_OF(storing, struct drop, storing);
    if (storing->error.code)
        http_fail(drop->request, &storing->error);
    else
        drop_next(drop);
}

static void on_cancel(struct http_request *request)
{
    job_request_cancel(&((struct drop *)request->state)->storing);
    http_fail_cancelled(request);
}

static void on_surveyed(struct http_request *request, json_t *tables)
{
    struct drop *drop = request->state;
    struct scheduler *scheduler = request->services->scheduler;
    struct job *job = NULL;
    struct error err;
    bool has_job = drop->job && flow_find(scheduler, drop->job, &job, &err) &&
                   flow_writes(job, drop->job, drop->topic_ids[0]);
    json_t *answer = json_pack("{s:b, s:o, s:s*}", "dropped", !drop->is_dry_run, "tables", tables,
                               "job", has_job ? drop->job : NULL);
    struct io *io = request->services->runtime->io;
    if (drop->grace_ms)
        json_object_set_new(answer, "expires_ms", json_integer(io->wall_ms(io) + drop->grace_ms));
    struct buffer text = {0};
    json_format(answer, &text);
    drop->answer = arena_copy(&request->arena, text.data, text.size);
    buffer_free(&text);
    json_decref(answer);
    if (drop->is_dry_run)
        drop->topic_count = 0;
    if (drop->is_dry_run || !has_job) {
        drop_next(drop);
        return;
    }
    request->on_cancel = on_cancel;
    drop->storing.done = on_job_dropped;
    if (!job_drop(job, &err) || !scheduler_store(scheduler, &drop->storing, &err))
        http_fail(request, &err);
}

static bool is_own_of(const struct topic *topic, const char *job)
{
    const char *owner = topic ? json_text_at(topic->explicit_settings, SETTING_FLOW) : NULL;
    return owner && strcmp(owner, job) == 0;
}

/* Lists what goes with the topic, unless something else needs it. */
static bool list_topics(struct drop *drop, const struct topic *topic, struct topic_list *out,
                        struct error *err)
{
    struct catalog *catalog = drop->request->services->catalog;
    struct arena *arena = &drop->request->arena;
    drop->job = is_own_of(topic, topic->name) ? arena_strdup(arena, topic->name) : NULL;
    const char *state_name = arena_printf(arena, "%s" FLOW_STATE_SUFFIX, topic->name);
    TRY(catalog_check_unused_but(catalog, topic->name, drop->job, err) &&
        (!drop->job || catalog_check_unused_but(catalog, state_name, drop->job, err)));
    *out = survey_list(topic, catalog);
    drop->topic_ids[drop->topic_count++] = topic->id;
    const struct topic *state = catalog_find(catalog, bytes_of(state_name));
    if (drop->job && is_own_of(state, drop->job)) {
        *ARRAY_PUSH(out->topics, out->count) = topic_retain(state);
        drop->topic_ids[drop->topic_count++] = state->id;
    }
    topic_release(state);
    return true;
}

void api_drop_table(struct http_request *request)
{
    struct drop *drop = arena_alloc(&request->arena, 1, sizeof *drop);
    struct topic_list topics;
    struct error err;
    bool purges = false;
    drop->request = request;
    if (!http_query_only(request, (const char *const[]){"dry_run", "purge", NULL}, &err) ||
        !http_query_flag(request, "purge", &purges, &err) ||
        !http_query_flag(request, "dry_run", &drop->is_dry_run, &err)) {
        http_fail(request, &err);
        return;
    }
    const struct topic *topic = api_drops_view(request) ? NULL : request_find_topic(request);
    if (!topic)
        return;
    request->state = drop;
    drop->grace_ms = purges ? 0 : tables_grace_ms(request->services->tables, topic);
    if (list_topics(drop, topic, &topics, &err))
        survey_tables(request, topics, SURVEY_BRIEF, NULL, on_surveyed);
    else
        http_fail(request, &err);
}
