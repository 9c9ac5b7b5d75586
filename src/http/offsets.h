/* offsets.h: a reader's place in a topic, as a query gives it. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Reads `count` numbers with commas between them. If there `may_be_fewer`, as after the topic has
 * gained partitions, the rest are 0. */
bool offsets_parse(const char *text, size_t count, bool may_be_fewer, int64_t *out,
                   struct error *err);
