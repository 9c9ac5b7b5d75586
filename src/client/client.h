/* client.h: calls to a node's HTTP port. They block; one thread at a time uses a client.
 *
 * An error answer becomes a `struct error` with the node's code, message and hint. When no node
 * answers, or the connection breaks, the code is ERROR_UNAVAILABLE. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

#define CLIENT_SERVER_DEFAULT "http://127.0.0.1:8181"
#define CLIENT_UNIX_SCHEME                                                                         \
    "unix:" /* and an abstract socket's name: how a node's workers pass TLS */

struct client;

/* `server` is a URL or HOST:PORT; NULL means TARN_SERVER, or else the default. Connects only at
 * the first call, and keeps the connection. With https it trusts TARN_CA_FILE, or else the system's
 * roots, and expects the name TARN_TLS_NAME, or else the URL's. */
bool client_open(const char *server, struct client **out, struct error *err);
void client_close(struct client *client); /* takes NULL */
/* A client shows TARN_TOKEN, or else TARN_USER with TARN_PASSWORD or the first line of the file at
 * TARN_PASSWORD_FILE. This replaces those; "" shows nothing. */
void client_set_token(struct client *client, const char *token);
/* The header that carries its credentials, as "Name: value"; or NULL. */
const char *client_authorization(const struct client *client);
/* With no slash at the end. */
const char *client_url(const struct client *client);
/* Makes another libcurl handle reach client_url as this client does. Close that one first. */
void client_lend_route(const struct client *client, void *curl);

/* Appends `text`, escaped for one path segment or one query value. */
void client_escape(struct buffer *out, const char *text);
/* "/api/v1/tables/" + the escaped topic + `suffix`, such as "/flush" or "". The caller frees it. */
char *client_table_path(const char *topic, const char *suffix);

/* Sends `body`, unless that is NULL, to a path such as "/api/v1/tables". `*out` is the caller's,
 * and JSON null after an empty answer; `out` may be NULL. */
bool client_call(struct client *client, const char *method, const char *path, const json_t *body,
                 json_t **out, struct error *err);

struct client_request {
    const char *method;
    const char *path;
    const char *content_type; /* NULL when there is no body */
    struct bytes body;
    const char *header; /* one more, as "Name: value"; or NULL */
    bool only_reads;    /* though it is no GET, so it may be sent twice */
    /* For client_stream: takes each piece of a successful answer. False ends the call with that
     * error. */
    bool (*on_data)(void *context, struct bytes data, struct error *err);
    /* Optional; asked at least once a second. True closes the connection, which cancels the work
     * in the node, and ends the call with ERROR_UNAVAILABLE. */
    bool (*cancelled)(void *context);
    void *context;
};

/* As client_call, for a body of any type. */
bool client_send(struct client *client, const struct client_request *request, json_t **out,
                 struct error *err);
/* Hands the answer to `on_data` as it arrives. One that is cut short is an error. */
bool client_stream(struct client *client, const struct client_request *request, struct error *err);
/* Replaces `out` with the answer's bytes. */
bool client_download(struct client *client, struct client_request request, struct buffer *out,
                     struct error *err);
