/* grouping.h: keeps a view with groups up to date, from the terms of each batch.
 *
 * VIEW STATE, version 1. The flow's note is {"version", "types": terms_fingerprint, "pages": how
 * many have been made}. In the stash are pages and groups. A group's id is 'g', and for each of its
 * values a varint, 0 for null and otherwise the size of the CELL that follows plus one. Its value
 * is a varint with its number of rows, a byte that says whether the view has a row for it, and each
 * MEASURE. */
#pragma once

#include "jobs/flow/view/terms.h"

/* `{0}` is a closed one. */
struct grouping {
    struct terms *terms;
    struct outlet *outlet;
    struct flow *flow;
    struct stash stash;
    struct pages pages;
    struct map touched; /* from id to each group that has changed since grouping_write */
    struct group **by_row;
    struct rows totals;
    struct buffer id;
    struct buffer cell;
};

/* Close it after a failure too. */
bool grouping_open(struct grouping *grouping, struct terms *terms, struct outlet *outlet,
                   struct flow *flow, struct error *err);
bool grouping_take(struct grouping *grouping, struct error *err);
/* Writes what has changed: rows, state and note. The commit must come next. */
bool grouping_write(struct grouping *grouping, struct error *err);
void grouping_close(struct grouping *grouping);

/* The topic of the flow's stash, in its arena. */
const char *grouping_state_topic(struct flow *flow);
