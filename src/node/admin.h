/* admin.h: how a node gets an administrator without one who can log in. Calls block. */
#pragma once

#include "auth/auth.h"
#include "node/config.h"

/* Replaces `out` with the file's first line. */
bool admin_read_password(const char *path, struct buffer *out, struct error *err);
/* Makes admin.user, if the node has no user and was given a password for that one. */
bool admin_create_first(struct auth *auth, const struct node_config *config, struct error *err);
/* Sets a user's password in the data folder of a node that is stopped. */
bool admin_reset_password(const char *data, const char *name, const char *password,
                          struct error *err);
