/* loopback.h: a client of a port that the target itself has opened. */
#pragma once

#include "base/bytes.h"

int loopback_connect(int port);
/* Never waits. What the socket does not take is lost, as is all after the server has hung up. */
void loopback_send(int client, struct bytes head, struct bytes body);
/* What has come, valid until the next call. */
struct bytes loopback_receive(int client);
