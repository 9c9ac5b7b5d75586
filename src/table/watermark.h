/* watermark.h: the time before which a table has all its data, and what moves it. Any thread.
 *
 * A source, such as a job that follows a database, moves it with marks, which the journal orders
 * among the records. The table's watermark is the earliest of its sources'. A table with no source
 * follows its event times.
 *
 * MARK: the payload of an alter entry of version 2, a JSON object.
 *
 *   {"version": 2, "source": "shop", "action": "advance", "ms": 1798070400120, "since_ms": ...}
 *
 * The other actions, "load" and "leave", have no use for the times.
 *
 * In the writer's state, "watermark" is an object. A time that is unknown is null.
 *
 *   {"ms": 1798070400120, "settled_ms": 1798070400120, "sources": {"shop": 1798070400120}} */
#pragma once

#include "catalog/catalog.h"
#include "table/event_times.h"

#define WATERMARK_NONE INT64_MIN

enum { WATERMARK_SOURCES_MAX = 256, WATERMARK_SOURCE_BYTES_MAX = 255 };

enum mark_action {
    MARK_ADVANCE,
    MARK_LOAD, /* the source's part of the table is incomplete, so the table has no watermark */
    MARK_LEAVE,
};

struct mark {
    char source[WATERMARK_SOURCE_BYTES_MAX + 1];
    enum mark_action action;
    /* The source has sent all that is before `ms`, and nothing that is after `since_ms`. So its
     * part of the table is exact for each period that ends after `since_ms` and by `ms`. */
    int64_t ms;
    int64_t since_ms;
};

/* The caller frees the text. */
char *mark_encode(const struct mark *mark);
/* False for any other payload. */
bool mark_decode(struct bytes payload, struct mark *out);

struct watermark {
    int64_t ms;
    int64_t settled_ms; /* each period that ends by then has its tag, or will never get one */
    json_t *sources;    /* NULL with none. Copies share it, so it is replaced and never changed. */
};

/* As the topic's last commit stored it. */
struct watermark watermark_read(const struct topic *topic);
/* Adds it to the writer's state for a commit that tags the periods which it has passed. */
void watermark_store(const struct watermark *watermark, json_t *state);
struct watermark watermark_copy(const struct watermark *watermark);
void watermark_free(struct watermark *watermark);

/* True if it changes which sources the table has, or which of them are loading. */
bool watermark_take_mark(struct watermark *watermark, const struct mark *mark);
/* Does nothing while the table has a source. */
void watermark_take_events(struct watermark *watermark, const struct settings *settings,
                           struct event_span events);
/* Whether it has passed the end of a period that is not settled. */
bool watermark_ends_period(const struct watermark *watermark, const struct settings *settings);

/* A time from and as JSON. */
int64_t watermark_time_of(const json_t *value);
json_t *watermark_time_json(int64_t ms);
