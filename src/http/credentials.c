#include "http/credentials.h"

#include <netdb.h>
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

static void name_peer(const struct http_request *request, char out[NI_MAXHOST])
{
    struct MHD_Connection *connection = exchange_of(request)->connection;
    const union MHD_ConnectionInfo *info =
        connection ? MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS) : NULL;
    const struct sockaddr *address = info ? info->client_addr : NULL;
    socklen_t size = address && address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                                               : sizeof(struct sockaddr_in);
    if (!address || getnameinfo(address, size, out, NI_MAXHOST, NULL, 0, NI_NUMERICHOST) != 0)
        *out = '\0';
}

bool credentials_check(struct http_request *request, struct credentials credentials,
                       struct password_check *check)
{
    struct auth *auth = request->services->auth;
    if (credentials.user) {
        char peer[NI_MAXHOST];
        name_peer(request, peer);
        return auth_check_password(auth, credentials.user, credentials.password, peer, check);
    }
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
    if (err->code == ERROR_LIMIT)
        return MHD_HTTP_TOO_MANY_REQUESTS;
    if (err->code != ERROR_FORBIDDEN)
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    /* Never Basic: a browser would keep that password, and send it for any page. */
    http_add_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"tarn\"");
    return MHD_HTTP_UNAUTHORIZED;
}
