/* readiness.h: a table's watermark and time partitions in words. Each takes an answer of the node's
 * that has the members "watermark" and "readiness". */
#pragma once

#include <jansson.h>

#include "cli/display.h"

/* "2026-12-24 10:00:00.000 UTC, from shop": the time, and what it waits for. */
const char *readiness_watermark(const json_t *table, struct arena *arena);
/* A check that has yet to pass the table up to that time, or NULL. */
const char *readiness_holder(const json_t *table, int64_t until_ms);
/* Its lines of `tarn describe`. */
void readiness_add_rows(struct grid *grid, const json_t *table, struct arena *arena);
