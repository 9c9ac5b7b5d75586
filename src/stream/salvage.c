#include "stream/salvage.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "journal/survey.h"
#include "stream/internal.h"

enum {
    SEED_STATE_VERSION = 3, /* the first that can say that older records are in the table */
    PARTITION_BYTES = 24,
    /* So many producer ids count as given for each ms since 1970: clients may still hold theirs. */
    PRODUCER_IDS_FOR_EACH_MS = 1000,
};

struct position stream_durable_end(struct stream *stream)
{
    return journal_durable_end(stream->journal);
}

static void count_partitions(struct topic_census *census, uint64_t id, int32_t count)
{
    int32_t *known = map_get(&census->partition_counts, MAP_KEY(id));
    if (!known) {
        known = mem_zalloc(1, sizeof *known);
        map_put(&census->partition_counts, MAP_KEY(id), known);
    }
    *known = MAX(*known, count);
}

/* Every version begins as topics.c has it. */
bool census_take_state(void *context, struct bytes state, struct error *err)
{
    struct topic_census *census = context;
    TRY(stream_check_state(state, err));
    struct wire wire = wire_make(state);
    wire_take(&wire, 4 + 8);
    for (uint32_t left = wire_le32(&wire); left > 0 && !wire.failed; left--) {
        uint64_t id = wire_le64(&wire);
        bool has_entries = wire_le64(&wire) > 0;
        wire_take(&wire, 16);
        uint32_t count = wire_le32(&wire);
        wire_take(&wire, (size_t)count * PARTITION_BYTES);
        census->last_id = MAX(census->last_id, id);
        if (has_entries && !wire.failed)
            count_partitions(census, id, (int32_t)count);
    }
    return !wire.failed || error_set(err, ERROR_CORRUPT, "its state is malformed");
}

bool census_take_entry(void *context, const struct journal_entry *entry, bool is_replayed,
                       struct error *err)
{
    struct topic_census *census = context;
    census->last_id = MAX(census->last_id, entry->topic_id);
    census->last_epoch = MAX(census->last_epoch, entry->epoch);
    if (is_replayed && entry->type == ENTRY_RECORDS)
        count_partitions(census, entry->topic_id, entry->key.partition + 1);
    return !is_replayed || stream_check_entry(entry, err);
}

void topic_census_free(struct topic_census *census)
{
    map_free(&census->partition_counts, free);
}

static void put32(struct buffer *out, uint32_t value)
{
    store_le32(buffer_extend(out, 4), value);
}

static void put64(struct buffer *out, uint64_t value)
{
    store_le64(buffer_extend(out, 8), value);
}

/* `replay` gets an item for each partition. */
static void encode_topic(const struct seeded_topic *topic, struct buffer *out,
                         struct buffer *replay)
{
    put64(out, topic->id);
    put64(out, topic->position.opaque);
    memset(buffer_extend(out, 16), 0, 16); /* its mark */
    put32(out, (uint32_t)topic->partition_count);
    for (int32_t p = 0; p < topic->partition_count; p++) {
        put64(out, (uint64_t)topic->next_offsets[p]);
        put64(out, (uint64_t)topic->next_offsets[p]);
        put64(out, 0);
        put64(replay, topic->id);
        put32(replay, (uint32_t)p);
        put64(replay, 0);
    }
}

bool stream_seed(struct io *io, const char *folder, const struct seeded_topic *topics, size_t count,
                 struct error *err)
{
    enum { EMPTY_LISTS = 4 }; /* producers, groups, transactors and topics' transactions */
    struct buffer state = {0};
    struct buffer replay = {0};
    struct position start = {0};
    uint32_t partition_count = 0;
    put32(&state, SEED_STATE_VERSION);
    put64(&state, (uint64_t)io->wall_ms(io) * PRODUCER_IDS_FOR_EACH_MS);
    put32(&state, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        encode_topic(&topics[i], &state, &replay);
        partition_count += (uint32_t)topics[i].partition_count;
        start.opaque = MAX(start.opaque, topics[i].position.opaque);
    }
    for (int i = 0; i < EMPTY_LISTS; i++)
        put32(&state, 0);
    put32(&state, partition_count);
    buffer_append(&state, replay.data, replay.size);
    bool ok = journal_found(io, folder, start, buffer_bytes(&state), err);
    buffer_free(&replay);
    buffer_free(&state);
    return ok;
}
