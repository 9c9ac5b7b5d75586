/* secrets.h: encrypts what must be stored and used again; docs/secrets.md. One thread at a time.
 *
 * A key file has a line for each key: "1:" and 64 hex digits. The first key seals, and any opens.
 * A sealed value is {"sealed": 1, "box": BASE64}. The box is a 24-byte nonce and then the value's
 * JSON under XChaCha20-Poly1305, with a label as the additional data. */
#pragma once

#include <jansson.h>

#include "base/io.h"

struct secrets;

/* Blocks. The file may be missing, if its folder lets it be made. */
bool secrets_open(struct io *io, const char *path, struct secrets **out, struct error *err);
void secrets_close(struct secrets *secrets); /* takes NULL */

bool secret_is_sealed(const json_t *value); /* takes NULL */
/* Gives a new value. Blocks the first time, if it has to make the key file. */
bool secrets_seal(struct secrets *secrets, const char *label, const json_t *value, json_t **out,
                  struct error *err);
/* A new value, or NULL if no key opens it. `*is_old` says that the first key did not seal it. */
json_t *secrets_unseal(const struct secrets *secrets, const char *label, const json_t *sealed,
                       bool *is_old);
/* Sets the error for a value that stays sealed, and gives false. */
bool secrets_fail_locked(const struct secrets *secrets, struct error *err);
