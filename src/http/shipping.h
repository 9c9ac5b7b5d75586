/* shipping.h: the routes by which a job's worker commits records and notes together. Call on the
 * loop. Each finishes the request. `owner` is the job's transactional id. */
#pragma once

#include "base/position.h"
#include "http/request.h"

struct job;
struct topic;

/* What differs between kinds of job. */
struct shipper {
    bool names_notes; /* they come as an object, and otherwise as a list of their values */
    /* Whether the job may write to the topic. */
    bool (*owns)(struct http_request *request, const struct topic *topic);
    /* Optional: the job's notes are, past that position, as they are now. */
    void (*settled)(struct http_request *request, const char *owner, struct position position);
    int32_t idle_ms; /* after which an open transaction is aborted; 0 for a job's usual */
};

/* Fences every earlier worker, and answers {"producer", "epoch", "notes"}. */
void shipping_begin(struct http_request *request, const struct shipper *shipper, const char *owner);
/* Fences them, and removes the notes. */
void shipping_end(struct http_request *request, const char *owner);
/* Answers {"notes"}. */
void shipping_read_notes(struct http_request *request, const struct shipper *shipper,
                         const char *owner);
/* Takes what stream/shipment.h specifies, for the query's "producer" and "epoch", and perhaps
 * "commit". */
void shipping_store(struct http_request *request, const struct shipper *shipper, const char *owner);
/* Gives the body to `take`. The worker is alive, so its open transaction goes on. */
void shipping_report(struct http_request *request, struct job *job, const char *owner,
                     void (*take)(struct job *job, json_t *status));
