/* stale_files.h: files that were written before a column was rewritten under another type.
 *
 * They know the column by its old field id, so their values would read as null. No requirement of a
 * commit rules that out: an engine that loses a race loads the table again and adds the same files.
 */
#pragma once

#include "iceberg/metadata.h"

/* ERROR_CONFLICT if the statistics of a file that a new snapshot adds show such values, and
 * ERROR_INVALID if `main` goes back to a snapshot that has such a column. Blocks. */
bool stale_files_check(struct store *store, const struct metadata *before,
                       const struct metadata *after, struct error *err);
