/* users.h: changes of users, their grants and their tokens. Any thread.
 *
 * Calls that say "Blocks" are durable when they return, and hold from then on. They give
 * ERROR_NOT_FOUND for an unknown user and ERROR_INVALID for a bad text. None of them asks who
 * calls. */
#pragma once

#include <jansson.h>

#include "auth/auth.h"

enum {
    USERS_MAX = 10000,
    USER_GRANTS_MAX = 1000, /* scopes */
    USER_TOKENS_MAX = 100,
    USER_LOGINS_MAX = 1000, /* past it the oldest ends */
    PASSWORD_BYTES_MIN = 8,
};

/* Blocks. With a NULL `password` the user has only tokens. The first user needs a password, and
 * gets admin on everything. ERROR_EXISTS; ERROR_LIMIT. */
bool users_add(struct auth *auth, const char *name, const char *password, struct error *err);
/* Blocks. The same, but ERROR_EXISTS if there is any user. */
bool users_add_first(struct auth *auth, const char *name, const char *password, struct error *err);
/* Blocks. Ends the logins and connections that the old password began. */
bool users_set_password(struct auth *auth, const char *name, const char *password,
                        struct error *err);
/* Blocks. ERROR_CONFLICT for the last administrator of the node. */
bool users_drop(struct auth *auth, const char *name, bool is_dry_run, struct error *err);

/* Blocks. `right` is "read", "write", "admin" or a list such as "read,write". `scope` is "*",
 * "web.*" or a topic's name. Granting twice does nothing. ERROR_LIMIT. */
bool users_grant(struct auth *auth, const char *name, const char *right, const char *scope,
                 struct error *err);
/* Blocks. ERROR_NOT_FOUND without that very grant; ERROR_CONFLICT as from users_drop. */
bool users_revoke(struct auth *auth, const char *name, const char *right, const char *scope,
                  struct error *err);

/* Blocks. Makes a token for a script, which lasts for ever if `lifetime_ms` is 0. This is the only
 * time that its text is known. ERROR_EXISTS if the user has one with that label; ERROR_LIMIT. */
bool users_add_token(struct auth *auth, const char *name, const char *label, int64_t lifetime_ms,
                     char out[TOKEN_TEXT_BYTES], struct error *err);
/* Blocks. Also ends the logins that it began. */
bool users_drop_token(struct auth *auth, const char *name, const char *label, struct error *err);

/* Blocks. Makes a token that ends after `lifetime_ms`, or with the password or the script's token
 * from which `principal` came. ERROR_FORBIDDEN unless that is a current user, and no worker. */
bool users_log_in(struct auth *auth, const struct principal *principal, int64_t lifetime_ms,
                  char out[TOKEN_TEXT_BYTES], struct error *err);
/* Blocks. Ends the token that `principal` showed, if that is a login's. */
bool users_log_out(struct auth *auth, const struct principal *principal, struct error *err);

/* Whether it showed its user's password, and not a token. */
bool users_showed_password(struct auth *auth, const struct principal *principal);
/* New values with no secret in them, as docs/access.md has them: one user or NULL; all, by name. */
json_t *users_describe(struct auth *auth, const char *name);
json_t *users_describe_all(struct auth *auth);
