/* chart.h: where in a data file the offsets of each partition lie. A file's own bounds mix the
 * partitions, so they say little once one is ahead of another. Files never change, so the process
 * keeps their charts, up to a limit. Blocks; one thread. */
#pragma once

#include "jobs/replay/archive.h"

enum { CHART_BLOCK_ROWS = 32768 };

/* What one block of rows has of one partition. */
struct chart_entry {
    int32_t partition;
    uint32_t block;
    struct interval offsets;
};

struct chart {
    struct chart_entry *entries; /* by block */
    size_t count;
};

/* Charts the archive's files, and may forget those of others. */
bool charts_make(struct archive *archive, struct error *err);
const struct chart *chart_of(const struct source_file *file);
