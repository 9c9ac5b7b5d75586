#include "jobs/mirror/registry_link.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "base/memory.h"
#include "iceberg/json.h"
#include "registry/calls.h"

enum { ANSWER_BYTES_MAX = 32 << 20, TIMEOUT_MS = 30000 };

static size_t keep_answer(char *data, size_t size, size_t count, void *link)
{
    struct buffer *answer = &((struct registry_link *)link)->answer;
    buffer_append(answer, data, size * count);
    return answer->size <= ANSWER_BYTES_MAX ? size * count : 0;
}

bool registry_link_open(struct registry_link *link, const char *url, const json_t *credentials,
                        struct error *err)
{
    static const struct {
        const char *name;
        CURLoption option;
    } properties[] = {
        {"basic.auth.user.info", CURLOPT_USERPWD}, {"bearer.auth.token", CURLOPT_XOAUTH2_BEARER},
        {"ssl.ca.location", CURLOPT_CAINFO},       {"ssl.certificate.location", CURLOPT_SSLCERT},
        {"ssl.key.location", CURLOPT_SSLKEY},      {"ssl.key.password", CURLOPT_KEYPASSWD},
    };
    CURL *curl = link->curl = curl_easy_init();
    if (!curl)
        return error_set(err, ERROR_IO, "cannot start libcurl");
    link->url = mem_copy(url, strlen(url) - (url[strlen(url) - 1] == '/'));
    link->headers = curl_slist_append(NULL, "Content-Type: application/vnd.schemaregistry.v1+json");
    link->headers = curl_slist_append(link->headers, "Expect:");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, link->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, link);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    if (json_text_at(credentials, "bearer.auth.token"))
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    for (size_t i = 0; i < ARRAY_COUNT(properties); i++)
        if (json_text_at(credentials, properties[i].name))
            curl_easy_setopt(curl, properties[i].option,
                             json_text_at(credentials, properties[i].name));
    return true;
}

void registry_link_close(struct registry_link *link)
{
    curl_easy_cleanup(link->curl);
    curl_slist_free_all(link->headers);
    buffer_free(&link->answer);
    free(link->url);
}

static bool check_status(const struct registry_link *link, const json_t *answer, struct error *err)
{
    long status = 0;
    curl_easy_getinfo(link->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == 200 && answer)
        return true;
    int64_t code = json_integer_at(answer, "error_code", 0);
    const char *message = json_text_at(answer, "message");
    if (message && (code / 100 == 404 || code / 100 == 422))
        return error_set(err,
                         code / 100 == 404               ? ERROR_NOT_FOUND
                         : code == REFUSAL_NOT_PERMITTED ? ERROR_EXISTS
                                                         : ERROR_INVALID,
                         "%s", message);
    error_set(err, ERROR_UNAVAILABLE, "%s answered %ld: %s", link->url, status,
              message && code ? message : "that is no registry's answer");
    return error_hint(err, status == 401 || status == 403
                               ? "Check basic.auth.user.info in the file that --config names."
                               : "Check the URL that --registry gives.");
}

bool registry_link_call(struct registry_link *link, const char *method, const char *path,
                        json_t *body, json_t **out, struct error *err)
{
    char *url = mem_printf("%s%s", link->url, path);
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    json_decref(body);
    link->answer.size = 0;
    curl_easy_setopt(link->curl, CURLOPT_URL, url);
    curl_easy_setopt(link->curl, CURLOPT_HTTPGET, 1L);
    if (text)
        curl_easy_setopt(link->curl, CURLOPT_POSTFIELDS, text);
    curl_easy_setopt(link->curl, CURLOPT_CUSTOMREQUEST, method);
    CURLcode code = curl_easy_perform(link->curl);
    free(text);
    free(url);
    if (code != CURLE_OK)
        return error_set(err, ERROR_UNAVAILABLE, "no answer from %s: %s", link->url,
                         curl_easy_strerror(code));
    json_t *answer = json_loads(buffer_string(&link->answer), JSON_DECODE_ANY, NULL);
    bool ok = check_status(link, answer, err);
    if (ok && out)
        *out = answer;
    else
        json_decref(answer);
    return ok;
}
