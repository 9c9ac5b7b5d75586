/* quotas.h: each client's rates, on all ports together. One thread at a time.
 *
 * A client may run a second ahead of a rate. Nothing is refused here: a port charges what a client
 * has used, and makes it wait for as long as it is told. */
#pragma once

#include "auth/principal.h"
#include "base/map.h"

enum rate { RATE_REQUESTS, RATE_WRITE, RATE_READ, RATE_COUNT };

/* Less than any stock client's time-out. A larger debt is forgiven. */
enum { QUOTA_WAIT_MS_MAX = 20000 };

/* The setting of each. */
extern const char *const rate_names[RATE_COUNT];

/* Zero it, and set the rates. */
struct quotas {
    int64_t rates[RATE_COUNT]; /* requests or bytes a second; 0 for no limit */
    struct map accounts;
    size_t sweep_at_count;
};

/* A user is one client wherever it connects from. Without one, a client is an address and an id.
 * The node's own workers have no quota. */
struct quota_client {
    const struct principal *principal;
    struct bytes address;
    uint64_t id; /* a hash of it, or 0 */
};

/* Gives how long the client must now wait for that rate, in ms. `now_ms` is on a steady clock. */
int64_t quotas_charge(struct quotas *quotas, struct quota_client client, enum rate rate,
                      uint64_t amount, int64_t now_ms);
void quotas_free(struct quotas *quotas);
