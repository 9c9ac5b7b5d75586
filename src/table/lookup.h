/* lookup.h: answers tables_lookup from a draft that has caught up. Blocks.
 *
 * PACKED ANSWER, for workers. Both ends are the same executable, so no version is sent. A part is a
 * varint size and that many bytes.
 *
 *   zigzag varint  the changelog's first offset that the rows do not reflect; -1 with no changelog
 *   part           the location of the table's committed metadata
 *   part           the JSON text {"schema": as in Iceberg's metadata, "key": [field ids]}
 *   parts          each key's packed row, empty if it has none */
#pragma once

#include "table/draft.h"

struct lookup {
    struct bytes keys;
    bool is_packed;
    struct buffer *answer;
    struct error *error; /* ERROR_NONE on success */
    struct lookup *next;
};

void lookup_run(const struct lookup *lookup, struct draft *draft, int64_t changelog_end);
