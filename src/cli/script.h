/* script.h: SQL as a command line gives it: the text itself, @FILE, or "-" for standard input. */
#pragma once

#include "base/buffer.h"

/* `*out` is `typed` or lies in `file`, which the caller frees. It has no byte order mark. */
bool script_read(const char *typed, struct buffer *file, const char **out, struct error *err);
