/* sealing.h: a job's secret is plain in memory and sealed in its stored row. One that no key opens
 * stays sealed in memory too: the job cannot run, but its row is kept whole. */
#pragma once

#include "scheduler/scheduler.h"

/* Blocks. Changes `definition` in place. */
bool sealing_seal(struct secrets *secrets, const struct job_kind *kind, json_t *definition,
                  struct error *err);
/* In place. Gives whether the row should be stored again: it was in clear, or under an old key. */
bool sealing_open(const struct secrets *secrets, const struct job_kind *kind, json_t *definition);
/* ERROR_FORBIDDEN if the job's secret is still sealed. */
bool sealing_check(const struct secrets *secrets, const struct job *job, struct error *err);
