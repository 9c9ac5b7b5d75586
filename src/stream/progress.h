/* progress.h: metrics of how far topics have come, and how far consumer groups are behind. */
#pragma once

#include "base/buffer.h"

struct catalog;
struct stream;

/* On the loop. */
void progress_metrics(struct stream *stream, struct catalog *catalog, struct buffer *out);
