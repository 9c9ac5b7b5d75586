/* permit.h: rights, for the handlers whose guard leaves something to them. Call on the loop.
 * Rights and names are as in auth.h. */
#pragma once

#include "auth/auth.h"
#include "catalog/catalog.h"
#include "http/request.h"

/* False from these two has failed the request. */
bool request_permit(struct http_request *request, unsigned rights, struct identifier what);
bool request_permit_topic(struct http_request *request, unsigned rights, const char *topic);

bool request_may(const struct http_request *request, unsigned rights, struct identifier what);
bool request_may_topic(const struct http_request *request, unsigned rights, const char *topic);
/* Whether its user has RIGHT_SEE or RIGHT_ADMIN on the job. */
bool request_check_job(const struct http_request *request, unsigned right, const char *name,
                       struct error *err);
/* A registry's subject has the grants of its topic. Any thread. */
bool request_check_subject(const struct http_request *request, unsigned rights, const char *subject,
                           struct error *err);

#define EVERYTHING ((struct identifier){NULL, NULL})

/* As catalog_unknown_topic, but it suggests no name to one who may not see them all. */
bool request_unknown_topic(const struct http_request *request, const char *name, struct error *err);
/* As catalog_list for all namespaces, but only those that its user may see. */
struct topic_list request_list_topics(const struct http_request *request);
/* A new array of the views that its user may see, as catalog_list_views has them. */
json_t *request_list_views(const struct http_request *request);
