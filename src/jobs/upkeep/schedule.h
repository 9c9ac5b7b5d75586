/* schedule.h: maintenance as a kind of job. Each table has one, from its creation to its drop. */
#pragma once

#include "scheduler/kind.h"

extern const struct job_kind upkeep_kind;
