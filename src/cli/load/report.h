/* report.h: what `tarn load` tells its user at the end. */
#pragma once

#include "cli/load/format.h"

/* The answer for --json. `before` and `after` describe the table, or are NULL without one. */
json_t *report_make(const char *topic, const struct input *inputs, size_t count, json_t *before,
                    json_t *after, bool is_repeated, struct plan *plan);
void report_print(json_t *report, struct arena *arena);
