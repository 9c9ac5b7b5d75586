/* residency.h: which sections of slices are in memory, within the node's budget.
 *
 * Guides come before entries, and small runs before large ones. The top of the budget is left to
 * indexes that hold little, and when others take it, an index that holds much gives entries up. */
#pragma once

#include "index/run.h"

/* Keeps a copy of a section that is being written, if it deserves the room. */
bool residency_keep(struct index_run *run, struct slice *slice, enum section section,
                    const uint8_t *data);
/* Reads a section in if there is room; it is no failure if there is none. Entries need the guide.
 * Loading a guide may evict entries, and nothing else is evicted. */
bool residency_load(struct index_run *run, struct slice *slice, enum section section,
                    struct error *err);

void residency_drop_slice(struct index_run *run, struct slice *slice);
void residency_drop_run(struct index_run *run);

bool residency_should_yield(const struct home *home);
void residency_yield(struct home *home);
