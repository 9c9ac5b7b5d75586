/* exposure.h: whether a port may listen where other machines reach it. */
#pragma once

#include "auth/auth.h"
#include "node/endpoint.h"

/* Call it for each port, before that listens. ERROR_FORBIDDEN for an address beyond loopback on a
 * node that has no user and was not told to admit anyone. Warns of what it lets pass. */
bool exposure_check(const struct reservation *port, const char *flag, struct auth *auth,
                    const struct node_config *config, struct error *err);
