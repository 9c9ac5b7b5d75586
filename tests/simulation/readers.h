/* readers.h: the clients that read. A read may fail under a fault, but is never wrong or stale.
 * Each call leaves a request in flight. */
#pragma once

#include "request.h"

/* `offset` is -1 for any. After success the request's `number` is the next offset. */
struct request *readers_fetch(struct model_topic *topic, int partition, int64_t offset);
struct request *readers_read_live(struct model_topic *topic);
struct request *readers_look_up(struct model_topic *topic);

/* Checks that the files of earlier live reads are still there, if their leases last. */
void readers_check_leases(void);
/* The node has ended, or the wall clock has jumped. */
void readers_end_leases(void);
