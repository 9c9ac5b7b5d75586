/* notices.h: the snapshots that have expired, but whose files a reader may still be using. Calls
 * block.
 *
 * A notice is stored before the commit that expires them, so a crash strands nothing. It only says
 * where to look: whatever the table still names stays, so one whose commit failed does no harm.
 *
 * NOTICE, version 1: "expired/<wall time in ms>-<random>.json" in the table's own folder.
 *
 *   {"version": 1, "manifest-lists": [uri, ...], "files": [uri, ...]} */
#pragma once

#include "jobs/upkeep/holdings.h"

/* Stores one for the lists and files of `holdings`, durably, and adds it to `written`. */
bool notices_post(const struct upkeep *upkeep, const struct holdings *holdings,
                  struct object_list *written, struct error *err);

bool notices_list(const struct upkeep *upkeep, struct object_list *out, struct error *err);
/* When the last lease ends that may need its files. */
int64_t notice_due_ms(const struct upkeep *upkeep, const char *uri);
/* Adds what it names. ERROR_UNSUPPORTED for another version. */
bool notice_read(const char *uri, struct holdings *holdings, struct error *err);
