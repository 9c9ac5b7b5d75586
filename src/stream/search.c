/* Offsets by time. Timestamps come in any order, so the index is walked from the log's start; it
 * has each batch's greatest timestamp, so only the batch that answers is read. */
#include <stdlib.h>

#include "base/memory.h"
#include "stream/internal.h"

struct search_state {
    struct call call;
    struct stream *stream;
    struct stream_time_search *search;
    int64_t log_start, end;
    bool is_cold;
    struct position journal_start;
    struct decoder decoder;
};

static struct journal_reader *open_reader(const struct search_state *state, struct position after,
                                          int64_t time_min_ms)
{
    struct journal_query query = journal_query_all(state->search->topic_id);
    query.partition = state->search->partition;
    query.after = after;
    query.offset_min = state->log_start;
    query.time_min_ms = time_min_ms;
    query.read_ahead_bytes = 0;
    return journal_reader_open(state->stream->journal, &query);
}

static bool load_batch(struct journal_reader *reader, struct batch *out, struct error *err)
{
    struct journal_entry entry;
    return journal_reader_load(reader, &entry, err) == JOURNAL_OK &&
           batch_parse(entry.payload, out, err);
}

/* For the batch that the log starts inside: its greatest timestamp may be a deleted record's. */
static bool greatest_of_rest(struct search_state *state, struct journal_reader *reader,
                             int64_t *out, struct error *err)
{
    struct batch batch;
    struct record_cursor cursor;
    TRY(load_batch(reader, &batch, err) && batch_records(&batch, &state->decoder, &cursor, err));
    *out = INT64_MIN;
    for (struct record record; record_next(&cursor, &record);)
        if (record.offset >= state->log_start && record.timestamp_ms > *out)
            *out = record.timestamp_ms;
    return true;
}

/* Only raises `*out`. */
static bool find_greatest(struct search_state *state, struct journal_reader *reader, int64_t *out,
                          struct error *err)
{
    for (;;) {
        struct journal_place place;
        enum journal_status status = journal_reader_next(reader, &place, err);
        if (status != JOURNAL_OK || place.key.base_offset >= state->end)
            return status != JOURNAL_FAILED;
        if (place.key.base_offset < state->log_start)
            TRY(greatest_of_rest(state, reader, &place.key.time_ms, err));
        if (place.key.time_ms > *out)
            *out = place.key.time_ms;
    }
}

static bool find_first(struct search_state *state, struct journal_reader *reader, int64_t time_ms,
                       struct error *err)
{
    struct stream_time_search *search = state->search;
    while (search->offset < 0) {
        struct journal_place place;
        enum journal_status status = journal_reader_next(reader, &place, err);
        if (status != JOURNAL_OK || place.key.base_offset >= state->end)
            return status != JOURNAL_FAILED;
        struct batch batch;
        TRY(load_batch(reader, &batch, err));
        TRY(batch_find_time(&batch, &state->decoder, state->log_start, time_ms, &search->offset,
                            &search->timestamp_ms, err));
    }
    return true;
}

static void run_search(struct call *call)
{
    struct search_state *state = CONTAINER_OF(call, struct search_state, call);
    struct stream_time_search *search = state->search;
    int64_t time_ms = search->time_ms;
    bool ok = true;
    if (state->log_start >= state->end)
        return;
    if (time_ms == STREAM_TIME_GREATEST) {
        /* The segments first, so that few parcels can have a later time. */
        const struct position starts[] = {state->journal_start, {0}};
        time_ms = INT64_MIN;
        for (size_t i = !state->is_cold; ok && i < ARRAY_COUNT(starts); i++) {
            struct journal_reader *reader = open_reader(state, starts[i], time_ms);
            ok = find_greatest(state, reader, &time_ms, &search->error);
            journal_reader_close(reader);
        }
    }
    if (ok) {
        struct journal_reader *reader = open_reader(state, (struct position){0}, time_ms);
        ok = find_first(state, reader, time_ms, &search->error);
        journal_reader_close(reader);
    }
    decoder_free(&state->decoder);
    search->result = ok ? STREAM_OK : STREAM_FAILED;
}

static void finish_search(struct call *call)
{
    struct search_state *state = CONTAINER_OF(call, struct search_state, call);
    struct stream *stream = state->stream;
    struct stream_time_search *search = state->search;
    struct stream_bounds bounds;
    stream_bounds(stream, search->topic_id, search->partition, &bounds);
    bool overtaken = search->result != STREAM_UNKNOWN && bounds.exact_start != state->log_start &&
                     (search->offset < bounds.exact_start || bounds.exact_start < 0);
    disk_read_finish(stream, state->is_cold,
                     search->result == STREAM_FAILED && !overtaken ? &search->error : NULL);
    free(state);
    if (overtaken)
        stream_search_time(stream, search);
    else
        history_finish_search(stream, search, bounds);
}

void stream_search_time(struct stream *stream, struct stream_time_search *search)
{
    struct stream_bounds bounds;
    bool known = stream_bounds(stream, search->topic_id, search->partition, &bounds);
    search->result = known ? STREAM_OK : STREAM_UNKNOWN;
    search->offset = search->timestamp_ms = -1;
    struct search_state *state = mem_alloc(sizeof *state);
    *state = (struct search_state){
        .stream = stream,
        .search = search,
        .log_start = bounds.exact_start,
        .end = search->read_committed ? bounds.last_stable : bounds.high_watermark,
        .is_cold = journal_shelf(stream->journal, search->topic_id) != NULL,
        .journal_start = journal_segment_at(stream->journal, 0).start,
    };
    disk_read_start(stream, state->is_cold, &state->call, run_search, finish_search);
}
