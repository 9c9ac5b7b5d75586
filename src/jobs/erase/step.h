/* step.h: the worker's side of an erasure. erasure/order.h specifies the input and the answer. */
#pragma once

#include "jobs/job.h"

bool job_erase(const struct job_site *site, struct bytes input, struct error *err);
