/* ahead.h: what to fetch along with bytes that DuckDB asks for. It reads a page at a time, and a
 * request for each would be far too slow. A wrong guess here costs only time.
 *
 * Call with the fetcher's lock held. */
#pragma once

#include "sql/remote/fetcher.h"

/* Adds the end of a file that is being opened, and those of the next few. */
void ahead_add_ends(struct fetch_batch *batch, struct remote_file *file);
/* Adds the range, the rest of its column chunk, and the chunks likely to be read soon. */
void ahead_add_chunks(struct fetch_batch *batch, struct remote_file *file, uint64_t offset,
                      size_t size);
/* Learns from a read, wherever its bytes come from. */
void ahead_note_read(struct remote_file *file, uint64_t offset);
