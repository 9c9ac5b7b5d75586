/* Gives a short-lived token for credentials: POST /api/v1/login, and OAuth2's token endpoint with
 * the client-credentials grant (RFC 6749) and the exchange by which Iceberg's Java client renews a
 * token (RFC 8693). */
#include "auth/users.h"
#include "http/api_users.h"
#include "http/credentials.h"
#include "http/exchange.h"
#include "http/rest.h"

#define GRANT_EXCHANGE "urn:ietf:params:oauth:grant-type:token-exchange"
#define TYPE_ACCESS_TOKEN "urn:ietf:params:oauth:token-type:access_token"

enum { FORM_BYTES_MAX = 16 << 10 };

struct login {
    struct password_check check;
    struct call call;
    struct http_request *request;
    bool is_oauth;
    char token[TOKEN_TEXT_BYTES];
};

static void fail(const struct login *login, unsigned status, const char *oauth_code)
{
    const struct error *err = &login->check.error;
    if (!login->is_oauth || status >= MHD_HTTP_INTERNAL_SERVER_ERROR) {
        http_fail_as(login->request, status, NULL, err);
        return;
    }
    struct error whole = rest_error(err);
    http_reply_json(
        login->request, status,
        json_pack("{s:s, s:s}", "error", oauth_code, "error_description", whole.message));
}

static void refuse(const struct login *login)
{
    fail(login, credentials_refuse(login->request, &login->check.error), "invalid_client");
}

static void mint(struct call *call)
{
    struct login *login = CONTAINER_OF(call, struct login, call);
    const struct http_services *services = login->request->services;
    if (users_log_in(services->auth, &login->check.principal, services->login_lifetime_ms,
                     login->token, &login->check.error))
        login->check.error.code = ERROR_NONE;
}

static void on_minted(struct call *call)
{
    const struct login *login = CONTAINER_OF(call, struct login, call);
    struct http_request *request = login->request;
    if (login->check.error.code) {
        refuse(login);
        return;
    }
    json_t *answer = login->is_oauth
                         ? json_pack("{s:s, s:s, s:s}", "access_token", login->token, "token_type",
                                     "bearer", "issued_token_type", TYPE_ACCESS_TOKEN)
                         : json_pack("{s:s}", "token", login->token);
    json_object_set_new(answer, "expires_in",
                        json_integer(request->services->login_lifetime_ms / 1000));
    http_add_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    http_reply_json(request, 200, answer);
}

static void on_checked(struct password_check *check)
{
    struct login *login = CONTAINER_OF(check, struct login, check);
    login->request->on_cancel = NULL;
    if (check->error.code) {
        refuse(login);
        return;
    }
    login->request->principal = check->principal;
    runtime_call(login->request->services->runtime, &login->call, mint, on_minted);
}

static void on_cancel(struct http_request *request)
{
    auth_cancel_check(request->state);
    http_fail_cancelled(request);
}

static struct login *login_new(struct http_request *request, bool is_oauth)
{
    struct login *login = arena_alloc(&request->arena, 1, sizeof *login);
    *login = (struct login){.check.done = on_checked, .request = request, .is_oauth = is_oauth};
    request->state = &login->check;
    return login;
}

static void reject(struct login *login, const char *oauth_code, const char *message)
{
    error_format(&login->check.error, ERROR_INVALID, "%s", message);
    fail(login, MHD_HTTP_BAD_REQUEST, oauth_code);
}

static void start(struct login *login, struct credentials credentials)
{
    struct http_request *request = login->request;
    if (!auth_is_required(request->services->auth))
        reject(login, "invalid_request", "this node has no users, so it takes no credentials");
    else if (credentials_check(request, credentials, &login->check))
        on_checked(&login->check);
    else
        request->on_cancel = on_cancel;
}

void api_log_in(struct http_request *request)
{
    struct login *login = login_new(request, false);
    struct credentials given = {0};
    json_t *body = NULL;
    if (http_body_object(request, NULL, &body, &login->check.error) &&
        json_unpack(body, "{s:s, s:s !}", "user", &given.user, "password", &given.password) == 0)
        start(login, given);
    else
        reject(login, NULL,
               "the body must be an object with the strings \"user\" and \"password\"");
}

/* The field's value, or NULL if it is absent or empty. */
static const char *form_field(struct http_request *request, const char *name)
{
    char *rest = arena_strdup(&request->arena, buffer_string(&request->body));
    for (char *value; (value = strsep(&rest, "&"));) {
        if (strcmp(strsep(&value, "="), name) != 0 || !value || !*value)
            continue;
        for (char *at = value; (at = strchr(at, '+'));)
            *at = ' ';
        MHD_http_unescape(value);
        return value;
    }
    return NULL;
}

/* A secret with no id is a token, as Iceberg's clients send a `credential` that has no colon. */
static struct credentials read_client(struct http_request *request)
{
    const char *id = form_field(request, "client_id");
    const char *secret = form_field(request, "client_secret");
    if (!secret)
        return credentials_of_header(request);
    return id ? (struct credentials){.user = id, .password = secret}
              : (struct credentials){.token = secret};
}

/* A client whose token has run out sends its password beside it. */
static struct credentials read_exchange(struct http_request *request)
{
    struct credentials client = read_client(request);
    return client.user ? client
                       : (struct credentials){.token = form_field(request, "subject_token")};
}

void rest_issue_token(struct http_request *request)
{
    struct login *login = login_new(request, true);
    const char *grant =
        request->body.size <= FORM_BYTES_MAX ? form_field(request, "grant_type") : NULL;
    if (!grant)
        reject(login, "invalid_request", "the body must be a form of up to 16 KiB with grant_type");
    else if (strcmp(grant, "client_credentials") == 0)
        start(login, read_client(request));
    else if (strcmp(grant, GRANT_EXCHANGE) == 0)
        start(login, read_exchange(request));
    else
        reject(login, "unsupported_grant_type",
               "grant_type must be client_credentials or " GRANT_EXCHANGE);
}
