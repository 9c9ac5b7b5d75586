/* table_call.h: how a handler finds a topic and waits for its table. Call on the loop.
 *
 * A request to the tables cannot be taken back, and a stuck table may never complete one. So the
 * HTTP request leaves its call behind when it is cancelled, and the call frees itself later. */
#pragma once

#include "catalog/catalog.h"
#include "http/request.h"
#include "table/tables.h"

enum { TABLE_CALLS_LEFT_MAX = 256 }; /* left behind, for each topic */

/* `result` lasts until this returns; its metadata and rows may be taken. */
typedef void table_call_done(struct http_request *request, struct table_request *result);

/* Gives the request to pass to one of tables.h's calls, and sets on_cancel until `done` runs.
 * `arguments`, unless NULL, is retained for as long as the tables may read it. Gives NULL, having
 * failed the HTTP request, unless table_call_has_room. */
struct table_request *table_call_new(struct http_request *request, uint64_t topic_id,
                                     json_t *arguments, table_call_done *done);
bool table_call_has_room(uint64_t topic_id);
/* Leaves the request's call behind: its `done` will not run. */
void table_call_leave(struct http_request *request);
/* If the call failed, fails the HTTP request with its error and gives true. */
bool table_call_failed(struct http_request *request, const struct table_request *result);
/* The same, and also if topic_check_whole now fails for its table: a load may have begun meanwhile.
 */
bool table_read_failed(struct http_request *request, const struct table_request *result);

/* Runs the route's handler. Dead letters get their topic only when their source's writer meets the
 * first, so if the path names one that is not there, that writer catches up before. */
void request_dispatch(struct http_request *request);

/* The topic that the path names, which the request holds until it ends or is given another; or
 * NULL, having failed the request. */
const struct topic *request_find_topic(struct http_request *request);
/* The same, but a plain stream is refused. */
const struct topic *request_find_table(struct http_request *request);
/* Takes the reference to `topic`, which may be NULL, and gives it back under the same terms.
 * The stream then knows it, however new it is. */
const struct topic *request_hold_topic(struct http_request *request, const struct topic *topic);
/* If topic_check_whole fails, fails the request with that and gives true. */
bool request_refuses_loading(struct http_request *request, const struct topic *topic);
/* As http_fail, but ERROR_NOT_FOUND means that there is no such table. */
void request_fail_table(struct http_request *request, const struct error *err);
/* ERROR_INVALID unless the topic's settings give it a changelog. */
bool topic_check_changelog(const struct topic *topic, struct error *err);
