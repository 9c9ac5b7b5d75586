/* connection.h: one client of the PostgreSQL port, and what the folder's files do for it. */
#pragma once

#include <sys/queue.h>

#include "auth/scram.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/wire.h"
#include "pg/server.h"
#include "pg/settings.h"
#include "sql/postgres/message.h"

enum {
    PG_MESSAGE_BYTES_MAX = 1 << 20,
    PG_LOGIN_MESSAGE_BYTES_MAX = 10000,
    PG_LOGIN_MS = 10000,
    PG_OUTPUT_BYTES = 64 << 10, /* past this, rows wait for the client */
    PG_NAME_BYTES_MAX = 256,
    PG_HELD_BYTES_MAX = 64 << 20, /* of all connections' statements and portals */
};

/* The SQLSTATEs that no error code stands for. */
#define STATE_CANCELLED "57014"
#define STATE_NO_PORTAL "34000"
#define STATE_NO_STATEMENT "26000"
#define STATE_STALE_PLAN "0A000"

struct pg_server {
    struct pg_options options;
    uv_tcp_t listener;
    uv_timer_t tick;
    LIST_HEAD(, pg_connection) connections;
    size_t connection_count;
    size_t handle_count; /* it is freed with the last */
    size_t held_bytes;
    uint64_t query_count;
    uint64_t failure_count;
    uint64_t sent_bytes;
    uint32_t last_pid;
};

enum pg_phase { PG_STARTING, PG_SASL_FIRST, PG_SASL_FINAL, PG_READY, PG_CLOSING };

/* What the client waits for. */
struct pg_run {
    struct pg_portal *portal; /* NULL if nothing */
    const char *tag;          /* that ends its rows; NULL if it only wants their description */
    uint64_t limit;           /* of rows */
    uint64_t count;
    int64_t began_ms;
    bool describes;
    bool suspends; /* at the limit, in place of the tag */
    bool discards;
};

struct pg_connection {
    struct pg_server *server;
    LIST_ENTRY(pg_connection) link;
    uv_tcp_t socket;
    uv_write_t write;
    struct tls_session *tls; /* or NULL */
    struct buffer input;
    size_t input_taken;
    struct buffer output;
    struct buffer sending;  /* empty unless a write is under way */
    int64_t phase_ms;       /* when it was accepted, or began to close */
    int64_t muted_until_ms; /* while it is past a rate; otherwise 0 */

    struct scram scram;
    struct principal principal;
    char *user; /* as the client names these two */
    char *database;
    uint32_t pid;
    uint32_t secret;

    struct pg_settings settings;
    struct map statements;
    struct map portals;
    struct pg_run run;
    char *script;       /* of the Query at hand, or NULL */
    const char *unread; /* of that */

    enum pg_phase phase;
    char peer[INET6_ADDRSTRLEN];
    char transaction;   /* as ReadyForQuery gives it: 'I'dle, in a 'T'ransaction, or 'E' */
    bool skips_to_sync; /* after an error */
    bool is_reading;
};

static inline int64_t pg_now_ms(const struct pg_connection *connection)
{
    struct io *io = connection->server->options.runtime->io;
    return io->steady_ms(io);
}

/* ---- socket.c ---- */

void pg_accept(struct pg_server *server);
/* Does all that it can without waiting, and sends the outcome. Never from within itself. */
void pg_advance(struct pg_connection *connection);
/* Sends the output as it is, and all that follows under TLS. */
void pg_begin_tls(struct pg_connection *connection);
/* Closes it once its output has gone; or at once. */
void pg_hang_up(struct pg_connection *connection);
void pg_drop(struct pg_connection *connection);
void pg_release_server(struct pg_server *server);

/* ---- login.c ---- */

/* `type` is 0 for a message that has none. */
void pg_login(struct pg_connection *connection, uint8_t type, struct wire *body);

/* ---- session.c ---- */

void pg_handle(struct pg_connection *connection, uint8_t type, struct wire *body);
/* Starts the script's next statement, or ends it. */
void pg_continue_script(struct pg_connection *connection);
void pg_send_ready(struct pg_connection *connection);
/* Fails the statement at hand, if one is running. */
void pg_interrupt(struct pg_connection *connection, const char *why);

/* ---- report.c ---- */

/* Fails the statement at hand, and its transaction. A NULL `state` follows from the error. */
void pg_fail(struct pg_connection *connection, const char *state, const struct error *err);
/* Tells the client why, and hangs up. */
void pg_fail_for_good(struct pg_connection *connection, const char *state, const struct error *err);
/* CommandComplete. */
void pg_complete(struct pg_connection *connection, const char *tag);

/* A string of a message. After a failure it is "". */
static inline const char *pg_read_string(struct wire *wire)
{
    size_t size = strnlen((const char *)wire->next, wire->left);
    const uint8_t *text = wire_take(wire, size + 1);
    return text ? (const char *)text : "";
}
