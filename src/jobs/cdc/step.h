/* step.h: a worker's part of a job that follows a database.
 *
 * The input is the job's row, as cdc/captures.c specifies it, with a "task":
 *
 *   follow  copies and follows until it fails or is killed, and reports to the node as it goes
 *   forget  removes what the node and the servers hold for a dropped job
 *   plan    changes nothing, and answers {"tables", "obstacles"}
 *   verify  compares the tables with their source, as verify/verify.h says
 *
 * Each may be killed at any moment, and repeated. */
#pragma once

#include "jobs/job.h"

bool job_cdc(const struct job_site *site, struct bytes input, struct error *err);
