/* What the worker of a job that follows a database asks of its node. */
#include "cdc/captures.h"
#include "http/handlers.h"
#include "http/shipping.h"
#include "http/table_call.h"

/* The job that the path names; or NULL, having failed the request. */
static struct job *find_job(struct http_request *request)
{
    struct job *job = NULL;
    struct error err;
    if (capture_find(request->services->scheduler, http_param(request, "name"), &job, &err))
        return job;
    http_fail(request, &err);
    return NULL;
}

static bool owns(struct http_request *request, const struct topic *topic)
{
    return strcmp(topic->settings.cdc, http_param(request, "name")) == 0;
}

static const struct shipper shipper = {.owns = owns};

void api_read_cdc_progress(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (job)
        shipping_read_notes(request, &shipper, capture_owner(job));
}

void api_begin_cdc_session(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (job)
        shipping_begin(request, &shipper, capture_owner(job));
}

void api_end_cdc_sessions(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (job)
        shipping_end(request, capture_owner(job));
}

void api_store_cdc_shipment(struct http_request *request)
{
    const struct job *job = find_job(request);
    if (job)
        shipping_store(request, &shipper, capture_owner(job));
}

static void add_table(struct http_request *request, const struct topic *topic, json_t *tables)
{
    if (!topic || !owns(request, topic))
        return;
    json_object_set_new(tables, topic->name,
                        json_pack("{s:I, s:s, s:b}", "id", (json_int_t)topic->id, "columns",
                                  topic->settings.columns, "loading",
                                  topic->settings.loading != LOADING_NO));
}

/* Answers {TOPIC: {"id", "columns", "loading"}}, with tarn.columns as the second. The query may
 * name one "topic", which then has its writer's "status" too. */
void api_list_cdc_tables(struct http_request *request)
{
    const struct http_services *services = request->services;
    const char *only = http_query(request, "topic");
    json_t *tables = json_object();
    if (only) {
        const struct topic *topic =
            request_hold_topic(request, catalog_find(services->catalog, bytes_of(only)));
        add_table(request, topic, tables);
        if (json_object_size(tables) > 0)
            json_object_set_new(json_object_get(tables, only), "status",
                                tables_status(services->tables, topic->id));
    } else {
        struct topic_list list = catalog_list(services->catalog, NULL);
        for (size_t i = 0; i < list.count; i++)
            add_table(request, list.topics[i], tables);
        topic_list_free(&list);
    }
    http_reply_json(request, 200, tables);
}

void api_report_cdc(struct http_request *request)
{
    struct job *job = find_job(request);
    if (job)
        shipping_report(request, job, capture_owner(job), capture_report);
}
