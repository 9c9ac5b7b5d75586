/* tidying.h: what the tasks share that commit through table/tidy.h. Calls block. */
#pragma once

#include "jobs/upkeep/task.h"

/* For what a step lists, which leaves room for the rest of a request's body. */
enum { TIDYING_BYTES_MAX = 640 << 10 };

/* Has the node commit `order`, which it takes over, as the body's member `name`. With NULL for both
 * it waits for the commit under way. `written`, unless NULL, is deleted if that certainly failed.
 */
bool tidying_send(const struct upkeep *upkeep, const char *name, json_t *order,
                  const struct object_list *written, struct error *err);

/* Adds "3 files" and `rest` to the summary, and the count to the details as `name`. Does nothing
 * for 0. */
void tidying_report(struct upkeep_report *report, const char *name, int64_t count, const char *noun,
                    const char *rest);
/* Has the task run again no later than `at_ms`; INT64_MAX changes nothing. */
void tidying_again(struct upkeep_report *report, int64_t at_ms);
