/* auth.h: who somebody is, and what they may do. Any thread, and nothing blocks, unless a call says
 * otherwise. users.h changes users; docs/access.md has the rules.
 *
 * A node with no user is open: every principal may do everything. */
#pragma once

#include "auth/principal.h"
#include "base/executor.h"
#include "metastore/facts.h"

struct auth;
struct work;
struct workers;

/* Blocks. `runtime` must outlive it. */
bool auth_open(const struct runtime *runtime, struct facts facts, struct auth **out,
               struct error *err);
/* Once the executors are idle. Takes NULL. */
void auth_close(struct auth *auth);

/* Whether the node has a user. */
bool auth_is_required(struct auth *auth);
/* A number that rises whenever a user, a credential or a grant changes. */
uint64_t auth_generation(struct auth *auth);

/* ---- Rights ---- */

/* Only administrators of the node see into it, and nobody changes it, even on an open node. */
#define NAMESPACE_OF_NODE "_tarn"

/* Write does not include read; admin includes both. Several, joined by |, ask for them all. */
enum right {
    RIGHT_SEE = 0, /* any of the three: to know that a thing is there */
    RIGHT_READ = 1 << 0,
    RIGHT_WRITE = 1 << 1, /* also to create */
    RIGHT_ADMIN = 1 << 2, /* to alter and drop */
};

/* False once its user is dropped, or its password or token has changed, expired or been revoked.
 * Such a principal has no rights; close its connection. */
bool auth_is_current(struct auth *auth, const struct principal *principal);

/* For a table or a view, by its identifier, whether or not it exists. A NULL `table` asks about the
 * namespace, and a NULL `namespace_name` too about the whole node. RIGHT_SEE is met for those by a
 * grant on anything within. A companion follows its table. */
bool auth_allows(struct auth *auth, const struct principal *principal, unsigned rights,
                 const char *namespace_name, const char *table);
/* The same, by the name of a topic or a view. */
bool auth_allows_topic(struct auth *auth, const struct principal *principal, unsigned rights,
                       const char *topic);
/* The same two, with an ERROR_FORBIDDEN that names the grant that is missing. */
bool auth_check(struct auth *auth, const struct principal *principal, unsigned rights,
                const char *namespace_name, const char *table, struct error *err);
bool auth_check_topic(struct auth *auth, const struct principal *principal, unsigned rights,
                      const char *topic, struct error *err);

/* ---- Credentials ---- */

enum { PASSWORD_BYTES_MAX = 1024, TOKEN_TEXT_BYTES = 96 };

/* ERROR_FORBIDDEN for a token that is unknown, revoked or expired. */
bool auth_check_token(struct auth *auth, const char *token, struct principal *out,
                      struct error *err);

/* Embed one, zeroed, and set `done`. It must stay in place until that runs or it is cancelled. */
struct password_check {
    void (*done)(struct password_check *check);
    struct principal principal;
    /* ERROR_NONE on success; ERROR_FORBIDDEN for a wrong name or password; ERROR_LIMIT as from
     * auth_may_try; ERROR_UNAVAILABLE if too many checks wait. */
    struct error error;
    struct password_attempt *attempt; /* auth's */
};

/* On the loop. One of the user's tokens passes for the password. `peer` is the client's address
 * without its port. The texts are copied. True if the outcome is in `check` already, and then
 * `done` does not run; otherwise it runs on the loop, once the password is hashed elsewhere. */
bool auth_check_password(struct auth *auth, const char *name, const char *password,
                         const char *peer, struct password_check *check);
/* On the loop. `done` will not run. Does nothing to a check that is over. */
void auth_cancel_check(struct password_check *check);

enum scram_hash { SCRAM_SHA_256, SCRAM_SHA_512, SCRAM_HASH_COUNT };
enum { SCRAM_SALT_BYTES = 16, SCRAM_KEY_BYTES_MAX = 64 };

/* As RFC 5802 has it. The keys are as long as the hash. */
struct scram_verifier {
    uint32_t iterations;
    uint8_t salt[SCRAM_SALT_BYTES];
    uint8_t stored_key[SCRAM_KEY_BYTES_MAX];
    uint8_t server_key[SCRAM_KEY_BYTES_MAX];
};

/* Also gives who the client is if its proof holds. An unknown name gets false, and a verifier with
 * a steady salt that no proof meets: go on with it, so that the client cannot tell. */
bool auth_find_verifier(struct auth *auth, const char *name, enum scram_hash hash,
                        struct scram_verifier *verifier, struct principal *principal);
/* For a mechanism that checks a proof itself: ask just before, and report a wrong one. ERROR_LIMIT
 * while that name has to wait at that address. */
bool auth_may_try(struct auth *auth, const char *name, const char *peer, struct error *err);
void auth_note_failure(struct auth *auth, const char *name, const char *peer);

/* ---- Workers ---- */

/* What a worker shows to act for `principal`. It is stored nowhere, and ends with this run of the
 * node or with the user. */
void auth_worker_token(struct auth *auth, const struct principal *principal,
                       char out[TOKEN_TEXT_BYTES]);
/* On the loop. As workers_submit, for work that has the rights of `principal` and no others. */
bool auth_submit(struct auth *auth, const struct principal *principal, struct workers *workers,
                 const char *kind, struct bytes input, struct work *work, struct error *err);
