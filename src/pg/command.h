/* command.h: runs a portal's statement. The node answers those about the session itself:
 * transactions, settings and cursors. Any other goes to a worker. */
#pragma once

#include "pg/portal.h"

/* What a client asks of a portal: its columns, its rows, or both. */
struct pg_ask {
    uint64_t limit; /* of rows */
    bool describes;
    bool executes;
};

/* It may close the portal. */
void command_run(struct pg_portal *portal, struct pg_ask ask);
/* Whether only a worker can tell the statement's columns. */
bool command_is_query(const struct pg_connection *connection, const char *text);
/* False, having failed the message, if an error has ended the transaction and this cannot follow.
 */
bool command_may_run(struct pg_connection *connection, const char *text);
