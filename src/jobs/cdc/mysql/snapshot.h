/* snapshot.h: a read that is no older than the binlog.
 *
 * A server sends a transaction to its replicas before it lets queries see it: for a moment, or for
 * as long as a semi-synchronous replica takes. A chunk that was read in between would put old rows
 * over the new ones that the log has already given. */
#pragma once

#include "jobs/cdc/mysql/reader.h"

/* Begins a transaction whose reads will see every commit up to the reader's bookmark. `reader` may
 * not have been started. ERROR_CONFLICT if that is not so within about a second. */
bool snapshot_begin(struct mysql_link *link, const struct binlog_reader *reader, struct error *err);
