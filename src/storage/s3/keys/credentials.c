#include "storage/s3/keys/credentials.h"

#include <stdlib.h>

#include "base/log.h"
#include "storage/s3/keys/sources.h"

enum {
    RENEW_AHEAD_MS = 5 * 60000, /* or half of the keys' life, if that is less */
    REREAD_MS = 5 * 60000,      /* for keys that name no expiry, which a file may replace */
    ASK_AGAIN_MS = 1000,        /* at the soonest */
    ASK_AGAIN_MAX_MS = 30000,   /* after a failure, while the old keys last */
};

struct credentials {
    struct s3_client *client;
    pthread_mutex_t asking; /* held while a source is asked */
    pthread_mutex_t mutex;  /* guards the rest, briefly */
    struct s3_keys keys;    /* with an empty id until there are some */
    const char *source;
    struct error failure;     /* of the latest try */
    int64_t asked_ms, due_ms; /* wall times, which go on while a machine sleeps */
};

struct credentials *credentials_new(struct s3_client *client)
{
    struct credentials *credentials = mem_zalloc(1, sizeof *credentials);
    credentials->client = client;
    credentials->source = "nowhere";
    pthread_mutex_init(&credentials->asking, NULL);
    pthread_mutex_init(&credentials->mutex, NULL);
    return credentials;
}

void credentials_free(struct credentials *credentials)
{
    explicit_bzero(credentials, sizeof *credentials);
    free(credentials);
}

static int64_t now_ms(const struct credentials *credentials)
{
    return credentials->client->io->wall_ms(credentials->client->io);
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    if (value < least)
        return least;
    return value > most ? most : value;
}

static int64_t life_ms(const struct credentials *credentials)
{
    if (!*credentials->keys.id)
        return 0;
    if (!credentials->keys.expires_ms)
        return INT64_MAX;
    return credentials->keys.expires_ms - s3_now_ms(&credentials->client->s3);
}

static int64_t rest_ms(const struct credentials *credentials, bool has_succeeded)
{
    int64_t life = life_ms(credentials);
    if (!has_succeeded)
        return clamp(life / 4, ASK_AGAIN_MS, ASK_AGAIN_MAX_MS);
    if (life == INT64_MAX)
        return REREAD_MS;
    return clamp(life - clamp(life / 2, 0, RENEW_AHEAD_MS), ASK_AGAIN_MS, INT64_MAX);
}

static bool is_due(struct credentials *credentials, bool *is_usable)
{
    pthread_mutex_lock(&credentials->mutex);
    int64_t now = now_ms(credentials);
    bool due = now >= credentials->due_ms || now < credentials->asked_ms;
    *is_usable = life_ms(credentials) > 0;
    pthread_mutex_unlock(&credentials->mutex);
    return due;
}

static void ask(struct credentials *credentials)
{
    struct s3_keys keys = {0};
    struct error err = {0};
    const char *source = NULL;
    bool ok = chain_find_keys(credentials->client, &keys, &source, &err);
    pthread_mutex_lock(&credentials->mutex);
    /* A source that has worked before is taken to be having an outage. */
    if (!ok && err.code != ERROR_UNAVAILABLE)
        err.code = *credentials->keys.id ? ERROR_UNAVAILABLE : ERROR_IO;
    if (ok) {
        credentials->keys = keys;
        credentials->source = source;
    } else if (life_ms(credentials) > 0 && credentials->failure.code == ERROR_NONE) {
        log_error(&err, "the S3 keys could not be renewed, and are used until they expire");
    }
    credentials->failure = ok ? (struct error){0} : err;
    credentials->asked_ms = now_ms(credentials);
    credentials->due_ms = credentials->asked_ms + rest_ms(credentials, ok);
    pthread_mutex_unlock(&credentials->mutex);
}

/* One thread asks. The others wait for it only if they must. */
static void renew(struct credentials *credentials, bool must_wait)
{
    bool is_usable = false;
    if (!is_due(credentials, &is_usable))
        return;
    if (must_wait || !is_usable)
        pthread_mutex_lock(&credentials->asking);
    else if (pthread_mutex_trylock(&credentials->asking) != 0)
        return;
    if (is_due(credentials, &is_usable))
        ask(credentials);
    pthread_mutex_unlock(&credentials->asking);
}

bool credentials_get(struct credentials *credentials, struct s3_keys *out, struct error *err)
{
    renew(credentials, false);
    pthread_mutex_lock(&credentials->mutex);
    /* Whether fresh keys have expired is for the store to say: this clock may be wrong. */
    bool ok = credentials->failure.code == ERROR_NONE || life_ms(credentials) > 0;
    if (ok)
        *out = credentials->keys;
    else
        *err = credentials->failure;
    pthread_mutex_unlock(&credentials->mutex);
    return ok;
}

static bool holds(struct credentials *credentials, const char *id, bool brings_renewal_forward)
{
    pthread_mutex_lock(&credentials->mutex);
    bool is_held = strcmp(credentials->keys.id, id) == 0;
    if (is_held && brings_renewal_forward)
        credentials->due_ms = credentials->asked_ms + ASK_AGAIN_MS;
    pthread_mutex_unlock(&credentials->mutex);
    return is_held;
}

bool credentials_reject(struct credentials *credentials, const char *id)
{
    if (holds(credentials, id, true))
        renew(credentials, true);
    return !holds(credentials, id, false);
}

const char *credentials_source(struct credentials *credentials)
{
    pthread_mutex_lock(&credentials->mutex);
    const char *source = credentials->source;
    pthread_mutex_unlock(&credentials->mutex);
    return source;
}
