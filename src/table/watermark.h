/* watermark.h: the time before which a table has all its data, and what moves it. Any thread.
 *
 * A source, such as a job that follows a database, moves it with marks, which the journal orders
 * among the records. The table's watermark is the earliest of its sources'. A table with no source
 * follows the event times of its inputs. A guard, which is a check that holds, lets it be ready
 * only as far as that has passed it.
 *
 * MARK: the payload of an alter entry of version 2, a JSON object.
 *
 *   {"version": 2, "source": "shop", "action": "advance", "ms": 1798070400120, "since_ms": ...}
 *
 * The actions are those of mark_action, in lower case. Only "advance", "pass" and "idle" have
 * times.
 *
 * In the writer's state, "watermark" is an object. A time that is unknown is null.
 *
 *   {"ms": 1798070400120, "settled_ms": 1798070400120, "sources": {"shop": 1798070400120},
 *    "guards": {"no_nulls": 1798070400000},
 *    "inputs": [[high, doubted, heard], ...], "idle_before_ms": 0,
 *    "partitions": [["2026-12-24", start, end, rows, late rows], ...], "late_rows": 0}
 *
 * All but the first two may be absent. */
#pragma once

#include "catalog/catalog.h"
#include "table/arrivals.h"
#include "table/inputs.h"

enum { WATERMARK_SOURCES_MAX = 256, WATERMARK_SOURCE_BYTES_MAX = 255 };

enum mark_action {
    MARK_ADVANCE,
    MARK_LOAD, /* the source's part of the table is incomplete, so the table has no watermark */
    MARK_LEAVE,
    MARK_JOIN,  /* as MARK_LOAD for a source that the table lacks, and otherwise nothing */
    MARK_GUARD, /* adds a guard, unless it is there. It has passed all that is ready by then. */
    MARK_PASS,  /* a guard that is there has passed all that is before `ms` */
    MARK_UNGUARD,
    MARK_IDLE, /* the node's: inputs last heard before `since_ms` are idle, and it is `ms` by now */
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
    json_t *guards;     /* likewise */
    struct inputs inputs;
    struct arrivals arrivals;
};

/* How far a table has come. */
struct level {
    int64_t ms;        /* its watermark */
    int64_t passed_ms; /* the earliest of its guards; INT64_MAX with none */
};

struct level watermark_level(const struct watermark *watermark);

/* The time before which it is ready; or WATERMARK_NONE. */
static inline int64_t level_ready_ms(struct level level)
{
    return level.ms < level.passed_ms ? level.ms : level.passed_ms;
}

/* As the topic's last commit stored it. */
struct watermark watermark_read(const struct topic *topic);
/* Adds it to the writer's state for a commit that tags the periods which it has passed. */
void watermark_store(const struct watermark *watermark, json_t *state);
struct watermark watermark_copy(const struct watermark *watermark);
void watermark_free(struct watermark *watermark);

/* True if it changes which sources or guards the table has, or which sources are loading. */
bool watermark_take_mark(struct watermark *watermark, const struct mark *mark);
/* Moves it as far as the inputs that are not idle allow. Does nothing while it has a source. */
void watermark_follow_inputs(struct watermark *watermark, const struct settings *settings);
/* Whether it has passed the end of a period that is not settled. */
bool watermark_ends_period(const struct watermark *watermark, const struct settings *settings);
