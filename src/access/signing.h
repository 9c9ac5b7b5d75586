/* signing.h: signs another program's S3 request with the node's keys, if it stays within a scope.
 *
 * Whatever is not known to be harmless is refused. The URL is decoded, checked and written anew,
 * and only that spelling is signed, so the store cannot read it as another. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "storage/s3/client.h"

/* The objects below a folder. */
struct area {
    const char *folder; /* "bucket/key" */
    uint64_t tail_of;   /* Unless 0, only those in its folders EPOCH/ID, for this topic's id. */
};

struct scope {
    struct store *store;
    struct s3 *s3;
    const char *endpoint; /* the clients', or NULL for the node's own */
    bool may_write;
    struct area *areas;
    size_t area_count;
};

/* A request that has passed. */
struct signable {
    struct s3 *s3;
    struct s3_signing signing;
    const char *url;
    struct store *to_claim; /* for a write, the store that must be the node's; or NULL */
    bool is_reusable;       /* One signature serves every read of its object. */
};

/* The length of "http://host:port" or "https://host" at the start of `url`, or 0. */
size_t signing_origin_size(const char *url);

/* Checks Iceberg's RemoteSignRequest. `*out` lives in `arena`, and borrows from `body`.
 *   ERROR_INVALID    it is malformed
 *   ERROR_FORBIDDEN  it may reach beyond the scope */
bool signing_check(const struct scope *scope, const json_t *body, struct arena *arena,
                   struct signable *out, struct error *err);

/* May block, to renew the keys or claim the store. `*out` is a RemoteSignResult, with the headers
 * to add. */
bool signing_sign(const struct signable *signable, json_t **out, struct error *err);
