/* sasl.h: how a connection comes to have a user: SaslHandshake names a mechanism, and one or two
 * SaslAuthenticate requests follow. Any failure ends the connection. */
#pragma once

#include "auth/scram.h"

struct connection;
struct api;

/* Until then, a connection may take this little. */
enum { STRANGER_REQUEST_BYTES_MAX = 4000, STRANGER_REQUESTS_MAX = 8, STRANGER_MS = 10000 };

enum sasl_state { SASL_UNNAMED, SASL_NAMED, SASL_CHALLENGED, SASL_OVER };

struct sasl {
    const struct mechanism *mechanism;
    struct scram scram;
    struct principal claimed; /* who the client is, if its proof holds */
    enum sasl_state state;
    unsigned request_count;
};

/* Whether the node needs a user and the connection has none. */
bool sasl_is_stranger(const struct connection *connection);
/* Whether it may begin a request now. Otherwise close it. */
bool sasl_admit(struct connection *connection, const struct api *api, struct error *err);
/* False for a stranger whose time is up, and for a user whose credential has ended. */
bool sasl_check_standing(const struct connection *connection, struct error *err);
