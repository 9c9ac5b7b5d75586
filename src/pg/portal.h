/* portal.h: a statement that is ready to run, and the rows that its client has not yet taken. */
#pragma once

#include "base/arena.h"
#include "pg/connection.h"
#include "workers/workers.h"

enum {
    PG_PORTALS_MAX = 64,
    PG_RUNNING_MAX = 2, /* of those, since each keeps a worker */
};

/* Not UTF-8, and so no name of a client's. Like the empty name, it may be given again. */
#define PORTAL_FOR_DESCRIBING "\xff"

struct pg_portal {
    struct work work;
    struct pg_connection *connection;
    struct arena arena;
    const char *name;
    const char *text;
    const char *formats;        /* as pg_rows_send takes them */
    const char *statement_name; /* or NULL */
    size_t held_bytes;

    struct buffer answer; /* messages, as in sql/postgres/work.h */
    size_t answer_taken;
    uint64_t answer_bytes;    /* in all */
    struct bytes description; /* the RowDescription, once that has been taken */
    bool has_started;
    bool is_running; /* its worker has more to say */
    bool is_described;
    bool outlasts_transaction;
};

/* Copies the texts. It replaces the portal with the empty name; any other must be new. */
bool portal_open(struct pg_connection *connection, const char *name, const char *text,
                 const char *formats, const char *statement_name, struct pg_portal **out,
                 struct error *err);
/* NULL, having failed the message, if there is none. */
struct pg_portal *portal_find(struct pg_connection *connection, const char *name);
/* Cancels its work. If the client waits for it, the caller answers. */
void portal_close(struct pg_portal *portal);
void portals_close(struct pg_connection *connection, bool even_lasting);

/* Makes the client wait for `run`. Unless its portal has started, a worker starts on that. */
void portal_run(struct pg_run run);
/* The same, to tell the client a prepared statement's parameters and columns. */
void portal_describe_statement(struct pg_connection *connection, const char *name);
/* Gives the client what has come. False if it has to wait for the worker. */
bool portal_advance(struct pg_connection *connection);
