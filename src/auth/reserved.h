/* reserved.h: the table settings that reach beyond the node, and so need its administrator. */
#pragma once

#include <jansson.h>

#include "auth/auth.h"

/* ERROR_FORBIDDEN if an object at any depth of `json` gives such a setting a value, unless the
 * principal administers the node. */
bool auth_check_settings(struct auth *auth, const struct principal *principal, const json_t *json,
                         struct error *err);
