/* equality.h: turns equality deletes into positions.
 *
 * Such a file deletes the rows that equal one of its own in the columns that it names, a null being
 * equal to a null, from the data files with a lower sequence number: those of its partition or, if
 * its spec is unpartitioned, all. DuckDB does the join, and spills it if it outgrows memory. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* Delete files, in sets that compare the same columns. `{0}` is empty. */
struct equalities {
    struct map sets;
};

/* Copies `file`, which `described` is the manifest's entry for. */
void equality_add(struct equalities *equalities, const struct source_file *file,
                  const struct data_file *described, bool is_global);
/* Adds the rows that they delete to `deleted` in the source's files. */
bool equality_apply(const struct equalities *equalities, const struct source *source,
                    struct duck_session *session, struct error *err);
void equalities_free(struct equalities *equalities);
