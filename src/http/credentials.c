#include "http/credentials.h"

#include <strings.h>

#include "http/exchange.h"

static const char *after_scheme(const char *header, const char *scheme)
{
    size_t size = strlen(scheme);
    if (!header || strncasecmp(header, scheme, size) != 0 || header[size] != ' ')
        return NULL;
    return header + size + strspn(header + size, " ");
}

struct credentials credentials_of_header(struct http_request *request)
{
    const char *header = http_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *bearer = after_scheme(header, "Bearer"), *basic = after_scheme(header, "Basic");
    struct credentials found = {.token = bearer ? arena_strdup(&request->arena, bearer) : NULL};
    struct buffer pair = {0};
    if (basic && buffer_from_base64(&pair, bytes_of(basic)) &&
        strlen(buffer_string(&pair)) == pair.size) {
        char *rest = arena_strdup(&request->arena, buffer_string(&pair));
        found.user = strsep(&rest, ":");
        found.password = rest ? rest : "";
    }
    buffer_free(&pair);
    return found;
}

bool credentials_check(struct http_request *request, struct credentials credentials,
                       struct password_check *check)
{
    struct auth *auth = request->services->auth;
    struct exchange *exchange = exchange_of(request);
    exchange->claimed_user = credentials.user;
    exchange->has_credentials = credentials.user || credentials.token;
    if (credentials.user)
        return auth_check_password(auth, credentials.user, credentials.password, exchange->peer,
                                   check);
    if (!credentials.token) {
        error_format(&check->error, ERROR_FORBIDDEN, "this node needs credentials");
        error_format_hint(&check->error, "Send a bearer token, or a user and its password. "
                                         "Commands take TARN_TOKEN, or TARN_USER with "
                                         "TARN_PASSWORD.");
    } else if (auth_check_token(auth, credentials.token, &check->principal, &check->error)) {
        check->error.code = ERROR_NONE;
    }
    return true;
}

unsigned credentials_refuse(struct http_request *request, const struct error *err)
{
    exchange_of(request)->is_login_refused =
        err->code == ERROR_LIMIT || err->code == ERROR_FORBIDDEN;
    if (err->code == ERROR_LIMIT)
        return MHD_HTTP_TOO_MANY_REQUESTS;
    if (err->code != ERROR_FORBIDDEN)
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    /* Never Basic: a browser would keep that password, and send it for any page. */
    http_add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"tarn\"");
    return MHD_HTTP_UNAUTHORIZED;
}
