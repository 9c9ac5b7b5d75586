/* scrub.h: takes what was deleted or overwritten out of a SQLite metastore's files. */
#pragma once

#include "metastore/facts.h"

/* Blocks. Writes the database anew, which needs its size in free space, and empties its log. */
bool metastore_scrub_sqlite(struct facts facts, struct error *err);
