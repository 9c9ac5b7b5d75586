/* probe.h: runs a check's query, and tells what it found. Calls block. */
#pragma once

#include "jobs/flow/operator.h"
#include "table/grain.h"

enum { SAMPLE_ROWS_MAX = 5, SAMPLE_BYTES_MAX = 2000 };

struct finding {
    int64_t rows;
    json_t *sample; /* a list of some of them, for the caller to free; NULL with none */
};

/* Over whatever the session shows under the query's names. */
bool probe_prepare(struct duck_session *session, const char *sql, duckdb_prepared_statement *out,
                   struct error *err);
bool probe_run(duckdb_prepared_statement prepared, struct finding *out, struct error *err);

/* Some of the rows of the check's table, as `live` has it. `{0}` is all of them. */
struct scope {
    bool is_empty;
    /* Those of a time from the first up to the second, if `end_ms` is set. */
    int64_t start_ms;
    int64_t end_ms;
    const json_t *offsets; /* those of these offsets or later, and those of no record; or NULL */
};

/* Runs the flow's query over whole tables, and that part of its own. */
bool probe_table(struct flow *flow, struct scope scope, struct finding *out, struct error *err);
/* Only binds it, and adds the tables that it reads to the list `reads`. */
bool probe_plan(struct flow *flow, json_t *reads, struct error *err);
/* The earliest time of a row from `start_ms` on, or `end_ms` if there is none before that. */
bool probe_first_time(struct flow *flow, const struct grain *grain, int64_t start_ms,
                      int64_t end_ms, int64_t *out, struct error *err);

/* The time partitions of `metadata`, which must outlive them. ERROR_INVALID if it has none. Call
 * grain_free after a failure too. */
bool probe_find_grain(const struct flow *flow, const struct metadata *metadata, struct grain *out,
                      struct error *err);
