/* mirrors.h: the jobs that follow other Kafka clusters. Call on the loop.
 *
 *   FOLLOWING --"drain"--> OPENING --"open"--> PROMOTED
 *
 * Each phase is durable before its step starts. So a promotion that a crash cuts short has either
 * opened no topic, or goes on by itself. jobs/mirror/step.h specifies the steps. */
#pragma once

#include "scheduler/scheduler.h"

enum { MIRRORS_MAX = 16 };

extern const struct job_kind mirror_kind;

/* Valid until the loop runs on. ERROR_NOT_FOUND. */
bool mirror_find(struct scheduler *scheduler, const char *name, struct job **out,
                 struct error *err);
/* Borrowed. */
json_t *mirror_definition(const struct job *job);
bool mirror_is_promoted(const struct job *job);

/* Makes the job or changes its definition, and completes `request` once that is durable. `*result`
 * becomes "created", "unchanged" or "replaced". ERROR_EXISTS if it differs, unless it `replaces`.
 */
bool mirror_define(struct scheduler *scheduler, const char *name, json_t *definition, bool replaces,
                   struct job_request *request, const char **result, struct error *err);

/* Takes in what its worker reports: {"summary", "topics", "lag_records", "behind_since_ms",
 * "stopped": [{"topic", "message", "hint", "is_passing"}], "stopped_topics"}. */
void mirror_report(struct job *job, json_t *status);
