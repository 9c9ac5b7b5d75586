/* wait_job.h: `tarn wait --job NAME` with no time. */
#pragma once

#include "client/client.h"

/* Waits until the job has committed all that its source has acknowledged by now, or is done.
 * `*out` is its last description, or NULL, and is the caller's after a failure too. */
bool wait_for_job(struct client *client, const char *name, int64_t timeout_ms, json_t **out,
                  struct error *err);
