/* identity.h: the certificate and key that a node's ports show. Call on one thread. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct tls_identity;

/* Reads two PEM files: the certificate with its chain, and a key with no passphrase. Blocks.
 * ERROR_INVALID if they do not belong together, or the certificate is not valid at `now_ms`. */
bool tls_identity_open(const char *cert_path, const char *key_path, int64_t now_ms,
                       struct tls_identity **out, struct error *err);
/* Takes NULL. Sessions that were begun with it go on. */
void tls_identity_close(struct tls_identity *identity);
/* Gives `identity` the contents of `fresh`, which it closes. Only new sessions see the change. */
void tls_identity_replace(struct tls_identity *identity, struct tls_identity *fresh);

/* Whether a client that asks for this name or address accepts the certificate. */
bool tls_identity_names(const struct tls_identity *identity, const char *host);
/* The certificate's first name that is no wildcard, or else its first address, or else NULL. */
const char *tls_identity_host(const struct tls_identity *identity);
/* Whether the certificate's file ends with a root, so that clients can use it as their CA file. */
bool tls_identity_has_root(const struct tls_identity *identity);
int64_t tls_identity_expires_ms(const struct tls_identity *identity);

/* For session.c. */
struct ssl_ctx_st *tls_identity_context(const struct tls_identity *identity);
