/* The stream's durable state: how entries change it, and its checkpoints.
 *
 * STATE, version 4: the version (4), how many producer ids have been given (8), then the topics
 * (topics.c), the producers (producers.c), the groups' offsets (offsets.c), the transactors
 * (transactors.c), what the topics have of transactions (topics.c), where their replay starts
 * (history.c), the notes (notes.c) and the groups' members (rosters.c). Version 3 lacks the last
 * two of these, version 2 the last three, and version 1 the last five. */
#include "base/log.h"
#include "stream/salvage.h"
#include "stream/shares.h"
#include "stream/transactors.h"

enum { STATE_VERSION = 4, CHECKPOINT_INTERVAL_MS = 1000 };

static entry_applier *const appliers[] = {
    [ENTRY_RECORDS] = topics_apply_records,
    [ENTRY_ALTER] = topics_apply_alter,
    [ENTRY_MARK] = topics_apply_mark,
    [ENTRY_PRODUCER_ID] = write_apply_producer_id,
    [ENTRY_LOG_START] = topics_apply_log_start,
    [ENTRY_OFFSETS] = offsets_apply_commit,
    [ENTRY_OFFSETS_GONE] = offsets_apply_delete,
    [ENTRY_GROUP_GONE] = offsets_apply_group_gone,
    [ENTRY_TRANSACTOR] = transactors_apply,
    [ENTRY_OUTCOME] = shares_apply_outcome,
    [ENTRY_RECEIPT] = receipts_apply,
    [ENTRY_NOTES] = notes_apply,
    [ENTRY_ROSTER] = rosters_apply,
};

bool stream_check_entry(const struct journal_entry *entry, struct error *err)
{
    if (entry->type >= ARRAY_COUNT(appliers) || !appliers[entry->type] ||
        entry->version != ENTRY_VERSION) {
        error_format(err, ERROR_UNSUPPORTED, "type %u, version %u is unknown to this tarn",
                     entry->type, entry->version);
        return error_hint(err, "Run the newer tarn that wrote this data folder.");
    }
    return true;
}

bool state_apply(void *context, const struct journal_entry *entry, struct error *err)
{
    TRY(stream_check_entry(entry, err));
    struct wire payload = wire_make(entry->payload);
    appliers[entry->type](context, entry, &payload);
    if (payload.failed)
        return error_set(err, ERROR_CORRUPT, "it is malformed for type %u", entry->type);
    return true;
}

bool stream_check_state(struct bytes state, struct error *err)
{
    struct wire wire = wire_make(state);
    uint32_t version = wire_le32(&wire);
    if (version < 1 || version > STATE_VERSION)
        return error_set(err, ERROR_UNSUPPORTED,
                         "its state has version %u, and this tarn reads up to %d", version,
                         STATE_VERSION);
    return true;
}

bool state_restore(void *context, struct bytes state, struct error *err)
{
    struct stream *stream = context;
    TRY(stream_check_state(state, err));
    struct wire wire = wire_make(state);
    uint32_t version = wire_le32(&wire);
    stream->durable_producer_ids = (int64_t)wire_le64(&wire);
    topics_decode(stream, &wire);
    producers_decode(&stream->producers, &wire);
    offsets_decode(stream, &wire);
    if (version >= 2) {
        transactors_decode(stream, &wire);
        topics_decode_transactions(stream, &wire);
    }
    if (version >= 3)
        history_decode(stream, &wire);
    if (version >= 4) {
        notes_decode(stream, &wire);
        rosters_decode(stream, &wire);
    }
    if (wire.failed || wire.left > 0)
        return error_set(err, ERROR_CORRUPT, "its state is malformed");
    return true;
}

static struct position active_start(const struct stream *stream)
{
    return journal_segment_at(stream->journal, journal_segment_count(stream->journal) - 1).start;
}

static void finish_checkpoint(void *context, const struct error *err)
{
    struct stream *stream = context;
    struct checkpointer *checkpointer = &stream->checkpointer;
    if (err && !checkpointer->failing)
        log_error(err, "cannot store a checkpoint; nothing is lost, but trimming waits for one");
    checkpointer->running = false;
    if (!err)
        checkpointer->stored_count = checkpointer->started_count;
    checkpointer->failing = err != NULL;
    checkpointer->wanted |= checkpointer->failing;
    stop_after_checkpoint(stream);
    if (checkpointer->is_urgent)
        checkpoint_hurry(stream);
    budget_relieve(stream);
    if (!err)
        offload_consider(stream);
}

void checkpoint_start(struct stream *stream)
{
    struct checkpointer *checkpointer = &stream->checkpointer;
    checkpointer->running = true;
    checkpointer->started_count++;
    checkpointer->wanted = checkpointer->is_urgent = false;
    checkpointer->started_ms = stream_steady_ms(stream);
    checkpointer->segment_start = active_start(stream);

    struct buffer state = {0};
    store_le32(buffer_extend(&state, 4), STATE_VERSION);
    store_le64(buffer_extend(&state, 8), (uint64_t)stream->durable_producer_ids);
    topics_encode(stream, &state);
    producers_encode(&stream->producers, &state);
    offsets_encode(stream, &state);
    transactors_encode(stream, &state);
    topics_encode_transactions(stream, &state);
    history_encode(stream, &state);
    notes_encode(stream, &state);
    rosters_encode(stream, &state);
    journal_checkpoint(stream->journal, &state, finish_checkpoint, stream);
}

void checkpoint_hurry(struct stream *stream)
{
    struct checkpointer *checkpointer = &stream->checkpointer;
    checkpointer->wanted = checkpointer->is_urgent = true;
    if (!checkpointer->running && !checkpointer->failing && stream->phase == STREAM_SERVING)
        checkpoint_start(stream);
}

void checkpoint_tick(struct stream *stream)
{
    const struct checkpointer *checkpointer = &stream->checkpointer;
    bool rolled = position_before(checkpointer->segment_start, active_start(stream));
    if (!checkpointer->running && (checkpointer->wanted || rolled) &&
        stream_steady_ms(stream) - checkpointer->started_ms >= CHECKPOINT_INTERVAL_MS)
        checkpoint_start(stream);
}
