/* endpoint.h: the addresses that a node listens on and gives out. */
#pragma once

#include "node/config.h"

enum { ENDPOINT_TEXT_BYTES = HOST_BYTES + sizeof "[]:65535" };

/* Reads "HOST:PORT" or "[IPV6]:PORT". Unless it `needs_port`, a host alone gets port 0. */
bool endpoint_parse(const char *text, bool needs_port, struct endpoint *out, struct error *err);
void endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_BYTES]);

enum endpoint_reach { REACH_LOOPBACK, REACH_ONE_NETWORK, REACH_ALL_NETWORKS };

/* A socket that is bound but does not listen. A server can bind the same port meanwhile. It shows a
 * port in use before recovery starts, and settles which one port 0 stands for. */
struct reservation {
    bool is_held;
    int socket;
    struct endpoint bound; /* the host as a numeric address */
    struct endpoint local; /* where this machine's own clients connect */
    enum endpoint_reach reach;
};

/* Blocks, to resolve the host. `flag` is the option that chose the endpoint, for the hint. */
bool endpoint_reserve(const struct endpoint *endpoint, const char *flag, struct reservation *out,
                      struct error *err);
/* Closes the socket and keeps the rest. Takes a zeroed reservation. */
void endpoint_release(struct reservation *reservation);
