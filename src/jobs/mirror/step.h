/* step.h: a worker's part of a mirror.
 *
 * The input is {"task", "name", "definition", "cluster_id", "others_import"}, and for a promotion
 * "promotion": {"quiet_ms", "force"}.
 *
 *   follow  copies records until it fails or is killed, and reports to the node each second
 *   drain   copies all that is left of a quiet source, then schemas and group positions
 *   open    lets producers in
 *   plan    changes nothing, and answers {"name", "result", "topics", "obstacles", "notes"}
 *
 * Each may be killed at any moment, and repeated. */
#pragma once

#include "jobs/job.h"

bool job_mirror(const struct job_site *site, struct bytes input, struct error *err);
