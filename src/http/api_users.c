/* Users, their grants and their tokens. */
#include "http/api_users.h"

#include "auth/users.h"
#include "catalog/units.h"
#include "http/exchange.h"
#include "http/permit.h"

#define LIFETIME_MS_MAX (100 * 366 * 86400000LL)

struct user_call;
typedef bool user_change(struct auth *auth, struct user_call *call, struct error *err);

struct user_call {
    struct call call;
    struct http_request *request;
    user_change *change;
    const char *name;
    const char *password; /* or NULL */
    int64_t lifetime_ms;
    json_t *answer; /* unless it is the user's description */
    struct error error;
    bool is_dry_run;
    bool ok;
};

static void reply_user(struct http_request *request, const char *name)
{
    json_t *user = users_describe(request->services->auth, name);
    struct error err;
    error_format(&err, ERROR_NOT_FOUND, "there is no user \"%.80s\"", name);
    if (user)
        http_reply_json(request, 200, user);
    else
        http_fail(request, &err);
}

static void work(struct call *base)
{
    struct user_call *call = CONTAINER_OF(base, struct user_call, call);
    call->ok = call->change(call->request->services->auth, call, &call->error);
}

static void done(struct call *base)
{
    struct user_call *call = CONTAINER_OF(base, struct user_call, call);
    struct http_request *request = call->request;
    struct http_server *server = request->server;
    http_add_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    if (!call->ok)
        http_fail(request, &call->error);
    else if (call->answer)
        http_reply_json(request, 200, call->answer);
    else
        reply_user(request, call->name);
    guard_review(server);
}

/* `read` is NULL for a route whose path says it all. */
static void start(struct http_request *request, bool (*read)(struct user_call *, struct error *),
                  user_change *change)
{
    struct user_call *call = arena_alloc(&request->arena, 1, sizeof *call);
    *call = (struct user_call){
        .request = request, .change = change, .name = http_param(request, "user")};
    if (!read || read(call, &call->error))
        runtime_call(request->services->runtime, &call->call, work, done);
    else
        http_fail(request, &call->error);
}

/* The parser's own message would quote the text around a fault, which may be the password. */
static bool read_secret_body(struct http_request *request, const char *const *members, json_t **out,
                             struct error *err)
{
    if (!http_body_object(request, NULL, out, err))
        return error_set(err, ERROR_INVALID, "the body is not a JSON object");
    return http_body_object(request, members, out, err);
}

void api_list_users(struct http_request *request)
{
    http_reply_json(request, 200,
                    json_pack("{s:o}", "users", users_describe_all(request->services->auth)));
}

void api_show_user(struct http_request *request)
{
    reply_user(request, http_param(request, "user"));
}

static bool read_new_user(struct user_call *call, struct error *err)
{
    json_t *body = NULL;
    TRY(read_secret_body(call->request, (const char *const[]){"password", NULL}, &body, err));
    return json_unpack(body, "{s?s}", "password", &call->password) == 0 ||
           error_set(err, ERROR_INVALID, "\"password\" must be a string");
}

static bool add(struct auth *auth, struct user_call *call, struct error *err)
{
    /* Of two who both found the node open, only one may become a user. */
    bool is_first = call->request->principal.kind == PRINCIPAL_NOBODY;
    return (is_first ? users_add_first : users_add)(auth, call->name, call->password, err);
}

void api_add_user(struct http_request *request)
{
    start(request, read_new_user, add);
}

static bool read_dry_run(struct user_call *call, struct error *err)
{
    return http_query_only(call->request, (const char *const[]){"dry_run", NULL}, err) &&
           http_query_flag(call->request, "dry_run", &call->is_dry_run, err);
}

static bool drop(struct auth *auth, struct user_call *call, struct error *err)
{
    TRY(users_drop(auth, call->name, call->is_dry_run, err));
    call->answer = json_pack("{s:s, s:b}", "user", call->name, "dropped", !call->is_dry_run);
    return true;
}

void api_drop_user(struct http_request *request)
{
    start(request, read_dry_run, drop);
}

static bool read_password(struct user_call *call, struct error *err)
{
    const struct http_request *request = call->request;
    if (!request_may(request, RIGHT_ADMIN, EVERYTHING) &&
        !users_showed_password(request->services->auth, &request->principal)) {
        error_set(err, ERROR_FORBIDDEN, "a token cannot change its user's password");
        return error_hint(err, "Send the present password, as TARN_USER and TARN_PASSWORD do.");
    }
    return read_new_user(call, err) &&
           (call->password || error_set(err, ERROR_INVALID, "the body lacks \"password\""));
}

static bool set_password(struct auth *auth, struct user_call *call, struct error *err)
{
    return users_set_password(auth, call->name, call->password, err);
}

void api_set_password(struct http_request *request)
{
    start(request, read_password, set_password);
}

static bool grant(struct auth *auth, struct user_call *call, struct error *err)
{
    return users_grant(auth, call->name, http_param(call->request, "right"),
                       http_param(call->request, "on"), err);
}

void api_grant(struct http_request *request)
{
    start(request, NULL, grant);
}

static bool revoke_grant(struct auth *auth, struct user_call *call, struct error *err)
{
    return users_revoke(auth, call->name, http_param(call->request, "right"),
                        http_param(call->request, "on"), err);
}

void api_revoke(struct http_request *request)
{
    start(request, NULL, revoke_grant);
}

static bool read_lifetime(struct user_call *call, struct error *err)
{
    static const struct quantity lifetime = {QUANTITY_DURATION, 1000, LIFETIME_MS_MAX};
    json_t *body = NULL;
    const char *text = NULL;
    TRY(http_body_object(call->request, (const char *const[]){"expires_in", NULL}, &body, err));
    if (json_unpack(body, "{s?s}", "expires_in", &text) != 0)
        return error_set(err, ERROR_INVALID, "\"expires_in\" must be a string such as \"90d\"");
    return !text || units_parse_quantity(text, &lifetime, &call->lifetime_ms, err) ||
           error_wrap(err, "the token's lifetime");
}

static bool add_token(struct auth *auth, struct user_call *call, struct error *err)
{
    const char *label = http_param(call->request, "label");
    char token[TOKEN_TEXT_BYTES];
    TRY(users_add_token(auth, call->name, label, call->lifetime_ms, token, err));
    call->answer = json_pack("{s:s, s:s, s:s}", "user", call->name, "label", label, "token", token);
    return true;
}

void api_add_token(struct http_request *request)
{
    start(request, read_lifetime, add_token);
}

static bool drop_token(struct auth *auth, struct user_call *call, struct error *err)
{
    return users_drop_token(auth, call->name, http_param(call->request, "label"), err);
}

void api_drop_token(struct http_request *request)
{
    start(request, NULL, drop_token);
}

static bool log_out(struct auth *auth, struct user_call *call, struct error *err)
{
    TRY(users_log_out(auth, &call->request->principal, err));
    call->answer = json_object();
    return true;
}

void api_log_out(struct http_request *request)
{
    start(request, NULL, log_out);
}

void api_show_me(struct http_request *request)
{
    struct auth *auth = request->services->auth;
    json_t *me = users_describe(auth, request->principal.name);
    if (!me)
        me = json_pack("{s:s, s:b, s:[]}", "user", request->principal.name, "admin",
                       request_may(request, RIGHT_ADMIN, EVERYTHING), "grants");
    json_object_set_new(me, "auth", json_boolean(auth_is_required(auth)));
    http_reply_json(request, 200, me);
}
