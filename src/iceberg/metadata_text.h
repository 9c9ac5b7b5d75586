/* metadata_text.h: the JSON text of a table's or view's metadata file. Blocks. */
#pragma once

#include "storage/store.h"

/* Fills the empty `out`, expanding a file that is compressed with gzip. ERROR_NOT_FOUND;
 * ERROR_CORRUPT; ERROR_LIMIT past METADATA_BYTES_MAX. */
bool metadata_read_text(struct store *store, const char *uri, struct buffer *out,
                        struct error *err);
/* Ends JSON text with a checksum that the call above checks, and other readers ignore. */
void metadata_seal(struct buffer *text);
/* Appends `text` as a gzip file. */
void metadata_compress(struct bytes text, struct buffer *out);
