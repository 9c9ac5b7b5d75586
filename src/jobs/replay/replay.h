/* replay.h: the node's side of replay. It is the stream's history: workers of its own rebuild spans
 * of batches into files, a little ahead of their consumers. Call on the loop. */
#pragma once

#include "base/executor.h"
#include "workers/workers.h"

struct catalog;
struct replay;
struct stream;

struct replay_options {
    struct workers_options workers; /* its scratch folder holds the spans too */
    uint64_t cache_bytes;
};

/* Blocks, before the loop runs. */
bool replay_open(uv_loop_t *loop, const struct runtime *runtime, struct catalog *catalog,
                 struct stream *stream, const struct replay_options *options, struct replay **out,
                 struct error *err);
/* Call about ten times a second. */
void replay_tick(struct replay *replay);
void replay_metrics(const struct replay *replay, struct buffer *out);
/* Fails all work and ends the workers; the loop must run on. These two take NULL. */
void replay_stop(struct replay *replay);
/* Once the executors are idle. */
void replay_close(struct replay *replay);
