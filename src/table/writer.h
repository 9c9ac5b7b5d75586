/* writer.h: follows one topic through the journal and commits its table, a step at a time.
 *
 * A step blocks, does a bounded amount of work, and says how far it got. It knows nothing of
 * time or of who is waiting. Between steps its owner may read and change the fields marked so. */
#pragma once

#include <stdatomic.h>

#include "table/alter.h"
#include "table/difference.h"
#include "table/live.h"
#include "table/lookup.h"
#include "table/watermark.h"

/* What all writers of a node share. */
struct writer_context {
    struct catalog *catalog;
    struct stream *stream;
    struct store *store;
    struct schema_finder finder;
    const char *live_folder;
    struct keystore_place keys;
    struct index_budget index_budget;
    struct workbenches benches;

    size_t memory_limit_bytes; /* past it, a writer spills at the end of its step */
    atomic_size_t memory_bytes;
};

/* The memory that all tables take, their key indexes included. */
static inline size_t writer_context_bytes(const struct writer_context *context)
{
    return context->memory_bytes + context->index_budget.used_bytes;
}

/* Where a table's live tails go, for the caller to free. */
char *writer_live_folder(const struct writer_context *context, uint64_t topic_id);

struct orders {
    struct position goal; /* read up to here, and then do the following */
    bool commit;
    bool live;          /* bring the live answer up to date */
    bool may_grow_live; /* false past the live budget */
    bool need_schema;   /* make writer_plan_alter possible */
    bool need_table;    /* that, and open the keystore */
    bool is_held;       /* commit only when told to, or at a limit */
    struct lookup *lookups;
    int64_t changelog_end; /* the offset after the changelog's last record */
    json_t *offsets;       /* for a commit: the next of each partition. The step releases it. */
    bool is_awaited;       /* leave for later whatever can be */
    bool spill;            /* at once: give back what memory it can */
    bool rest;             /* at the goal, with nothing uncommitted: give back all memory */
};

enum step_outcome {
    STEP_DONE,        /* the orders are carried out */
    STEP_MORE,        /* they need another step */
    STEP_NEEDS_INDEX, /* no step can succeed until the key index has been rebuilt */
    STEP_FAILED,      /* see `error`; the writer is back at its last commit */
    STEP_STALLED,     /* see `error`; it waits for the store, and keeps what it can */
};

/* What the next step does. The first two compute; the others only wait for the disk. */
enum writer_phase {
    PHASE_READING,
    PHASE_FINISHING_FILES,
    PHASE_COMMITTING,
    PHASE_SETTLING, /* stores that the last edit is reported, or that it was not made */
};

struct writer {
    /* For the owner to read. */
    const struct topic *topic;  /* as last committed */
    struct position position;   /* after the last event taken whole */
    int64_t position_ms;        /* the wall clock when that event was stored */
    int64_t oldest_ms;          /* likewise for the first uncommitted batch; 0 until it is met */
    struct watermark watermark; /* as of `position` */
    struct draft *draft;        /* NULL with nothing uncommitted */
    enum writer_phase phase;
    size_t memory_bytes;
    size_t spare_bytes; /* the share of that which a spill would give back */
    bool has_chores;    /* it would use a step even with nothing to read */
    struct error error;
    struct error
        live_error; /* after orders for `live` are done: ERROR_NONE if there is an answer */
    bool has_put_off_commit; /* after orders to commit are done: all else is; see `error` */

    /* For the owner to take. */
    struct outbox outboxes[COMPANION_COUNT];
    struct live live;
    struct stream_progress live_progress; /* how far its answer goes, if it has one */
    struct object_list unwanted;          /* remote files to delete */
    int64_t settled_alter_id;             /* of an alter just applied or refused, or 0 */
    struct error alter_error;             /* ERROR_NONE if it was applied */

    struct writer_context *context;
    struct metadata *metadata; /* as last committed; NULL until it is needed */
    struct keystore keystore;  /* likewise closed */
    struct difference difference;
    bool doubts_edit;
    bool doubts_store;              /* a write has failed, and none has succeeded since */
    struct position retry_position; /* where the commit that failed is made again; or `{0}` */
    struct stream_cursor *cursor;
    struct position open_since; /* as of `position` */
    bool is_in_transaction;     /* it has taken part of one, so nothing may be shown */
    bool has_batch;
    struct position transaction_end; /* of the furthest that it has ever begun, scouting aside */
    struct batch_in_hand batch;

    struct buffer batch_copy; /* what is left of it, while it waits for another step */
    int64_t alter_id;         /* of the alter being committed, or 0 */
    struct altered altered;   /* empty if that is refused */
};

/* Does not block. The owner then sets each outbox's mark to the highest that its companion holds,
 * and whether that has open parts. */
void writer_init(struct writer *writer, struct writer_context *context, const struct topic *topic);
/* Returns to the last commit, and gives back all memory. Blocks. Leaves `live.retired` and
 * `unwanted` for the owner. */
void writer_reset(struct writer *writer);
void writer_free(struct writer *writer);

/* Whether the outbox has records to store, or parts to commit. */
bool writer_owes(const struct writer *writer, enum companion companion);
/* Whether the changelog has all that the events up to `position` make, where readers see it. */
bool writer_is_settled(const struct writer *writer);
/* Whether its records must be sent as parts: see outbox.h. */
bool writer_sends_parts(const struct writer *writer, enum companion companion);

/* It must owe nothing to any companion. */
enum step_outcome writer_step(struct writer *writer, const struct orders *orders);

/* What an alter would do at the writer's position, once orders with `need_schema` are done. */
bool writer_plan_alter(const struct writer *writer, const json_t *changes, struct altered *out,
                       struct error *err);

/* ---- For whoever edits the table, once orders with `need_table` are done. These block. ---- */

/* Makes `draft`, if there is none. */
void writer_open_draft(struct writer *writer);
/* The records since the last commit will be taken again. */
void writer_discard_draft(struct writer *writer);
/* Takes over the metadata of an edit that the catalog has committed. */
void writer_take_edit(struct writer *writer, struct metadata *metadata);
/* The edit has failed, but a restart might find it made. Nothing is reported until it cannot. */
void writer_doubt_edit(struct writer *writer);
