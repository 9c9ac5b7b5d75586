/* pgoutput.h: the messages of a logical replication connection, in version 1 of pgoutput's
 * protocol. That version sends a transaction whole, once it has committed. */
#pragma once

#include "jobs/cdc/postgres/values.h"

enum pg_message_kind {
    PG_KEEPALIVE,
    PG_BEGIN,
    PG_COMMIT,
    PG_RELATION,
    PG_INSERT,
    PG_UPDATE,
    PG_DELETE,
    PG_TRUNCATE,
    PG_OTHER, /* an origin or a type's name */
};

/* Borrows from the bytes that it was read from. */
struct pg_message {
    enum pg_message_kind kind;
    uint64_t
        lsn; /* keepalive: how far the log has been read. Begin: its commit. Commit: past it. */
    bool wants_reply;  /* keepalive */
    int64_t time_us;   /* begin: of its commit, since 1970 */
    uint32_t xid;      /* begin */
    uint32_t oid;      /* relation, insert, update, delete */
    struct bytes rest; /* of those four, for the functions below. Truncate: big-endian oids. */
};

/* All fail with ERROR_PROTOCOL. */
bool pg_message_read(struct bytes bytes, struct pg_message *out, struct error *err);

struct pg_logged_column {
    const char *name;
    uint32_t type;
    int32_t modifier;
    bool is_in_identity;
};

/* A table as it was when the rows that follow were written. It has no generated columns. */
struct pg_logged_table {
    const char *schema;
    const char *name;
    struct pg_logged_column *columns;
    size_t column_count;
};

/* All of `*out` is in `arena`. */
bool pg_message_read_table(const struct pg_message *message, struct arena *arena,
                           struct pg_logged_table *out, struct error *err);

/* Reads an insert, an update or a delete into the two rows, and makes `*out` its event. `forms` has
 * one for each column of `table`. */
bool pg_message_read_change(const struct pg_message *message, const struct cdc_table *table,
                            const struct pg_form *forms, struct pg_row *before,
                            struct pg_row *after, struct cdc_event *out, struct error *err);

enum { PG_STATUS_BYTES = 34 };

/* What tells the server how far its log has been read, and how far the slot may let it go. */
void pg_status_write(uint64_t read, uint64_t durable, int64_t now_us, bool wants_reply,
                     uint8_t out[PG_STATUS_BYTES]);
