/* verdicts.h: keeps a check's record, as flows/check.h specifies it, in its flow's note: what the
 * runs have found, the failures that hold, and who is told. Calls block. */
#pragma once

#include "jobs/flow/check/outbox.h"
#include "jobs/flow/check/probe.h"

enum {
    OPEN_FAILURES_MAX = 20,
    WARNING_MS = 10 * 60 * 1000, /* for which a job shows a failure that holds nothing */
    /* A failure that holds is tried again after a tenth of its age, within these bounds, and after
     * no less than ten times as long as the last try took. */
    RETRY_MS_MIN = 500,
    RETRY_MS_MAX = 30000,
};

struct verdicts {
    struct flow *flow;
    bool holds;
    struct check_outbox outbox;
    size_t next_retry; /* among the open failures */
    int64_t retry_due_ms;
};

bool verdicts_open(struct verdicts *verdicts, struct flow *flow, struct error *err);
void verdicts_close(struct verdicts *verdicts); /* takes `{0}` */

/* Whether no more failures of partitions can be kept, so that none may be checked. */
bool verdicts_are_full(const struct verdicts *verdicts);
/* Each takes the finding. `offsets` is as in a scope. */
void verdicts_add_partition(struct verdicts *verdicts, struct finding finding,
                            const struct period *partition);
void verdicts_add_batch(struct verdicts *verdicts, struct finding finding, json_t *offsets);
/* Whether a batch's failure would need its offsets. */
bool verdicts_want_offsets(const struct verdicts *verdicts);

/* From the operator's tick: tries a failure again, tends the webhook and sets the flow's trouble.
 */
bool verdicts_tick(struct verdicts *verdicts, struct error *err);
/* How soon it wants that again. */
int64_t verdicts_wait_ms(const struct verdicts *verdicts);
