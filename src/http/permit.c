#include "http/permit.h"

#include <stdio.h>

#include "catalog/names.h"
#include "catalog/views.h"
#include "flows/owner.h"
#include "http/rest.h"
#include "iceberg/json.h"
#include "scheduler/kind.h"

bool request_permit(struct http_request *request, unsigned rights, struct identifier what)
{
    struct error err;
    if (auth_check(request->services->auth, &request->principal, rights, what.namespace_name,
                   what.name, &err))
        return true;
    rest_fail(request, REST_TABLE, &err);
    return false;
}

bool request_permit_topic(struct http_request *request, unsigned rights, const char *topic)
{
    struct error err;
    if (auth_check_topic(request->services->auth, &request->principal, rights, topic, &err))
        return true;
    http_fail(request, &err);
    return false;
}

bool request_may(const struct http_request *request, unsigned rights, struct identifier what)
{
    return auth_allows(request->services->auth, &request->principal, rights, what.namespace_name,
                       what.name);
}

bool request_may_topic(const struct http_request *request, unsigned rights, const char *topic)
{
    return auth_allows_topic(request->services->auth, &request->principal, rights, topic);
}

/* A table's own jobs are called "KIND:TOPIC", with perhaps more after a second colon, and a bare
 * topic stands for its maintenance. A name of no job so gets the same answer as a hidden one. */
static bool may_use_job(const struct http_request *request, unsigned right, const char *name)
{
    struct scheduler *scheduler = request->services->scheduler;
    unsigned on_table = right == RIGHT_SEE ? RIGHT_READ : RIGHT_ADMIN;
    if (request_may(request, on_table, EVERYTHING))
        return true;
    const char *colon = strchr(name, ':');
    if (!colon && scheduler_has(scheduler, name))
        return flow_allows(scheduler, name, &request->principal, right);
    const char *start = colon ? colon + 1 : name;
    char topic[NAME_BYTES];
    snprintf(topic, sizeof topic, "%.*s", (int)strcspn(start, ":"), start);
    return request_may_topic(request, on_table, topic);
}

bool request_check_job(const struct http_request *request, unsigned right, const char *name,
                       struct error *err)
{
    if (may_use_job(request, right, name))
        return true;
    error_set(err, ERROR_FORBIDDEN, "user \"%s\" may %s no job \"%.200s\"", request->principal.name,
              right == RIGHT_SEE ? "see" : "steer", name);
    return error_hint(err, "A job is shown to its owner and the readers of its input, and steered "
                           "by its owner and those readers who administer its tables.");
}

bool request_check_subject(const struct http_request *request, unsigned rights, const char *subject,
                           struct error *err)
{
    const char *dash = strrchr(subject, '-');
    bool has_role = dash && (strcmp(dash, "-key") == 0 || strcmp(dash, "-value") == 0);
    char topic[NAME_BYTES];
    snprintf(topic, sizeof topic, "%.*s",
             (int)(has_role ? (size_t)(dash - subject) : strlen(subject)), subject);
    return auth_check_topic(request->services->auth, &request->principal, rights, topic, err);
}

bool request_unknown_topic(const struct http_request *request, const char *name, struct error *err)
{
    catalog_unknown_topic(request->services->catalog, name, err);
    if (!request_may(request, RIGHT_READ, EVERYTHING))
        error_format_hint(err, "`tarn tables` lists the topics.");
    return false;
}

struct topic_list request_list_topics(const struct http_request *request)
{
    struct topic_list list = catalog_list(request->services->catalog, NULL);
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (request_may_topic(request, RIGHT_SEE, list.topics[i]->name))
            list.topics[count++] = list.topics[i];
        else
            topic_release(list.topics[i]);
    }
    list.count = count;
    return list;
}

json_t *request_list_views(const struct http_request *request)
{
    json_t *views = catalog_list_views(request->services->catalog);
    for (size_t i = json_array_size(views); i-- > 0;) {
        const json_t *view = json_array_get(views, i);
        struct identifier name = {json_text_at(view, "namespace"), json_text_at(view, "view")};
        if (!request_may(request, RIGHT_SEE, name))
            json_array_remove(views, i);
    }
    return views;
}
