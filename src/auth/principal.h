/* principal.h: who makes a request. Every Kafka and HTTP request carries one. It is a plain value
 * that holds no rights: auth.h looks those up at each use, so a change holds at once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { USER_NAME_BYTES_MAX = 64 };

enum principal_kind {
    PRINCIPAL_NOBODY, /* may do anything on a node that has no user, and nothing on another */
    PRINCIPAL_USER,
    PRINCIPAL_NODE, /* the node's own work, which may do anything */
};

struct principal {
    uint64_t user_id;       /* never that of a later user of the same name */
    uint64_t credential_id; /* the password or token that it showed; 0 if the node vouches for it */
    enum principal_kind kind;
    bool is_worker; /* one of the node's own processes, acting for it */
    char name[USER_NAME_BYTES_MAX + 1];
};

#define PRINCIPAL_ANONYMOUS ((struct principal){.kind = PRINCIPAL_NOBODY, .name = "anonymous"})
#define PRINCIPAL_OF_NODE ((struct principal){.kind = PRINCIPAL_NODE, .name = "tarn"})
