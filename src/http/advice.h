/* advice.h: what to change about a table, and the command that does it. docs/evolution.md gives the
 * thresholds. Any thread. */
#pragma once

#include "catalog/catalog.h"
#include "http/census.h"

struct advice_subject {
    const struct topic *topic;
    const struct settings *settings; /* with its namespace's policies */
    const struct metadata *metadata;
    const struct census *census;
    const json_t *rescued;   /* from misfits_fold */
    const json_t *fractions; /* the writer's */
    int64_t rows;
    double delete_ratio;
    bool is_maintained; /* maintenance is neither off nor paused */
};

/* A new array of {"kind", "message", "command"}; the command is null where none would help. */
json_t *advice_give(const struct advice_subject *subject);
