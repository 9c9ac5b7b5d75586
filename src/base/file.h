/* file.h: small files that are written whole. Blocks. */
#pragma once

#include "base/io.h"

/* Durably, through the new file `draft` in the same folder, so that a crash leaves the old contents
 * or the new. */
bool file_replace(struct io *io, const char *path, const char *draft, struct bytes contents,
                  struct error *err);
