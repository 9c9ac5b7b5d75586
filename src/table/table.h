/* table.h: one table as the loop sees it: who waits for it, when it commits, and the steps of its
 * writer. For this folder alone. Call on the loop. */
#pragma once

#include "base/map.h"
#include "table/leases.h"
#include "table/tables.h"
#include "table/writer.h"

struct work;

/* Ends the dropped tables whose time is over. */
struct purger {
    struct table_request request;
    int64_t due_ms;       /* on the steady clock */
    uint64_t purge_count; /* the catalog's, when the stream was last told */
};

struct tables {
    const struct runtime *runtime;
    struct tables_options options;
    struct writer_context context;
    struct leases *leases;
    struct purger purger;
    struct map by_id; /* to struct table */
    struct map awake; /* those of them that get ticks, so that an idle one costs nothing */
    uint64_t live_bytes;
    uint64_t rebuild_count;
    bool stopping;
};

enum ticket_kind {
    TICKET_CATCH_UP,
    TICKET_FLUSH,
    TICKET_HOLD,
    TICKET_LOAN, /* the table is then its holder's, until table_give_back */
    TICKET_LIVE,
    TICKET_LOOKUP,
    TICKET_CHECK_ALTER,
    TICKET_ALTER, /* in the journal; waits for the writer to meet it */
};

/* A request on its way through one table or two. */
struct ticket {
    struct task task;
    struct tables *tables;
    struct table_request *request;
    enum ticket_kind kind;
    /* Runs in place of the request's `done` if this stage succeeds; or NULL. */
    void (*then)(struct ticket *ticket);
    enum ticket_kind then_kind;
    enum companion next_companion; /* for a flush to go on to */
    struct lookup lookup;
    int64_t hold_ms;
    bool commits_first;  /* of a loan */
    bool yields_to_hold; /* likewise */
    json_t *changes;
    int64_t alter_id;
    struct stream_request append;
    struct ticket *next;
};

struct ticket *ticket_new(struct tables *tables, uint64_t topic_id, struct table_request *request);
void ticket_submit(struct ticket *ticket, uint64_t topic_id, enum ticket_kind kind);
/* Ends the stage, later on the loop. `err` is NULL on success. */
void ticket_finish(struct ticket *ticket, const struct error *err);
void ticket_answer_live(struct ticket *ticket, const struct tail *answer);
/* Moves those of one kind to another list. */
void tickets_move(struct ticket **from, enum ticket_kind kind, struct ticket **to);

/* Someone who needs the writer between steps, to drop its table. */
struct halt {
    void (*halted)(struct halt *halt);
};

/* What the writer's last step left, for those who ask while the next is running. */
struct table_view {
    const struct topic *topic;
    struct position position;
    int64_t position_ms;
    int64_t oldest_ms;
    uint64_t uncommitted_rows;
    int64_t keyed_rows; /* after the uncommitted changes, if there are any */
    struct mishaps uncommitted_mishaps;
    size_t memory_bytes;
    size_t spare_bytes;
    uint64_t live_bytes;
    uint64_t commit_count;
    bool is_committing;
    bool is_reshaped;           /* its columns are not those of the last commit */
    struct watermark watermark; /* with all that is uncommitted */
    struct level committed;
    struct level settled; /* when writer_is_settled last held, which was at this position */
    struct position settled_position;
    struct error *error;   /* why the writer is not getting on, or NULL */
    struct error *warning; /* why tarn.partition-by is not in full effect, or NULL */
};

/* What marks.c and readiness.c know of a table. */
struct table_marks {
    /* Of the marks that may change its sources or guards: how many are on their way to the journal,
     * and the position after the last. */
    size_t unsent_count;
    struct position changed_at;
    struct mark last;         /* the one that last went to the journal */
    int64_t stored_ms;        /* when, on the steady clock */
    struct delivery *waiting; /* for the writer to take them */
    bool is_lagging;          /* one has waited in vain, and the writer has not caught up since */

    /* Its sources after the last of their marks, for while the writer is before that position. */
    struct watermark ahead;
    struct position ahead_at;

    /* How far its only source, or the clock of a silent table, has since come; or WATERMARK_NONE.
     */
    int64_t promised_ms;
    struct position promised_at; /* the topic's end then */
    bool is_promise_stored;

    int64_t added_ms;    /* on the steady clock: when the node took the table up */
    int64_t hastened_ms; /* likewise: when a partition's readiness last caused a commit; or 0 */
    struct readiness_watch *watches;
};

struct table {
    struct tables *tables;
    uint64_t id;
    struct table_view view;
    struct table_marks marks;

    struct task task;
    struct writer writer; /* the loop's only while `busy` is false */
    struct orders orders;
    enum step_outcome outcome;
    bool busy;
    bool has_goal; /* `orders` stay as they are until they are done */
    bool spill_wanted;
    bool is_awake;
    struct halt *halt;
    struct reindex *reindex;   /* NULL until its index first needs rebuilding */
    struct stand_in *stand_in; /* NULL but during some commits */

    struct ticket *waiting;
    struct ticket *serving; /* those that the goal covers */
    struct ticket *alters;

    int64_t commit_due_ms;   /* on the steady clock; 0 for never */
    int64_t rest_due_ms;     /* likewise */
    int64_t held_until_ms;   /* likewise */
    int64_t retry_due_ms;    /* after a failure only a request starts a step before this */
    int64_t retry_delay_ms;  /* 0 unless the last attempt failed */
    int64_t last_event_ms;   /* 0 if there has been none since the start */
    int64_t behind_since_ms; /* on the wall clock: when an event last found the writer idle */
};

/* The table of a topic that the catalog and the stream have. */
struct table *table_add(struct tables *tables, const struct topic *topic);
struct table *table_find(const struct tables *tables, uint64_t id);
/* Takes a halted table out of the node, and fails those who wait for it. */
void table_remove(struct table *table);
void table_free(struct table *table);

/* The topic's end has advanced. `has_news` is as for the stream's listener. */
void table_notice_event(struct table *table, bool has_news);
/* Has it get ticks, until table_may_sleep holds at one. */
void table_wake(struct table *table);
bool table_may_sleep(const struct table *table);
/* Starts a step if there is a reason to and none is running. */
void table_advance(struct table *table);
/* Has it commit now, unless it is doing so, is held, or is waiting to try again. */
void table_commit_soon(struct table *table);
/* Likewise in about a second, for what is still on its way to join in. */
void table_commit_shortly(struct table *table);
void table_submit(struct table *table, struct ticket *ticket);
void table_give_back(struct table *table);
int64_t table_held_ms(const struct table *table);
/* Starts no more steps, and calls `halted` once none runs, perhaps at once. NULL resumes. */
void table_halt(struct table *table, struct halt *halt);

/* In marks.c. */
void marks_init(struct table *table);
/* Whether the view has every mark that could change the table's sources and guards. */
bool marks_are_known(const struct table *table);
/* Orders a mark of the node's own among the records. */
void marks_store(struct table *table, const struct mark *mark);
/* Keeps a watermark in memory, for a table with one source or none; and stores that, if need be. */
void marks_promise(struct table *table, int64_t ms);
void marks_store_promise(struct table *table);
/* Whether a watermark of `ms` would end a period or complete a partition, and so must be stored. */
bool marks_would_cut(const struct table *table, int64_t since_ms, int64_t ms);
/* Answers the sources that need wait no longer for the writer, or all of them. */
void marks_answer(struct table *table);
void marks_answer_all(struct table *table);

/* In idleness.c: call about ten times a second. */
void idleness_tick(struct table *table);

/* In readiness.c. Call whenever the watermark may have moved. */
void readiness_notice(struct table *table);
void readiness_wake_all(struct table *table);

/* In undrop.c. */
void purger_open(struct tables *tables);
void purger_tick(struct tables *tables);

/* In plain.c: table_submit for a plain stream, whose writer never takes a step. */
void plain_submit(struct table *table, struct ticket *ticket);

/* In companions.c: stores what the writer owes to a companion, and calls table_resume. */
void companion_send(struct table *table, enum companion companion);
/* Blocks. Makes the companion unless it is there, and gives its id. */
bool companion_make(struct catalog *catalog, uint64_t source_id, enum companion companion,
                    uint64_t *id, struct error *err);
/* The companion's id, or 0. */
uint64_t companion_find(const struct tables *tables, uint64_t source_id, enum companion companion);

/* In reindex.c: has a worker rebuild the key index for the table's last commit, and then calls
 * table_resume. The writer stands still meanwhile, with its keystore closed. */
void reindex_start(struct table *table);
/* Starts the rebuild that is wanted, or tries a failed one again when that is due. */
void reindex_tick(struct table *table);
bool reindex_is_running(const struct table *table);
/* Ends a running one, for a table that halts or a node that stops, and calls table_resume. */
void reindex_cancel(struct table *table);

/* Has a worker make the delta from the table's last commit to that metadata, under `settings`, or
 * the table's for NULL. Fails as workers_submit does, into the work's error. */
bool reindex_submit_delta(const struct table *table, const char *metadata_location,
                          const json_t *settings, struct work *work);

/* In stand_in.c. Call just before the step that commits; the table may get none. */
void stand_in_begin(struct table *table);
/* Has it serve the live reads that wait, if there is one and it can. */
void stand_in_advance(struct table *table);
/* Call after each step of the writer. False if it is busy: `again` then runs once it is not. */
bool stand_in_end(struct table *table, struct task *again);

/* Ends what the writer was waiting for. `err` is NULL on success. */
void table_resume(struct table *table, const struct error *err);

/* In tables.c: has the largest buffers spilled while the tables take too much memory. */
void tables_enforce_budget(struct tables *tables);
/* Whether live.budget has room. */
bool tables_may_grow_live(const struct tables *tables);
