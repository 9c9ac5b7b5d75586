/* rest.h: what the routes of the Iceberg REST catalog share. */
#pragma once

#include "http/table_call.h"

enum warehouse { WAREHOUSE_LAKE, WAREHOUSE_LIVE };

/* The warehouse that the path's prefix names. False has failed the request. */
bool rest_find_warehouse(struct http_request *request, enum warehouse *out);
/* As request_find_topic, for a path with a warehouse, a namespace and a table. */
const struct topic *rest_find_table(struct http_request *request, enum warehouse *warehouse);

/* The path's namespace, for a route that writes; or NULL, having failed the request, for a
 * warehouse other than `lake`. The namespace may not exist. */
const char *rest_find_lake(struct http_request *request);
/* As rest_find_lake, for a route that has no namespace. */
bool rest_check_lake(struct http_request *request);
/* The body as a JSON object with any members, which the request owns; or NULL, having failed it. */
json_t *rest_body(struct http_request *request);
/* Reads {"namespace": [...], "name": ...} into the request's arena. ERROR_INVALID. */
bool rest_read_identifier(struct http_request *request, const json_t *json, struct identifier *out,
                          struct error *err);

/* What an ERROR_NOT_FOUND says is missing. */
enum rest_subject { REST_NAMESPACE, REST_TABLE, REST_VIEW, REST_FILE };

/* As http_fail, with the hint in the message, since Iceberg's clients show nothing else. */
void rest_fail(struct http_request *request, enum rest_subject subject, const struct error *err);
/* Fails the request in the words that Iceberg's clients expect. */
void rest_fail_missing(struct http_request *request, enum rest_subject subject,
                       struct identifier identifier);
/* Answers as loadTable and loadView do. `location` is NULL for a staged table, and `access` is NULL
 * or from rest_access. */
void rest_reply_metadata(struct http_request *request, const char *location, const char *access,
                         struct bytes metadata);
/* The `defaults` of /v1/config. */
json_t *rest_access_defaults(const struct http_request *request);
/* The members of an answer that tell this client how to reach the table at `location`, as JSON
 * without braces, in the request's arena. `is_new` if the request makes the table. */
const char *rest_access(struct http_request *request, struct identifier table, const char *location,
                        bool is_new);
/* The error with its hint in its message. */
struct error rest_error(const struct error *err);

/* False or NULL from any of these has failed the request. */

/* Checks the warehouse too. */
bool rest_find_namespace(struct http_request *request, const char *name);
/* As request_find_topic. */
const struct topic *rest_hold_table(struct http_request *request, struct identifier table);
/* A member of the body that must be a string. */
const char *rest_read_text(struct http_request *request, const json_t *body, const char *member);
/* The body of a request on `lake` that makes something, and the name that it gives to that. */
bool rest_read_new(struct http_request *request, struct identifier *identifier,
                   const json_t **body);
/* The body of a rename on `lake`, to a namespace that exists. */
bool rest_read_rename(struct http_request *request, struct identifier *from, struct identifier *to);
