/* fit.h: makes a flow's targets, or changes them to suit it. Call on the loop. */
#pragma once

#include "scheduler/scheduler.h"

/* `results` is NULL after a failure, and lasts until this returns. It has, for each target,
 * {"table", "id", "columns", "key", "had_rows", "added": [COLUMN], "result"}, where the last is
 * "created", "remade", "altered", "unchanged" or "dropped". */
typedef void fit_done(void *context, json_t *results, const struct error *err);

/* `targets` lists one or more of what work.h calls a TARGET, or {"table", "drops": true} for one of
 * the job's own that it needs no more. One of its own that does not fit is made anew if it has
 * "may_remake". All are checked before any is changed. `done` never runs before this returns. */
struct fit *fit_start(struct scheduler *scheduler, const struct job_services *services,
                      const char *job, json_t *targets, bool is_dry_run, fit_done *done,
                      void *context);
/* `done` does not run after this. */
void fit_cancel(struct fit *fit);
