/* api_groups.h: consumer groups, under /api/v1. A group exists while it has members or offsets. A
 * user sees its offsets in the topics that the user may read. */
#pragma once

#include "http/request.h"

void api_list_groups(struct http_request *request);
void api_show_group(struct http_request *request);
void api_reset_group(struct http_request *request);

/* Fills `err` with ERROR_NOT_FOUND. Returns false. */
bool group_unknown(const char *name, struct error *err);
/* Whether the group is no other user's, or the request has these rights on everything. */
bool group_is_open_to(const struct http_request *request, struct bytes name, unsigned rights);
size_t group_member_count(const struct http_services *services, struct bytes name);
/* The topic with that id for the caller to release, or NULL if it has gone or may not be read. */
const struct topic *group_find_topic(struct http_request *request, uint64_t topic_id);
