/* internal.h: what the stream's files share. All of it is the loop's.
 *
 * Durable state changes only by applying a durable entry, in replay and in service alike, so a
 * checkpoint may be taken at any moment. Appends that wait for a sync live in a second layer
 * ("accepted" offsets, pending producers), which a failed write simply throws away. */
#pragma once

#include "base/map.h"
#include "base/wire.h"
#include "journal/journal.h"
#include "stream/producers.h"
#include "stream/stream.h"

/* ENTRY PAYLOADS, all at version 1. Integers are little-endian; text is a size (4) and bytes.
 * The first two are indexed under their topic. */
enum entry_type {
    ENTRY_RECORDS = 1,  /* one Kafka batch, with its base offset and leader epoch set */
    ENTRY_ALTER,        /* the table layer's bytes */
    ENTRY_MARK,         /* topic id (8), position (8), ordinal (8) */
    ENTRY_PRODUCER_ID,  /* the id (8) */
    ENTRY_LOG_START,    /* topic id (8), partition (4), offset (8) */
    ENTRY_OFFSETS,      /* see offsets.c */
    ENTRY_OFFSETS_GONE, /* the same; only topics and partitions matter */
    ENTRY_GROUP_GONE,   /* the group's name as text */
};
enum { ENTRY_VERSION = 1 };

struct partition_end {
    int64_t offset;
    uint64_t total_bytes; /* of all its batches, ever */
};

struct partition {
    int64_t log_start;
    struct partition_end durable, accepted;
    struct position fetch_hint; /* where the last fetch ended */
};

struct stream_topic {
    uint64_t id;
    uint32_t epoch;
    int64_t retention_ms, retention_bytes, max_message_bytes;
    struct partition *partitions;
    int32_t partition_count;
    struct position end;
    struct position committed;
    struct stream_mark mark;
    bool advanced; /* in the sync being applied */
    struct watch_node *watchers;
};

/* budget.c */
struct budget {
    uint64_t hot_bytes, reserve_bytes, pending_bytes_max;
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

/* state.c */
struct checkpointer {
    bool running;
    bool wanted;
    bool failing;
    int64_t started_ms;
    struct position segment_start; /* of the segment that was active for the last one */
};

/* fetch.c */
enum { DISK_READS_MAX = 2 };
struct disk_reads {
    struct task_queue waiting;
    unsigned running;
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
    void (*failed)(void *context, const struct error *err);
    void *failed_context;
    stream_listener *listener;
    void *listener_context;

    struct map topics; /* by id */
    uint64_t *advanced;
    size_t advanced_count;
    struct producers producers;
    int64_t durable_producer_ids, accepted_producer_ids; /* how many have been given */
    struct map groups;                                   /* by name */
    size_t group_bytes;

    struct budget budget;
    struct trimmer trimmer;
    struct checkpointer checkpointer;
    struct disk_reads disk_reads;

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
/* Tells watchers and the listener of the topics that have advanced. */
void topics_announce(struct stream *stream);
void topics_roll_back(struct stream *stream);
void topics_encode(const struct stream *stream, struct buffer *out);
void topics_decode(struct stream *stream, struct wire *wire);
void topics_free(struct stream *stream);

/* write.c */
entry_applier write_apply_producer_id;
/* As journal_begin, but also refuses once the stream is stopping. */
bool write_begin(struct stream *stream, size_t entry_count, size_t payload_bytes,
                 struct error *err);
/* Adds an entry of the current version and time. */
uint8_t *write_add(struct stream *stream, struct journal_entry entry);
/* Completes the request in its turn, keeping an error that it already has. `settle`, if not NULL,
 * runs first when the append has failed. */
void write_commit(struct stream *stream, struct stream_request *request,
                  void (*settle)(struct stream_request *request));
/* All three steps for one entry whose payload is ready. */
void write_entry(struct stream *stream, struct journal_entry entry, struct stream_request *request);

/* budget.c */
void budget_set_up(struct budget *budget, const struct stream_options *options);
/* Whether producers may add so many bytes; ERROR_FULL if not. */
bool budget_admit(struct stream *stream, size_t bytes, struct error *err);
void budget_wake_waiters(struct stream *stream);
void budget_tick(struct stream *stream);

/* offsets.c */
entry_applier offsets_apply_commit, offsets_apply_delete, offsets_apply_group_gone;
void offsets_drop_topic(struct stream *stream, uint64_t topic_id);
void offsets_encode(const struct stream *stream, struct buffer *out);
void offsets_decode(struct stream *stream, struct wire *wire);
void offsets_free(struct stream *stream);

/* watch.c: wakes the topic's watchers that have news, or all of them. */
void watch_notify(struct stream_topic *topic, bool all);

/* fetch.c: as runtime_call, but only a few run at once, which bounds their buffers and leaves the
 * blocking executor free for the metastore. `done` must call disk_read_finish. */
void disk_read_start(struct stream *stream, struct call *call, void (*work)(struct call *call),
                     void (*done)(struct call *call));
/* Logs `err`, unless it is NULL or another was logged lately. */
void disk_read_finish(struct stream *stream, const struct error *err);

/* trim.c */
void trim_tick(struct stream *stream);
/* Has every segment reviewed again, after a change that no verdict foresaw. */
void trim_reconsider(struct stream *stream);

/* state.c: the journal's hooks of these names, and checkpoints. */
bool state_restore(void *context, struct bytes state, struct error *err);
bool state_apply(void *context, const struct journal_entry *entry, struct error *err);
void checkpoint_start(struct stream *stream);
void checkpoint_tick(struct stream *stream);

/* stream.c: takes the next step of a stop that waits for a checkpoint. */
void stop_after_checkpoint(struct stream *stream);
