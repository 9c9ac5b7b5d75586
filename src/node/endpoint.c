#include "node/endpoint.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "catalog/units.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static bool split(const char *text, struct endpoint *out, const char **port)
{
    bool has_brackets = text[0] == '[';
    const char *host = text + has_brackets;
    size_t size = strspn(host, has_brackets ? HOST_CHARACTERS ":%" : HOST_CHARACTERS);
    if (size == 0 || size >= HOST_BYTES || (has_brackets && host[size] != ']'))
        return false;
    memcpy(out->host, host, size);
    const char *rest = host + size + has_brackets;
    *port = *rest == ':' ? rest + 1 : NULL;
    return *port ? strspn(*port, "0123456789") == strlen(*port) : !*rest;
}

bool endpoint_parse(const char *text, bool needs_port, struct endpoint *out, struct error *err)
{
    struct endpoint endpoint = {0};
    const char *port_text = NULL;
    if (!split(text, &endpoint, &port_text) || (needs_port && !port_text)) {
        error_set(err, ERROR_INVALID, "\"%.300s\" is not %s", text,
                  needs_port ? "HOST:PORT" : "HOST or HOST:PORT");
        return error_hint(err, "Write it like 127.0.0.1:9000, example.net:9000 or [::1]:9000.");
    }
    int64_t port = 0;
    struct quantity ports = {QUANTITY_COUNT, 0, UINT16_MAX};
    if (port_text && !units_parse_quantity(port_text, &ports, &port, err))
        return error_wrap(err, "port");
    endpoint.port = (uint16_t)port;
    *out = endpoint;
    return true;
}

void endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_BYTES])
{
    snprintf(out, ENDPOINT_TEXT_BYTES, strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u",
             endpoint->host, endpoint->port);
}

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Prefers IPv4, which every client of "localhost" tries. */
static bool resolve(const struct endpoint *endpoint, union address *out, socklen_t *size,
                    struct error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", endpoint->port);
    struct addrinfo *found = NULL;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(endpoint->host, port, &hints, &found);
    if (status != 0 || !found)
        return error_set(err, ERROR_INVALID, "cannot find host \"%s\": %s", endpoint->host,
                         gai_strerror(status));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *next = found; next && chosen->ai_family != AF_INET;
         next = next->ai_next)
        chosen = next;
    *size = chosen->ai_addrlen;
    memcpy(out, chosen->ai_addr, *size);
    freeaddrinfo(found);
    return true;
}

static void describe(const union address *address, socklen_t size, struct reservation *out)
{
    struct endpoint *bound = &out->bound;
    getnameinfo(&address->any, size, bound->host, HOST_BYTES, NULL, 0, NI_NUMERICHOST);
    bool is_v4 = address->any.sa_family == AF_INET;
    bound->port = ntohs(is_v4 ? address->v4.sin_port : address->v6.sin6_port);
    out->local = *bound;
    if (strcmp(bound->host, "0.0.0.0") == 0 || strcmp(bound->host, "::") == 0) {
        out->reach = REACH_ALL_NETWORKS;
        snprintf(out->local.host, HOST_BYTES, "%s", is_v4 ? "127.0.0.1" : "::1");
    } else if (strncmp(bound->host, "127.", 4) == 0 || strcmp(bound->host, "::1") == 0) {
        out->reach = REACH_LOOPBACK;
    } else {
        out->reach = REACH_ONE_NETWORK;
    }
}

static bool explain(const struct endpoint *endpoint, const char *flag, int number,
                    struct error *err)
{
    char text[ENDPOINT_TEXT_BYTES];
    endpoint_format(endpoint, text);
    error_errno(err, number, "cannot listen on %s", text);
    if (number == EADDRINUSE)
        return error_hint(err, "Stop what uses that port, or choose another with %s HOST:PORT.",
                          flag);
    return error_hint(err, "Give %s an address of this machine, and a port above 1023.", flag);
}

bool endpoint_reserve(const struct endpoint *endpoint, const char *flag, struct reservation *out,
                      struct error *err)
{
    union address address = {0};
    socklen_t size = 0;
    if (!resolve(endpoint, &address, &size, err))
        return error_hint(err, "Give %s a name or an address of this machine.", flag);
    int descriptor = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return explain(endpoint, flag, errno, err);
    int on = 1;
    if (setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(descriptor, &address.any, size) != 0 ||
        getsockname(descriptor, &address.any, &size) != 0) {
        int number = errno;
        close(descriptor);
        return explain(endpoint, flag, number, err);
    }
    *out = (struct reservation){.is_held = true, .socket = descriptor};
    describe(&address, size, out);
    return true;
}

void endpoint_release(struct reservation *reservation)
{
    if (reservation->is_held)
        close(reservation->socket);
    reservation->is_held = false;
}
