/* feed.h: a binlog's events as the server sends them to a replica.
 *
 * Connector/C can only wait for a packet, so a thread does the waiting. It reads at most
 * FEED_AHEAD_BYTES and one event ahead of what is being taken. */
#pragma once

#include "jobs/cdc/source.h"

enum { FEED_AHEAD_BYTES = 1 << 20 };

struct feed;

/* Waits for the server to agree. It ends any other feed with this `replica_id`, unless that is 0.
 * Errors are those of link.h, here and below. */
bool feed_open(const struct cdc_options *options, uint32_t replica_id, const char *file,
               uint32_t offset, struct feed **out, struct error *err);
void feed_close(struct feed *feed); /* takes NULL */

/* `*out` is empty if nothing has arrived, and lasts until the next call. A failure comes after
 * all the events before it. */
bool feed_next(struct feed *feed, struct bytes *out, struct error *err);
/* Readable, unless feed_next has found nothing and nothing has come since. */
int feed_descriptor(const struct feed *feed);
/* The transactions that have begun to arrive, and whose first event has not been taken. */
uint64_t feed_groups_ahead(struct feed *feed);
