/* front.h: TLS for the HTTP port. It accepts each connection, and after the handshake relays its
 * plain bytes to libmicrohttpd through a pair of Unix sockets.
 *
 * libmicrohttpd's own TLS is another library's, with other rules and errors than the Kafka port's,
 * and cannot answer a client that has left TLS out. */
#pragma once

#include "http/exchange.h"

/* Takes the listening socket `*fd`, even on failure, and puts in its place the services' local
 * socket, for libmicrohttpd to listen on. */
bool front_open(struct http_server *server, int *fd, struct front **out, struct error *err);
/* Whether all that libmicrohttpd has written has gone on to the clients' sockets. */
bool front_is_drained(const struct front *front);
/* Closes every connection. The loop must run once more to release the memory. Takes NULL. */
void front_close(struct front *front);
