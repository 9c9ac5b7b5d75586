/* piece.h: carries out some mergers, and has the node commit them as one rewrite. Blocks. */
#pragma once

#include "jobs/compact/choose.h"
#include "jobs/upkeep/task.h"

struct piece {
    const struct upkeep *upkeep;
    const struct metadata *base;
    const struct aims *aims;
    const struct merger *mergers; /* all reorder their rows, or none does */
    size_t merger_count;
    const struct map *dropped; /* its keys are delete files to drop; or NULL */
};

/* Adds what was written to `*written`. A failure leaves no file behind, unless the node may have
 * committed it. */
bool piece_run(const struct piece *piece, struct extent *written, struct error *err);
