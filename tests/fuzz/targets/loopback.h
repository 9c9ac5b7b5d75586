/* loopback.h: for targets that open a port of their own, and are its client. */
#pragma once

#include "audit/audit.h"

/* One that has stopped, and so needs no table. */
struct audit *silent_audit(struct auth *auth, struct io *io);

int loopback_connect(int port);
/* Never waits. What the socket does not take is lost, as is all after the server has hung up. */
void loopback_send(int client, struct bytes head, struct bytes body);
/* What has come, valid until the next call. */
struct bytes loopback_receive(int client);
