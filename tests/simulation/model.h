/* model.h: what the clients have sent and been told, and what must follow from it. */
#pragma once

#include "base/buffer.h"

enum {
    TOPICS_MAX = 12,
    BATCHES_MAX = 512,
    BATCH_RECORDS_MAX = 8,
    RECORDS_MAX = BATCHES_MAX * BATCH_RECORDS_MAX,
    PARTITIONS = 2, /* a key always goes to the same one */
    KEYS = 12,
    NO_ROW = -1,
    RETENTION_MS = 3000,
    DAY_MS = 24 * 3600 * 1000,
};

#define NOWHERE UINT64_MAX
#define FIRST_TIMESTAMP_MS INT64_C(1800000000000) /* a batch's is this plus its number */

enum topic_kind { KIND_APPEND, KIND_KEYED, KIND_SEQUENCED, KIND_PLAIN };

enum topic_state {
    TOPIC_IN_DOUBT, /* made or dropped, with no clear answer yet */
    TOPIC_LIVE,
    TOPIC_GONE,
};

struct model_topic {
    char name[8];
    uint64_t id;
    char *folder;
    char *checked[3];  /* the metadata last read: its own, its dead letters' and its changelog's */
    uint64_t position; /* the last that its table is known to have committed */
    uint64_t end;      /* no acknowledged record lies past this position */
    enum topic_kind kind;
    enum topic_state state;
    int alters_sent, alter_acknowledged; /* alters are numbered from 1 */
    bool may_leave_files; /* a worker was at it when it was dropped: see docs/guarantees.md */
    bool is_altering;     /* Two at once may apply in either order. */
    bool expires;         /* after RETENTION_MS */
    bool may_rebuild;     /* something has happened to its index */
    struct model_batch *idempotent[PARTITIONS]; /* that producer's last batch, or NULL */
};

enum record_kind { RECORD_ROW, RECORD_DELETE, RECORD_BAD };

/* Its index in `records` is its column "n". */
struct model_record {
    struct model_batch *batch;
    enum record_kind kind;
    int key, part, sequence, pad_bytes;
};

enum batch_state {
    BATCH_IN_DOUBT,
    BATCH_STORED,
    BATCH_ABSENT,
};

enum outcome { OUTCOME_OPEN, OUTCOME_COMMITTING, OUTCOME_COMMITTED, OUTCOME_ABORTED };

struct model_transaction {
    enum outcome outcome;
    int64_t staged_offset; /* or 0 */
};

struct model_batch {
    struct model_topic *topic;
    struct model_transaction *transaction; /* or NULL */
    struct buffer bytes;
    int64_t base_offset;
    uint64_t after;             /* a snapshot has it if its position is past this; or NOWHERE */
    int64_t sent_ms, latest_ms; /* the lowest and the highest that the wall clock has been since */
    enum batch_state state;
    int partition;
    int first, count; /* of its records */
    int sequence;     /* of the idempotent producer's, or -1 */
    bool is_in_flight;
    bool seems_early; /* the clock has been over a day behind it, so retention may distrust it */
};

struct model {
    struct model_topic topics[TOPICS_MAX];
    struct model_batch batches[BATCHES_MAX];
    struct model_record records[RECORDS_MAX];
    int topic_count, batch_count, record_count;
    int pad_bytes_max;
};

extern struct model model;

#define EACH_TOPIC(topic)                                                                          \
    for (struct model_topic *topic = model.topics; topic < model.topics + model.topic_count;       \
         topic++)
#define EACH_BATCH(batch)                                                                          \
    for (struct model_batch *batch = model.batches; batch < model.batches + model.batch_count;     \
         batch++)

static inline bool model_is_keyed(const struct model_topic *topic)
{
    return topic->kind == KIND_KEYED || topic->kind == KIND_SEQUENCED;
}

struct batch_builder;
/* Makes a batch of new records, and leaves the builder for the caller to finish. */
struct model_batch *model_add_batch(struct model_topic *topic, int partition, int64_t now_ms,
                                    struct batch_builder *builder);
void model_set_position(struct model_batch *batch, uint64_t after);
/* Call whenever the wall clock has moved. */
void model_see_clock(int64_t now_ms);
/* A live topic, or NULL if the roll finds none. */
struct model_topic *model_pick_topic(void);

int64_t model_offset(int record);
char model_pad_byte(int record, int index);

/* A set of records, whatever their order. */
struct fingerprint {
    uint64_t count, sum;
};

void fingerprint_add(struct fingerprint *fingerprint, int record);
bool fingerprint_equal(struct fingerprint a, struct fingerprint b);

/* What a table must hold at a position. */
struct expected {
    struct fingerprint rows;
    struct fingerprint dead_letters;
    struct key_change {
        int key, before, after; /* records, or NO_ROW */
    } changes[RECORDS_MAX];     /* only each key's are in order */
    int change_count;
};

/* Valid until the next call. */
const struct expected *model_expect(const struct model_topic *topic, uint64_t position);
/* Whether the table had these rows at some position from `earliest` on. */
bool model_had_rows(const struct model_topic *topic, uint64_t earliest, struct fingerprint rows);
