/* slices.h: knows which of a source's offsets belong to the topic of a filter view. Workers decide
 * that from the source's table, when a consumer asks, and the node remembers it for a while. Call
 * on the loop. */
#pragma once

#include <sys/queue.h>

#include "base/executor.h"
#include "slices/verdict.h"
#include "workers/workers.h"

struct catalog;
struct slices;
struct stream;

/* Blocks, before the loop runs. */
bool slices_open(uv_loop_t *loop, const struct runtime *runtime, struct catalog *catalog,
                 struct stream *stream, const struct workers_options *workers, struct slices **out,
                 struct error *err);
/* Call about ten times a second. */
void slices_tick(struct slices *slices);
void slices_metrics(const struct slices *slices, struct buffer *out);
/* Fails all work and ends the workers; the loop must run on. These two take NULL. */
void slices_stop(struct slices *slices);
/* Once the executors are idle. */
void slices_close(struct slices *slices);

/* Catches up with the catalog, and tells the stream, which keeps the offsets of the topics' groups.
 * Cheap if nothing has changed. */
void slices_follow(struct slices *slices);

/* The topic whose offsets this one has: its source for a view's, and otherwise itself. */
uint64_t slices_source(const struct slices *slices, uint64_t topic_id);

/* Moves `*offset` past all that is known not to match, at most to `stable`, the source's last
 * stable offset. If it then stands at a match, `*out` is its verdict, for the caller to release.
 * Otherwise that is NULL, and a worker is asked about any rest. A failure is worth trying again. */
bool slices_seek(struct slices *slices, uint64_t topic_id, int32_t partition, int64_t stable,
                 int64_t *offset, struct verdict **out, struct error *err);

/* Embed one, zeroed, and set `wake`. */
struct slices_waiter {
    void (*wake)(struct slices_waiter *waiter);
    bool is_waiting; /* the rest is the slices' */
    LIST_ENTRY(slices_waiter) link;
};

/* A number that rises whenever a worker ends, or a view changes. */
uint64_t slices_version(const struct slices *slices);
/* Wakes once, never before returning, when the version is no longer `seen`. */
void slices_wait(struct slices *slices, struct slices_waiter *waiter, uint64_t seen);
/* Does nothing if it is not waiting. */
void slices_cancel_wait(struct slices_waiter *waiter);
