/* Checks passwords against their SCRAM verifiers. One is hashed at a time, so that a flood takes
 * one thread at most, and each failure counts before the next guess is looked at. */
#include <sodium.h>
#include <stdlib.h>

#include "auth/internal.h"
#include "base/memory.h"

enum { ATTEMPTS_MAX = 256 };

struct password_attempt {
    struct call call;
    STAILQ_ENTRY(password_attempt) link;
    struct auth *auth;
    struct password_check *check; /* NULL once it is cancelled */
    char *name;
    char *password;
    char *peer;
    struct principal principal;
    struct scram_verifier verifier;
    bool is_right;
};

/* Its key is secret and outlasts a restart, as a real salt does. */
static void make_decoy(const struct auth *auth, const char *name, enum scram_hash hash,
                       struct scram_verifier *out)
{
    const struct user *eldest = NULL;
    for (size_t i = 0; i < auth->users.count; i++) {
        const struct user *user = auth->users.entries[i].value;
        if (user->password_id && (!eldest || user->created_ms < eldest->created_ms))
            eldest = user;
    }
    uint8_t digest[DIGEST_BYTES];
    digest_keyed(eldest ? eldest->verifiers[hash].stored_key : auth->run_key, "decoy",
                 bytes_of(name), digest);
    *out = (struct scram_verifier){.iterations = SCRAM_ITERATIONS};
    memcpy(out->salt, digest, sizeof out->salt);
}

bool auth_find_verifier(struct auth *auth, const char *name, enum scram_hash hash,
                        struct scram_verifier *verifier, struct principal *principal)
{
    pthread_mutex_lock(&auth->lock);
    make_decoy(auth, name, hash, verifier); /* for every name, so that all take as long */
    const struct user *user = map_get(&auth->users, bytes_of(name));
    bool is_found = user && user->password_id;
    *principal = is_found ? user_principal(user, user->password_id) : PRINCIPAL_ANONYMOUS;
    if (is_found)
        *verifier = user->verifiers[hash];
    pthread_mutex_unlock(&auth->lock);
    return is_found;
}

static bool was_shown(struct auth *auth, const char *name, const char *password,
                      struct principal *out)
{
    uint8_t digest[DIGEST_BYTES];
    digest_keyed(auth->run_key, "password", bytes_of(password), digest);
    pthread_mutex_lock(&auth->lock);
    const struct user *user = map_get(&auth->users, bytes_of(name));
    bool was = user && user->is_shown && sodium_memcmp(user->shown, digest, sizeof digest) == 0;
    if (was)
        *out = user_principal(user, user->password_id);
    pthread_mutex_unlock(&auth->lock);
    return was;
}

/* False if the password has changed while it was hashed. */
static bool note_shown(const struct password_attempt *attempt)
{
    struct auth *auth = attempt->auth;
    pthread_mutex_lock(&auth->lock);
    struct user *user = map_get(&auth->users, bytes_of(attempt->name));
    bool is_same = user && user->password_id == attempt->principal.credential_id;
    if (is_same) {
        digest_keyed(auth->run_key, "password", bytes_of(attempt->password), user->shown);
        user->is_shown = true;
    }
    pthread_mutex_unlock(&auth->lock);
    return is_same;
}

static void refuse(struct password_check *check)
{
    error_format(&check->error, ERROR_FORBIDDEN, "the user's name or the password is wrong");
}

/* Whether the outcome needs no hash. A name that must wait learns nothing, even of a right one. */
static bool settle(struct auth *auth, const char *name, const char *password, const char *peer,
                   struct password_check *check)
{
    return !auth_may_try(auth, name, peer, &check->error) ||
           was_shown(auth, name, password, &check->principal);
}

/* Takes the first attempt out of the queue, and gives its check unless that was cancelled. */
static struct password_check *pop(struct auth *auth)
{
    struct password_attempt *attempt = STAILQ_FIRST(&auth->attempts);
    struct password_check *check = attempt->check;
    STAILQ_REMOVE_HEAD(&auth->attempts, link);
    auth->attempt_count--;
    if (check)
        check->attempt = NULL;
    sodium_memzero(attempt->password, strlen(attempt->password));
    free(attempt->name);
    free(attempt->password);
    free(attempt->peer);
    free(attempt);
    return check;
}

void attempts_free(struct auth *auth)
{
    while (auth->attempt_count > 0) {
        STAILQ_FIRST(&auth->attempts)->check = NULL;
        pop(auth);
    }
}

static void hash(struct call *call)
{
    struct password_attempt *attempt = CONTAINER_OF(call, struct password_attempt, call);
    struct scram_verifier tried = attempt->verifier;
    digest_password(attempt->password, SCRAM_SHA_256, &tried);
    attempt->is_right =
        sodium_memcmp(tried.stored_key, attempt->verifier.stored_key, DIGEST_BYTES) == 0;
}

static void advance(struct auth *auth);

static void hashed(struct call *call)
{
    struct password_attempt *attempt = CONTAINER_OF(call, struct password_attempt, call);
    struct auth *auth = attempt->auth;
    bool is_right = attempt->is_right && note_shown(attempt);
    if (!is_right)
        auth_note_failure(auth, attempt->name, attempt->peer);
    if (attempt->check && is_right)
        attempt->check->principal = attempt->principal;
    else if (attempt->check)
        refuse(attempt->check);
    struct password_check *check = pop(auth);
    if (check)
        check->done(check);
    advance(auth);
}

static void start_hash(struct password_attempt *attempt)
{
    struct auth *auth = attempt->auth;
    auth_find_verifier(auth, attempt->name, SCRAM_SHA_256, &attempt->verifier, &attempt->principal);
    runtime_call(auth->runtime, &attempt->call, hash, hashed);
}

/* Ends the attempts that need no hash after all, and starts the next. */
static void advance(struct auth *auth)
{
    for (struct password_attempt *first; (first = STAILQ_FIRST(&auth->attempts));) {
        if (first->check &&
            !settle(auth, first->name, first->password, first->peer, first->check)) {
            start_hash(first);
            return;
        }
        struct password_check *check = pop(auth);
        if (check)
            check->done(check);
    }
    auth->is_hashing = false;
}

static bool is_own_token(struct auth *auth, const char *name, const char *text,
                         struct principal *out)
{
    struct principal principal;
    struct error ignored;
    TRY(strncmp(text, TOKEN_PREFIX, strlen(TOKEN_PREFIX)) == 0 &&
        auth_check_token(auth, text, &principal, &ignored) && strcmp(principal.name, name) == 0);
    *out = principal;
    return true;
}

bool auth_check_password(struct auth *auth, const char *name, const char *password,
                         const char *peer, struct password_check *check)
{
    check->principal = PRINCIPAL_ANONYMOUS;
    check->error.code = ERROR_NONE;
    if (strlen(name) > USER_NAME_BYTES_MAX || strlen(password) > PASSWORD_BYTES_MAX) {
        refuse(check);
        return true;
    }
    if (is_own_token(auth, name, password, &check->principal))
        return true;
    /* With the queue full, a refusal counts as no failure, and so must not tell a wrong guess. */
    if (auth->attempt_count == ATTEMPTS_MAX) {
        error_format(&check->error, ERROR_UNAVAILABLE, "%d passwords wait to be checked",
                     ATTEMPTS_MAX);
        error_format_hint(&check->error, "Try again, or use a token.");
        return true;
    }
    if (settle(auth, name, password, peer, check))
        return true;
    struct password_attempt *attempt = check->attempt = mem_alloc(sizeof *attempt);
    *attempt = (struct password_attempt){.auth = auth,
                                         .check = check,
                                         .name = mem_strdup(name),
                                         .password = mem_strdup(password),
                                         .peer = mem_strdup(peer)};
    STAILQ_INSERT_TAIL(&auth->attempts, attempt, link);
    auth->attempt_count++;
    if (!auth->is_hashing) {
        auth->is_hashing = true;
        start_hash(attempt);
    }
    return false;
}

void auth_cancel_check(struct password_check *check)
{
    struct password_attempt *attempt = check->attempt;
    if (!attempt)
        return;
    /* That it had to wait has told the client something. The first is counted by its outcome. */
    if (attempt != STAILQ_FIRST(&attempt->auth->attempts))
        auth_note_failure(attempt->auth, attempt->name, attempt->peer);
    attempt->check = NULL;
    check->attempt = NULL;
}
