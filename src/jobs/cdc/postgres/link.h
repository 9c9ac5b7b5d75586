/* link.h: one connection to PostgreSQL, set up so that every server prints values the same way.
 *
 * A failed statement has the server's message, and one of these codes:
 *   ERROR_UNAVAILABLE  the connection is lost, or the server is stopping or short of something
 *   ERROR_CONFLICT     what it names is locked, in use or gone
 *   ERROR_FORBIDDEN    a grant is missing
 *   ERROR_INVALID      any other */
#pragma once

#include "jobs/cdc/postgres/libpq.h"
#include "jobs/cdc/source.h"

/* `{0}` is closed. */
struct pg_link {
    PGconn *connection;
    PGresult *result; /* of the last statement, until the next */
    char state[6];    /* the SQLSTATE of the last failure */
};

enum pg_link_kind { PG_LINK_QUERIES, PG_LINK_LOG };

/* ERROR_FORBIDDEN if the server is there and refuses. */
bool pg_connect(struct pg_link *link, const struct cdc_options *options, enum pg_link_kind kind,
                struct error *err);
void pg_disconnect(struct pg_link *link);

/* Runs statements that have no parameters, and keeps the result of the last. */
PRINTF(3) bool pg_run(struct pg_link *link, struct error *err, const char *format, ...);
/* Runs one statement with $1 and $2, of which the last or both may be NULL. */
bool pg_query(struct pg_link *link, const char *statement, const char *first, const char *second,
              struct error *err);
/* Takes the verdict on a COPY that has ended. */
bool pg_finish_copy(struct pg_link *link, struct error *err);
/* Fails with what the library says of the connection. */
bool pg_lost(struct pg_link *link, struct error *err);

/* The last result. A null reads as "", 0 or false. */
size_t pg_row_count(const struct pg_link *link);
const char *pg_text(const struct pg_link *link, size_t row, int column);
int64_t pg_integer(const struct pg_link *link, size_t row, int column);
bool pg_flag(const struct pg_link *link, size_t row, int column);
uint64_t pg_lsn(const struct pg_link *link, size_t row, int column);

#define LSN_FORMAT "%X/%X"
#define LSN_PARTS(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

/* These append a quoted name, and a quoted constant. */
void pg_quote_name(struct buffer *out, const char *name);
void pg_quote_text(struct buffer *out, struct bytes text);
