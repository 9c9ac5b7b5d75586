/* What may be told of users. */
#include <stdlib.h>

#include "auth/internal.h"
#include "auth/users.h"
#include "base/memory.h"
#include "catalog/names.h"

bool users_showed_password(struct auth *auth, const struct principal *principal)
{
    pthread_mutex_lock(&auth->lock);
    const struct user *user = auth_current_user(auth, principal);
    bool did = user && user->password_id && user->password_id == principal->credential_id;
    pthread_mutex_unlock(&auth->lock);
    return did;
}

static json_t *describe(const struct user *user)
{
    return json_pack("{s:s, s:b, s:b, s:I, s:o, s:[]}", "user", user->name, "admin",
                     user_is_administrator(user), "has_password", user->password_id != 0,
                     "created_ms", (json_int_t)user->created_ms, "grants",
                     grants_describe(user->grants), "tokens");
}

/* `described` goes from names to what `describe` gave. */
static void add_tokens(const struct auth *auth, json_t *described)
{
    for (size_t i = 0; i < auth->tokens.count; i++) {
        const struct token *token = auth->tokens.entries[i].value;
        const struct user *user = map_get(&auth->users_by_id, MAP_KEY(token->user_id));
        json_t *owner = user && !token->origin_id ? json_object_get(described, user->name) : NULL;
        if (owner)
            json_array_append_new(
                json_object_get(owner, "tokens"),
                json_pack("{s:s, s:I, s:o}", "label", token->label, "created_ms",
                          (json_int_t)token->created_ms, "expires_ms",
                          token->expires_ms ? json_integer(token->expires_ms) : json_null()));
    }
}

json_t *users_describe(struct auth *auth, const char *name)
{
    json_t *described = json_object();
    pthread_mutex_lock(&auth->lock);
    const struct user *user = map_get(&auth->users, bytes_of(name));
    json_t *one = user ? describe(user) : NULL;
    json_object_set(described, name, one);
    add_tokens(auth, described);
    pthread_mutex_unlock(&auth->lock);
    json_decref(described);
    return one;
}

json_t *users_describe_all(struct auth *auth)
{
    json_t *described = json_object();
    pthread_mutex_lock(&auth->lock);
    const char **names = mem_zalloc(auth->users.count + 1, sizeof *names);
    for (size_t i = 0; i < auth->users.count; i++) {
        const struct user *user = auth->users.entries[i].value;
        names[i] = user->name;
        json_object_set_new(described, user->name, describe(user));
    }
    add_tokens(auth, described);
    json_t *list = names_sorted(names, auth->users.count);
    pthread_mutex_unlock(&auth->lock);
    for (size_t i = 0; i < json_array_size(list); i++)
        json_array_set(list, i,
                       json_object_get(described, json_string_value(json_array_get(list, i))));
    json_decref(described);
    free(names);
    return list;
}
