/* recovery.h: what `tarn backup`, `restore`, `verify` and `rebuild` share. */
#pragma once

#include "cli/command.h"
#include "cli/display.h"
#include "node/recovery.h"

/* One with no "notes" yet. */
json_t *recovery_report_new(void);
/* For a terminal; otherwise NULL. */
audit_progress *recovery_progress(void);
void recovery_show_progress(int64_t files, int64_t bytes);

/* "1,200 files, 3.5 GiB", from two members. */
const char *recovery_amount(const json_t *report, const char *files, const char *bytes,
                            struct arena *arena);
/* Adds a row for each string in a member. */
void recovery_rows(struct grid *grid, const json_t *report, const char *member, const char *label);
/* Prints the report, through `print` unless it is wanted as JSON, or else `err`. Takes the report.
 * Findings are a failure. */
enum exit_status
recovery_finish(const struct invocation *call, json_t *report, const struct error *err,
                void (*print)(const json_t *report, struct grid *grid, struct arena *arena));
