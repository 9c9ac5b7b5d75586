/* What the catalog tells clients of the store, and the route that signs their requests to it. */
#include <stdlib.h>

#include "access/access.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/rest.h"

static struct delegation read_delegation(const struct http_request *request)
{
    return delegation_parse(http_header(request, "X-Iceberg-Access-Delegation"));
}

/* They read the whole bucket. */
static bool may_have_keys(const struct http_request *request)
{
    return request_may(request, RIGHT_READ, EVERYTHING);
}

json_t *rest_access_defaults(const struct http_request *request)
{
    struct delegation delegation = read_delegation(request);
    delegation.wants_keys &= may_have_keys(request);
    return access_defaults(request->services->access, delegation);
}

/* A table's keys override a client's own, so one that can write must not be given the readers'.
 * PyIceberg asks for keys unless it is told not to, and finds them among the defaults as well. */
static bool may_write(const struct http_request *request, bool is_new)
{
    const char *agent = http_header(request, "User-Agent");
    return is_new || (strcmp(http_param(request, "prefix"), "lake") == 0 && agent &&
                      strstr(agent, "PyIceberg"));
}

const char *rest_access(struct http_request *request, struct identifier table, const char *location,
                        bool is_new)
{
    struct delegation delegation = read_delegation(request);
    delegation.may_write = may_write(request, is_new) || !may_have_keys(request);
    struct buffer path = {0};
    buffer_printf(&path, "v1/%s/namespaces/", http_param(request, "prefix"));
    s3_escape(&path, bytes_of(table.namespace_name), false);
    buffer_text(&path, "/tables/");
    s3_escape(&path, bytes_of(table.name), false);
    buffer_text(&path, "/sign");
    json_t *members =
        access_for_table(request->services->access, delegation, location, buffer_string(&path));
    char *text = json_dumps(members, JSON_COMPACT | JSON_EMBED);
    const char *copy = arena_strdup(&request->arena, text);
    free(text);
    json_decref(members);
    buffer_free(&path);
    return copy;
}

struct sign_call {
    struct call call;
    struct http_request *request;
    struct signable signable;
    json_t *answer;
    struct error error;
};

static void sign_work(struct call *call)
{
    struct sign_call *sign = CONTAINER_OF(call, struct sign_call, call);
    signing_sign(&sign->signable, &sign->answer, &sign->error);
}

static void sign_done(struct call *call)
{
    struct sign_call *sign = CONTAINER_OF(call, struct sign_call, call);
    if (!sign->answer) {
        rest_fail(sign->request, REST_FILE, &sign->error);
        return;
    }
    http_add_header(sign->request, "Cache-Control",
                    sign->signable.is_reusable ? "private" : "no-cache");
    http_reply_json(sign->request, 200, sign->answer);
}

/* Engines leave a table's metadata files to the catalog. One who could replace the current file
 * would pass by all that a commit is checked for. */
static bool check_write(const struct http_request *request, struct identifier name,
                        const struct signable *signable, struct error *err)
{
    struct auth *auth = request->services->auth;
    TRY(auth_check(auth, &request->principal, RIGHT_WRITE, name.namespace_name, name.name, err));
    return !strstr(signable->signing.path, "metadata.json") ||
           strcmp(signable->signing.method, "DELETE") == 0 ||
           request_may(request, RIGHT_ADMIN, EVERYTHING) ||
           error_set(err, ERROR_FORBIDDEN, "only the catalog writes a table's metadata files");
}

void rest_sign_request(struct http_request *request)
{
    const struct http_services *services = request->services;
    struct identifier name = {http_param(request, "namespace"), http_param(request, "table")};
    enum warehouse warehouse;
    const json_t *body = rest_find_warehouse(request, &warehouse) ? rest_body(request) : NULL;
    if (!body)
        return;
    struct sign_call *sign = arena_alloc(&request->arena, 1, sizeof *sign);
    sign->request = request;
    const struct topic *topic =
        catalog_find_table(services->catalog, name.namespace_name, name.name);
    struct error err;
    bool ok = access_check(services->access, name, topic, warehouse == WAREHOUSE_LIVE, body,
                           &request->arena, &sign->signable, &err) &&
              (!sign->signable.to_claim || check_write(request, name, &sign->signable, &err));
    topic_release(topic);
    if (ok)
        runtime_call(services->runtime, &sign->call, sign_work, sign_done);
    else if (err.code == ERROR_NOT_FOUND)
        rest_fail_missing(request, REST_TABLE, name);
    else
        rest_fail(request, REST_TABLE, &err);
}
