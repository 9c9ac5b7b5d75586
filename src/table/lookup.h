/* lookup.h: answers tables_lookup from a draft that has caught up. Blocks. */
#pragma once

#include "table/draft.h"

struct lookup {
    struct bytes keys;
    struct buffer *answer;
    struct error *error; /* ERROR_NONE on success */
    struct lookup *next;
};

void lookup_run(const struct lookup *lookup, struct draft *draft);
