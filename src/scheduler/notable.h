/* notable.h: the jobs that are worth a look, on a node with thousands. Call on the loop. */
#pragma once

#include "scheduler/scheduler.h"

/* As scheduler_describe, without the maintenance that is neither running, failing nor paused. */
json_t *scheduler_describe_notable(struct scheduler *scheduler);
