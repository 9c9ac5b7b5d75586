/* lull.h: a moment without commits, in which a retype's last round cannot be overtaken. It is a
 * hold that neither a flush nor another hold ends: those wait for it. Call on the loop. */
#pragma once

#include "http/request.h"

/* True while the topic has a lull. The request's handler then runs again a little later, so it must
 * have done nothing yet. */
bool lull_defers(struct http_request *request, uint64_t topic_id);
