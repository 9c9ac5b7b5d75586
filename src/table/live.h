/* live.h: what the `live` warehouse answers for one table: its committed metadata, and a tail of
 * unpartitioned files that hold the uncommitted rows. Calls block; one thread at a time. */
#pragma once

#include "iceberg/tail.h"
#include "table/build.h"
#include "table/ledger.h"

/* `{0}` has no answer yet. */
struct live {
    struct tail answer;    /* `location` is NULL when there is none */
    uint64_t change_count; /* the uncommitted changes that the answer holds */
    struct piece *pieces;
    size_t piece_count;
    struct piece *inherited; /* with the rows before the build's: see live_inherit */
    size_t inherited_count;
    /* Files that only earlier answers name. The owner takes them, and deletes them later. */
    struct object_list retired;
};

struct live_source {
    struct store *store;
    const char *folder; /* for the tail's files */
    const struct metadata *committed;
    struct build *build;   /* or NULL */
    struct ledger *ledger; /* NULL unless the table is keyed */
    uint64_t change_count; /* since the commit: rises with each change of the rows */
    bool may_write;        /* false past the budget */
};

/* Whether live_update has nothing to do. */
bool live_is_current(const struct live *live, const struct live_source *source);
/* Makes the answer hold all of the build's rows. ERROR_UNAVAILABLE past the budget. After a failure
 * there is no answer, and the call may be repeated. */
bool live_update(struct live *live, const struct live_source *source, struct workbench *bench,
                 struct error *err);
/* Call when the committed metadata changes under a build that stays. */
void live_retire_answer(struct live *live);
/* Retires everything. Call when the build is replaced, and after each commit. */
void live_reset(struct live *live);
/* Takes over the answer and its files, for an append table's build that begins where that answer
 * ends. `from` keeps only what it has retired. After a failure the heir can only be reset. */
struct live live_inherit(struct live *from);
/* Of the files that are not retired. */
uint64_t live_size_bytes(const struct live *live);
