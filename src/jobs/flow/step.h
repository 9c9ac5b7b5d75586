/* step.h: a worker's part in pipelines, routes, materialized views and checks. */
#pragma once

#include "jobs/job.h"
#include "sql/engine.h"

/* Does a task that flows/work.h specifies. */
bool job_flow(const struct job_site *site, struct sql_engine *engine, struct bytes input,
              struct error *err);
