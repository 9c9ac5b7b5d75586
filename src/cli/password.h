/* password.h: a new password, which never comes on a command line. */
#pragma once

#include "base/buffer.h"

/* The first line of the file at `path`. With NULL that of standard input, where a terminal is asked
 * twice and shows nothing. */
bool password_read(const char *path, struct buffer *out, struct error *err);
