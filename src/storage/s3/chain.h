/* chain.h: the places where AWS's own tools look for keys, in their order. */
#pragma once

#include "storage/s3/internal.h"

/* Blocks. Takes the first source that is configured, and fails if that one does. `*source` is a
 * constant that names it. */
bool chain_find_keys(struct s3_client *client, struct s3_keys *out, const char **source,
                     struct error *err);
