/* edit.h: changes to tables that do not come from their records: another engine's commit, a tag, a
 * rollback, a compaction. Call on the loop; requests complete as in tables.h.
 *
 * An edit borrows each of its tables from its writer, so it never races with a commit. It moves no
 * journal position. A keyed table's index follows it, a row that it adds replaces any other with
 * that key, and the changelog reports the difference. */
#pragma once

#include "table/keystore.h"
#include "table/tables.h"

enum { EDITS_AT_ONCE_MAX = 100 };

enum edit_kind {
    /* Uncommitted records stay so, and apply on top of the edit. */
    EDIT_UNDER_RECORDS,
    /* They are committed first, even under a hold. For a change of schema, layout or settings. */
    EDIT_AFTER_RECORDS,
    /* Likewise, but it leaves every row as it is, and sees to the keystore itself. */
    EDIT_REWRITE,
    /* As the first, for one that replaces files in every snapshot. The index is rebuilt. */
    EDIT_REDACTION,
};

/* What `apply` works on. */
struct edit_subject {
    const struct topic *topic;
    const struct metadata *before;
    struct store *store;
    int64_t now_ms;

    /* For `apply` to change. Unless it does, no file is written. */
    struct metadata *metadata;  /* a copy of `before` */
    json_t *settings;           /* NULL, or a reference to all the new explicit settings */
    struct object_list written; /* deleted if the edit certainly fails */

    /* For EDIT_REWRITE of a keyed table, with nothing pending; otherwise NULL. What `apply` leaves
     * pending in the index is committed with the table, under `ledger`, which it must then set. */
    struct keystore *keystore;
    struct ledger *ledger;
    struct workbench *bench;
};

/* Embed one, zeroed, and set the first five. It must stay in place until the request is done. */
struct table_edit {
    uint64_t topic_id;
    enum edit_kind kind;
    bool yields_to_hold; /* fails with ERROR_CONFLICT while the table is held */
    bool is_users;       /* it counts as a restatement if it changes rows */
    /* Runs once, off the loop, and may block. Its error is the request's. */
    bool (*apply)(struct table_edit *edit, struct edit_subject *subject, struct error *err);

    /* After success: the table's metadata, which may have one more snapshot than `apply` gave it.
     * The caller frees both. */
    char *metadata_location;
    struct buffer metadata;
};

/* Applies all of the edits, each to another table, or none. `edits` is copied. ERROR_IO leaves the
 * outcome unknown; any other error promises that nothing was applied. ERROR_INVALID or
 * ERROR_UNSUPPORTED if a keyed table would get files that tarn cannot index. An edit that changes
 * nothing still makes the writer see a new name of its topic. */
void tables_edit(struct tables *tables, struct table_edit *const *edits, size_t count,
                 struct table_request *request);

/* Any thread. How often a user's edit has changed the table's rows, of which its topic knows
 * nothing. */
int64_t edit_count_restatements(const struct topic *topic);

enum { HOLD_MS_MAX = 24 * 3600 * 1000 };

/* Commits, and then commits no more for `duration_ms`, or until a flush or a restart. Only an
 * alter, EDIT_AFTER_RECORDS or a limit of the writer's makes a commit meanwhile. A duration of 0
 * only ends a hold. */
void tables_hold(struct tables *tables, uint64_t topic_id, int64_t duration_ms,
                 struct table_request *request);
/* How much longer the table is held; 0 if it is not. */
int64_t tables_held_ms(struct tables *tables, uint64_t topic_id);
