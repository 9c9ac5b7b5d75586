/* check.h: reads all of a stored index, and changes nothing. Blocks. */
#pragma once

#include "base/io.h"

/* Checks every checksum of the version under `tag`, and appends its state to `state`.
 * ERROR_NOT_FOUND if there is no such version; ERROR_CORRUPT names a file. */
bool index_check(struct io *io, const char *folder, const char *tag, struct buffer *state,
                 struct error *err);
