#include "jobs/flow/check/webhook.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "base/memory.h"

struct webhook {
    CURLM *multi;
    CURL *curl;
    struct curl_slist *headers;
    char *body; /* NULL while it is idle */
};

bool webhook_check_url(const char *url, struct buffer *shown, struct error *err)
{
    CURLU *parts = curl_url();
    char *scheme = NULL;
    char *host = NULL;
    char *port = NULL;
    bool ok = strlen(url) <= WEBHOOK_URL_BYTES_MAX && !curl_url_set(parts, CURLUPART_URL, url, 0) &&
              !curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0) &&
              !curl_url_get(parts, CURLUPART_HOST, &host, CURLU_URLENCODE) &&
              (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0);
    if (ok) {
        curl_url_get(parts, CURLUPART_PORT, &port, 0);
        buffer_printf(shown, "%s://%s%s%s/...", scheme, host, port ? ":" : "", port ? port : "");
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parts);
    if (ok)
        return true;
    error_set(err, ERROR_INVALID, "the webhook is not an http:// or https:// URL of up to %d bytes",
              WEBHOOK_URL_BYTES_MAX);
    return error_hint(err, "Write a space, or a sign in a password, as %%20 and the like.");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl's type */
static size_t discard(char *data, size_t size, size_t count, void *context)
{
    (void)data;
    (void)context;
    return size * count;
}

/* No redirect is followed, so rows go only where the user has said. */
bool webhook_open(const char *url, struct webhook **out, struct error *err)
{
    struct webhook *webhook = *out = mem_alloc(sizeof *webhook);
    *webhook = (struct webhook){.multi = curl_multi_init(),
                                .curl = curl_easy_init(),
                                .headers = curl_slist_append(curl_slist_append(NULL, "Expect:"),
                                                             "Content-Type: application/json")};
    CURL *curl = webhook->curl;
    if (!webhook->multi || !curl)
        return error_set(err, ERROR_IO, "cannot start libcurl");
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, webhook->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tarn/" TARN_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)WEBHOOK_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    return true;
}

static void end_exchange(struct webhook *webhook)
{
    if (webhook->body)
        curl_multi_remove_handle(webhook->multi, webhook->curl);
    free(webhook->body);
    webhook->body = NULL;
}

void webhook_close(struct webhook *webhook)
{
    if (!webhook)
        return;
    end_exchange(webhook);
    curl_easy_cleanup(webhook->curl);
    curl_multi_cleanup(webhook->multi);
    curl_slist_free_all(webhook->headers);
    free(webhook);
}

void webhook_send(struct webhook *webhook, const json_t *message)
{
    int running = 0;
    webhook->body = json_dumps(message, JSON_COMPACT);
    curl_easy_setopt(webhook->curl, CURLOPT_POSTFIELDS, webhook->body);
    curl_multi_add_handle(webhook->multi, webhook->curl);
    curl_multi_perform(webhook->multi, &running);
}

enum webhook_state webhook_poll(struct webhook *webhook, struct error *err)
{
    if (!webhook->body)
        return WEBHOOK_IDLE;
    int count = 0;
    curl_multi_perform(webhook->multi, &count);
    const CURLMsg *done = curl_multi_info_read(webhook->multi, &count);
    if (!done)
        return WEBHOOK_SENDING;
    CURLcode code = done->data.result;
    long status = 0;
    curl_easy_getinfo(webhook->curl, CURLINFO_RESPONSE_CODE, &status);
    end_exchange(webhook);
    if (status / 100 == 2)
        return WEBHOOK_SENT;
    if (code == CURLE_OK)
        error_format(err, ERROR_UNAVAILABLE, "the webhook answered with status %ld", status);
    else
        error_format(err, ERROR_UNAVAILABLE, "the webhook failed: %s", curl_easy_strerror(code));
    return WEBHOOK_FAILED;
}
