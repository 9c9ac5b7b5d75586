/* sandbox.h: the limits under which DuckDB runs a user's SQL. */
#pragma once

#include "sql/duckdb.h"
#include "sql/reach.h"

/* Opens a session that keeps within the worker's memory, spilling to `scratch_folder`.
 * `is_query` is false for a job, whose reads say nothing of what will be read again. */
bool sandbox_open(struct duck_session *session, struct io *io, const char *scratch_folder,
                  size_t memory_bytes, bool is_query, struct error *err);
/* From here on the session reaches no files but those in `reach` and its mount, and no network, and
 * only its time zone and optimizers can change. Call before any of the user's SQL is bound. */
bool sandbox_seal(struct duck_session *session, const struct reach *reach, struct error *err);
