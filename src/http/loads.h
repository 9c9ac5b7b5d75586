/* loads.h: a load is a transaction over HTTP, which adds lines to one topic. Call on the loop. */
#pragma once

#include "catalog/catalog.h"
#include "formats/tally.h"
#include "http/request.h"
#include "stream/transaction.h"

enum { LOAD_IDLE_MS = 60 * 1000 }; /* a load that is not heard from for this long is aborted */

/* Sets the id, producer and epoch of the load that `token` names, in the request's memory, and
 * gives the load more time. `topic` is the one that the path names, or NULL if there is none.
 * ERROR_CONFLICT if the load has been aborted. `*is_committed` may be NULL to refuse that too. */
bool load_find(struct http_request *request, const char *token, const struct topic *topic,
               struct transaction_request *out, bool *is_committed, struct error *err);

/* Finds what would go amiss if the open transaction were committed now. Sets the request's
 * on_cancel and time-out, and fails the request itself unless it calls `done`. */
void load_try(struct http_request *request, const struct topic *topic, int64_t producer_id,
              void (*done)(struct http_request *request, const struct mishaps *mishaps));
