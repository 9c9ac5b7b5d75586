/* captures.h: the jobs that follow databases. Call on the loop.
 *
 * A dropped one goes on as "dropping:NAME:ID" until a worker has removed its slots and its notes.
 * jobs/cdc/step.h specifies the steps. */
#pragma once

#include "scheduler/scheduler.h"

enum { CAPTURES_MAX = 16 };

extern const struct job_kind capture_kind;

/* Valid until the loop runs on. ERROR_NOT_FOUND. */
bool capture_find(struct scheduler *scheduler, const char *name, struct job **out,
                  struct error *err);
/* Its transactional id, which no other job ever has. */
const char *capture_owner(const struct job *job);
/* A new object: the input of a step, or of other work for the job. It has the passwords. */
json_t *capture_order(const struct job *job, const char *task);

/* What is asked for. The values are borrowed. */
struct capture_wish {
    const char *name;
    json_t *definition;
    json_t *passwords;
    bool replaces;
};

/* What capture_define would do: "created", "unchanged" or "replaced". ERROR_EXISTS if the job
 * differs, unless the wish `replaces`. */
bool capture_check(struct scheduler *scheduler, const struct capture_wish *wish,
                   const char **result, struct error *err);
/* Makes the job or changes it, and completes `request` once that is durable. Fails likewise. */
bool capture_define(struct scheduler *scheduler, const struct capture_wish *wish,
                    struct job_request *request, const char **result, struct error *err);

/* Has the job empty a table and load it again. */
void capture_reload(struct job *job, const char *topic);

enum { CAPTURE_REPAIR_BYTES_MAX = 256 << 10 }; /* of one table's keys */

/* Has the job delete some rows, and copy the table over itself. `keys` is base64 of packed rows,
 * each with a varint size before it. False, with nothing done, if too many keys are waiting. */
bool capture_repair(struct job *job, const char *topic, const char *keys);

/* Takes in what its worker reports: {"summary", "behind_since_ms", "order", "counts": {STATE: N},
 * "tables": [{"source", "table", "state", "copied_rows", "row_estimate", "message", "hint"}]},
 * where paused tables come first, and "order" is the last that it has carried out. */
void capture_report(struct job *job, json_t *status);
