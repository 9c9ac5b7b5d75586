/* condition.h: the user's condition, as DuckDB decides it for rows in memory. Calls block. */
#pragma once

#include "jobs/flow/relation.h"
#include "jobs/job.h"

enum truth { TRUTH_NO, TRUTH_YES, TRUTH_UNKNOWN };

/* Set the first, and zero the rest. */
struct condition {
    /* Its errors go to a job's row and the log, and so must quote neither it nor a row. */
    bool is_discreet;

    const json_t *node; /* its tree */
    int32_t *field_ids; /* of the top-level columns that it names */
    size_t field_count;

    const struct schema *schema;
    struct duck_session session;
    json_t *tree;
    struct buffer sql;
    struct schema *bound; /* that of the last rows */
    struct relation *relation;
    duckdb_prepared_statement statement;
};

/* `schema` must outlive it. Close it after a failure too. */
bool condition_open(struct condition *condition, const struct job_site *site, const char *text,
                    const struct schema *schema, const char *time_zone, struct error *err);
void condition_close(struct condition *condition);

/* Appends an `enum truth`, as a byte, for each row. The rows' first columns have the schema's
 * names, and are cast to its types. */
bool condition_test(struct condition *condition, const struct rows *rows, struct buffer *out,
                    struct error *err);
