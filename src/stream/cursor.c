/* Table writers' view of the journal. Touches none of the loop's state, once it is open.
 *
 * A cursor passes over a transaction's batches where they lie. When it meets the outcome of one
 * that committed, it goes back for them. So it keeps nothing for open transactions, and can start
 * at any position that it has given. */
#include <stdlib.h>

#include "base/memory.h"
#include "stream/shares.h"

struct stream_cursor {
    struct journal *journal;
    uint64_t topic_id;
    struct stream_progress progress;
    struct position searched;      /* the topic has no event between `progress` and this */
    struct journal_reader *reader; /* NULL while paused */

    /* The transaction in hand, if it has spans. */
    struct outcome outcome;
    struct position outcome_end;
    int64_t outcome_ms;
    size_t span_index;
    struct position span_searched;

    /* For a cursor of rivals: where it starts and ends, and by partition the offset to pass. */
    bool is_bounded;
    struct span bounds;
    struct map contests;
};

struct stream_cursor *stream_cursor_open(struct stream *stream, uint64_t topic_id,
                                         struct stream_progress from)
{
    struct stream_cursor *cursor = mem_zalloc(1, sizeof *cursor);
    cursor->journal = stream->journal;
    cursor->topic_id = topic_id;
    stream_cursor_seek(cursor, from);
    return cursor;
}

struct stream_cursor *stream_cursor_open_pending(struct stream *stream, uint64_t topic_id,
                                                 int64_t producer_id)
{
    struct stream_cursor *cursor =
        stream_cursor_open(stream, topic_id, (struct stream_progress){0});
    const struct share *share = share_find(stream_topic(stream, topic_id), producer_id);
    cursor->is_bounded = true;
    cursor->outcome.producer_id = producer_id;
    for (size_t i = 0; share && i < share->span_count; i++)
        *ARRAY_PUSH(cursor->outcome.spans, cursor->outcome.span_count) = share->spans[i];
    return cursor;
}

struct stream_cursor *stream_cursor_open_rivals(const struct stream_cursor *cursor)
{
    const struct outcome *outcome = &cursor->outcome;
    if (outcome->contest_count == 0)
        return NULL;
    struct stream_cursor *rivals = mem_alloc(sizeof *rivals);
    *rivals = (struct stream_cursor){.journal = cursor->journal,
                                     .topic_id = cursor->topic_id,
                                     .searched = outcome->spans[0].start,
                                     .is_bounded = true,
                                     .bounds = {outcome->spans[0].start, cursor->searched}};
    for (size_t i = 0; i < outcome->contest_count; i++) {
        const struct contest *contest = &outcome->contests[i];
        free(map_put(&rivals->contests, MAP_KEY(contest->partition),
                     mem_copy(&contest->offset, sizeof contest->offset)));
    }
    return rivals;
}

static bool is_wanted(const struct stream_cursor *cursor, const struct journal_key *key)
{
    if (cursor->contests.count == 0 || key->partition < 0)
        return true;
    const int64_t *offset = map_get(&cursor->contests, MAP_KEY(key->partition));
    return offset && key->base_offset > *offset;
}

/* The next entry that ends in the stretch, whose start matters only to a reader yet to be opened.
 */
static enum journal_status read_entry(struct stream_cursor *cursor, struct span stretch,
                                      struct journal_entry *out, struct error *err)
{
    if (!cursor->reader) {
        struct journal_query query = journal_query_all(cursor->topic_id);
        query.after = stretch.start;
        if (cursor->outcome.span_count > 0)
            query.read_ahead_bytes = stretch.end.opaque - stretch.start.opaque + IO_BLOCK_BYTES;
        cursor->reader = journal_reader_open(cursor->journal, &query);
    }
    journal_reader_set_limit(cursor->reader, stretch.end);
    struct journal_place place;
    enum journal_status status;
    do
        status = journal_reader_next(cursor->reader, &place, err);
    while (status == JOURNAL_OK && !is_wanted(cursor, &place.key));
    return status == JOURNAL_OK ? journal_reader_load(cursor->reader, out, err) : status;
}

static struct stream_event event_of(const struct journal_entry *entry, enum stream_event_type type,
                                    struct stream_progress progress)
{
    return (struct stream_event){.type = type,
                                 .progress = progress,
                                 .partition = entry->key.partition,
                                 .base_offset = entry->key.base_offset,
                                 .append_ms = entry->append_ms,
                                 .data = entry->payload};
}

static bool is_own_batch(const struct stream_cursor *cursor, const struct journal_entry *entry)
{
    struct batch batch;
    struct error ignored; /* It was parsed when it was stored. */
    return entry->type == ENTRY_RECORDS && batch_parse(entry->payload, &batch, &ignored) &&
           (batch.flags & (BATCH_TRANSACTIONAL | BATCH_CONTROL)) == BATCH_TRANSACTIONAL &&
           batch.producer_id == cursor->outcome.producer_id;
}

static bool next_in_transaction(struct stream_cursor *cursor, struct stream_event *out,
                                struct error *err)
{
    struct stream_progress after = {cursor->outcome_end, cursor->outcome.open_since};
    while (cursor->span_index < cursor->outcome.span_count) {
        struct span span = cursor->outcome.spans[cursor->span_index];
        if (position_before(span.start, cursor->span_searched))
            span.start = cursor->span_searched;
        struct journal_entry entry;
        enum journal_status status = position_before(span.start, span.end)
                                         ? read_entry(cursor, span, &entry, err)
                                         : JOURNAL_END;
        if (status != JOURNAL_OK) {
            stream_cursor_pause(cursor);
            TRY(status == JOURNAL_END);
            cursor->span_index++;
            continue;
        }
        cursor->span_searched = entry.end;
        if (is_own_batch(cursor, &entry)) {
            *out = event_of(&entry, STREAM_EVENT_RECORDS, after);
            out->append_ms = cursor->outcome_ms;
            return true;
        }
    }
    outcome_free(&cursor->outcome);
    cursor->progress = after;
    cursor->searched = after.position;
    *out = (struct stream_event){
        .type = STREAM_EVENT_PASSED, .progress = after, .append_ms = cursor->outcome_ms};
    return true;
}

static bool take_outcome(struct stream_cursor *cursor, const struct journal_entry *entry,
                         struct stream_event *out, struct error *err)
{
    struct wire wire = wire_make(entry->payload);
    outcome_decode(&wire, &cursor->outcome);
    stream_cursor_pause(cursor);
    if (wire.failed) {
        outcome_free(&cursor->outcome);
        return error_set(err, ERROR_CORRUPT, "the journal has a malformed end of a transaction");
    }
    cursor->searched = journal_entry_start(entry);
    cursor->outcome_end = entry->end;
    cursor->outcome_ms = entry->append_ms;
    cursor->span_index = 0;
    cursor->span_searched = cursor->bounds.start;
    if (cursor->outcome.span_count == 0)
        return next_in_transaction(cursor, out, err);
    *out = (struct stream_event){.type = STREAM_EVENT_TRANSACTION,
                                 .progress = {entry->end, cursor->outcome.open_since},
                                 .append_ms = entry->append_ms};
    return true;
}

bool stream_cursor_next(struct stream_cursor *cursor, struct position limit,
                        struct stream_event *out, struct error *err)
{
    if (UNLIKELY(cursor->outcome.span_count > 0))
        return next_in_transaction(cursor, out, err);
    struct span stretch = {cursor->searched, cursor->is_bounded ? cursor->bounds.end : limit};
    struct journal_entry entry;
    enum journal_status status = read_entry(cursor, stretch, &entry, err);
    if (status == JOURNAL_END)
        cursor->searched = journal_reader_position(cursor->reader);
    if (status != JOURNAL_OK) {
        stream_cursor_pause(cursor);
        *out = (struct stream_event){.type = STREAM_EVENT_END, .progress = cursor->progress};
        return status == JOURNAL_END;
    }
    if (entry.type == ENTRY_OUTCOME)
        return take_outcome(cursor, &entry, out, err);

    enum stream_event_type type =
        entry.type == ENTRY_ALTER ? STREAM_EVENT_ALTER : STREAM_EVENT_RECORDS;
    unsigned flags = type == STREAM_EVENT_RECORDS ? batch_flags(entry.payload) : 0;
    if (flags & BATCH_TRANSACTIONAL) {
        type = STREAM_EVENT_PASSED;
        if (!(flags & BATCH_CONTROL) && !cursor->progress.open_since.opaque)
            cursor->progress.open_since = journal_entry_start(&entry);
    }
    cursor->progress.position = cursor->searched = entry.end;
    *out = event_of(&entry, type, cursor->progress);
    return true;
}

void stream_cursor_seek(struct stream_cursor *cursor, struct stream_progress from)
{
    stream_cursor_pause(cursor);
    outcome_free(&cursor->outcome);
    cursor->progress = from;
    cursor->searched = from.position;
}

void stream_cursor_pause(struct stream_cursor *cursor)
{
    if (cursor->reader)
        journal_reader_close(cursor->reader);
    cursor->reader = NULL;
}

void stream_cursor_close(struct stream_cursor *cursor)
{
    if (!cursor)
        return;
    stream_cursor_pause(cursor);
    outcome_free(&cursor->outcome);
    map_free(&cursor->contests, free);
    free(cursor);
}
