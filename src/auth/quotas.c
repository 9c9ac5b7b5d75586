#include "auth/quotas.h"

#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/memory.h"

enum { BURST_MS = 1000, SWEEP_AT_COUNT_MIN = 1024 };

const char *const rate_names[RATE_COUNT] = {"client.request-rate", "client.write-rate",
                                            "client.read-rate"};

/* For each rate, the time by which it would have allowed all that the client has used. */
struct account {
    double paid_ms[RATE_COUNT];
};

/* An account with no debt is as good as none. */
static void sweep(struct quotas *quotas, int64_t now_ms)
{
    struct map *accounts = &quotas->accounts;
    for (size_t i = accounts->count; i-- > 0;) {
        const struct account *account = accounts->entries[i].value;
        bool has_debt = false;
        for (size_t rate = 0; rate < RATE_COUNT; rate++)
            has_debt |= account->paid_ms[rate] > (double)now_ms;
        if (!has_debt)
            free(map_remove(accounts, accounts->entries[i].key));
    }
    quotas->sweep_at_count = MAX(2 * accounts->count, SWEEP_AT_COUNT_MIN);
}

static struct account *find_account(struct quotas *quotas, struct quota_client client,
                                    int64_t now_ms)
{
    uint64_t key[3] = {0};
    if (client.principal->kind == PRINCIPAL_USER) {
        key[0] = client.principal->user_id;
    } else {
        key[1] = XXH3_64bits(client.address.data, client.address.size);
        key[2] = client.id;
    }
    struct account *account = map_get(&quotas->accounts, MAP_KEY(key));
    if (account)
        return account;
    if (quotas->accounts.count >= quotas->sweep_at_count)
        sweep(quotas, now_ms);
    account = mem_zalloc(1, sizeof *account);
    map_put(&quotas->accounts, MAP_KEY(key), account);
    return account;
}

int64_t quotas_charge(struct quotas *quotas, struct quota_client client, enum rate rate,
                      uint64_t amount, int64_t now_ms)
{
    if (!quotas->rates[rate] || client.principal->is_worker ||
        client.principal->kind == PRINCIPAL_NODE)
        return 0;
    double *paid_ms = &find_account(quotas, client, now_ms)->paid_ms[rate];
    double debt_ms =
        MAX(*paid_ms - (double)now_ms, 0) + (double)amount * 1000 / (double)quotas->rates[rate];
    debt_ms = MIN(debt_ms, BURST_MS + QUOTA_WAIT_MS_MAX);
    *paid_ms = (double)now_ms + debt_ms;
    return debt_ms > BURST_MS ? (int64_t)debt_ms - BURST_MS : 0;
}

void quotas_free(struct quotas *quotas)
{
    map_free(&quotas->accounts, free);
}
