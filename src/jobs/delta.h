/* delta.h: what an edit changes in a keyed table, from the files that it changes. Blocks. */
#pragma once

#include "jobs/index_filler.h"

/* Fills and prepares the delta that table/reindex.h specifies. */
bool delta_make(struct index_filler *filler, uint64_t *key_count, struct error *err);
