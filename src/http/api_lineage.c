/* GET lineage: jobs and views, with what each reads and writes. */
#include "base/map.h"
#include "catalog/catalog.h"
#include "catalog/views.h"
#include "http/console.h"
#include "http/permit.h"
#include "iceberg/json.h"
#include "scheduler/notable.h"

static json_t *list_or_empty(json_t *list)
{
    return json_is_array(list) ? json_copy(list) : json_array();
}

/* The job as it describes itself, with "reads", "writes" and "outside" in place of its details. */
static void condense(json_t *job)
{
    const char *name = json_text_at(job, "name");
    json_t *details = json_object_get(job, "details");
    json_t *definition = json_object_get(details, "definition");
    json_t *reads = list_or_empty(json_object_get(details, "inputs"));
    if (strncmp(name, JOB_PUBLISH_PREFIX, strlen(JOB_PUBLISH_PREFIX)) == 0)
        json_array_append_new(reads, json_string(name + strlen(JOB_PUBLISH_PREFIX)));
    json_t *outside = json_array_get(json_object_get(definition, "sources"), 0);
    json_object_update_new(
        job, json_pack("{s:o, s:o, s:O?, s:O?, s:b}", "reads", reads, "writes",
                       list_or_empty(json_object_get(details, "outputs")), "outside",
                       outside ? outside : json_object_get(definition, "brokers"), "lag_records",
                       json_object_get(details, "lag_records"), "needs_rerun",
                       json_is_true(json_object_get(details, "needs_rerun"))));
    json_object_del(job, "details");
}

/* A table that is copied from a database or a cluster names its job itself. */
static void add_copies(struct catalog *catalog, const struct map *jobs)
{
    struct topic_list topics = catalog_list(catalog, NULL);
    for (size_t i = 0; i < topics.count; i++) {
        const struct topic *topic = topics.topics[i];
        const char *owner = *topic->settings.cdc ? topic->settings.cdc : topic->settings.mirror;
        json_t *job = topic->source_id ? NULL : map_get(jobs, bytes_of(owner));
        if (job)
            json_array_append_new(json_object_get(job, "writes"), json_string(topic->name));
    }
    topic_list_free(&topics);
}

static json_t *list_jobs(struct http_request *request)
{
    json_t *jobs = scheduler_describe_notable(request->services->scheduler);
    struct map by_name = {0};
    struct error ignored;
    for (size_t i = json_array_size(jobs); i-- > 0;)
        if (!request_check_job(request, RIGHT_SEE, json_text_at(json_array_get(jobs, i), "name"),
                               &ignored))
            json_array_remove(jobs, i);
    size_t index;
    json_t *job;
    json_array_foreach(jobs, index, job) {
        condense(job);
        map_put(&by_name, bytes_of(json_text_at(job, "name")), job);
    }
    add_copies(request->services->catalog, &by_name);
    map_free(&by_name, NULL);
    return jobs;
}

static json_t *list_views(struct http_request *request)
{
    const struct http_services *services = request->services;
    json_t *all = catalog_list_views(services->catalog);
    json_t *views = json_array();
    size_t index;
    json_t *view;
    json_array_foreach(all, index, view) {
        const char *name = json_text_at(view, "name");
        if (request_may_topic(request, RIGHT_READ, name))
            json_array_append_new(views, json_pack("{s:s, s:o}", "name", name, "reads",
                                                   list_or_empty(json_object_get(view, "reads"))));
    }
    json_decref(all);
    return views;
}

void api_read_lineage(struct http_request *request)
{
    http_reply_json(
        request, 200,
        json_pack("{s:o, s:o}", "jobs", list_jobs(request), "views", list_views(request)));
}
