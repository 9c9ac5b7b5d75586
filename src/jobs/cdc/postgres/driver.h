/* driver.h: PostgreSQL as a source, through a publication and a logical slot. */
#pragma once

#include "jobs/cdc/source.h"

extern const struct cdc_driver cdc_postgres_driver;
