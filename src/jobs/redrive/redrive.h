/* redrive.h: sends dead letters to their table again. table/redrive.h specifies the input. */
#pragma once

#include "jobs/job.h"

bool job_redrive(const struct job_site *site, struct bytes input, struct error *err);
