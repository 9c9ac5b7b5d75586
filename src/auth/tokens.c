/* Checks bearer tokens, and makes those of workers.
 *
 * A WORKER'S TOKEN is "tarnw_", and then in hex: the principal's kind in one byte, its user's id in
 * eight, and the HMAC of those nine under a key that lasts for one run of the node. */
#include <sodium.h>

#include "auth/internal.h"
#include "workers/workers.h"

#define WORKER_PREFIX "tarnw_"

enum { CLAIM_BYTES = 9, SEALED_BYTES = CLAIM_BYTES + DIGEST_BYTES };

_Static_assert(sizeof WORKER_PREFIX + 2 * (size_t)SEALED_BYTES <= TOKEN_TEXT_BYTES, "it fits");

void auth_worker_token(struct auth *auth, const struct principal *principal,
                       char out[TOKEN_TEXT_BYTES])
{
    uint8_t sealed[SEALED_BYTES] = {principal->kind};
    store_le64(sealed + 1, principal->user_id);
    digest_keyed(auth->run_key, "worker", bytes_make(sealed, CLAIM_BYTES), sealed + CLAIM_BYTES);
    char *at = stpcpy(out, WORKER_PREFIX);
    sodium_bin2hex(at, 2 * SEALED_BYTES + 1, sealed, sizeof sealed);
}

bool auth_submit(struct auth *auth, const struct principal *principal, struct workers *workers,
                 const char *kind, struct bytes input, struct work *work, struct error *err)
{
    char token[TOKEN_TEXT_BYTES];
    auth_worker_token(auth, principal, token);
    return workers_submit_as(workers, token, kind, input, work, err);
}

static bool find_worker(const struct auth *auth, const char *hex, struct principal *out)
{
    uint8_t sealed[SEALED_BYTES], seal[DIGEST_BYTES];
    TRY(strlen(hex) == 2 * sizeof sealed &&
        sodium_hex2bin(sealed, sizeof sealed, hex, 2 * sizeof sealed, NULL, NULL, NULL) == 0);
    digest_keyed(auth->run_key, "worker", bytes_make(sealed, CLAIM_BYTES), seal);
    TRY(sodium_memcmp(seal, sealed + CLAIM_BYTES, sizeof seal) == 0);
    uint64_t user_id = load_le64(sealed + 1);
    const struct user *user = map_get(&auth->users_by_id, MAP_KEY(user_id));
    TRY(user || sealed[0] == PRINCIPAL_NODE);
    *out = user ? user_principal(user, 0) : PRINCIPAL_OF_NODE;
    out->is_worker = true;
    return true;
}

/* The look-up's time tells something of the hash at most, and so nothing of any token. */
static bool find_stored(const struct auth *auth, const char *text, struct principal *out)
{
    char hash[DIGEST_TEXT_BYTES];
    digest_token(text, hash);
    const struct token *token = map_get(&auth->tokens, bytes_of(hash));
    const struct user *user = token ? map_get(&auth->users_by_id, MAP_KEY(token->user_id)) : NULL;
    TRY(user);
    struct principal principal = user_principal(user, token->id);
    TRY(auth_current_user(auth, &principal));
    *out = principal;
    return true;
}

bool auth_check_token(struct auth *auth, const char *token, struct principal *out,
                      struct error *err)
{
    size_t size = strlen(WORKER_PREFIX);
    pthread_mutex_lock(&auth->lock);
    bool ok = strncmp(token, WORKER_PREFIX, size) == 0 ? find_worker(auth, token + size, out)
                                                       : find_stored(auth, token, out);
    pthread_mutex_unlock(&auth->lock);
    if (ok)
        return true;
    error_set(err, ERROR_FORBIDDEN, "the token is unknown, revoked or expired");
    return error_hint(err, "Log in again, or make another with `tarn user token`.");
}
