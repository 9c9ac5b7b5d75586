/* adopt.h: makes another owner's Iceberg table one of the node's. Runs in a worker; calls block.
 *
 * The table gets a folder of tarn's as its location, so nothing is written in the former owner's.
 * All is prepared there, and registering the result is the only change that the node sees: a crash
 * leaves the whole table or none. */
#pragma once

#include "jobs/job.h"

/* `input` is the body of POST tables/T/adopt, with the "topic", its table's "namespace" and "name",
 * and the node's "defaults" and "catalogs". docs/adopting.md specifies the answer. */
bool job_adopt(const struct job_site *site, struct bytes input, struct error *err);
