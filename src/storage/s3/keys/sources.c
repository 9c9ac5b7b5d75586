#include "storage/s3/keys/sources.h"

#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TRIES = 3,
    PAUSE_US = 100000,
    NEARBY_CONNECT_MS = 500,
    NEARBY_TIMEOUT_MS = 5000,
};

static bool copy_part(char *out, size_t size, const char *text)
{
    return s3_is_plain(text) && (size_t)snprintf(out, size, "%s", text) < size;
}

bool keys_fill(const char *id, const char *secret, const char *token, const char *expiry,
               struct s3_keys *out, struct error *err)
{
    if (!id || !*id || !secret || !*secret)
        return error_set(err, ERROR_INVALID, "the key's id or its secret is missing");
    /* A secret is only hashed, so some stores allow any text. */
    if (!copy_part(out->id, sizeof out->id, id) ||
        (size_t)snprintf(out->secret, sizeof out->secret, "%s", secret) >= sizeof out->secret ||
        !copy_part(out->token, sizeof out->token, token ? token : "")) {
        error_set(err, ERROR_INVALID, "a key is too long, or has a space or a line end in it");
        return error_hint(err,
                          "Check how it was copied. An id or a secret has at most %zu bytes, "
                          "and a token %zu.",
                          sizeof out->id - 1, sizeof out->token - 1);
    }
    out->expires_ms = expiry && *expiry ? xml_time_ms(expiry) : 0;
    return !expiry || !*expiry || out->expires_ms ||
           error_set(err, ERROR_INVALID, "the keys' expiry is no ISO 8601 time");
}

static const char *member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

bool keys_parse(const char *text, struct s3_keys *out, struct error *err)
{
    json_t *object = json_loads(text, 0, NULL);
    if (!object)
        return error_set(err, ERROR_INVALID, "the answer is not JSON");
    const json_t *version = json_object_get(object, "Version");
    const char *code = member(object, "Code");
    const char *token = member(object, "SessionToken");
    bool ok = false;
    if (version && json_integer_value(version) != 1)
        error_set(err, ERROR_UNSUPPORTED, "the answer's Version is not 1");
    else if (code && strcmp(code, "Success") != 0)
        error_set(err, ERROR_IO, "the answer is %.80s", code);
    else
        ok = keys_fill(member(object, "AccessKeyId"), member(object, "SecretAccessKey"),
                       token ? token : member(object, "Token"), member(object, "Expiration"), out,
                       err);
    json_decref(object);
    return ok;
}

bool keys_read_token(struct search *search, const char *path, const char **out, struct error *err)
{
    struct buffer text = {0};
    bool ok = io_read_file(search->client->io, path, KEYS_ANSWER_BYTES_MAX, &text, err);
    while (text.size > 0 && text.data[text.size - 1] <= ' ')
        text.size--;
    *out = arena_strdup(&search->arena, buffer_string(&text));
    buffer_free(&text);
    return ok;
}

struct exchange {
    struct s3_client *client;
    int64_t started_ms;
    struct buffer answer;
};

static size_t on_write(char *data, size_t size, size_t count, void *context)
{
    struct buffer *answer = &((struct exchange *)context)->answer;
    buffer_append(answer, data, size * count);
    return answer->size > KEYS_ANSWER_BYTES_MAX ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    struct exchange *exchange = context;
    return s3_is_out_of_patience(exchange->client, exchange->started_ms);
}

static void set_options(CURL *curl, const struct inquiry *inquiry, struct exchange *exchange)
{
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, inquiry->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, inquiry->headers);
    if (inquiry->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, inquiry->body);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     (long)(inquiry->is_nearby ? NEARBY_TIMEOUT_MS : exchange->client->timeout_ms));
    if (inquiry->is_nearby) {
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)NEARBY_CONNECT_MS);
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    }
}

static bool is_settled(CURLcode code, long status)
{
    return code == CURLE_OK && status < 500 && status != 429;
}

bool keys_inquire(struct search *search, struct inquiry *inquiry, struct error *err)
{
    struct s3_client *client = search->client;
    struct exchange exchange = {client, client->io->steady_ms(client->io), {0}};
    CURL *curl = s3_curl_new(client, inquiry->url);
    CURLcode code = CURLE_FAILED_INIT;
    if (curl)
        set_options(curl, inquiry, &exchange);
    for (unsigned try = 0; curl && try < TRIES; try++) {
        usleep(try * PAUSE_US);
        exchange.answer.size = 0;
        code = curl_easy_perform(curl);
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &inquiry->status);
        if (is_settled(code, inquiry->status) || code == CURLE_ABORTED_BY_CALLBACK)
            break;
    }
    inquiry->answer = arena_strdup(&search->arena, buffer_string(&exchange.answer));
    buffer_free(&exchange.answer);
    curl_easy_cleanup(curl);
    curl_slist_free_all(inquiry->headers);
    if (code != CURLE_OK)
        return error_set(err, ERROR_UNAVAILABLE, "no answer: %s", curl_easy_strerror(code));
    return is_settled(code, inquiry->status) ||
           error_set(err, ERROR_UNAVAILABLE, "it answered %ld", inquiry->status);
}
