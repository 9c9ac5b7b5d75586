/* The users and tokens in memory, and which principals they still stand behind. */
#include <stdlib.h>

#include "auth/internal.h"
#include "base/memory.h"

void auth_put_user(struct auth *auth, struct user *user)
{
    user->namespaces = grants_namespaces(user->grants);
    map_put(&auth->users_by_id, MAP_KEY(user->id), user);
    user_free(map_put(&auth->users, bytes_of(user->name), user));
    auth->is_required = true;
}

void auth_remove_user(struct auth *auth, struct user *user)
{
    map_remove(&auth->users_by_id, MAP_KEY(user->id));
    user_free(map_remove(&auth->users, bytes_of(user->name)));
}

void auth_put_token(struct auth *auth, struct token *token)
{
    map_put(&auth->tokens_by_id, MAP_KEY(token->id), token);
    map_put(&auth->tokens, bytes_of(token->hash), token);
}

void auth_remove_token(struct auth *auth, struct token *token)
{
    map_remove(&auth->tokens_by_id, MAP_KEY(token->id));
    free(map_remove(&auth->tokens, bytes_of(token->hash)));
}

static bool load_user(void *auth, const struct fact *fact, struct error *err)
{
    struct user *user = NULL;
    TRY(user_parse(fact, &user, err));
    auth_put_user(auth, user);
    return true;
}

static bool load_token(void *auth, const struct fact *fact, struct error *err)
{
    struct token *token = NULL;
    TRY(token_parse(fact, &token, err));
    auth_put_token(auth, token);
    return true;
}

bool auth_open(const struct runtime *runtime, struct facts facts, struct auth **out,
               struct error *err)
{
    struct auth *auth = mem_zalloc(1, sizeof *auth);
    auth->runtime = runtime;
    auth->facts = facts;
    pthread_mutex_init(&auth->changing, NULL);
    pthread_mutex_init(&auth->lock, NULL);
    STAILQ_INIT(&auth->attempts);
    runtime->io->random(runtime->io, auth->run_key, sizeof auth->run_key);
    if (facts_list(facts, FACT_USER, load_user, auth, err) &&
        facts_list(facts, FACT_TOKEN, load_token, auth, err)) {
        *out = auth;
        return true;
    }
    auth_close(auth);
    return false;
}

void auth_close(struct auth *auth)
{
    if (!auth)
        return;
    attempts_free(auth);
    map_free(&auth->users_by_id, NULL);
    map_free(&auth->users, user_free);
    map_free(&auth->tokens_by_id, NULL);
    map_free(&auth->tokens, free);
    map_free(&auth->strikes, free);
    pthread_mutex_destroy(&auth->changing);
    pthread_mutex_destroy(&auth->lock);
    free(auth);
}

bool auth_is_required(struct auth *auth)
{
    return auth->is_required;
}

uint64_t auth_generation(struct auth *auth)
{
    return auth->generation;
}

struct principal user_principal(const struct user *user, uint64_t credential_id)
{
    struct principal principal = {
        .user_id = user->id, .credential_id = credential_id, .kind = PRINCIPAL_USER};
    memcpy(principal.name, user->name, sizeof principal.name);
    return principal;
}

const struct user *auth_current_user(const struct auth *auth, const struct principal *principal)
{
    const struct user *user = principal->kind == PRINCIPAL_USER
                                  ? map_get(&auth->users_by_id, MAP_KEY(principal->user_id))
                                  : NULL;
    for (uint64_t id = principal->credential_id; user && id && id != user->password_id;) {
        const struct token *token = map_get(&auth->tokens_by_id, MAP_KEY(id));
        if (!token || (token->expires_ms && token->expires_ms <= auth_wall_ms(auth)))
            return NULL;
        id = token->origin_id;
    }
    return user;
}

bool auth_is_current(struct auth *auth, const struct principal *principal)
{
    if (!auth->is_required || principal->kind == PRINCIPAL_NODE)
        return true;
    pthread_mutex_lock(&auth->lock);
    bool is_current = auth_current_user(auth, principal) != NULL;
    pthread_mutex_unlock(&auth->lock);
    return is_current;
}
