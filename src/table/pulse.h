/* pulse.h: how tables are doing, cheaply enough to ask of all of them often. Call on the loop. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct tables;

struct table_pulse {
    int64_t lag_ms, commit_lag_ms; /* as in tables_status */
};

/* The greatest of each, over all tables. */
struct table_pulse tables_worst_pulse(struct tables *tables);
/* All 0 for a plain stream or an unknown topic. */
struct table_pulse tables_pulse(struct tables *tables, uint64_t topic_id);
/* False, with the cause, while something holds the table up. */
bool tables_check_working(struct tables *tables, uint64_t topic_id, struct error *err);
