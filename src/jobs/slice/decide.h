/* decide.h: a worker's side of slices/order.h. */
#pragma once

#include "jobs/job.h"
#include "sql/engine.h"

/* `queries` keeps what it makes of each view from one call to the next; free it with
 * map_free(queries, free). Call sql_engine_reset afterwards. */
bool job_slice(const struct job_site *site, struct sql_engine *engine, struct map *queries,
               struct bytes input, struct error *err);
