/* Takes schemas from an outside registry, on a thread of its own, so that a registry that does not
 * answer holds up only the tables that wait for it. */
#include <curl/curl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/collector.h"
#include "base/log.h"
#include "registry/internal.h"

enum {
    ANSWER_BYTES_MAX = 4 << 20,
    REQUEST_TIMEOUT_MS = 15000,
    WAIT_MS = 1000,
    WISHES_MAX = 4096,
    REFUSAL_LIFE_MS = 5000, /* for how long "there is no such schema" is believed */
    RETRY_PAUSE_MS = 500,
    REFERENCE_DEPTH_MAX = 64,
};

/* An id that somebody has asked for and that is not on the shelf. */
struct wish {
    bool is_queued;
    int64_t failed_ms;
    struct error error; /* of the last try; ERROR_NONE before the first */
};

struct fetcher {
    struct shelf *shelf;
    char *url;
    CURL *curl;
    struct curl_slist *headers;
    pthread_t thread;
    atomic_bool is_stopping;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct map wishes;
    bool is_down; /* the last try got no verdict */
};

static int64_t now_ms(void)
{
    return io_system()->steady_ms(io_system());
}

static bool is_verdict(const struct error *err)
{
    return err->code == ERROR_NOT_FOUND || err->code == ERROR_INVALID;
}

/* ---- Requests ---- */

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    return atomic_load(&((struct fetcher *)context)->is_stopping);
}

/* Only a registry's own word counts as "not found": a wrong address must not cost records. */
static bool check_answer(const struct fetcher *fetcher, CURLcode code, const json_t *answer,
                         struct error *err)
{
    long status = 0;
    curl_easy_getinfo(fetcher->curl, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_OK && status == 200 && *text_member(answer, "schema"))
        return true;
    if (code == CURLE_OK && status == 404 &&
        number_member(answer, "error_code") == REFUSAL_NO_SCHEMA)
        return error_set(err, ERROR_NOT_FOUND, "%s does not have it", fetcher->url);
    if (code != CURLE_OK)
        error_set(err, ERROR_UNAVAILABLE, "no answer from %s: %s", fetcher->url,
                  curl_easy_strerror(code));
    else
        error_set(err, ERROR_UNAVAILABLE, "%s answered %ld, with no schema", fetcher->url, status);
    return error_hint(err, status == 401 || status == 403
                               ? "Check registry.user-info or registry.token."
                               : "Check registry.url, and that the registry is running.");
}

/* Takes `url`. */
static bool get(struct fetcher *fetcher, char *url, json_t **out, struct error *err)
{
    struct collector body = {.size_max = ANSWER_BYTES_MAX};
    curl_easy_setopt(fetcher->curl, CURLOPT_URL, url);
    curl_easy_setopt(fetcher->curl, CURLOPT_WRITEDATA, &body);
    CURLcode code = curl_easy_perform(fetcher->curl);
    *out = json_loadb(buffer_string(&body.buffer), body.buffer.size, 0, NULL);
    buffer_free(&body.buffer);
    free(url);
    return check_answer(fetcher, code, *out, err);
}

static bool shelve(struct fetcher *fetcher, int32_t id, const json_t *answer, int depth,
                   struct error *err);

static bool fetch_reference(struct fetcher *fetcher, json_t *reference, int depth,
                            struct error *err)
{
    char *subject = curl_easy_escape(NULL, text_member(reference, "subject"), 0);
    json_t *answer = NULL;
    bool ok = get(fetcher,
                  mem_printf("%s/subjects/%s/versions/%d?deleted=true", fetcher->url, subject,
                             number_member(reference, "version")),
                  &answer, err);
    int32_t id = number_member(answer, "id");
    json_object_set_new(reference, "id", json_integer(id));
    ok = ok && (id > 0 || error_set(err, ERROR_INVALID, "it has no id")) &&
         (shelf_get(fetcher->shelf, id) || shelve(fetcher, id, answer, depth + 1, err));
    json_decref(answer);
    curl_free(subject);
    return ok || error_wrap(err, "reference \"%s\"", text_member(reference, "name"));
}

static bool shelve(struct fetcher *fetcher, int32_t id, const json_t *answer, int depth,
                   struct error *err)
{
    if (depth > REFERENCE_DEPTH_MAX)
        return error_set(err, ERROR_INVALID, "references go more than %d deep",
                         REFERENCE_DEPTH_MAX);
    json_t *entry = NULL;
    TRY(entry_read(answer, &entry, err));
    json_t *references = json_object_get(entry, "references");
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(references); i++)
        ok = fetch_reference(fetcher, json_array_get(references, i), depth, err);
    if (ok && !entry_identify(fetcher->shelf, entry, err)) {
        err->code = ERROR_INVALID;
        ok = false;
    }
    ok = ok && (shelf_get(fetcher->shelf, id) || shelf_add(fetcher->shelf, id, entry, NULL, err));
    json_decref(entry);
    return ok;
}

static bool fetch(struct fetcher *fetcher, int32_t id, struct error *err)
{
    json_t *answer = NULL;
    bool ok = shelf_get(fetcher->shelf, id) ||
              (get(fetcher, mem_printf("%s/schemas/ids/%d", fetcher->url, id), &answer, err) &&
               shelve(fetcher, id, answer, 0, err));
    json_decref(answer);
    return ok || error_wrap(err, "schema %d", id);
}

/* ---- The thread ---- */

static bool next_wish(const struct fetcher *fetcher, int32_t *id)
{
    const struct wish *next = NULL;
    for (size_t i = 0; i < fetcher->wishes.count; i++) {
        const struct wish *wish = fetcher->wishes.entries[i].value;
        if (!wish->is_queued || (next && next->failed_ms <= wish->failed_ms))
            continue;
        next = wish;
        memcpy(id, fetcher->wishes.entries[i].key.data, sizeof *id);
    }
    return next;
}

static void *run(void *context)
{
    struct fetcher *fetcher = context;
    pthread_mutex_lock(&fetcher->lock);
    while (!atomic_load(&fetcher->is_stopping)) {
        int32_t id = 0;
        if (!next_wish(fetcher, &id)) {
            pthread_cond_wait(&fetcher->changed, &fetcher->lock);
            continue;
        }
        pthread_mutex_unlock(&fetcher->lock);
        struct error err;
        bool ok = fetch(fetcher, id, &err);
        pthread_mutex_lock(&fetcher->lock);
        struct wish *wish = map_get(&fetcher->wishes, MAP_KEY(id));
        if (ok)
            free(map_remove(&fetcher->wishes, MAP_KEY(id)));
        else
            *wish = (struct wish){.failed_ms = now_ms(), .error = err};
        if (!ok && !is_verdict(&err) && !fetcher->is_down)
            log_error(&err, "tables that need a new schema wait for the registry");
        fetcher->is_down = !ok && !is_verdict(&err);
        pthread_cond_broadcast(&fetcher->changed);
    }
    pthread_mutex_unlock(&fetcher->lock);
    return NULL;
}

static struct wish *add_wish(struct fetcher *fetcher, int32_t id)
{
    for (size_t i = fetcher->wishes.count; fetcher->wishes.count >= WISHES_MAX && i-- > 0;) {
        const struct map_entry *entry = &fetcher->wishes.entries[i];
        int32_t old;
        memcpy(&old, entry->key.data, sizeof old);
        if (!((const struct wish *)entry->value)->is_queued)
            free(map_remove(&fetcher->wishes, MAP_KEY(old)));
    }
    if (fetcher->wishes.count >= WISHES_MAX)
        return NULL;
    struct wish *wish = mem_zalloc(1, sizeof *wish);
    map_put(&fetcher->wishes, MAP_KEY(id), wish);
    return wish;
}

static void ask(struct fetcher *fetcher, int32_t id)
{
    struct wish *wish = map_get(&fetcher->wishes, MAP_KEY(id));
    if (!wish && !(wish = add_wish(fetcher, id)))
        return;
    int64_t pause_ms = is_verdict(&wish->error) ? REFUSAL_LIFE_MS : RETRY_PAUSE_MS;
    if (wish->is_queued || (wish->error.code && now_ms() - wish->failed_ms < pause_ms))
        return;
    wish->is_queued = true;
    if (is_verdict(&wish->error))
        wish->error.code = ERROR_NONE;
    pthread_cond_broadcast(&fetcher->changed);
}

bool fetcher_await(struct fetcher *fetcher, int32_t id, struct error *err)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += WAIT_MS / 1000;
    pthread_mutex_lock(&fetcher->lock);
    ask(fetcher, id);
    const struct wish *wish;
    while ((wish = map_get(&fetcher->wishes, MAP_KEY(id))) && wish->is_queued && !fetcher->is_down)
        fetcher->is_down =
            pthread_cond_clockwait(&fetcher->changed, &fetcher->lock, CLOCK_MONOTONIC, &until) != 0;
    if (wish && wish->error.code)
        *err = wish->error;
    else
        error_format(err, ERROR_UNAVAILABLE, "schema %d: no answer from %s yet", id, fetcher->url);
    pthread_mutex_unlock(&fetcher->lock);
    return shelf_get(fetcher->shelf, id);
}

/* ---- The whole ---- */

static bool check_settings(const struct registry_settings *settings, struct error *err)
{
    const char *url = settings->url;
    if ((strncmp(url, "http://", 7) != 0 && strncmp(url, "https://", 8) != 0) ||
        strpbrk(url, "@?#, ")) {
        error_set(err, ERROR_INVALID, "registry.url is not one plain http:// or https:// address");
        return error_hint(err, "A user and password go in registry.user-info.");
    }
    if (settings->token && strpbrk(settings->token, " \r\n"))
        return error_set(err, ERROR_INVALID, "registry.token is not one word");
    return true;
}

/* No redirect is followed, so a password goes only where the settings say. */
static void prepare(struct fetcher *fetcher, const struct registry_settings *settings)
{
    CURL *curl = fetcher->curl;
    fetcher->headers =
        curl_slist_append(NULL, "Accept: application/vnd.schemaregistry.v1+json, application/json");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fetcher->headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tarn/" TARN_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)REQUEST_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collector_take);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, fetcher);
    if (settings->user_info)
        curl_easy_setopt(curl, CURLOPT_USERPWD, settings->user_info);
    if (settings->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
    if (settings->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings->token);
    }
}

static void free_fetcher(struct fetcher *fetcher)
{
    curl_easy_cleanup(fetcher->curl);
    curl_slist_free_all(fetcher->headers);
    map_free(&fetcher->wishes, free);
    free(fetcher->url);
    free(fetcher);
}

bool fetcher_open(const struct registry_settings *settings, struct shelf *shelf,
                  struct fetcher **out, struct error *err)
{
    TRY(check_settings(settings, err));
    struct fetcher *fetcher = mem_zalloc(1, sizeof *fetcher);
    *fetcher = (struct fetcher){.shelf = shelf,
                                .url = mem_strdup(settings->url),
                                .curl = curl_easy_init(),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    for (size_t size = strlen(fetcher->url); fetcher->url[size - 1] == '/';)
        fetcher->url[--size] = '\0';
    if (fetcher->curl)
        prepare(fetcher, settings);
    if (!fetcher->curl || pthread_create(&fetcher->thread, NULL, run, fetcher) != 0) {
        free_fetcher(fetcher);
        return error_set(err, ERROR_IO, "cannot start the client of the outside registry");
    }
    *out = fetcher;
    return true;
}

void fetcher_close(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    pthread_mutex_lock(&fetcher->lock);
    atomic_store(&fetcher->is_stopping, true);
    pthread_cond_broadcast(&fetcher->changed);
    pthread_mutex_unlock(&fetcher->lock);
    pthread_join(fetcher->thread, NULL);
    free_fetcher(fetcher);
}
