/* Table writers' view of the journal. Touches none of the loop's state. */
#include <stdlib.h>

#include "base/memory.h"
#include "stream/internal.h"

struct stream_cursor {
    struct journal *journal;
    uint64_t topic_id;
    struct position position;
    struct position searched;      /* the topic has no event between `position` and this */
    struct journal_reader *reader; /* NULL while paused */
};

struct stream_cursor *stream_cursor_open(struct stream *stream, uint64_t topic_id,
                                         struct position from)
{
    struct stream_cursor *cursor = mem_alloc(sizeof *cursor);
    *cursor = (struct stream_cursor){stream->journal, topic_id, from, from, NULL};
    return cursor;
}

bool stream_cursor_next(struct stream_cursor *cursor, struct position limit,
                        struct stream_event *out, struct error *err)
{
    if (!cursor->reader) {
        struct journal_query query = journal_query_all(cursor->topic_id);
        query.after = cursor->searched;
        cursor->reader = journal_reader_open(cursor->journal, &query);
    }
    journal_reader_set_limit(cursor->reader, limit);
    struct journal_place place;
    struct journal_entry entry;
    enum journal_status status = journal_reader_next(cursor->reader, &place, err);
    if (status == JOURNAL_OK)
        status = journal_reader_load(cursor->reader, &entry, err);
    if (status == JOURNAL_END)
        cursor->searched = journal_reader_position(cursor->reader);
    if (status != JOURNAL_OK) {
        stream_cursor_pause(cursor);
        *out = (struct stream_event){.type = STREAM_EVENT_END, .position = cursor->position};
        return status == JOURNAL_END;
    }
    cursor->position = cursor->searched = entry.end;
    *out = (struct stream_event){
        .type = entry.type == ENTRY_ALTER ? STREAM_EVENT_ALTER : STREAM_EVENT_RECORDS,
        .position = entry.end,
        .partition = entry.key.partition,
        .base_offset = entry.key.base_offset,
        .append_ms = entry.append_ms,
        .data = entry.payload,
    };
    return true;
}

void stream_cursor_seek(struct stream_cursor *cursor, struct position from)
{
    stream_cursor_pause(cursor);
    cursor->position = cursor->searched = from;
}

void stream_cursor_pause(struct stream_cursor *cursor)
{
    if (cursor->reader)
        journal_reader_close(cursor->reader);
    cursor->reader = NULL;
}

void stream_cursor_close(struct stream_cursor *cursor)
{
    if (cursor)
        stream_cursor_pause(cursor);
    free(cursor);
}
