/* backup.h: brings the backup in a folder up to date with a running node. Blocks. */
#pragma once

#include "jobs/backup/archive.h"
#include "jobs/backup/audit.h"

/* Fills `report`, also with "findings" if the node's files are damaged: that is ERROR_CORRUPT.
 * After any failure the backup that was there is as good as it was. `progress` may be NULL. */
bool backup_make(struct origin *origin, struct archive *archive,
                 void (*progress)(const struct audit_counts *counts), json_t *report,
                 struct error *err);
