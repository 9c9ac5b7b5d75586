/* restorer.h: a row becomes its record's value again, in the encoding of the schema that wrote it.
 * One thread at a time.
 *
 * The value is equal as data. Where the columns could not give that, the row has the value's bytes
 * in COLUMN_RAW, and they are the answer. A column that has been dropped since gives its field's
 * default. docs/schemas.md has the rules. */
#pragma once

#include "catalog/settings.h"
#include "columns/rows.h"
#include "formats/schema_finder.h"

struct restorer;

/* `rows` has the table's current schema, with tarn's own columns. It may be emptied and filled
 * again, but it and `settings` must outlive the restorer. */
struct restorer *restorer_new(const struct rows *rows, const struct settings *settings,
                              struct schema_finder finder);
void restorer_free(struct restorer *restorer); /* takes NULL */

/* Whether a schema wrote the row: its COLUMN_KAFKA has a schema id or a message. */
bool restorer_serves(const struct restorer *restorer, uint32_t row);

/* Appends the value of such a row, with its framing. On failure `out` is as it was.
 *   ERROR_INVALID  it never can: the schema is gone, or a retype has left a value that is not its
 * own any other      the finder's; ask again later */
bool restorer_write(struct restorer *restorer, uint32_t row, struct buffer *out, struct error *err);
