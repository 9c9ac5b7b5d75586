/* draft.h: what a table will be at its next commit: the rows since the last one, under a schema
 * that grows to fit them. Calls block; one thread at a time.
 *
 * A build has one schema. So when a record changes the schema, the draft scouts: it reads on only
 * to learn, and is then rewound to take the same records again under the schema that fits them all.
 * It scouts as far again as it had come, which keeps the total work within a small multiple. */
#pragma once

#include "catalog/catalog.h"
#include "formats/row_maker.h"
#include "table/event_times.h"
#include "table/resolver.h"

/* A batch that is being read. `records` may stop and go on at any record. */
struct batch_in_hand {
    struct record_cursor records;
    int32_t partition;
    int64_t stored_ms;
    struct stream_mark mark; /* of the last record taken */
    struct rivals *rivals;   /* of its transaction, or NULL */
};

struct draft {
    const struct topic *topic;
    struct build_options options;
    struct shape *shape;
    struct build *build;
    struct row_maker *maker;
    struct schema_finder finder;
    struct keystore *keystore; /* borrowed; NULL unless the table is keyed */
    struct resolver *resolver; /* likewise NULL */
    struct error left_out;     /* why tarn.partition-by is not in full effect, or ERROR_NONE */

    uint64_t input_bytes;       /* taken since the last rewind */
    uint64_t scout_until_bytes; /* 0 unless it is scouting */
    uint64_t run_slot_bytes;    /* row_maker_slot_bytes when the buffer was last empty */
    struct mishaps mishaps;     /* of whole batches */
    struct mishaps batch_mishaps;
    struct event_reader events; /* its owner begins and ends each batch there */
    uint64_t batch_first_row;
    bool is_held; /* its owner's to set: it asks for a commit only at a limit */
};

/* Retains `topic`; `keystore` must outlive the draft. `budget_bytes` is that of all tables
 * together. */
struct draft *draft_new(const struct topic *topic, const struct schema *committed,
                        struct keystore *keystore, struct store *store, struct schema_finder finder,
                        size_t budget_bytes);
void draft_free(struct draft *draft); /* takes NULL */

enum take_outcome {
    TAKE_DONE,
    TAKE_PAUSED, /* an outbox is full: store its records, then call again */
    /* The batch adds columns, and the draft is too large to rewind cheaply. It holds the batches
     * before this one, and can only be committed. */
    TAKE_COMMIT_FIRST,
};

/* Takes the rest of a batch. */
bool draft_take(struct draft *draft, struct workbench *bench, struct batch_in_hand *batch,
                struct outbox outboxes[COMPANION_COUNT], enum take_outcome *out, struct error *err);

/* While it is scouting, a draft's rows mean nothing. */
static inline bool draft_is_scouting(const struct draft *draft)
{
    return draft->scout_until_bytes > 0;
}

static inline bool draft_has_scouted_enough(const struct draft *draft)
{
    return draft_is_scouting(draft) && draft->input_bytes >= draft->scout_until_bytes;
}

/* Rises with each change of the table's rows; 0 if there has been none. */
uint64_t draft_change_count(const struct draft *draft);
/* Whether it should be committed, whatever the time. */
bool draft_is_ripe(const struct draft *draft);
/* The heap that it takes, and the share that draft_spill would give back. */
size_t draft_allocated(const struct draft *draft);
size_t draft_buffer_allocated(const struct draft *draft);

/* As build_finish_some, and empties the buffer first. */
bool draft_finish_some(struct draft *draft, struct workbench *bench, bool *done, struct error *err);
/* Drops all rows and keeps what was learnt. The caller rolls the keystore back. */
void draft_rewind(struct draft *draft);
/* Moves the buffered rows to disk and frees their memory, unless a paused batch needs them. */
bool draft_spill(struct draft *draft, struct workbench *bench, struct error *err);
