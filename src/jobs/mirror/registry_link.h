/* registry_link.h: calls to a Schema Registry. They block. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

struct registry_link {
    void *curl;
    struct curl_slist *headers;
    char *url;
    struct buffer answer;
};

/* `link` is zeroed, and may be closed after a failure too. `credentials` is the "registry" of
 * credentials.h, or NULL for the node's own registry. */
bool registry_link_open(struct registry_link *link, const char *url, const json_t *credentials,
                        struct error *err);
void registry_link_close(struct registry_link *link);

/* Sends `body`, unless that is NULL, and takes it. `*out` is the caller's; `out` may be NULL.
 *   ERROR_NOT_FOUND  the registry itself says that it has no such thing
 *   ERROR_INVALID    it cannot take the schema
 *   ERROR_EXISTS     it does not permit the change */
bool registry_link_call(struct registry_link *link, const char *method, const char *path,
                        json_t *body, json_t **out, struct error *err);
