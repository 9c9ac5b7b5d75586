/* rest_call.h: one request to a REST catalog, with the configuration and the token that it needs.
 */
#pragma once

#include "outside/internal.h"

/* Sends `body`, unless that is NULL, to the catalog's "/namespaces", and below that as far as the
 * parts that are not NULL go: the namespace, a `collection` such as "tables", and the table.
 * `*out` is the caller's, and NULL after an empty answer; `out` may be NULL. Besides the errors of
 * outside.h: ERROR_EXISTS, ERROR_NOT_FOUND, ERROR_CORRUPT for a file that the catalog misses, and
 * ERROR_INVALID for any other refusal. */
bool rest_call(struct outside *outside, const char *method, struct outside_name name,
               const char *collection, const json_t *body, json_t **out, struct error *err);
