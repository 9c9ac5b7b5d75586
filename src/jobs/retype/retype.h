/* retype.h: what the files of the retype task share. Calls block.
 *
 * A retype goes in rounds. Each loads the table, converts the data files that it has not seen yet,
 * and tries to commit all that was converted, with deletes for the rows that have gone meanwhile.
 * Each input becomes files of its own, so the table keeps its layout and the order of its rows. */
#pragma once

#include "formats/retyper.h"
#include "iceberg/append.h"
#include "jobs/table_reader.h"
#include "jobs/table_writer.h"
#include "jobs/upkeep/task.h"
#include "table/alter.h"

struct retype_column {
    int32_t id;
    const char *type;     /* that it is to have */
    const char *old_type; /* a change of which ends the retype */
};

/* The table as one round finds it, and as it would leave it. */
struct retype_round {
    struct metadata *before;
    struct metadata *after; /* but for its snapshot and properties */
    json_t *properties;     /* of `before`, as explicit settings */
    struct altered altered;
    struct settings settings; /* the table's, with its new columns */
    struct schema *file_schema;
    struct partition_spec spec; /* the default of `after` */
    bool adds_own;    /* tarn's columns, to a table that only other engines have written */
    bool has_new_ids; /* otherwise only files with rescued values are converted */

    /* Live entries of `before`. Their memory is the retype's. */
    struct manifest_entry *data;
    size_t data_count;
    size_t other_data_count; /* of files that need no converting */
    struct removal *deletes; /* each for one data file, which is its `vector_of` for now */
    bool *is_vector;
    size_t delete_count;
    struct retype_round *earlier;
};

/* A converted file. */
struct retype_output {
    struct data_file file;
    roaring_bitmap_t *origins; /* its rows' positions in the input, which keep their order */
};

struct retype_input {
    struct table_writer *writer;
    const struct partition_spec *spec;
    bool is_repartitioned;     /* by a spec that the table may not have yet */
    roaring_bitmap_t *skipped; /* positions that were deleted when it was read */
    roaring_bitmap_t *deleted; /* those that are now */
    struct retype_output *outputs;
    size_t output_count;
    bool is_live; /* in the latest round */
};

struct retype {
    const struct upkeep *upkeep;
    struct retype_column *columns;
    struct retyped *counts; /* for each column */
    size_t column_count;
    bool is_asked;
    bool adds_rescued;   /* the table has no COLUMN_RESCUED, and needs one */
    int32_t id_gap;      /* ids that are left for columns that come meanwhile */
    int32_t last_old_id; /* new fields have the ids after this one; 0 before the first round */
    bool must_restart; /* after a failure: what was converted is of no use, but a new try may do */

    struct retype_round *round; /* the latest */
    struct map inputs;          /* by URI */
    struct arena arena;
};

/* Adds the columns that maintenance should retype, given the answer of GET tables/T/rescues. */
bool retype_choose(struct retype *retype, const json_t *rescues, struct error *err);
void retype_add_column(struct retype *retype, const struct field *field, const char *type);
/* Plans the retype of one column, to see whether that can be done. */
bool retype_is_possible(const struct upkeep *upkeep, const struct field *field, const char *type);

/* A table's properties as a new object of explicit settings. */
json_t *retype_read_settings(const struct metadata *metadata);
/* Sets the properties that differ between two such objects. */
void retype_write_settings(struct metadata *metadata, const json_t *before, const json_t *after);

/* Makes a round of the table as it now is the latest. */
bool retype_begin_round(struct retype *retype, struct error *err);
void retype_round_free(struct retype_round *round);
/* Whether a field of the round's `before` is retyped, or lies in one that is. */
bool retype_touches(const struct retype *retype, int32_t field_id);

/* Brings the inputs up to date with the latest round. A dry run only counts. */
bool retype_convert(struct retype *retype, struct error *err);
/* Deletes its files too, unless `keeps_files`. */
void retype_input_free(struct retype_input *input, bool keeps_files);

/* Whether the commit needs a snapshot, or only a schema. */
bool retype_changes_rows(const struct retype *retype);
/* Commits the latest round. `counted` are the rescues that the table's last commit had counted.
 * Once a commit may have been applied, the inputs are gone and their files are kept. */
bool retype_commit(struct retype *retype, const json_t *counted, bool yields_to_hold,
                   struct error *err);
