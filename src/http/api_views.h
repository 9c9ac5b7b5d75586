/* api_views.h: plain views under the routes of tables. Call on the loop. */
#pragma once

#include "http/request.h"

/* If the path's {topic} names a view, these take the request over and give true. */
bool api_describes_view(struct http_request *request);
bool api_drops_view(struct http_request *request);
