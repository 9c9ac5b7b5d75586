/* state.h: the comparison of one target with its shards, while both go on changing.
 *
 * The table is read first, and then the source. Where they differ, the job is awaited until it has
 * all that the source had. A key with no record in the topic over that whole span stood still, so
 * its difference is real. */
#pragma once

#include "jobs/cdc/engine.h"
#include "jobs/cdc/verify/tally.h"

struct verification {
    struct cdc_run *run;
    struct cdc_target *target;
    struct verify_tally *tally;
    int32_t *ids; /* of the fields that its shards fill */
    size_t id_count;
    int32_t key_ids[KEY_COLUMNS_MAX];
    size_t key_count;
    struct buffer row, key;

    int64_t source_rows, table_rows;
    int64_t next_offset; /* in its topic; -1 before the first look */
    int64_t looked_ms;
};

/* sides.c. Failures that are about this table alone are ERROR_CONFLICT or ERROR_FORBIDDEN. */

/* Adds the keys of the topic's records since the last call. The first only notes where it ends. */
bool verify_read_changes(struct verification *verification, struct error *err);
bool verify_read_table(struct verification *verification, struct error *err);
bool verify_read_shard(struct verification *verification, const struct cdc_shard *shard,
                       struct error *err);
