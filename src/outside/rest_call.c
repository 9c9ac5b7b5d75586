#include "outside/rest_call.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/collector.h"
#include "base/io.h"

#define SEPARATOR_DEFAULT "%1F"
#define SCOPE_DEFAULT "catalog"

enum {
    ANSWER_BYTES_MAX = 256 << 20,
    TOKEN_BYTES_MAX = 64 << 10,
    TOKEN_SECONDS_MAX = 3600,
    TOKEN_USED_MS_EACH_SECOND = 900, /* so that none runs out on its way */
};

struct exchange {
    const char *method;
    const char *url;
    const char *server; /* for errors */
    const char *content_type;
    const char *body; /* or NULL */
    const char *token;

    long status;
    json_t *answer; /* NULL unless it is JSON */
};

static const char *text_at(const json_t *object, const char *name, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : otherwise;
}

static void add_escaped(struct buffer *out, const char *text, size_t size)
{
    char *escaped = size ? curl_easy_escape(NULL, text, (int)size) : NULL;
    buffer_text(out, escaped ? escaped : "");
    curl_free(escaped);
}

static void add_parameter(struct buffer *out, const char *start, const char *value)
{
    buffer_text(out, start);
    add_escaped(out, value, strlen(value));
}

/* Whether it can stand in a header or a path as it is. */
static bool is_one_word(const char *text)
{
    for (; *text; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *start,
                                     const char *value)
{
    char *line = mem_printf("%s%s", start, value);
    headers = curl_slist_append(headers, line);
    free(line);
    return headers;
}

/* No redirect is followed, so a token goes only where the node's settings say. */
static bool perform(struct outside *outside, struct exchange *exchange, struct error *err)
{
    if (!outside->curl && !(outside->curl = curl_easy_init()))
        return error_set(err, ERROR_IO, "cannot start libcurl");
    CURL *curl = outside->curl;
    struct collector answer = {.size_max = ANSWER_BYTES_MAX};
    struct curl_slist *headers =
        curl_slist_append(curl_slist_append(NULL, "Expect:"), "Accept: application/json");
    if (exchange->token)
        headers = add_header(headers, "Authorization: Bearer ", exchange->token);
    curl_easy_reset(curl);
    outside_prepare(&outside->target, curl, exchange->url);
    if (exchange->body) {
        headers = add_header(headers, "Content-Type: ", exchange->content_type);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange->body);
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, exchange->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tarn/" TARN_VERSION);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, outside->target.timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collector_take);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
    /* libcurl repeats a request whose reused connection dies, though it may have been applied. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)(strcmp(exchange->method, "GET") != 0));
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    json_decref(exchange->answer);
    exchange->answer = json_loadb(buffer_string(&answer.buffer), answer.buffer.size, 0, NULL);
    curl_slist_free_all(headers);
    buffer_free(&answer.buffer);
    if (code == CURLE_WRITE_ERROR)
        return error_set(err, ERROR_PROTOCOL, "the answer of %s is larger than %d MiB",
                         exchange->server, ANSWER_BYTES_MAX >> 20);
    return code == CURLE_OK || outside_unreachable(exchange->server, code, err);
}

/* ---- Tokens ---- */

static bool take_token(struct outside *outside, const char *token, struct error *err)
{
    if (!*token || strlen(token) > TOKEN_BYTES_MAX || !is_one_word(token))
        return error_set(err, ERROR_INVALID,
                         "the token for %s is empty, too long, or not one word of ASCII",
                         outside->target.uri);
    free(outside->token);
    outside->token = mem_strdup(token);
    return true;
}

static bool read_token_file(struct outside *outside, struct error *err)
{
    struct buffer text = {0};
    bool ok = io_read_file(io_system(), outside->target.token_file, TOKEN_BYTES_MAX, &text, err);
    while (ok && text.size > 0 && text.data[text.size - 1] <= ' ')
        text.size--;
    ok = ok && take_token(outside, buffer_string(&text), err);
    buffer_free(&text);
    if (!ok) /* It must not pass for a table that is missing. */
        err->code = ERROR_INVALID;
    return ok || error_wrap(err, "token-file");
}

/* Only the code of a refusal is shown, since its description may repeat the secret. */
static bool take_grant(struct outside *outside, const struct exchange *exchange, struct error *err)
{
    const char *token = text_at(exchange->answer, "access_token", NULL);
    if (exchange->status != 200 || !token) {
        const char *code = text_at(exchange->answer, "error", "");
        error_set(err, exchange->status >= 500 ? ERROR_UNAVAILABLE : ERROR_FORBIDDEN,
                  "%s gave no token: status %ld %.*s", exchange->server, exchange->status,
                  (int)strspn(code, "abcdefghijklmnopqrstuvwxyz_"), code);
        return error_hint(err, "Check the catalog's credential, scope and oauth2-server-uri.");
    }
    json_int_t seconds = json_integer_value(json_object_get(exchange->answer, "expires_in"));
    seconds = seconds > 0 ? MIN(seconds, TOKEN_SECONDS_MAX) : TOKEN_SECONDS_MAX;
    TRY(take_token(outside, token, err));
    outside->token_until_ms =
        io_system()->steady_ms(io_system()) + seconds * TOKEN_USED_MS_EACH_SECOND;
    return true;
}

static bool fetch_token(struct outside *outside, struct error *err)
{
    const struct target *target = &outside->target;
    const char *colon = strchr(target->credential, ':');
    struct buffer form = {0};
    buffer_text(&form, "grant_type=client_credentials");
    if (colon) {
        buffer_text(&form, "&client_id=");
        add_escaped(&form, target->credential, (size_t)(colon - target->credential));
    }
    add_parameter(&form, "&client_secret=", colon ? colon + 1 : target->credential);
    add_parameter(&form, "&scope=", target->scope ? target->scope : SCOPE_DEFAULT);
    char *url = target->oauth_uri ? mem_strdup(target->oauth_uri)
                                  : mem_printf("%s/v1/oauth/tokens", target->uri);
    struct exchange exchange = {.method = "POST",
                                .url = url,
                                .server = url,
                                .content_type = "application/x-www-form-urlencoded",
                                .body = buffer_string(&form)};
    bool ok = perform(outside, &exchange, err) && take_grant(outside, &exchange, err);
    json_decref(exchange.answer);
    buffer_free(&form);
    free(url);
    return ok;
}

static bool perform_signed(struct outside *outside, struct exchange *exchange, struct error *err)
{
    const struct target *target = &outside->target;
    if (target->token)
        TRY(take_token(outside, target->token, err));
    else if (target->token_file)
        TRY(read_token_file(outside, err));
    else if (target->credential && io_system()->steady_ms(io_system()) >= outside->token_until_ms)
        TRY(fetch_token(outside, err));
    exchange->token = outside->token;
    return perform(outside, exchange, err);
}

/* ---- Calls ---- */

static bool is_unauthorized(long status)
{
    return status == 401 || status == 419;
}

/* A 404 of no known type may come from a proxy or a wrong path, and says nothing of the table. */
static enum error_code code_of(long status, const char *type)
{
    if (status >= 500 || status == 408 || status == 429)
        return ERROR_UNAVAILABLE;
    if (is_unauthorized(status) || status == 403)
        return ERROR_FORBIDDEN;
    if (status == 409)
        return strstr(type, "AlreadyExists") ? ERROR_EXISTS : ERROR_CONFLICT;
    if (status == 404 && strcmp(type, "NotFoundException") == 0)
        return ERROR_CORRUPT;
    return status == 404 && *type ? ERROR_NOT_FOUND : ERROR_INVALID;
}

static bool check_answer(const struct exchange *exchange, struct error *err)
{
    if (exchange->status / 100 == 2)
        return true;
    const json_t *error = json_object_get(exchange->answer, "error");
    const char *message = text_at(error, "message", "");
    enum error_code code = code_of(exchange->status, text_at(error, "type", ""));
    if (is_unauthorized(exchange->status) || (exchange->token && strstr(message, exchange->token)))
        message = "";
    error_set(err, code, "%s answered %ld%s%s", exchange->server, exchange->status,
              *message ? ": " : "", message);
    if (code == ERROR_FORBIDDEN)
        return error_hint(err, "Check the node's catalog.NAME.token or catalog.NAME.credential, "
                               "and what the catalog grants to it.");
    if (!error && code == ERROR_INVALID)
        return error_hint(err, "Check that the URI is an Iceberg REST catalog's, without /v1.");
    return false;
}

static bool call_url(struct outside *outside, const char *method, const char *url,
                     const json_t *body, json_t **out, struct error *err)
{
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    struct exchange exchange = {.method = method,
                                .url = url,
                                .server = outside->target.uri,
                                .content_type = "application/json",
                                .body = text};
    bool ok = perform_signed(outside, &exchange, err);
    if (ok && is_unauthorized(exchange.status) && outside->target.credential) {
        outside->token_until_ms = 0;
        ok = perform_signed(outside, &exchange, err);
    }
    ok = ok && check_answer(&exchange, err);
    if (ok && out)
        *out = json_incref(exchange.answer);
    json_decref(exchange.answer);
    free(text);
    return ok;
}

static const char *configured(const json_t *config, const char *name, const char *otherwise)
{
    return text_at(json_object_get(config, "overrides"), name,
                   text_at(json_object_get(config, "defaults"), name, otherwise));
}

static bool take_config(struct outside *outside, const json_t *config, struct error *err)
{
    const char *prefix = configured(config, "prefix", "");
    const char *separator = configured(config, "namespace-separator", SEPARATOR_DEFAULT);
    if (!json_is_object(config) || !is_one_word(prefix) || strpbrk(prefix, "?#") ||
        !is_one_word(separator) || strpbrk(separator, "?#/")) {
        error_set(err, ERROR_PROTOCOL, "the configuration of %s cannot be read",
                  outside->target.uri);
        return error_hint(err, "Check that the URI is an Iceberg REST catalog's.");
    }
    outside->root = mem_printf("%s/v1%s%s", outside->target.uri, *prefix ? "/" : "", prefix);
    free(outside->separator);
    outside->separator = mem_strdup(separator);
    return true;
}

static bool configure(struct outside *outside, struct error *err)
{
    struct buffer url = {0};
    json_t *config = NULL;
    buffer_printf(&url, "%s/v1/config", outside->target.uri);
    if (outside->target.warehouse)
        add_parameter(&url, "?warehouse=", outside->target.warehouse);
    bool ok = call_url(outside, "GET", buffer_string(&url), NULL, &config, err) &&
              take_config(outside, config, err);
    if (!ok && (err->code == ERROR_NOT_FOUND || err->code == ERROR_CORRUPT)) {
        err->code = ERROR_INVALID;
        error_format_hint(err, "Check the catalog's URI and warehouse.");
    }
    json_decref(config);
    buffer_free(&url);
    return ok;
}

bool rest_call(struct outside *outside, const char *method, struct outside_name name,
               const char *collection, const json_t *body, json_t **out, struct error *err)
{
    TRY(outside->root || configure(outside, err));
    struct buffer url = {0};
    buffer_printf(&url, "%s/namespaces", outside->root);
    for (const char *level = name.space, *end; level; level = *end ? end + 1 : NULL) {
        end = strchrnul(level, OUTSIDE_LEVEL_SEPARATOR);
        buffer_text(&url, level == name.space ? "/" : outside->separator);
        add_escaped(&url, level, (size_t)(end - level));
    }
    if (collection)
        buffer_printf(&url, "/%s", collection);
    if (name.table)
        add_parameter(&url, "/", name.table);
    if (strcmp(method, "DELETE") == 0)
        buffer_text(&url, "?purgeRequested=false");
    bool ok = call_url(outside, method, buffer_string(&url), body, out, err);
    buffer_free(&url);
    if (!ok) { /* The catalog may have come back with another prefix. */
        free(outside->root);
        outside->root = NULL;
    }
    return ok;
}
