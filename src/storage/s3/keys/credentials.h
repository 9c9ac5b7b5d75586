/* credentials.h: the keys of a client, renewed before they expire. Any thread. */
#pragma once

#include "storage/s3/internal.h"

struct credentials *credentials_new(struct s3_client *client);
void credentials_free(struct credentials *credentials);

/* May block. ERROR_UNAVAILABLE if their source does not answer, otherwise ERROR_IO. */
bool credentials_get(struct credentials *credentials, struct s3_keys *out, struct error *err);
/* The store has refused the keys with this id. Asks their source again, unless it just did, and
 * says whether there are others now. */
bool credentials_reject(struct credentials *credentials, const char *id);
/* Completes "the keys came from ...". */
const char *credentials_source(struct credentials *credentials);
