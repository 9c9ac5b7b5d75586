/* Slows whoever guesses passwords. Failures count for a name at an address, so that a stranger
 * cannot lock a user out from elsewhere. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "auth/internal.h"
#include "base/memory.h"

enum {
    FAILURES_FREE = 5,
    WAIT_FIRST_MS = 1000,
    WAIT_DOUBLINGS_MAX = 6,
    FORGET_MS = 15 * 60 * 1000,
    STRIKES_MAX = 10000,
    KEY_BYTES = 160,
};

struct strike {
    int64_t last_ms;
    unsigned count;
};

static struct bytes key_of(const char *name, const char *peer, char out[KEY_BYTES])
{
    snprintf(out, KEY_BYTES, "%.64s %.65s", peer, name);
    return bytes_of(out);
}

static int64_t steady_ms(const struct auth *auth)
{
    return auth->runtime->io->steady_ms(auth->runtime->io);
}

bool auth_may_try(struct auth *auth, const char *name, const char *peer, struct error *err)
{
    char key[KEY_BYTES];
    int64_t left_ms = 0;
    pthread_mutex_lock(&auth->lock);
    const struct strike *strike = map_get(&auth->strikes, key_of(name, peer, key));
    if (strike && strike->count >= FAILURES_FREE)
        left_ms = strike->last_ms - steady_ms(auth) +
                  (WAIT_FIRST_MS << MIN(strike->count - FAILURES_FREE, WAIT_DOUBLINGS_MAX));
    pthread_mutex_unlock(&auth->lock);
    if (left_ms <= 0)
        return true;
    error_set(err, ERROR_LIMIT, "too many logins with this name have failed from this address");
    return error_hint(err, "Try again in %" PRId64 " s.", (left_ms + 999) / 1000);
}

static unsigned live_count(const struct strike *strike, int64_t now_ms)
{
    return now_ms - strike->last_ms < FORGET_MS ? strike->count : 0;
}

/* The one with the fewest goes, so that a flood of names frees none that is under attack. */
static void make_room(struct map *strikes, int64_t now_ms)
{
    const struct map_entry *least = strikes->entries;
    for (const struct map_entry *at = least; at < strikes->entries + strikes->count; at++)
        if (live_count(at->value, now_ms) < live_count(least->value, now_ms))
            least = at;
    char key[KEY_BYTES];
    snprintf(key, sizeof key, "%s", (const char *)least->key.data);
    free(map_remove(strikes, bytes_of(key)));
}

void auth_note_failure(struct auth *auth, const char *name, const char *peer)
{
    char text[KEY_BYTES];
    struct bytes key = key_of(name, peer, text);
    int64_t now_ms = steady_ms(auth);
    pthread_mutex_lock(&auth->lock);
    struct strike *strike = map_get(&auth->strikes, key);
    if (!strike) {
        if (auth->strikes.count == STRIKES_MAX)
            make_room(&auth->strikes, now_ms);
        strike = mem_zalloc(1, sizeof *strike);
        map_put(&auth->strikes, key, strike);
    }
    *strike = (struct strike){now_ms, live_count(strike, now_ms) + 1};
    pthread_mutex_unlock(&auth->lock);
}
