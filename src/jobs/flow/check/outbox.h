/* outbox.h: a check's messages on their way to its webhook. They are in its record until they are
 * delivered, so each goes at least once, and in order. */
#pragma once

#include "jobs/flow/check/webhook.h"
#include "jobs/flow/operator.h"

enum {
    OUTBOX_MESSAGES_MAX = 50,
    OUTBOX_AGE_MS_MAX = 24 * 3600 * 1000,
    OUTBOX_RETRY_MS_MIN = 500,
    OUTBOX_RETRY_MS_MAX = 60000,
    OUTBOX_BATCHES_EVERY_MS = 10000, /* the failures of batches are told of no more often */
};

/* `{0}` drops every message. */
struct check_outbox {
    struct flow *flow;
    struct webhook *webhook;
    bool has_tried_first;
    bool is_sending;
    int64_t retry_ms;
    int64_t due_ms;         /* on the steady clock */
    int64_t batches_due_ms; /* likewise */
    struct error error;     /* of the last attempt */
};

bool check_outbox_open(struct check_outbox *outbox, struct flow *flow, struct error *err);
void check_outbox_close(struct check_outbox *outbox);

/* Takes the message. A batch's failure may join the one before it, whose "rows" and "batches" grow.
 */
void check_outbox_add(struct check_outbox *outbox, json_t *message);
/* Call before a commit: takes the outcome of the message under way. */
void check_outbox_tick(struct check_outbox *outbox);
/* Call while all that is in the record is committed: starts the next message, if it is due. */
void check_outbox_send(struct check_outbox *outbox);
/* How soon it wants those calls again; INT64_MAX with nothing to do. */
int64_t check_outbox_wait_ms(const struct check_outbox *outbox);
