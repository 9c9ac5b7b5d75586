/* provenance.h: whether a data file's rows are their records' own, so that they may be replayed.
 *
 * tarn names its files with a UUID of version 4 or 8 and nothing more. Where such a file has rows
 * from a query or from another engine, the UUID's variant bits are 11 in place of 10. */
#pragma once

#include "catalog/settings.h"
#include "iceberg/manifest.h"
#include "iceberg/metadata.h"

void provenance_mark_foreign(uint8_t uuid[UUID_BYTES]);
/* False too for a file that was in the table before its topic was made. */
bool provenance_is_own(const struct settings *settings, const char *uri, int64_t sequence_number);

/* Whether the file is not tarn's own, and yet may have rows with offsets. Such rows would pass for
 * records if they came into a file with tarn's. `entry` has all its statistics. */
bool provenance_may_mislead(const struct settings *settings, const struct metadata *metadata,
                            const struct manifest_entry *entry);
