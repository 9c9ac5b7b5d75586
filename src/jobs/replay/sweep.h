/* sweep.h: reads a stretch of one file into its fonds' `reader.rows`. DuckDB hands its vectors to a
 * function here as it scans, and so spares the copy that each chunk of a result costs. Blocks; one
 * thread at a time. */
#pragma once

#include "jobs/replay/archive.h"

struct stretch {
    size_t file;
    int64_t first_row, end_row;
    struct interval offsets; /* other rows are left out, as are the deleted ones */
};

struct sweep {
    struct fonds *fonds;
    size_t rows_bytes_max;
    /* Called for each part of the rows, with the position of its last. It may lower `end_row`. */
    bool (*take)(struct sweep *sweep, int64_t position, struct error *err);
    struct stretch stretch;

    bool is_registered;
    size_t *columns; /* the top-level ones that are read */
    size_t column_count;
    enum { SWEEP_READING, SWEEP_ENDED, SWEEP_FAILED } state;
    struct error error;
};

/* Set the first four. The sweep must stay in its place while the fonds is open. */
bool sweep_run(struct sweep *sweep, struct error *err);
