/* workers.h: the real maintenance tasks and index rebuilds, run as worker processes are: with a
 * store of their own, while the node goes on between their file calls, and killed at any of them.
 */
#pragma once

#include "jobs/upkeep/task.h"
#include "model.h"

/* `meanwhile` is what the rest of the world may do between two calls of a worker. */
void workers_start(void (*meanwhile)(void));
/* Runs one task of the topic's maintenance to its end. */
void workers_run_task(struct model_topic *topic, enum upkeep_task task);
/* Runs a rebuild that the node has asked for. False if none can run now. */
bool workers_run_rebuild(void);
/* After the node's end. */
void workers_forget(void);
