#include "client/client.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/io.h"
#include "base/memory.h"

enum {
    CONNECT_TIMEOUT_MS = 10000,
    ANSWER_BYTES_MAX = 256 << 20, /* for one that is not streamed */
    DOWNLOAD_CHUNK_BYTES = 256 << 10,
    UPLOAD_CHUNK_BYTES = 512 << 10,
    PASSWORD_FILE_BYTES_MAX = 64 << 10,
};

struct client {
    CURL *curl;
    char *url;
    char *authorization;       /* or NULL */
    char *socket;              /* or NULL, like the next */
    struct curl_slist *detour; /* from the name in `url` to the host that was given */
    char reason[CURL_ERROR_SIZE];
    bool is_loopback;
};

/* One call in progress. */
struct transfer {
    struct client *client;
    const struct client_request *request;
    bool is_streamed;
    struct buffer *answer; /* unless it is streamed and successful */
    bool has_failed;       /* a callback has set `err` */
    struct error *err;
};

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET || address.s_addr == INADDR_ANY;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_https(const struct client *client)
{
    return strncasecmp(client->url, "https://", 8) == 0;
}

/* libcurl checks the URL's host, so the name goes there. */
static bool expect_name(struct client *client, CURLU *url, const char *host, const char *name)
{
    char *renamed = NULL;
    if (curl_url_set(url, CURLUPART_HOST, name, 0) != CURLUE_OK ||
        curl_url_get(url, CURLUPART_URL, &renamed, 0) != CURLUE_OK)
        return false;
    char *detour = mem_printf("::%s:", host);
    client->detour = curl_slist_append(NULL, detour);
    free(detour);
    free(client->url);
    client->url = mem_copy(renamed, strlen(renamed) - (renamed[strlen(renamed) - 1] == '/'));
    curl_free(renamed);
    return true;
}

static bool check_url(struct client *client)
{
    CURLU *url = curl_url();
    char *host = NULL;
    bool ok = (strncasecmp(client->url, "http://", 7) == 0 ||
               strncasecmp(client->url, "https://", 8) == 0) &&
              !strpbrk(client->url, "?#") &&
              curl_url_set(url, CURLUPART_URL, client->url, 0) == CURLUE_OK &&
              curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    client->is_loopback = ok && is_loopback(host);
    if (ok && is_https(client) && variable("TARN_TLS_NAME"))
        ok = expect_name(client, url, host, variable("TARN_TLS_NAME"));
    curl_free(host);
    curl_url_cleanup(url);
    return ok;
}

void client_set_token(struct client *client, const char *token)
{
    free(client->authorization);
    client->authorization = *token ? mem_printf("Authorization: Bearer %s", token) : NULL;
}

const char *client_authorization(const struct client *client)
{
    return client->authorization;
}

static bool append_password(struct buffer *out, struct error *err)
{
    const char *path = variable("TARN_PASSWORD_FILE");
    if (variable("TARN_PASSWORD")) {
        buffer_text(out, variable("TARN_PASSWORD"));
        return true;
    }
    if (!path) {
        error_set(err, ERROR_INVALID, "TARN_USER is set, but its password is not");
        return error_hint(err, "Set TARN_PASSWORD or TARN_PASSWORD_FILE, or use TARN_TOKEN.");
    }
    if (!io_read_file(io_system(), path, PASSWORD_FILE_BYTES_MAX, out, err))
        return error_wrap(err, "TARN_PASSWORD_FILE");
    out->size = strcspn(buffer_string(out), "\r\n");
    return true;
}

static bool read_credentials(struct client *client, struct error *err)
{
    const char *token = variable("TARN_TOKEN"), *user = variable("TARN_USER");
    if (token && strpbrk(token, " \t\r\n")) {
        error_set(err, ERROR_INVALID, "TARN_TOKEN has a space or a line break in it");
        return error_hint(err, "Set it to the one word that `tarn user token` printed.");
    }
    if (token)
        client_set_token(client, token);
    if (token || !user)
        return true;
    struct buffer pair = {0}, header = {0};
    buffer_printf(&pair, "%s:", user);
    bool ok = append_password(&pair, err);
    buffer_text(&header, "Authorization: Basic ");
    buffer_base64(&header, buffer_bytes(&pair));
    client->authorization = buffer_string(&header);
    buffer_free(&pair);
    return ok;
}

bool client_open(const char *server, struct client **out, struct error *err)
{
    if (!server) {
        server = getenv("TARN_SERVER");
        server = server && server[0] ? server : CLIENT_SERVER_DEFAULT;
    }
    struct client *client = mem_zalloc(1, sizeof *client);
    if (strncmp(server, CLIENT_UNIX_SCHEME, strlen(CLIENT_UNIX_SCHEME)) == 0) {
        client->socket = mem_strdup(server + strlen(CLIENT_UNIX_SCHEME));
        server = "localhost";
    }
    client->url = mem_printf("%s%s", strstr(server, "://") ? "" : "http://", server);
    for (char *end = strchr(client->url, '\0'); end > client->url && end[-1] == '/';)
        *--end = '\0';
    if (!check_url(client)) {
        error_set(err, ERROR_INVALID, "\"%s\" is not the URL of a node", server);
        error_hint(err, "Give --server or TARN_SERVER as %s.", CLIENT_SERVER_DEFAULT);
    } else if (!(client->curl = curl_easy_init())) {
        error_set(err, ERROR_IO, "cannot start libcurl");
    } else if (read_credentials(client, err)) {
        *out = client;
        return true;
    }
    client_close(client);
    return false;
}

void client_close(struct client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    free(client->authorization);
    curl_slist_free_all(client->detour);
    free(client->socket);
    free(client->url);
    free(client);
}

const char *client_url(const struct client *client)
{
    return client->url;
}

void client_lend_route(const struct client *client, void *curl)
{
    if (client->is_loopback)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (client->socket)
        curl_easy_setopt(curl, CURLOPT_ABSTRACT_UNIX_SOCKET, client->socket);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, client->detour);
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (variable("TARN_CA_FILE")) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, variable("TARN_CA_FILE"));
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

void client_escape(struct buffer *out, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (*at < 0x80 && (isalnum(*at) || strchr("-._~", *at)))
            buffer_byte(out, *at);
        else
            buffer_printf(out, "%%%02X", *at);
    }
}

char *client_table_path(const char *topic, const char *suffix)
{
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/tables/");
    /* An empty segment would address the list of tables. No topic is called " ". */
    client_escape(&path, topic[0] ? topic : " ");
    buffer_text(&path, suffix);
    return buffer_string(&path);
}

static long answer_status(const struct client *client)
{
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool take_data(struct transfer *transfer, struct bytes data)
{
    const struct client_request *request = transfer->request;
    if (transfer->is_streamed && answer_status(transfer->client) / 100 == 2)
        return request->on_data(request->context, data, transfer->err);
    if (transfer->answer->size + data.size > ANSWER_BYTES_MAX)
        return error_set(transfer->err, ERROR_LIMIT, "the answer is larger than %d MiB",
                         ANSWER_BYTES_MAX >> 20);
    buffer_append(transfer->answer, data.data, data.size);
    return true;
}

static size_t on_write(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    transfer->has_failed = !take_data(transfer, bytes_make(data, size * count));
    return transfer->has_failed ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct client_request *request = ((struct transfer *)context)->request;
    return request->cancelled && request->cancelled(request->context);
}

static void set_options(struct transfer *transfer, const char *url, struct curl_slist *headers)
{
    const struct client_request *request = transfer->request;
    CURL *curl = transfer->client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->client->reason);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* A topic called ".." stays a name. */
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "tarn/" TARN_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    /* libcurl repeats a request whose reused connection dies, though it may have been applied. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT,
                     (long)(strcmp(request->method, "GET") != 0 && !request->only_reads));
    if (request->on_data)
        curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)DOWNLOAD_CHUNK_BYTES);
    client_lend_route(transfer->client, curl);
    if (request->content_type) {
        const void *data = request->body.data;
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, data ? data : "");
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_CHUNK_BYTES);
    }
}

static bool fail_certificate(const struct client *client, const char *reason, struct error *err)
{
    error_set(err, ERROR_INVALID, "the certificate of %s is not accepted: %s", client->url, reason);
    return error_hint(err, "Set TARN_CA_FILE to its CA's certificate. Call the node by a name that "
                           "the certificate has, or set TARN_TLS_NAME to one.");
}

static bool fail_transport(const struct client *client, CURLcode code, struct error *err)
{
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return fail_certificate(client, client->reason, err);
    if (code == CURLE_SSL_CACERT_BADFILE && variable("TARN_CA_FILE")) {
        error_set(err, ERROR_INVALID, "cannot read a certificate from \"%s\"",
                  variable("TARN_CA_FILE"));
        return error_hint(err, "Set TARN_CA_FILE to a PEM file.");
    }
    if (code == CURLE_SSL_CONNECT_ERROR) {
        error_set(err, ERROR_UNAVAILABLE, "no TLS at %s: %s", client->url, client->reason);
        return error_hint(err, "Use http:// for a node that has no tls.cert.");
    }
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return error_set(err, ERROR_UNAVAILABLE, "cancelled");
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
        code == CURLE_OPERATION_TIMEDOUT) {
        error_set(err, ERROR_UNAVAILABLE, "no node answers at %s", client->url);
        return error_hint(err, "Start one with `tarn serve`, or give its address with --server or "
                               "TARN_SERVER.");
    }
    error_set(err, ERROR_UNAVAILABLE, "the connection to %s broke: %s", client->url,
              curl_easy_strerror(code));
    return error_hint(err, "Check that the node is running, and that this is its HTTP port.");
}

static bool fail_stranger(const struct client *client, struct error *err)
{
    error_set(err, ERROR_PROTOCOL, "%s gave an answer (status %ld) that is not tarn's", client->url,
              answer_status(client));
    return error_hint(err, "Check that --server or TARN_SERVER names a node's HTTP port.");
}

static enum error_code code_of_answer(long status, const char *type)
{
    switch (status) {
    case 400:
    case 405:
        return ERROR_INVALID;
    case 401:
    case 403:
        return ERROR_FORBIDDEN;
    case 404:
        return ERROR_NOT_FOUND;
    case 406:
    case 415:
        return ERROR_UNSUPPORTED;
    case 409:
        return strcmp(type, "AlreadyExistsException") == 0 ? ERROR_EXISTS : ERROR_CONFLICT;
    case 413:
        return ERROR_LIMIT;
    case 503:
        return ERROR_UNAVAILABLE;
    case 507:
        return ERROR_FULL;
    default:
        return ERROR_IO;
    }
}

static json_t *parse_answer(struct buffer *answer)
{
    return json_loadb(buffer_string(answer), answer->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static bool fail_answer(const struct client *client, struct buffer *answer, struct error *err)
{
    json_t *json = parse_answer(answer);
    const char *message = NULL;
    const char *type = NULL;
    const char *hint = "";
    if (json_unpack(json, "{s:{s:s,s:s,s?s}}", "error", "message", &message, "type", &type, "hint",
                    &hint) == 0) {
        error_set(err, code_of_answer(answer_status(client), type), "%s", message);
        error_hint(err, "%s", hint);
    } else {
        fail_stranger(client, err);
    }
    json_decref(json);
    return false;
}

/* A node that tells a client to keep to its rate has done nothing, so any request can go again. */
static bool wait_for_rate(struct transfer *transfer)
{
    enum { STEPS_PER_SECOND = 10, WAIT_SECONDS_MAX = 30 };
    curl_off_t seconds = 0;
    curl_easy_getinfo(transfer->client->curl, CURLINFO_RETRY_AFTER, &seconds);
    TRY(answer_status(transfer->client) == 429 && seconds > 0 && seconds <= WAIT_SECONDS_MAX);
    for (curl_off_t step = 0; step < seconds * STEPS_PER_SECOND; step++) {
        TRY(!on_progress(transfer, 0, 0, 0, 0));
        usleep(1000000 / STEPS_PER_SECOND);
    }
    transfer->answer->size = 0;
    return true;
}

static bool perform(struct transfer *transfer)
{
    struct client *client = transfer->client;
    const struct client_request *request = transfer->request;
    char *url = mem_printf("%s%s", client->url, request->path);
    char *type = mem_printf("Content-Type: %s", request->content_type ? request->content_type : "");
    struct curl_slist *headers = curl_slist_append(curl_slist_append(NULL, type), "Expect:");
    if (client->authorization)
        headers = curl_slist_append(headers, client->authorization);
    if (request->header)
        headers = curl_slist_append(headers, request->header);
    set_options(transfer, url, headers);
    CURLcode code = curl_easy_perform(client->curl);
    while (code == CURLE_OK && wait_for_rate(transfer))
        code = curl_easy_perform(client->curl);
    curl_slist_free_all(headers);
    free(type);
    free(url);

    if (transfer->has_failed)
        return false;
    if (code != CURLE_OK)
        return fail_transport(client, code, transfer->err);
    return answer_status(client) / 100 == 2 || fail_answer(client, transfer->answer, transfer->err);
}

bool client_stream(struct client *client, const struct client_request *request, struct error *err)
{
    struct buffer answer = {0};
    bool ok = perform(&(struct transfer){
        .client = client, .request = request, .is_streamed = true, .answer = &answer, .err = err});
    buffer_free(&answer);
    return ok;
}

static bool keep(void *out, struct bytes data, struct error *err)
{
    (void)err;
    buffer_append(out, data.data, data.size);
    return true;
}

bool client_download(struct client *client, struct client_request request, struct buffer *out,
                     struct error *err)
{
    request.on_data = keep;
    request.context = out;
    out->size = 0;
    return client_stream(client, &request, err);
}

bool client_send(struct client *client, const struct client_request *request, json_t **out,
                 struct error *err)
{
    struct buffer answer = {0};
    bool ok = perform(
        &(struct transfer){.client = client, .request = request, .answer = &answer, .err = err});
    if (ok && out) {
        *out = answer.size ? parse_answer(&answer) : json_null();
        ok = *out || fail_stranger(client, err);
    }
    buffer_free(&answer);
    return ok;
}

bool client_call(struct client *client, const char *method, const char *path, const json_t *body,
                 json_t **out, struct error *err)
{
    struct client_request request = {.method = method, .path = path};
    char *text = body ? json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY) : NULL;
    if (text) {
        request.content_type = "application/json";
        request.body = bytes_of(text);
    }
    bool ok = client_send(client, &request, out, err);
    free(text);
    return ok;
}
