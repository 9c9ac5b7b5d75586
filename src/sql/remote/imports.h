/* imports.h: changes which functions one loaded library calls, and leaves the rest of the process
 * as it is. For 64-bit ELF. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct import {
    const char *name;
    void (*function)(void);
};

/* `library` is from dlopen. A name that it does not import is no error. */
bool imports_replace(void *library, const struct import *imports, size_t count, struct error *err);
