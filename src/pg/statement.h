/* statement.h: a connection's prepared statements. Nothing is planned ahead: each run of one reads
 * the tables as they then are. */
#pragma once

#include "pg/connection.h"

enum { PG_STATEMENTS_MAX = 1000 };

struct pg_statement {
    char *text;
    uint32_t *oids; /* of its parameters; 0 for one that is unknown */
    size_t parameter_count;
    size_t held_bytes;
    uint64_t columns_hash; /* of the types that the client was last told; or 0 */
};

/* The messages Parse and Bind. */
void statement_parse(struct pg_connection *connection, struct wire *body);
void statement_bind(struct pg_connection *connection, struct wire *body);

/* NULL, having failed the message, if there is none. */
struct pg_statement *statement_find(struct pg_connection *connection, const char *name);
/* Does nothing if there is none. */
void statement_close(struct pg_connection *connection, const char *name);
void statements_close(struct pg_connection *connection);

/* Counts memory against PG_HELD_BYTES_MAX. */
bool pg_hold(struct pg_server *server, size_t size, struct error *err);
