/* boundaries.h: keeps a job's sources in step with the periods that its tables are tagged for, and
 * moves the tables' watermarks. One thread.
 *
 * No transaction of a period is applied until every source has left the period before, and the node
 * has been told. docs/watermarks.md describes the node's side. */
#pragma once

#include <jansson.h>

#include "base/io.h"
#include "client/client.h"

struct boundaries {
    /* The latest commit time that was let in, or 0. Store it with the rows. */
    int64_t applied_us;

    /* The watermarks stay at or before this, so that what only a catalogue shows is not passed. */
    int64_t limit_us;

    struct io *io;
    char *path;
    int64_t *reached_us; /* for each source: it has delivered all commits before this; or 0 */
    size_t source_count;
    int64_t next_us; /* a transaction of this time or later must wait */
    int64_t published_us;
    int64_t published_ms; /* on the steady clock */
    bool is_waiting;      /* for a source of one of the tables that is not this job's */
};

void boundaries_init(struct boundaries *boundaries, struct io *io, const char *job,
                     size_t source_count, int64_t applied_us);
void boundaries_free(struct boundaries *boundaries);

/* Call for each heartbeat. `time_us` may be 0. */
void boundaries_hear(struct boundaries *boundaries, size_t source, int64_t time_us);
/* Call before each transaction. False: hold it, read on in the other sources, and ask again. */
bool boundaries_admit(struct boundaries *boundaries, size_t source, int64_t commit_us);

/* The time that boundaries_publish would give the whole tables; or 0. */
int64_t boundaries_watermark_us(const struct boundaries *boundaries);
/* Whether to commit all that has been let in, and publish: every source has reached a boundary, or
 * the watermarks have stood for half a second. */
bool boundaries_are_due(const struct boundaries *boundaries);
/* Blocks. Call only when all that was let in is committed; besides when it is due, before a table
 * is first written or emptied. The lists hold topics' names: `whole` those that are as their
 * sources, `left` those that no longer have one, and `loading` all the others. */
bool boundaries_publish(struct boundaries *boundaries, struct client *client, const json_t *whole,
                        const json_t *loading, const json_t *left, struct error *err);
