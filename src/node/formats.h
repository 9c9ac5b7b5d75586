/* formats.h: keeps a node off a data folder that a newer tarn has written to. Calls block.
 *
 * "formats.json" has the version of each format that the last node to run there could write, by
 * the keys in docs/formats.md: {"metastore": 3, ...}. So a format is refused before anything is
 * changed, also one that lies deep in a table or is read only by a job. */
#pragma once

#include "base/io.h"

/* Writes nothing. ERROR_UNSUPPORTED. A folder without the file passes. */
bool formats_check(struct io *io, const char *folder, struct error *err);
/* The same for the journal's own files, as far as a start reads them. It leaves damage to that. */
bool formats_check_journal(struct io *io, const char *journal_folder, struct error *err);
/* Before this tarn writes anything else there. */
bool formats_declare(struct io *io, const char *folder, struct error *err);
