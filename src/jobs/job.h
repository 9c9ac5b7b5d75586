/* job.h: what a worker process lends to the work that it does. Calls block. */
#pragma once

#include "sql/resolve.h"

struct client;
struct schema_finder;
struct sql_engine;

struct job_site {
    const struct sql_catalog *catalog;
    const struct sql_library *library;
    struct client *client; /* of the node */
    struct store *store;   /* can write */
    const char *scratch_folder;
    size_t memory_bytes;
    /* Takes the answer, a piece at a time. */
    bool (*write)(struct bytes data, struct error *err);
};

/* Writes a whole answer. */
bool job_answer(const struct job_site *site, const json_t *answer, struct error *err);

/* Asks the node's registry. */
struct schema_finder job_schema_finder(const struct job_site *site);

/* Rebuilds a key index. table/reindex.h specifies the input and the answer. */
bool job_reindex(const struct job_site *site, struct bytes input, struct error *err);

/* Does one step of a table's maintenance. upkeep/step.c specifies the input and the answer. */
bool job_upkeep(const struct job_site *site, struct bytes input, struct error *err);

/* Answers GET tables/T/snapshot, as docs/http.md specifies, but for an error's line. `input` is
 * {"topic", "namespace", "table"}. */
bool job_snapshot(const struct job_site *site, struct bytes input, struct error *err);

/* Answer PUT views/NAME for a plain view, and check the statement of POST macros. `input` is the
 * request's body; a view's also has its "name", "namespace" and "view". */
bool job_define_view(const struct job_site *site, struct sql_engine *engine, struct bytes input,
                     struct error *err);
bool job_check_macro(const struct job_site *site, struct bytes input, struct error *err);

/* Answers with the number of rows, as text, in the table whose metadata is at `input`. */
bool job_count(const struct job_site *site, struct bytes input, struct error *err);
