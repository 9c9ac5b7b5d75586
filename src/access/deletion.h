/* deletion.h: the keys in the body of S3's DeleteObjects.
 *
 * This takes only the plain form that SDKs write. A general XML parser would also take comments,
 * CDATA, entities and repeated elements, which the store's parser might read in another way. */
#pragma once

#include "base/arena.h"

enum { DELETION_KEYS_MAX = 1000 }; /* S3's own limit */

struct deletion {
    const char **keys;
    size_t count;
};

/* `*out` lives in `arena`. ERROR_INVALID. */
bool deletion_parse(const char *xml, struct arena *arena, struct deletion *out, struct error *err);
