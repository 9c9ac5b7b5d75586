/* internal.h: what this folder's files share. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "auth/auth.h"
#include "base/map.h"

#define FACT_USER "user"
#define FACT_TOKEN "token"
#define SCOPE_ALL "*"
#define TOKEN_PREFIX "tarn_"

enum { DIGEST_BYTES = 32, DIGEST_TEXT_BYTES = 2 * DIGEST_BYTES + 1, SCOPE_TEXT_BYTES = 540 };

struct user {
    uint64_t id;
    uint64_t password_id; /* 0 without a password */
    int64_t created_ms;
    json_t *grants;     /* from a scope to its rights, as an integer */
    json_t *namespaces; /* its names are the scopes of those in which it has any grant */
    struct scram_verifier verifiers[SCRAM_HASH_COUNT];
    /* The password under `run_key`, once it has been shown. Clients that send it with each request
     * so cost one slow hash in all. */
    uint8_t shown[DIGEST_BYTES];
    bool is_shown;
    char name[USER_NAME_BYTES_MAX + 1];
};

struct token {
    uint64_t id;
    uint64_t user_id;
    uint64_t origin_id; /* of a login: the password or the script's token that began it; else 0 */
    int64_t created_ms;
    int64_t expires_ms; /* or 0 */
    char hash[DIGEST_TEXT_BYTES];
    char label[USER_NAME_BYTES_MAX + 1]; /* "" for a login */
};

struct auth {
    const struct runtime *runtime;
    struct facts facts;
    /* Held across a change. The four maps change only under both locks, so either lets one read. */
    pthread_mutex_t changing;
    pthread_mutex_t lock;
    struct map users; /* by name */
    struct map users_by_id;
    struct map tokens; /* by hash */
    struct map tokens_by_id;
    struct map strikes; /* under `lock` */
    _Atomic uint64_t generation;
    uint8_t run_key[DIGEST_BYTES]; /* never stored */

    /* The loop's. The first is being hashed. */
    STAILQ_HEAD(, password_attempt) attempts;
    unsigned attempt_count;
    bool is_hashing;

    atomic_bool is_required;
};

static inline int64_t auth_wall_ms(const struct auth *auth)
{
    return auth->runtime->io->wall_ms(auth->runtime->io);
}

/* ---- auth.c. These need a lock, and the first four both. ---- */

/* Takes it, and frees the user that it replaces. */
void auth_put_user(struct auth *auth, struct user *user);
void auth_remove_user(struct auth *auth, struct user *user);
void auth_put_token(struct auth *auth, struct token *token);
void auth_remove_token(struct auth *auth, struct token *token);
/* NULL unless the principal is a user, and current. */
const struct user *auth_current_user(const struct auth *auth, const struct principal *principal);
struct principal user_principal(const struct user *user, uint64_t credential_id);

/* ---- record.c: the facts of docs/formats.md ---- */

/* The caller frees the text. */
char *user_format(const struct user *user);
char *token_format(const struct token *token);
/* ERROR_CORRUPT; ERROR_UNSUPPORTED for a newer version. */
bool user_parse(const struct fact *fact, struct user **out, struct error *err);
bool token_parse(const struct fact *fact, struct token **out, struct error *err);
void user_free(void *pointer); /* takes NULL */

/* ---- rights.c ---- */

/* Gives the one spelling under which a scope is kept. */
bool scope_parse(const char *text, char out[SCOPE_TEXT_BYTES], struct error *err);
bool right_parse(const char *text, unsigned *out, struct error *err);
/* A new list of {"right", "on"}. */
json_t *grants_describe(json_t *grants);
/* A new value for `namespaces`. */
json_t *grants_namespaces(json_t *grants);
bool user_is_administrator(const struct user *user);

/* ---- passwords.c ---- */

void attempts_free(struct auth *auth);

/* ---- digests.c ---- */

/* Slow on purpose. Sets the keys from the salt and the iterations. */
void digest_password(const char *password, enum scram_hash hash, struct scram_verifier *verifier);
/* HMAC-SHA-256 of the purpose, a NUL and the data. */
void digest_keyed(const uint8_t key[DIGEST_BYTES], const char *purpose, struct bytes data,
                  uint8_t out[DIGEST_BYTES]);
void digest_token(const char *token, char out[DIGEST_TEXT_BYTES]);
size_t digest_size(enum scram_hash hash);
/* SCRAM's HMAC and H, for keys of that size. */
void digest_sign(enum scram_hash hash, const uint8_t *key, struct bytes data, uint8_t *out);
void digest_key(enum scram_hash hash, const uint8_t *key, uint8_t *out);

/* The most that every Kafka client takes. */
enum { SCRAM_ITERATIONS = 16384 };
