#include "node/exposure.h"

#include "base/log.h"

bool exposure_check(const struct reservation *port, const char *flag, struct auth *auth,
                    const struct node_config *config, struct error *err)
{
    if (port->reach == REACH_LOOPBACK)
        return true;
    char address[ENDPOINT_TEXT_BYTES];
    endpoint_format(&port->bound, address);
    if (auth_is_required(auth)) {
        if (!config->tls_cert)
            log_warn("%s %s has no TLS, so the network can read passwords, tokens and data; set "
                     "tls.cert and tls.key",
                     flag, address);
        return true;
    }
    if (config->admits_anyone) {
        log_warn("%s %s has no authentication: whoever reaches it can read, write and drop every "
                 "table",
                 flag, address);
        return true;
    }
    error_set(err, ERROR_FORBIDDEN,
              "%s %s is open to other machines, and this node has no user to ask for", flag,
              address);
    return error_hint(err, "Make the first user with TARN_ADMIN_PASSWORD or admin.password-file. "
                           "Or let anyone read, write and drop every table: "
                           "--set allow-unauthenticated-access=true.");
}
