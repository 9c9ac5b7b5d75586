/* packed_change.h: the records of a table with tarn.cdc. Any thread.
 *
 * Columns go by field id, so a record means the same on either side of an alter.
 *
 * PACKED CHANGE, version 1: a record's value. Counts and sizes are varints.
 *
 *   size  field
 *      1  the version
 *      1  enum packed_op. A truncate ends here.
 *   n, N  the old key, as a packed row (packed.h): that of a delete, which ends here, or of an
 *         upsert that changes its key. Otherwise empty.
 *   n     a count of the columns that the upsert leaves as they are, and the field id of each
 *   n     a count of the values that their columns cannot hold, and for each the field id, a size
 *         and the source's text
 *   rest  the row, packed */
#pragma once

#include "formats/row_maker.h"

enum { PACKED_CHANGE_VERSION = 1 };

enum packed_op { PACKED_UPSERT, PACKED_DELETE, PACKED_TRUNCATE };

/* What row_maker_add_changes does for such a table. It never changes the shape: a field that the
 * table lacks is ignored, and a value that is not of its column's type is rescued, in base64. */
enum row_outcome packed_change_add(struct row_maker *maker, int32_t partition,
                                   const struct record *record, struct changes *changes,
                                   struct mishaps *mishaps);
