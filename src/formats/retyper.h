/* retyper.h: rows whose columns take new types, by the rules that records go by. What does not fit
 * goes to COLUMN_RESCUED, and what is there and fits comes back. One thread at a time. */
#pragma once

#include "catalog/settings.h"
#include "columns/rows.h"

struct retyper;

/* One column that changes, at any depth. It is not inside another that does. */
struct retyped {
    int32_t old_id;
    /* The retyper adds to these. */
    uint64_t recovered; /* values that left COLUMN_RESCUED */
    uint64_t displaced; /* values that went there */
    uint64_t remaining; /* those and the others that are there for this column */
};

struct retyper_options {
    /* Of the rows that come and of those that go. The fields that do not change have the same
     * names and types in both. Only `after` may have COLUMN_RESCUED, or both, or neither. Either
     * may end with format 3's lineage. */
    const struct schema *before;
    const struct schema *after;
    const struct settings *settings; /* the table's, as they will be */
    struct retyped *columns;
    size_t column_count;
};

/* All that the options point to must outlive the retyper. */
struct retyper *retyper_new(const struct retyper_options *options);
void retyper_free(struct retyper *retyper); /* takes NULL */

/* Gives rows `first` to `end`, converted, until the next call. A row that gains or loses a value
 * has a null COLUMN_LAST_UPDATED. NULL if something had to be rescued, and `after` has no place for
 * it. */
const struct rows *retyper_run(struct retyper *retyper, const struct rows *rows, uint32_t first,
                               uint32_t end);
