/* Finds out who makes a request, and holds it to its route's guard. */
#include "auth/reserved.h"
#include "flows/owner.h"
#include "http/api_users.h"
#include "http/credentials.h"
#include "http/exchange.h"
#include "http/permit.h"
#include "http/rest.h"

typedef bool guard_check(const struct http_request *request, unsigned rights, struct error *err);

static bool check_nothing(const struct http_request *request, unsigned rights, struct error *err)
{
    (void)request, (void)rights, (void)err;
    return true;
}

static bool check_node(const struct http_request *request, unsigned rights, struct error *err)
{
    return auth_check(request->services->auth, &request->principal, rights, NULL, NULL, err);
}

static bool check_self(const struct http_request *request, unsigned rights, struct error *err)
{
    const struct principal *principal = &request->principal;
    return (principal->kind == PRINCIPAL_USER && !principal->is_worker &&
            strcmp(principal->name, http_param(request, "user")) == 0) ||
           check_node(request, rights, err);
}

static bool check_path(const struct http_request *request, unsigned rights, struct error *err)
{
    struct auth *auth = request->services->auth;
    const char *space = http_param(request, "namespace"), *table = http_param(request, "table");
    const char *topic = http_param(request, "topic"), *subject = http_param(request, "subject");
    if (subject)
        return request_check_subject(request, rights, subject, err);
    if (space)
        return auth_check(auth, &request->principal, rights, space,
                          table ? table : http_param(request, "view"), err);
    return auth_check_topic(auth, &request->principal, rights,
                            topic ? topic : http_param(request, "name"), err);
}

/* Even an administrator changes nothing in the node's own namespace. */
static bool check_node_and_path(const struct http_request *request, unsigned rights,
                                struct error *err)
{
    bool names_table = http_param(request, "namespace") || http_param(request, "topic");
    return check_node(request, rights, err) && (!names_table || check_path(request, rights, err));
}

static bool check_flush(const struct http_request *request, unsigned rights, struct error *err)
{
    return (request->principal.is_worker && check_path(request, RIGHT_READ, err)) ||
           check_path(request, rights, err);
}

static bool check_job(const struct http_request *request, unsigned rights, struct error *err)
{
    return request_check_job(request, rights, http_param(request, "name"), err);
}

static bool check_any_worker(const struct http_request *request, unsigned rights, struct error *err)
{
    (void)rights;
    return request->principal.is_worker || !auth_is_required(request->services->auth) ||
           error_set(err, ERROR_FORBIDDEN, "this route is for the node's own workers");
}

static bool check_worker(const struct http_request *request, unsigned rights, struct error *err)
{
    return check_any_worker(request, rights, err) && check_node(request, rights, err);
}

static bool check_job_worker(const struct http_request *request, unsigned rights, struct error *err)
{
    return check_any_worker(request, rights, err) &&
           flow_check_worker(request->services->scheduler, http_param(request, "name"),
                             &request->principal, err);
}

static const struct guard {
    const char *name;
    guard_check *check;
    unsigned rights;
} guards[] = {
    [GUARD_PUBLIC] = {"public", check_nothing, 0},
    [GUARD_USER] = {"user", check_nothing, 0},
    [GUARD_BODY] = {"body", check_nothing, 0},
    [GUARD_SELF] = {"self", check_self, RIGHT_ADMIN},
    [GUARD_SEE] = {"see", check_path, RIGHT_SEE},
    [GUARD_READ] = {"read", check_path, RIGHT_READ},
    [GUARD_WRITE] = {"write", check_path, RIGHT_WRITE},
    [GUARD_FLUSH] = {"write", check_flush, RIGHT_WRITE},
    [GUARD_READ_WRITE] = {"read,write", check_path, RIGHT_READ | RIGHT_WRITE},
    [GUARD_ADMIN] = {"admin", check_path, RIGHT_ADMIN},
    [GUARD_JOB_SEE] = {"see job", check_job, RIGHT_SEE},
    [GUARD_JOB_ADMIN] = {"steer job", check_job, RIGHT_ADMIN},
    [GUARD_JOB_WORKER] = {"worker", check_job_worker, 0},
    [GUARD_ANY_WORKER] = {"worker", check_any_worker, 0},
    [GUARD_WORKER] = {"worker", check_worker, RIGHT_ADMIN},
    [GUARD_NODE_READ] = {"read node", check_node, RIGHT_READ},
    [GUARD_NODE_ADMIN] = {"admin node", check_node_and_path, RIGHT_ADMIN},
};

void api_list_guards(struct http_request *request)
{
    json_t *list = json_array();
    for (const struct http_route *at = http_routes; at < http_routes + http_route_count; at++)
        json_array_append_new(list, json_pack("{s:s, s:s, s:s}", "method", at->method, "path",
                                              at->pattern, "guard", guards[at->guard].name));
    http_reply_json(request, 200, json_pack("{s:o}", "routes", list));
}

/* ---- Who it is ---- */

struct identification {
    struct password_check check;
    struct exchange *exchange;
};

static void take_outcome(struct exchange *exchange, const struct password_check *check)
{
    if (!check->error.code) {
        exchange->request.principal = check->principal;
    } else if (auth_is_required(exchange->request.services->auth)) {
        exchange->refusal = check->error;
        exchange->refusal_status = credentials_refuse(&exchange->request, &check->error);
    }
}

static void on_checked(struct password_check *check)
{
    struct exchange *exchange = CONTAINER_OF(check, struct identification, check)->exchange;
    exchange->password_check = NULL;
    take_outcome(exchange, check);
    exchange_resume(exchange);
}

void guard_identify(struct exchange *exchange)
{
    struct http_request *request = &exchange->request;
    if (exchange->refusal_status || exchange->route->guard == GUARD_PUBLIC)
        return;
    struct credentials credentials = credentials_of_header(request);
    if (!credentials.token && !auth_is_required(request->services->auth))
        return;
    struct identification *asked = arena_alloc(&request->arena, 1, sizeof *asked);
    asked->check.done = on_checked;
    asked->exchange = exchange;
    if (credentials_check(request, credentials, &asked->check))
        take_outcome(exchange, &asked->check);
    else
        exchange->password_check = &asked->check;
}

/* ---- What it may do ---- */

static bool check_current(struct exchange *exchange)
{
    struct http_request *request = &exchange->request;
    if (exchange->route->guard == GUARD_PUBLIC ||
        auth_is_current(request->services->auth, &request->principal))
        return true;
    error_format(&exchange->refusal, ERROR_FORBIDDEN,
                 "the request's credentials are no longer enough for this node");
    exchange->refusal_status = credentials_refuse(request, &exchange->refusal);
    return false;
}

static bool forbid(struct exchange *exchange)
{
    if (http_param(&exchange->request, "prefix"))
        exchange->refusal = rest_error(&exchange->refusal);
    exchange->refusal_status = MHD_HTTP_FORBIDDEN;
    return false;
}

static bool check_guard(struct exchange *exchange)
{
    const struct guard *guard = &guards[exchange->route->guard];
    return guard->check(&exchange->request, guard->rights, &exchange->refusal) || forbid(exchange);
}

/* Settings come in by many routes and in many shapes, so this looks at all of them in one place.
 * A body that cannot be parsed is for its handler to refuse. */
static bool check_settings(struct exchange *exchange)
{
    struct http_request *request = &exchange->request;
    json_t *body = NULL;
    return exchange->route->body != HTTP_BODY_JSON || exchange->route->guard == GUARD_PUBLIC ||
           request_may(request, RIGHT_ADMIN, EVERYTHING) ||
           !http_body_object(request, NULL, &body, &exchange->refusal) ||
           auth_check_settings(request->services->auth, &request->principal, body,
                               &exchange->refusal) ||
           forbid(exchange);
}

bool guard_admit(struct exchange *exchange)
{
    return check_current(exchange) && check_guard(exchange) && check_settings(exchange);
}

void guard_review(struct http_server *server)
{
    for (struct exchange *at = LIST_FIRST(&server->exchanges); at; at = LIST_NEXT(at, link)) {
        if (!exchange_is_with_handler(at) || at->cancel != CANCEL_NONE)
            continue;
        /* A request may be dropping the very job that let it in. */
        if (!check_current(at) || (at->route->guard != GUARD_JOB_ADMIN && !check_guard(at)))
            at->cancel = CANCEL_DUE;
    }
    server->may_have_cancels = true;
    server_wake(server);
}
