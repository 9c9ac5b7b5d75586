/* groups.h: from a binlog's events to its committed transactions.
 *
 * A binlog also holds what never took effect: the part of a transaction that went back to a
 * savepoint, a prepared XA transaction that is later rolled back, and the one that a crash cut
 * short. So nothing is handed on before its commit. Rows of unwanted tables are dropped at once. */
#pragma once

#include "base/map.h"
#include "jobs/cdc/mysql/inflate.h"
#include "jobs/cdc/mysql/spool.h"
#include "jobs/cdc/mysql/table_map.h"

enum {
    GROUP_SAVEPOINTS_MAX = 1 << 18, /* Past it, those before are forgotten. */
    GROUPS_PREPARED_MAX = 1 << 16,
    GROUPS_PREPARED_MEMORY_BYTES = 32 << 20,
};

enum group_state {
    GROUP_NONE,
    GROUP_OPEN,
    GROUP_COMMITTED, /* `spool` has its table maps, rows and statements, if it has any */
    GROUP_ORPHANED,  /* it commits `xid`, whose XA PREPARE lies before the first event taken */
};

/* Set the first three in a zeroed one. */
struct groups {
    const char *folder;
    bool (*wants)(void *context, const struct binlog_map_head *table);
    void *context;

    enum group_state state;
    struct binlog_opening opening;
    struct spool spool;
    struct buffer xid;

    struct buffer wanted_ids; /* of the statement's tables */
    struct map savepoints;    /* sizes of the spool, by folded name */
    bool has_forgotten_savepoints;
    struct map prepared; /* spools, by xid */
    size_t prepared_bytes;
    struct binlog_payload payload;
    struct buffer plain;
};

/* Takes any event but those about the file and the connection. ERROR_NOT_FOUND if it says that
 * the log has a gap. */
bool groups_take(struct groups *groups, const struct binlog_event *event, struct error *err);
/* Drops the present group. Due after a commit has been read, and at the start of a file. */
void groups_drop(struct groups *groups);
/* Leaves it as it was before its first event. */
void groups_free(struct groups *groups);
