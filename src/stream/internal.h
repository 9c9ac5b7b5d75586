/* internal.h: what the stream's files share. All of it is the loop's.
 *
 * Durable state changes only by applying a durable entry, in replay and in service alike, so a
 * checkpoint may be taken at any moment. Appends that wait for a sync live in a second layer
 * ("accepted" offsets, pending producers), which a failed write simply throws away. */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "base/wire.h"
#include "journal/offload.h"
#include "stream/aborted.h"
#include "stream/history.h"
#include "stream/producers.h"
#include "stream/stream.h"

/* ENTRY PAYLOADS, all at version 1. Integers are little-endian; text is a size (4) and bytes.
 * Records, alters and outcomes are indexed under their topic. */
enum entry_type {
    ENTRY_RECORDS = 1,  /* one Kafka batch, with its base offset and leader epoch set */
    ENTRY_ALTER,        /* the table layer's bytes */
    ENTRY_MARK,         /* topic id (8), position (8), ordinal (8) */
    ENTRY_PRODUCER_ID,  /* the id (8) */
    ENTRY_LOG_START,    /* topic id (8), partition (4), offset (8) */
    ENTRY_OFFSETS,      /* see offsets.c */
    ENTRY_OFFSETS_GONE, /* the same; only topics and partitions matter */
    ENTRY_GROUP_GONE,   /* the group's name as text */
    ENTRY_TRANSACTOR,   /* see transactors.h */
    ENTRY_OUTCOME,      /* see outcome.h */
    ENTRY_RECEIPT,      /* see receipts.c */
    ENTRY_NOTES,        /* see notes.c */
    ENTRY_ROSTER,       /* see rosters.c */
};
enum { ENTRY_VERSION = 1 };
/* Of records: a batch that has lost some, and then zeros. A checkpoint has always passed one. */
enum { ENTRY_VERSION_SCRUBBED = 2 };

static inline struct bytes entry_batch(const struct journal_entry *entry)
{
    if (LIKELY(entry->version != ENTRY_VERSION_SCRUBBED))
        return entry->payload;
    return bytes_make(entry->payload.data, 12 + (size_t)load_be32(entry->payload.data + 8));
}

static inline void text_encode(struct bytes text, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)text.size);
    buffer_append(out, text.data, text.size);
}

static inline struct bytes text_decode(struct wire *wire)
{
    return wire_bytes(wire, wire_le32(wire));
}

struct partition_end {
    int64_t offset;
    uint64_t total_bytes; /* of all its batches, ever */
};

/* expire.c: the first parcel that ends after `position` may have the partition's oldest batches.
 * They can expire by size only once retention.bytes have followed `total_bytes`. */
struct size_watch {
    struct position position;
    uint64_t total_bytes;
    bool is_due;
};

struct partition {
    int64_t log_start;      /* of its exact bytes */
    int64_t deleted_before; /* by a client; never past `log_start` */
    struct partition_end durable, accepted;
    struct position fetch_hint; /* where the last fetch ended */
    int64_t *open_offsets;      /* where each open transaction starts, in order */
    size_t open_count;
    struct aborted aborted;
    struct size_watch size_watch;
};

static inline int64_t partition_last_stable(const struct partition *partition)
{
    int64_t offset = partition->open_count ? partition->open_offsets[0] : partition->durable.offset;
    return offset > partition->log_start ? offset : partition->log_start;
}

struct stream_topic {
    uint64_t id;
    uint32_t epoch;
    bool is_plain;
    bool is_parked;
    bool is_unbounded; /* it asks for compaction and gets none, as the log has said */
    int64_t retention_ms, retention_bytes, max_message_bytes;
    struct partition *partitions;
    int32_t partition_count;
    struct position end;
    struct position committed; /* its table needs no entry that ends at or before this */
    struct stream_mark mark;
    bool advanced, has_news; /* in the sync being applied */
    struct watch_node *watchers;
    struct {
        bool is_settled; /* its oldest parcel has been seen since a log start was last set */
        bool is_failing;
        int64_t due_ms; /* steady: no upkeep before this */
    } shelf;
    bool replays;
    uint64_t history_version; /* from 1; rises when rebuilt batches may be ready */

    struct map shares; /* by producer id */
    size_t unsynced_share_batches;
    struct bytes *receipts;
    size_t receipt_count;
};

/* An entry that is indexed under the topic, but in none of its partitions. */
static inline struct journal_entry topic_event(const struct stream_topic *topic,
                                               enum entry_type type, struct bytes payload)
{
    return (struct journal_entry){.type = type,
                                  .epoch = topic->epoch,
                                  .topic_id = topic->id,
                                  .key = {.partition = -1, .time_ms = INT64_MIN},
                                  .payload = payload};
}

/* transactors.c */
TAILQ_HEAD(transactor_list, transactor);
struct transactors {
    struct map by_id, by_producer;
    struct transactor_list open, idle; /* the one changed last comes last */
    size_t open_count;
    size_t bytes; /* against TRANSACTIONS_BYTES_MAX */
    uint64_t commit_count, abort_count, timeout_count;
};

/* budget.c */
struct budget {
    uint64_t hot_bytes, reserve_bytes, backlog_bytes, pending_bytes_max;
    uint64_t refused_bytes; /* the largest request that waits for room to be made */
    bool slowed;
    int64_t allowance_bytes; /* until the next tick, while slowed; negative for a debt */
    bool refusing;
    int64_t refusal_logged_ms;
    struct stream_waiter *waiters, **waiters_end;
};

/* trim.c */
struct trimmer {
    struct map verdicts; /* by segment start: why it must stay, and until when */
    bool reviewing;
    bool active_has_dropped; /* a dropped topic has entries in the active segment */
    int64_t roll_checked_ms;
};

/* offload.c. Times are steady. */
struct offloader {
    bool is_busy;
    struct error failure; /* ERROR_NONE unless room is needed and cannot be made */
    int64_t due_ms, pause_ms;
    int64_t progress_ms; /* when it last made room, or had no need to */
};

/* expire.c */
struct expirer {
    uint64_t topic_id;   /* of the running job, or 0 */
    uint64_t oldest_tag; /* of that topic's oldest parcel that has not expired */
    size_t shelves_left;
    int64_t pass_ms;
};

/* state.c */
struct checkpointer {
    bool running;
    bool wanted;
    bool is_urgent;
    bool failing;
    int64_t started_ms;
    uint64_t started_count, stored_count; /* the last that began, and that became durable */
    struct position segment_start;        /* of the segment that was active for the last one */
};

/* fetch.c */
enum { DISK_READS_MAX = 2, COLD_READS_MAX = 4 };
struct disk_reads {
    struct read_line {
        struct task_queue waiting;
        unsigned running;
    } lines[2]; /* for segments, and for parcels */
    struct buffer spares[DISK_READS_MAX];
    size_t spare_count;
    int64_t failure_logged_ms;
};

enum stream_phase { STREAM_SERVING, STREAM_DRAINING, STREAM_SEALING, STREAM_STOPPED };

struct stream {
    const struct runtime *runtime;
    struct io *io;
    struct catalog *catalog;
    struct journal *journal;
    struct store *store; /* or NULL */
    void (*failed)(void *context, const struct error *err);
    void *failed_context;
    stream_listener *listener;
    void *listener_context;
    struct history *history; /* or NULL */

    struct map topics; /* by id */
    uint64_t *advanced;
    size_t advanced_count;
    struct producers producers;
    int64_t durable_producer_ids, accepted_producer_ids; /* how many have been given */
    struct map groups;                                   /* by name */
    struct map notes;                                    /* by owner */
    size_t note_bytes;
    size_t group_bytes;
    struct map rosters;        /* by group */
    struct map staged_offsets; /* topic id, partition and group, to how often it is staged */
    struct transactors transactors;
    size_t span_count, aborted_count; /* of all topics */

    struct budget budget;
    struct trimmer trimmer;
    struct offloader offloader;
    struct expirer expirer;
    struct checkpointer checkpointer;
    struct disk_reads disk_reads;
    struct stream_scrub *scrubs; /* in turn */

    enum stream_phase phase;
    struct stream_request *stop;
    struct journal_append stop_append;

    struct {
        uint64_t records, bytes, duplicates, refusals, fetched_bytes;
    } counts;
};

static inline struct stream_topic *stream_topic(const struct stream *stream, uint64_t topic_id)
{
    return map_get(&stream->topics, MAP_KEY(topic_id));
}

static inline struct partition *topic_partition(const struct stream_topic *topic, int32_t partition)
{
    bool known = topic && partition >= 0 && partition < topic->partition_count;
    return known ? &topic->partitions[partition] : NULL;
}

/* Whether its consumers or its table may still read that entry. */
static inline bool topic_needs(const struct stream_topic *topic, const struct journal_key *key,
                               struct position end)
{
    const struct partition *partition = topic_partition(topic, key->partition);
    return position_before(topic->committed, end) ||
           (partition && partition->log_start < journal_key_next_offset(key));
}

/* When retention.ms ends for a batch that was stored then; INT64_MAX for never. */
static inline int64_t topic_expiry_ms(const struct stream_topic *topic, int64_t stored_ms)
{
    int64_t due_ms = 0;
    bool never =
        topic->retention_ms < 0 || __builtin_add_overflow(stored_ms, topic->retention_ms, &due_ms);
    return never ? INT64_MAX : due_ms;
}

static inline struct partition *stream_partition(const struct stream *stream, uint64_t topic_id,
                                                 int32_t partition)
{
    return topic_partition(stream_topic(stream, topic_id), partition);
}

static inline int64_t stream_steady_ms(const struct stream *stream)
{
    return stream->io->steady_ms(stream->io);
}

/* Applies one durable entry. Fails `payload` if it is malformed. */
typedef void entry_applier(struct stream *stream, const struct journal_entry *entry,
                           struct wire *payload);

/* topics.c */
entry_applier topics_apply_records, topics_apply_alter, topics_apply_mark, topics_apply_log_start;
void topics_advance(struct stream *stream, struct stream_topic *topic, struct position end,
                    bool has_news);
/* Tells watchers and the listener of the topics that have advanced. */
void topics_announce(struct stream *stream);
bool topics_any_parked(const struct stream *stream);
void topics_roll_back(struct stream *stream);
void topics_encode(const struct stream *stream, struct buffer *out);
void topics_decode(struct stream *stream, struct wire *wire);
/* Their shares of transactions, aborted transactions and receipts. */
void topics_encode_transactions(const struct stream *stream, struct buffer *out);
void topics_decode_transactions(struct stream *stream, struct wire *wire);
void topics_free(struct stream *stream);

/* notes.c */
entry_applier notes_apply;
bool notes_check_room(struct stream *stream, struct bytes owner, struct bytes changes,
                      struct error *err);
void notes_encode(const struct stream *stream, struct buffer *out);
void notes_decode(struct stream *stream, struct wire *wire);
void notes_free(struct stream *stream);

/* rosters.c */
entry_applier rosters_apply;
void rosters_encode(const struct stream *stream, struct buffer *out);
void rosters_decode(struct stream *stream, struct wire *wire);
void rosters_free(struct stream *stream);

/* receipts.c */
entry_applier receipts_apply;
void receipts_encode(const struct stream_topic *topic, struct buffer *out);
void receipts_decode(struct stream_topic *topic, struct wire *wire);
void receipts_free(struct stream_topic *topic);

/* produce.c: adds a batch to an append that has begun, and gives its base offset. */
int64_t produce_add_batch(struct stream *stream, struct stream_topic *topic, int32_t partition,
                          const struct batch *batch);

/* write.c */
entry_applier write_apply_producer_id;
/* As journal_begin, but also refuses once the stream is stopping. */
bool write_begin(struct stream *stream, size_t entry_count, size_t payload_bytes,
                 struct error *err);
/* Adds an entry of the current version and time. */
uint8_t *write_add(struct stream *stream, struct journal_entry entry);
/* The same, and copies its payload. */
void write_copy(struct stream *stream, struct journal_entry entry);
/* Completes the request in its turn, keeping an error that it already has. `settle`, if not NULL,
 * runs first when the append has failed. */
void write_commit(struct stream *stream, struct stream_request *request,
                  void (*settle)(struct stream_request *request));
/* All three steps for one entry whose payload is ready. */
void write_entry(struct stream *stream, struct journal_entry entry, struct stream_request *request);
enum { LOG_START_BYTES = 20 };
struct journal_entry log_start_entry(const struct stream_topic *topic, int32_t partition,
                                     int64_t offset, uint8_t payload[LOG_START_BYTES]);

/* budget.c */
void budget_set_up(struct budget *budget, const struct stream_options *options);
/* Whether producers may add so many bytes; ERROR_FULL if not. */
bool budget_admit(struct stream *stream, size_t bytes, struct error *err);
/* Whether its table is near enough for the topic to take more; ERROR_FULL if not. */
bool budget_admit_topic(struct stream *stream, const struct stream_topic *topic, struct error *err);
/* After a checkpoint, which may have freed room. */
void budget_relieve(struct stream *stream);
void budget_wake_waiters(struct stream *stream);
void budget_tick(struct stream *stream);

/* offsets.c */
entry_applier offsets_apply_commit, offsets_apply_delete, offsets_apply_group_gone;
/* Checks a commit, and fills `out`, which is empty, with its group. */
bool offsets_encode_commit(struct stream *stream, struct bytes group,
                           const struct stream_offset *offsets, size_t count, struct buffer *out,
                           struct error *err);
/* Each takes any number of encoded groups. */
void offsets_stage(struct stream *stream, struct bytes groups);
void offsets_unstage(struct stream *stream, struct bytes groups, bool is_commit);
void offsets_drop_topic(struct stream *stream, uint64_t topic_id);
void offsets_encode(const struct stream *stream, struct buffer *out);
void offsets_decode(struct stream *stream, struct wire *wire);
void offsets_free(struct stream *stream);

/* history.c */
/* Blocks. Appends the loan's first batches, which take `size` bytes, to `out`. */
bool history_read(struct io *io, const struct history_loan *loan, size_t size, struct buffer *out,
                  struct error *err);
/* Goes on with a search that has its answer among the exact bytes, up to its `done`. */
void history_finish_search(struct stream *stream, struct stream_time_search *search,
                           struct stream_bounds bounds);
void history_encode(const struct stream *stream, struct buffer *out);
void history_decode(struct stream *stream, struct wire *wire);

/* watch.c: wakes the topic's watchers that have news, or all of them. */
void watch_notify(struct stream_topic *topic, bool all);

/* fetch.c: as runtime_call, but only a few run at once, which bounds their buffers and leaves the
 * blocking executor free for the metastore. Cold ones, which may read parcels, have their own line
 * and threads. `done` must call disk_read_finish. */
void disk_read_start(struct stream *stream, bool is_cold, struct call *call,
                     void (*work)(struct call *call), void (*done)(struct call *call));
/* Logs `err`, unless it is NULL or another was logged lately. */
void disk_read_finish(struct stream *stream, bool is_cold, const struct error *err);

/* trim.c */
void trim_tick(struct stream *stream);
/* A log start passes all before it. So lest a clock that was behind for a while take younger
 * batches along, a batch counts as stored no earlier than those before it. The first call takes one
 * of them into account, and the second the segments and parcels that begin before `start`. */
int64_t trim_later_ms(int64_t ms, int64_t earlier_ms, int64_t now_ms);
int64_t trim_stored_ms(const struct stream *stream, const struct stream_topic *topic,
                       struct position start, int64_t ms, int64_t now_ms);
/* Has every segment reviewed again, after a change that no verdict foresaw. */
void trim_reconsider(struct stream *stream);

enum retention {
    RETENTION_OVER,
    RETENTION_LASTS,
    /* It has expired, but an open transaction has kept it from some consumers, or its table cannot
     * replay it yet. */
    RETENTION_UNSTABLE,
};

/* Moves the log's start past a batch that has expired. */
enum retention trim_batch(struct stream *stream, struct stream_topic *topic,
                          const struct journal_key *key, struct position end, int64_t stored_ms,
                          int64_t now_ms);

struct review {
    struct call call;
    struct stream *stream;
    struct journal_segment segment;
    void (*done)(struct stream *stream, const struct review *review);
    struct journal_place *places; /* the last of each partition; none if the segment has gone */
    size_t place_count;
    bool ok;
    struct error error;
};

/* Applies retention to a sealed segment, which goes if nobody needs it. */
void trim_review(struct stream *stream, struct journal_segment segment,
                 void (*done)(struct stream *stream, const struct review *review));
/* Does nothing if it has gone. */
void trim_discard(struct stream *stream, struct position segment_start);

/* offload.c */
/* Begins to make room, if that is needed. Cheap otherwise. */
void offload_consider(struct stream *stream);
/* Whether a full journal is worth waiting for. */
bool offload_keeps_up(struct stream *stream);
/* For all that the topic needs after that position. */
struct pack_order offload_order(const struct stream_topic *topic, struct position after);

/* scrub.c */
void scrub_tick(struct stream *stream);

/* expire.c */
void expire_tick(struct stream *stream);

/* state.c: the journal's hooks of these names, and checkpoints. */
bool state_restore(void *context, struct bytes state, struct error *err);
bool state_apply(void *context, const struct journal_entry *entry, struct error *err);
void checkpoint_start(struct stream *stream);
/* Starts one now, or as soon as the one that runs has ended. */
void checkpoint_hurry(struct stream *stream);
void checkpoint_tick(struct stream *stream);

/* stream.c: takes the next step of a stop that waits for a checkpoint. */
void stop_after_checkpoint(struct stream *stream);
