#include "auth/users.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "auth/internal.h"
#include "base/memory.h"
#include "base/utf8.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.@-"

/* One transaction, built while `changing` is held. It owns what is new until that is stored. */
struct change {
    struct auth *auth;
    struct user *new_user;
    struct user *dropped_user;
    struct token *new_token;
    struct token **dropped_tokens;
    size_t dropped_count;
};

static struct change begin(struct auth *auth)
{
    pthread_mutex_lock(&auth->changing);
    return (struct change){.auth = auth};
}

static bool store(const struct change *change, struct error *err)
{
    struct fact *rows = mem_zalloc(change->dropped_count + 3, sizeof *rows);
    size_t count = 0;
    char *user = change->new_user ? user_format(change->new_user) : NULL;
    char *token = change->new_token ? token_format(change->new_token) : NULL;
    if (user)
        rows[count++] = (struct fact){FACT_USER, change->new_user->name, user};
    if (change->dropped_user)
        rows[count++] = (struct fact){FACT_USER, change->dropped_user->name, NULL};
    if (token)
        rows[count++] = (struct fact){FACT_TOKEN, change->new_token->hash, token};
    for (size_t i = 0; i < change->dropped_count; i++)
        rows[count++] = (struct fact){FACT_TOKEN, change->dropped_tokens[i]->hash, NULL};
    bool ok = count == 0 || facts_put(change->auth->facts, rows, count, err);
    free(user);
    free(token);
    free(rows);
    return ok;
}

static void apply(const struct change *change)
{
    struct auth *auth = change->auth;
    pthread_mutex_lock(&auth->lock);
    if (change->new_user)
        auth_put_user(auth, change->new_user);
    if (change->dropped_user)
        auth_remove_user(auth, change->dropped_user);
    if (change->new_token)
        auth_put_token(auth, change->new_token);
    for (size_t i = 0; i < change->dropped_count; i++)
        auth_remove_token(auth, change->dropped_tokens[i]);
    auth->generation++;
    pthread_mutex_unlock(&auth->lock);
}

/* Makes the change if `ok`, and ends it either way. */
static bool finish(struct change *change, bool ok, struct error *err)
{
    ok = ok && store(change, err);
    if (ok) {
        apply(change);
    } else {
        user_free(change->new_user);
        free(change->new_token);
    }
    free(change->dropped_tokens);
    pthread_mutex_unlock(&change->auth->changing);
    return ok;
}

/* Random, so that none comes again after a restore from a backup. It fits a JSON integer. */
static uint64_t new_id(const struct auth *auth)
{
    uint64_t id = 0;
    auth->runtime->io->random(auth->runtime->io, &id, sizeof id);
    return id >> 1 | 1;
}

static bool check_name(const char *noun, const char *name, struct error *err)
{
    size_t size = strlen(name);
    if (size > 0 && size <= USER_NAME_BYTES_MAX && strspn(name, NAME_CHARACTERS) == size &&
        !strchr(".@-", *name))
        return true;
    error_set(err, ERROR_INVALID, "\"%.80s\" cannot be %s", name, noun);
    return error_hint(err,
                      "Use up to %d letters, digits, \"_\", \".\", \"@\" and \"-\", and begin with "
                      "none of the last three.",
                      USER_NAME_BYTES_MAX);
}

static bool find(const struct auth *auth, const char *name, struct user **out, struct error *err)
{
    if ((*out = map_get(&auth->users, bytes_of(name))))
        return true;
    error_set(err, ERROR_NOT_FOUND, "there is no user \"%.80s\"", name);
    return error_hint(err, "`tarn user list` shows the users.");
}

/* Makes `new_user` a copy of that one. */
static bool revise(struct change *change, const char *name, struct error *err)
{
    struct user *user = NULL;
    TRY(find(change->auth, name, &user, err));
    struct user *copy = change->new_user = mem_alloc(sizeof *copy);
    pthread_mutex_lock(&change->auth->lock); /* for `shown` */
    *copy = *user;
    copy->grants = json_deep_copy(user->grants);
    pthread_mutex_unlock(&change->auth->lock);
    copy->namespaces = NULL;
    return true;
}

/* Drops the user's logins that this credential began, or for 0 all its tokens. */
static void drop_tokens(struct change *change, uint64_t user_id, uint64_t origin_id)
{
    const struct map *tokens = &change->auth->tokens;
    for (size_t i = 0; i < tokens->count; i++) {
        struct token *token = tokens->entries[i].value;
        if (token->user_id == user_id && (!origin_id || token->origin_id == origin_id))
            *ARRAY_PUSH(change->dropped_tokens, change->dropped_count) = token;
    }
}

/* ---- Users ---- */

static bool make_verifiers(const struct auth *auth, const char *password,
                           struct scram_verifier out[SCRAM_HASH_COUNT], struct error *err)
{
    size_t size = strlen(password);
    if (size < PASSWORD_BYTES_MIN || size > PASSWORD_BYTES_MAX || !utf8_valid(bytes_of(password))) {
        error_set(err, ERROR_INVALID, "a password is UTF-8 text of %d to %d bytes",
                  PASSWORD_BYTES_MIN, PASSWORD_BYTES_MAX);
        return error_hint(err, "Choose another.");
    }
    for (enum scram_hash hash = 0; hash < SCRAM_HASH_COUNT; hash++) {
        out[hash] = (struct scram_verifier){.iterations = SCRAM_ITERATIONS};
        auth->runtime->io->random(auth->runtime->io, out[hash].salt, SCRAM_SALT_BYTES);
        digest_password(password, hash, &out[hash]);
    }
    return true;
}

static bool check_room(const struct auth *auth, const struct user *user, bool must_be_first,
                       struct error *err)
{
    if (must_be_first && auth->users.count > 0)
        return error_set(err, ERROR_EXISTS, "the node has a user already");
    if (map_get(&auth->users, bytes_of(user->name))) {
        error_set(err, ERROR_EXISTS, "user \"%s\" exists", user->name);
        return error_hint(err, "`tarn user password` changes its password.");
    }
    if (auth->users.count == 0 && !user->password_id) {
        error_set(err, ERROR_INVALID, "the first user needs a password");
        return error_hint(err, "Without one, nobody could log in to make a token.");
    }
    return auth->users.count < USERS_MAX ||
           error_set(err, ERROR_LIMIT, "a node has at most %d users", USERS_MAX);
}

static bool add(struct auth *auth, const char *name, const char *password, bool must_be_first,
                struct error *err)
{
    TRY(check_name("a user's name", name, err));
    if (strcmp(name, PRINCIPAL_ANONYMOUS.name) == 0 || strcmp(name, PRINCIPAL_OF_NODE.name) == 0) {
        error_set(err, ERROR_INVALID, "the name \"%s\" is the node's own", name);
        return error_hint(err, "Choose another.");
    }
    struct user user = {.id = new_id(auth),
                        .password_id = password ? new_id(auth) : 0,
                        .created_ms = auth_wall_ms(auth)};
    snprintf(user.name, sizeof user.name, "%s", name);
    TRY(!password || make_verifiers(auth, password, user.verifiers, err));
    struct change change = begin(auth);
    user.grants = auth->users.count ? json_object() : json_pack("{s:i}", SCOPE_ALL, RIGHT_ADMIN);
    change.new_user = mem_alloc(sizeof user);
    *change.new_user = user;
    return finish(&change, check_room(auth, &user, must_be_first, err), err);
}

bool users_add(struct auth *auth, const char *name, const char *password, struct error *err)
{
    return add(auth, name, password, false, err);
}

bool users_add_first(struct auth *auth, const char *name, const char *password, struct error *err)
{
    return add(auth, name, password, true, err);
}

bool users_set_password(struct auth *auth, const char *name, const char *password,
                        struct error *err)
{
    struct scram_verifier verifiers[SCRAM_HASH_COUNT];
    TRY(make_verifiers(auth, password, verifiers, err));
    struct change change = begin(auth);
    bool ok = revise(&change, name, err);
    if (ok) {
        struct user *user = change.new_user;
        if (user->password_id)
            drop_tokens(&change, user->id, user->password_id);
        user->password_id = new_id(auth);
        user->is_shown = false;
        memcpy(user->verifiers, verifiers, sizeof verifiers);
    }
    return finish(&change, ok, err);
}

static bool check_not_last(const struct auth *auth, const struct user *user, struct error *err)
{
    for (size_t i = 0; i < auth->users.count; i++) {
        const struct user *other = auth->users.entries[i].value;
        if (other->id != user->id && user_is_administrator(other))
            return true;
    }
    error_set(err, ERROR_CONFLICT, "\"%s\" is the node's last administrator", user->name);
    return error_hint(err, "First grant another user admin on '*'.");
}

bool users_drop(struct auth *auth, const char *name, bool is_dry_run, struct error *err)
{
    struct change change = begin(auth);
    struct user *user = NULL;
    bool ok = find(auth, name, &user, err) && check_not_last(auth, user, err);
    if (ok && !is_dry_run) {
        change.dropped_user = user;
        drop_tokens(&change, user->id, 0);
    }
    return finish(&change, ok, err);
}

/* ---- Grants ---- */

static bool add_right(struct user *user, unsigned right, const char *scope, struct error *err)
{
    json_int_t held = json_integer_value(json_object_get(user->grants, scope));
    json_object_set_new(user->grants, scope, json_integer(held | right));
    if (json_object_size(user->grants) <= USER_GRANTS_MAX)
        return true;
    error_set(err, ERROR_LIMIT, "a user has grants on at most %d names", USER_GRANTS_MAX);
    return error_hint(err, "Grant whole namespaces, as 'web.*'.");
}

bool users_grant(struct auth *auth, const char *name, const char *right, const char *scope,
                 struct error *err)
{
    unsigned bit = 0;
    char key[SCOPE_TEXT_BYTES];
    TRY(right_parse(right, &bit, err) && scope_parse(scope, key, err));
    struct change change = begin(auth);
    return finish(&change, revise(&change, name, err) && add_right(change.new_user, bit, key, err),
                  err);
}

static bool remove_right(struct user *user, unsigned right, const char *scope, struct error *err)
{
    json_int_t held = json_integer_value(json_object_get(user->grants, scope));
    if ((held & right) != right) {
        error_set(err, ERROR_NOT_FOUND, "user \"%s\" has no such grant on %s", user->name, scope);
        return error_hint(err, "`tarn user list` shows its grants. One on a whole namespace cannot "
                               "be revoked for a part of it.");
    }
    if (held == right)
        json_object_del(user->grants, scope);
    else
        json_object_set_new(user->grants, scope, json_integer(held ^ right));
    return true;
}

bool users_revoke(struct auth *auth, const char *name, const char *right, const char *scope,
                  struct error *err)
{
    unsigned bit = 0;
    char key[SCOPE_TEXT_BYTES];
    TRY(right_parse(right, &bit, err) && scope_parse(scope, key, err));
    struct change change = begin(auth);
    bool ok =
        revise(&change, name, err) && remove_right(change.new_user, bit, key, err) &&
        (user_is_administrator(change.new_user) || check_not_last(auth, change.new_user, err));
    return finish(&change, ok, err);
}

/* ---- Tokens ---- */

static struct token *mint(struct change *change, const struct user *user, int64_t lifetime_ms,
                          char out[TOKEN_TEXT_BYTES])
{
    const struct auth *auth = change->auth;
    uint8_t secret[DIGEST_BYTES];
    auth->runtime->io->random(auth->runtime->io, secret, sizeof secret);
    sodium_bin2hex(stpcpy(out, TOKEN_PREFIX), DIGEST_TEXT_BYTES, secret, sizeof secret);
    int64_t now_ms = auth_wall_ms(auth);
    struct token *token = change->new_token = mem_alloc(sizeof *token);
    *token = (struct token){.id = new_id(auth),
                            .user_id = user->id,
                            .created_ms = now_ms,
                            .expires_ms = lifetime_ms ? now_ms + lifetime_ms : 0};
    digest_token(out, token->hash);
    return token;
}

/* Also counts the user's tokens for scripts. */
static struct token *find_label(const struct auth *auth, const struct user *user, const char *label,
                                size_t *count)
{
    struct token *found = NULL;
    for (size_t i = 0; i < auth->tokens.count; i++) {
        struct token *token = auth->tokens.entries[i].value;
        if (token->user_id != user->id || token->origin_id)
            continue;
        ++*count;
        if (strcmp(token->label, label) == 0)
            found = token;
    }
    return found;
}

static bool add_token(struct change *change, const char *name, const char *label,
                      int64_t lifetime_ms, char out[TOKEN_TEXT_BYTES], struct error *err)
{
    struct user *user = NULL;
    size_t count = 0;
    TRY(check_name("a token's label", label, err) && find(change->auth, name, &user, err));
    if (find_label(change->auth, user, label, &count)) {
        error_set(err, ERROR_EXISTS, "user \"%s\" has a token \"%s\"", name, label);
        return error_hint(err, "Choose another label, or revoke that token first.");
    }
    if (count >= USER_TOKENS_MAX) {
        error_set(err, ERROR_LIMIT, "a user has at most %d tokens", USER_TOKENS_MAX);
        return error_hint(err, "Revoke those that are no longer used.");
    }
    struct token *token = mint(change, user, lifetime_ms, out);
    snprintf(token->label, sizeof token->label, "%s", label);
    return true;
}

bool users_add_token(struct auth *auth, const char *name, const char *label, int64_t lifetime_ms,
                     char out[TOKEN_TEXT_BYTES], struct error *err)
{
    struct change change = begin(auth);
    return finish(&change, add_token(&change, name, label, lifetime_ms, out, err), err);
}

static bool drop_token(struct change *change, const char *name, const char *label,
                       struct error *err)
{
    struct user *user = NULL;
    TRY(find(change->auth, name, &user, err));
    struct token *token = find_label(change->auth, user, label, &(size_t){0});
    if (!token) {
        error_set(err, ERROR_NOT_FOUND, "user \"%s\" has no token \"%.80s\"", name, label);
        return error_hint(err, "`tarn user list` shows its tokens.");
    }
    *ARRAY_PUSH(change->dropped_tokens, change->dropped_count) = token;
    drop_tokens(change, user->id, token->id);
    return true;
}

bool users_drop_token(struct auth *auth, const char *name, const char *label, struct error *err)
{
    struct change change = begin(auth);
    return finish(&change, drop_token(&change, name, label, err), err);
}

/* Drops every login that has expired, and the user's oldest if it has too many. */
static void prune_logins(struct change *change, const struct user *user)
{
    const struct map *tokens = &change->auth->tokens;
    int64_t now_ms = auth_wall_ms(change->auth);
    struct token *oldest = NULL;
    size_t count = 0;
    for (size_t i = 0; i < tokens->count; i++) {
        struct token *token = tokens->entries[i].value;
        if (token->origin_id && token->expires_ms <= now_ms) {
            *ARRAY_PUSH(change->dropped_tokens, change->dropped_count) = token;
        } else if (token->origin_id && token->user_id == user->id) {
            count++;
            oldest = !oldest || token->created_ms < oldest->created_ms ? token : oldest;
        }
    }
    if (count >= USER_LOGINS_MAX)
        *ARRAY_PUSH(change->dropped_tokens, change->dropped_count) = oldest;
}

/* The login's token that the principal showed, or NULL. */
static struct token *find_login(const struct auth *auth, const struct principal *principal)
{
    struct token *token = map_get(&auth->tokens_by_id, MAP_KEY(principal->credential_id));
    return token && token->origin_id ? token : NULL;
}

bool users_log_in(struct auth *auth, const struct principal *principal, int64_t lifetime_ms,
                  char out[TOKEN_TEXT_BYTES], struct error *err)
{
    struct change change = begin(auth);
    const struct user *user = principal->credential_id ? auth_current_user(auth, principal) : NULL;
    if (user) {
        const struct token *earlier = find_login(auth, principal);
        prune_logins(&change, user);
        mint(&change, user, lifetime_ms, out)->origin_id =
            earlier ? earlier->origin_id : principal->credential_id;
    }
    return finish(&change, user || error_set(err, ERROR_FORBIDDEN, "these credentials have ended"),
                  err);
}

bool users_log_out(struct auth *auth, const struct principal *principal, struct error *err)
{
    struct change change = begin(auth);
    struct token *token = find_login(auth, principal);
    if (token)
        *ARRAY_PUSH(change.dropped_tokens, change.dropped_count) = token;
    return finish(&change, true, err);
}
