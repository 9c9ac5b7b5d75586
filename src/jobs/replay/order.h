/* order.h: what the node asks of a replay worker, and its answer. Both are JSON, and never stored.
 *
 * Every order has {"namespace", "table", "settings", "defaults", "is_changelog"}, and "letters":
 * the name of the dead letters' table, if there is one. A range is [partition, first, end].
 *
 *   WORK_REPLAY   {"ranges": [...], "partition_count", "path", "bytes_max"}
 *     Writes batches to the file at "path". It covers a start of the first range, and of the others
 *     as much as the same rows hold. The answer has a list for each range, of
 *     [next offset, size] for each of its batches, in the file's order. A line may come before
 *     it, early in the work: a forecast, as a list of where each range is likely to end.
 *   WORK_REPLAY_SEARCH   {"ranges": [one], "time_ms"}
 *     The answer is [offset, timestamp], as stream_search_time gives them. */
#pragma once

#include "jobs/job.h"

#define WORK_REPLAY "replay"
#define WORK_REPLAY_SEARCH "replay-search"

bool job_replay(const struct job_site *site, struct bytes input, struct error *err);
bool job_replay_search(const struct job_site *site, struct bytes input, struct error *err);
