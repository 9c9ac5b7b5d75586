/* check.h: what the worker of a check keeps, for itself and for its node to read.
 *
 * RECORD, version 1: the note NOTE_OPERATOR.
 *
 *   {"version": 1, "on": TOPIC, "runs", "failures", "bad_rows",
 *    "last": FAILURE,          the latest
 *    "is_last_run": true,      no run has passed since
 *    "open": [FAILURE],        of a check that holds: those neither mended nor released, by time
 *    "checked_ms",             it has run on each partition that ends by then
 *    "released_at_ms",         the last release that it has heard of
 *    "outbox": [MESSAGE],      for the webhook, as docs/checks.md has them
 *    "messages", "undelivered"}   how many there have been, and were given up
 *
 * A FAILURE is {"at_ms", "rows", "sample"}. That of a partition also has "partition", "start_ms"
 * and "end_ms". That of a batch has "offsets" that the batch lies after, if it came from a topic.
 *
 * The input of the task "follow" has "released": {"at_ms", "ms"} once an operator has released all
 * that was complete before "ms". The plan has "webhook": the URL without its secrets. */
#pragma once

enum { CHECK_RECORD_VERSION = 1 };
