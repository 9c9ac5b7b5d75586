/* merge.h: the row that results when a change gives only some of its columns.
 * Rows are packed. One thread at a time. */
#pragma once

#include "catalog/keying.h"
#include "formats/changes.h"
#include "formats/tally.h"
#include "table/rivals.h"

struct merger;

/* `schema` must outlive the merger. */
struct merger *merger_new(const struct keying *keying, const struct schema *schema);
void merger_free(struct merger *merger); /* takes NULL */

/* Appends the result. `old` is empty if the key has no row. A sum that its column cannot hold
 * stays as it was, and the term is rescued and counted in `mishaps`. What `later` gave
 * stands, unless it is NULL. */
void merger_run(struct merger *merger, struct bytes old, struct bytes given,
                const struct change *change, const struct overtaking *later, struct buffer *out,
                struct mishaps *mishaps);
