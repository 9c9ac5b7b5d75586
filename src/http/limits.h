/* limits.h: how many connections the port has, how long each may take, and clients' rates. */
#pragma once

#include "auth/quotas.h"
#include "http/exchange.h"

/* libmicrohttpd accepts this many more than http.max-connections: for the node's workers, for
 * health checks, and to tell the rest why they are refused. */
enum { SPARE_CONNECTIONS = 256 };

enum { LIMITS_SWEEP_MS = 500 };

/* libmicrohttpd's callback for a connection's start and end. */
void limits_on_connection(void *server, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code);
/* Call when a connection has a request's headers, and with NULL once that request has ended. */
void limits_follow(struct MHD_Connection *connection, struct exchange *exchange);
/* Cuts off the connections that have taken too long. Call at least each LIMITS_SWEEP_MS. */
void limits_sweep(struct http_server *server);

/* Once the principal is known and the body is in: sets the refusal, unless the client may make
 * another request. */
bool limits_admit(struct exchange *exchange);
/* Counts bytes of an answer against the client's rate. */
void limits_charge(struct exchange *exchange, size_t bytes);
