/* engine.h: answers SQL in a worker. tarn plans each scan and DuckDB executes it, in a database
 * that lasts for one query. Calls block; one thread at a time. */
#pragma once

#include "sql/answer.h"
#include "sql/resolve.h"

/* Zero it and set the first six, which must outlive it. */
struct sql_engine {
    struct sql_catalog catalog;
    const struct sql_library *library;
    struct store *store;
    const char *scratch_folder;
    size_t memory_bytes;
    /* Takes the answer that answer.h specifies, a piece at a time. */
    bool (*write)(struct bytes data, struct error *err);

    struct duck_session session;
    struct map shown_cache;
};

/* A query that is to become a view. The engine sets the last three while `consume` runs. */
struct sql_definition {
    struct table_name name;
    const char *statement; /* with its macros expanded */
    const struct syntax *syntax;
    const struct resolver *tables;
};

struct sql_request {
    const char *query;     /* one statement, after any number of `SET TimeZone = ...;` */
    const char *time_zone; /* or NULL for UTC */
    bool explain;          /* answers with what each table's scan would read, and the plan */
    /* At most one of these: the point in history at which every table is read, from `lake`. */
    const char *at; /* a snapshot's id or a time */
    const char *tag;
    const char *table_zone; /* the node's default tarn.time-zone, or NULL for UTC */
    /* Unless NULL, takes the planned query in place of answer.h, and the engine writes nothing.
     * statement.h prepares or streams `sql`, also as a subquery with a line break after it. The
     * session is sealed and lasts until sql_engine_reset. */
    bool (*consume)(void *context, struct duck_session *session, const char *sql,
                    struct error *err);
    /* Unless NULL, sees each table before its scan is planned, and may set its `wants` or `where`.
     */
    bool (*narrow)(void *context, struct source *source, struct error *err);
    /* Unless NULL, runs once the statement is read and before any table is loaded. It may create
     * temporary objects, and change `syntax`; it then appends the new statement to `changed`. */
    bool (*adjust)(void *context, struct duck_session *session, struct syntax *syntax,
                   struct arena *arena, struct buffer *changed, struct error *err);
    /* Unless NULL, takes the place of answer_send. */
    bool (*send)(void *context, struct duck_session *session, const struct answer *answer,
                 struct error *err);
    void *context;
    struct sql_definition *defines;    /* or NULL */
    const struct metadata *also_reads; /* or NULL: a table that `consume` may read besides */
};

/* Call sql_engine_reset between two of these. */
bool sql_engine_run(struct sql_engine *engine, const struct sql_request *request,
                    struct error *err);
/* Forgets the last query, and opens the next one's database ahead of time. */
void sql_engine_reset(struct sql_engine *engine);
void sql_engine_free(struct sql_engine *engine);
