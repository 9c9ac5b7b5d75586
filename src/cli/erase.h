/* erase.h: how `tarn jobs show` prints an erasure. */
#pragma once

#include <jansson.h>

#include "cli/display.h"

/* Adds nothing for the details of another kind of job. */
void erasure_add_rows(const json_t *details, struct grid *grid, struct arena *arena);
