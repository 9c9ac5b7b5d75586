/* stream.h: the node's partitions, producers and group offsets, kept in the journal.
 *
 * Call on the loop unless a comment says otherwise. A request is a struct that the caller embeds,
 * zeroes and fills. It stays in place until its `done` runs, which is on the loop and never before
 * the call returns. Writes complete in the order made, once durable, and no read sees them before.
 *
 * A write that fails with ERROR_FULL or ERROR_IO has left nothing behind and is safe to retry.
 * After ERROR_UNAVAILABLE its fate is unknown: the journal has failed and the node is stopping. */
#pragma once

#include "base/executor.h"
#include "base/position.h"

struct catalog;
struct store;
struct stream;
struct topic;

enum {
    STREAM_APPEND_BYTES_MAX = 64 << 20, /* of all batches in one produce */
    STREAM_APPEND_PARTS_MAX = 16384,
    STREAM_FETCH_BYTES_MAX = 4 << 20, /* a fetch returns no more, but for one larger batch */
    STREAM_GROUP_NAME_BYTES_MAX = 1024,
    STREAM_OFFSET_METADATA_BYTES_MAX = 4096,
    STREAM_GROUP_OFFSETS_BYTES_MAX = 32 << 20, /* of memory, for all groups together */
};

/* ---- The whole ---- */

/* A size of 0 takes its default. */
struct stream_options {
    const char *folder;     /* made if missing */
    uint64_t hot_bytes;     /* journal.hot-bytes: the disk budget; 10 GiB */
    uint64_t reserve_bytes; /* journal.reserve-bytes: free disk that producers leave; 64 MiB */
    uint64_t segment_bytes; /* journal.segment-bytes: 64 MiB, or a 16th of a small budget */
    size_t cache_bytes;     /* journal.cache-bytes: the newest entries, in memory; 8 MiB */
    struct store *store;    /* takes what the journal has no room for; with NULL nothing does */
    uint64_t backlog_bytes; /* journal.backlog-bytes: offloaded, and not yet in a table; 10 GiB */
    /* Runs once, on the loop, if a sync fails. Nothing is acknowledged after that: the node must
     * log the error and exit with a failure. */
    void (*failed)(void *context, const struct error *err);
    void *context;
};

/* Blocks, before the loop runs: takes the catalog's topics and recovers the journal.
 * ERROR_CORRUPT names the file and offset of damage. */
bool stream_open(const struct runtime *runtime, struct catalog *catalog,
                 const struct stream_options *options, struct stream **out, struct error *err);
/* Call about ten times a second. */
void stream_tick(struct stream *stream);
void stream_metrics(struct stream *stream, struct buffer *out);

/* What every write has. */
struct stream_request {
    void (*done)(struct stream_request *request);
    struct error error;       /* ERROR_NONE on success */
    struct position position; /* on success: just after what was written */
};

/* Finishes all writes, marks the journal's end and stores a checkpoint. Later writes fail. */
void stream_stop(struct stream *stream, struct stream_request *request);
/* Once the executors are idle, and every cursor is closed and every fetch released. */
void stream_close(struct stream *stream);

/* ---- Topics ---- */

/* Each copies what it needs. A topic must be durable in the catalog before it is added or grows,
 * and gone from there before it is removed. Removal also drops its group offsets. */
void stream_add_topic(struct stream *stream, const struct topic *topic);
void stream_update_topic(struct stream *stream, const struct topic *topic);
void stream_remove_topic(struct stream *stream, uint64_t topic_id);
/* For a topic that was dropped and may come back: clients find it gone, but its records and offsets
 * stay, and none expires, until it is added again. */
void stream_park_topic(struct stream *stream, uint64_t topic_id);
/* Removes the parked topics that the catalog no longer keeps. */
void stream_remove_purged(struct stream *stream);

struct stream_bounds {
    int64_t log_start;      /* the first offset that can be fetched */
    int64_t high_watermark; /* one past the last durable offset */
    int64_t last_stable;    /* one past the last offset that no open transaction precedes */
    int64_t exact_start;    /* before this, batches are rebuilt: see history.h */
};

/* False for an unknown topic or partition. */
bool stream_bounds(struct stream *stream, uint64_t topic_id, int32_t partition,
                   struct stream_bounds *out);

/* What became of one partition's share of a request. */
enum stream_result {
    STREAM_OK,
    STREAM_DUPLICATE,    /* a success: stored earlier, at the offset given */
    STREAM_UNKNOWN,      /* no such topic or partition */
    STREAM_OUT_OF_ORDER, /* the producer skipped a sequence number */
    STREAM_OLD_EPOCH,    /* the producer has since used a newer epoch */
    /* For a transactional batch: no transactional id has its producer id; no open transaction has
     * added the partition; the transaction has as many records as it may. */
    STREAM_UNKNOWN_PRODUCER,
    STREAM_NOT_ADDED,
    STREAM_TRANSACTION_FULL,
    STREAM_TOO_LARGE,    /* past max.message.bytes, or a limit above */
    STREAM_OUT_OF_RANGE, /* the offset is before the log's start or past its end */
    STREAM_FULL,         /* no budget or disk left; safe to retry; see the request's error */
    STREAM_FAILED,       /* see the request's error */
};

/* ---- Producing ---- */

/* Where a derived record came from. Marks order by position, then ordinal; `{0}` is none. */
struct stream_mark {
    struct position position;
    uint64_t ordinal;
};

static inline bool stream_mark_before(struct stream_mark a, struct stream_mark b)
{
    return position_before(a.position, b.position) ||
           (!position_before(b.position, a.position) && a.ordinal < b.ordinal);
}

struct stream_produce_part {
    uint64_t topic_id;
    int32_t partition;
    /* Exactly one batch, already validated, with a true greatest timestamp. It is copied before
     * stream_produce returns. Several parts may name one partition. With a producer id but no
     * sequence it is not checked for being a retry. */
    struct bytes batch;

    enum stream_result result;
    int64_t base_offset;    /* -1 unless the result is STREAM_OK or STREAM_DUPLICATE */
    int64_t append_time_ms; /* -1 unless the topic has LogAppendTime */
};

struct stream_produce {
    /* Its error is set when parts are STREAM_FULL or STREAM_FAILED, and in the case below. */
    struct stream_request request;
    struct stream_produce_part *parts; /* the caller's, until `done` */
    size_t part_count;
    /* If a part is unknown or too large, store none: the others become STREAM_FAILED, and the
     * error (ERROR_NOT_FOUND or ERROR_LIMIT) says why. */
    bool all_or_none;
    /* max.message.bytes does not apply: for the HTTP door, which has its own limit. */
    bool any_size;
    /* If set, the parts' topics remember it, and neither the budget, the reserve nor
     * max.message.bytes applies. */
    struct stream_mark mark;
};

/* Stores the acceptable parts in one atomic append. */
void stream_produce(struct stream *stream, struct stream_produce *produce);

/* Embed one, zeroed, and set `wake`. */
struct stream_waiter {
    void (*wake)(struct stream_waiter *waiter);
    struct stream_waiter *next, **link; /* the stream's */
};

/* Back-pressure: whether to take in another produce request now. If not, and `waiter` is not NULL,
 * it is woken once when it is worth asking again. Waiters wake in turn. Asking while waiting is
 * fine. A full journal answers true, so that producers get their refusal. */
bool stream_may_produce(struct stream *stream, struct stream_waiter *waiter);
/* Does nothing if it is not waiting. */
void stream_cancel_waiter(struct stream *stream, struct stream_waiter *waiter);

/* Gives an id that no other call ever gives, once `request` has succeeded. */
int64_t stream_new_producer_id(struct stream *stream, struct stream_request *request);

/* Moves the log's start forward to `offset`; -1 stands for the high watermark. The table keeps its
 * rows. ERROR_NOT_FOUND for an unknown partition, ERROR_INVALID for an offset out of range. */
void stream_delete_records(struct stream *stream, uint64_t topic_id, int32_t partition,
                           int64_t offset, struct stream_request *request);

/* ---- Fetching ---- */

/* A transaction whose records a consumer must drop. The last offset is its marker's. */
struct stream_aborted {
    int64_t producer_id;
    int64_t first_offset, last_offset;
};

struct stream_fetch_part {
    uint64_t topic_id;
    int32_t partition;
    int64_t offset;
    size_t bytes_max;

    enum stream_result result; /* OK, UNKNOWN, OUT_OF_RANGE or FAILED */
    struct stream_bounds bounds;
    const struct bytes *batches; /* whole, from the one that holds `offset` */
    size_t batch_count;
    size_t size;                          /* of all those */
    const struct stream_aborted *aborted; /* among them, under read_committed */
    size_t aborted_count;
    /* Its batches are being rebuilt, and a watch wakes when they may be ready. */
    bool is_pending;
    uint64_t history_version; /* the stream's */
};

struct batch;
/* Whether one of the part's batches holds records to show: it is no marker, and was not aborted. */
bool stream_part_shows(const struct stream_fetch_part *part, const struct batch *batch);

struct stream_fetch {
    void (*done)(struct stream_fetch *fetch);
    struct stream_fetch_part *parts; /* the caller's, until `done` */
    size_t part_count;
    size_t bytes_max; /* the first part with data yields one batch whatever the limits */
    bool read_committed;
    /* Runs, unless it is NULL, when the fetch turns out to be slow. Until `done` it then takes none
     * of the caller's memory, and only a few such fetches hold any of their own. */
    void (*waits)(struct stream_fetch *fetch);

    size_t size;              /* of all parts */
    struct error error;       /* why a part is STREAM_FAILED */
    struct fetch_state *held; /* the stream's */
};

/* The offset before which the fetch stops in that part. */
static inline int64_t stream_fetch_end(const struct stream_fetch *fetch,
                                       const struct stream_fetch_part *part)
{
    return fetch->read_committed ? part->bounds.last_stable : part->bounds.high_watermark;
}

/* Reads what is there now, without waiting for more. */
void stream_fetch(struct stream *stream, struct stream_fetch *fetch);
/* Call after each `done`, and soon: the batches point into the journal's memory until then, so
 * copy what a socket does not take at once. The request may then be used again. */
void stream_fetch_release(struct stream *stream, struct stream_fetch *fetch);

/* A long poll. Embed one, zeroed, and set `wake`. The caller keeps the time. */
struct stream_watch {
    void (*wake)(struct stream_watch *watch);
    bool read_committed;       /* it watches the last stable offset */
    struct watch_state *state; /* the stream's */
};

/* Wakes once, never before returning, when one of the parts' partitions is removed or has a high
 * watermark past the `bounds` that a fetch left in the part. `parts` may go after the call. */
void stream_watch(struct stream *stream, struct stream_watch *watch,
                  const struct stream_fetch_part *parts, size_t part_count);
/* `wake` does not run after this. Does nothing if it is not watching. */
void stream_cancel_watch(struct stream *stream, struct stream_watch *watch);

enum { STREAM_TIME_GREATEST = -3 };

struct stream_time_search {
    void (*done)(struct stream_time_search *search);
    uint64_t topic_id;
    int32_t partition;
    int64_t time_ms; /* finds the first record at or after it; or STREAM_TIME_GREATEST */
    bool read_committed;

    enum stream_result result;    /* OK, UNKNOWN or FAILED */
    int64_t offset, timestamp_ms; /* both -1 if there is no such record */
    struct error error;
};

void stream_search_time(struct stream *stream, struct stream_time_search *search);

/* ---- Group offsets ---- */

struct stream_offset {
    uint64_t topic_id;
    int32_t partition;
    int32_t leader_epoch;
    int64_t offset;
    struct bytes metadata; /* null and empty stay apart */
    int64_t commit_ms;     /* set by the stream: the wall clock at the commit */
};

/* These three copy their arguments, and work while producers are refused. Offsets of unknown
 * partitions are ignored. ERROR_LIMIT past a limit above. Deleting reads only topic and partition.
 */
void stream_commit_offsets(struct stream *stream, struct bytes group,
                           const struct stream_offset *offsets, size_t count,
                           struct stream_request *request);
void stream_delete_offsets(struct stream *stream, struct bytes group,
                           const struct stream_offset *offsets, size_t count,
                           struct stream_request *request);
void stream_delete_group(struct stream *stream, struct bytes group, struct stream_request *request);

/* What these give is valid until the caller returns to the loop. */

/* NULL if none is stored. */
const struct stream_offset *stream_group_offset(struct stream *stream, struct bytes group,
                                                uint64_t topic_id, int32_t partition);
/* All of a group's offsets, by topic id and then partition. A group exists while it has any. */
const struct stream_offset *stream_group_offsets(struct stream *stream, struct bytes group,
                                                 size_t *count);
size_t stream_group_count(struct stream *stream);
struct bytes stream_group_name(struct stream *stream, size_t index); /* has a NUL after it */

/* ---- For table writers ---- */

/* The position after the topic's last durable event, or `{0}`. */
struct position stream_topic_end(struct stream *stream, uint64_t topic_id);
/* The highest mark of the topic's durable appends, or `{0}`. */
struct stream_mark stream_topic_mark(struct stream *stream, uint64_t topic_id);

/* The one listener: runs when a topic's end has advanced, before those writes' `done`.
 * `has_news` is false if all that came belongs to open or aborted transactions. */
typedef void stream_listener(void *context, uint64_t topic_id, bool has_news);
void stream_listen(struct stream *stream, stream_listener *listener, void *context);

/* Orders `payload`, which is copied, among the topic's records. Neither the budget nor the reserve
 * applies. ERROR_NOT_FOUND for an unknown topic. */
void stream_append_alter(struct stream *stream, uint64_t topic_id, struct bytes payload,
                         struct stream_request *request);

/* How far a topic has been read. */
struct stream_progress {
    struct position position;
    /* No transaction that is open at `position` starts before this; `{0}` if none is. */
    struct position open_since;
};

/* Says that the topic's events up to there are durable in its table. Those that no open transaction
 * needs may then be trimmed. Until the first call none may. */
void stream_table_committed(struct stream *stream, uint64_t topic_id,
                            struct stream_progress progress);

enum stream_event_type {
    STREAM_EVENT_END,
    STREAM_EVENT_RECORDS,
    STREAM_EVENT_ALTER,
    /* One has committed. All its RECORDS in the topic come next, whatever the limit, and then
     * PASSED. They all have this event's progress and time. */
    STREAM_EVENT_TRANSACTION,
    STREAM_EVENT_PASSED, /* progress, and nothing to take */
};

struct stream_event {
    enum stream_event_type type;
    struct stream_progress progress; /* just after the event; for END, the cursor's */
    int32_t partition;               /* RECORDS */
    int64_t base_offset;             /* RECORDS: also set in the batch */
    int64_t append_ms;               /* the wall clock when it was stored */
    /* The batch or the alter's payload, valid until the cursor's next call. At least 64 readable
     * bytes follow. */
    struct bytes data;
};

/* One topic's durable events in journal order, with each transaction at its commit. Any thread, one
 * at a time. Opening, seeking, pausing and closing never block and cost next to nothing. */
struct stream_cursor;

/* Starts after `from`, which is no earlier than what the topic's table has committed. */
struct stream_cursor *stream_cursor_open(struct stream *stream, uint64_t topic_id,
                                         struct stream_progress from);
/* After STREAM_EVENT_TRANSACTION: a cursor for its rivals, the records that were given earlier but
 * may have higher offsets in its partitions. It ignores limits. NULL if there can be none. */
struct stream_cursor *stream_cursor_open_rivals(const struct stream_cursor *cursor);
/* Gives the next event that ends at or before `limit`, else STREAM_EVENT_END. May read the disk.
 * After a failure the cursor has not moved. */
bool stream_cursor_next(struct stream_cursor *cursor, struct position limit,
                        struct stream_event *out, struct error *err);
void stream_cursor_seek(struct stream_cursor *cursor, struct stream_progress from);
/* Gives back all buffers and files until the next call. END and a failure do so too. */
void stream_cursor_pause(struct stream_cursor *cursor);
void stream_cursor_close(struct stream_cursor *cursor);
