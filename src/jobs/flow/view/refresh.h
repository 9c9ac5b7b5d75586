/* refresh.h: keeps a view by running its whole query again, and writing the rows that differ.
 *
 * A row's COLUMN_VIEW_KEY is the MD5 of its JSON, a hyphen, and its number among the rows equal to
 * it.
 *
 * REFRESH NOTE, version 1: {"version", "refreshed_ms", "seen": {NAME: ...}, "as_of_ms"}, with
 * the time at which the last one ended, and how each source stood before it began. The view has all
 * that its sources had at "as_of_ms", by which the node passes their watermarks on. */
#pragma once

#include "jobs/flow/view/outlet.h"
#include "jobs/flow/view/survey.h"

#define REFRESH_INTERVAL_DEFAULT "1m"

/* Zero it and set the first three, which must outlive it. */
struct refresh {
    struct flow *flow;
    const struct survey *survey;
    struct outlet *outlet;

    int64_t interval_ms;
    int64_t count;
};

/* The definition's "refresh_interval". */
bool refresh_read_interval(const json_t *definition, int64_t *ms, struct error *err);
/* Fills the outlet's schema. */
bool refresh_plan(struct refresh *refresh, struct error *err);
/* Refreshes if that is due. The commit must come next. */
bool refresh_tick(struct refresh *refresh, struct error *err);
