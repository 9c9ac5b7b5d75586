/* redrive.h: what the node and a worker share about dead letters that are sent again.
 *
 * The worker stores its records in transactions of the owner "redrive#ID", with the table's id, and
 * with each commit these notes. REDRIVE NOTES, version 1:
 *
 *   "done":    {"version": 1, "letters": the id of their topic, "offsets": as places_format's}
 *   "counts":  of those letters, by reason
 *
 * Its input is {"name", "id", "namespace", "table", "settings", "defaults",
 * "letters": {"id", "table"}, "reason", "dry_run", "notes"}, and its answer that of the route. */
#pragma once

#include <inttypes.h>

#define WORK_REDRIVE "redrive"
#define REDRIVE_OWNER_FORMAT "redrive#%" PRIu64
#define REDRIVE_DONE "done"
#define REDRIVE_COUNTS "counts"

/* On a record that is sent again: where the first lies, as "PARTITION:OFFSET". */
#define HEADER_REDRIVEN "tarn.redriven"

enum { REDRIVE_OWNER_BYTES = sizeof "redrive#" + 20 };
