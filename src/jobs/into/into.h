/* into.h: writes a query's result to a table in one commit. Calls block.
 *
 * The node has committed the table's records and, where it matters, holds it: see http/api_into.c.
 */
#pragma once

#include "jobs/job.h"
#include "sql/engine.h"

/* `input` is the body of POST tables/T/into, with "topic" and "table_zone", and if the table exists
 * "namespace" and "table". The answer is that route's. After ERROR_CONFLICT no row was written, and
 * the work may succeed if it is done again. Call sql_engine_reset afterwards. */
bool job_into(const struct job_site *site, struct sql_engine *engine, struct bytes input,
              struct error *err);
