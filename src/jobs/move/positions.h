/* positions.h: relocates position-delete files, whose rows name data files. Calls block. */
#pragma once

#include "base/io.h"
#include "base/map.h"
#include "iceberg/relocate.h"
#include "sql/duckdb.h"

/* Set the first two members, and zero the rest. */
struct positions {
    struct io *io;
    const char *scratch_folder;
    struct duck_session session;
    struct parquet_encoder *encoder;
};

/* Appends a Parquet file with the same deletes, in the order of their new paths. The optional
 * copies of the deleted rows are left out. ERROR_CORRUPT. */
bool positions_relocate(struct positions *positions, struct relocator *relocator, struct bytes file,
                        struct buffer *out, struct error *err);
/* Fills `out`, from each data file's URI to a `struct buffer` of its int64_t positions. Free it
 * with positions_free_read, after a failure too. ERROR_CORRUPT. */
bool positions_read(struct positions *positions, struct bytes file, struct map *out,
                    struct error *err);
void positions_free_read(struct map *by_path);
void positions_free(struct positions *positions);
