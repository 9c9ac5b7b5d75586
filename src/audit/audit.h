/* audit.h: the table of administrative acts and refusals; docs/audit.md. Call on the loop.
 *
 * A node audits once it has a user, or when it is told to. Until then there is no table, and these
 * calls do nothing. */
#pragma once

#include "auth/auth.h"

#define AUDIT_TOPIC NAMESPACE_OF_NODE ".audit"

struct audit;
struct catalog;
struct stream;
struct tables;

enum audit_outcome {
    AUDIT_DONE,
    AUDIT_FAILED, /* it was allowed, and did not work */
    AUDIT_DENIED,
    AUDIT_UNAUTHENTICATED,
};

/* The texts are copied, cut to a limit, and must hold no secret. */
struct audit_event {
    const char *user;    /* or NULL. Of a failed login it is kept only if there is such a user. */
    const char *address; /* the client's, or NULL */
    const char *door;    /* "kafka", "catalog", "registry", "api", "pg" or "node" */
    const char *action;
    struct bytes object; /* may be null */
    const char *detail;  /* or NULL */
    enum audit_outcome outcome;
};

struct audit_options {
    struct auth *auth;
    struct catalog *catalog;
    struct stream *stream;
    struct tables *tables;
    struct io *io;
    int64_t ttl_ms; /* 0 keeps the rows for ever */
    bool is_always_on;
};

struct audit *audit_open(const struct audit_options *options);
/* Never waits or fails. All outcomes but AUDIT_DONE are kept at a bounded rate. */
void audit_record(struct audit *audit, const struct audit_event *event);
/* Call about ten times a second. */
void audit_tick(struct audit *audit);
/* Calls `done`, perhaps at once, when all events are stored or else logged. It then asks nothing
 * more of the stream or the tables. */
void audit_stop(struct audit *audit, void (*done)(void *context), void *context);
void audit_close(struct audit *audit); /* takes NULL */

void audit_metrics(const struct audit *audit, struct buffer *out);
