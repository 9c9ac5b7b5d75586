/* sql_into.h: `tarn sql QUERY --into T`. */
#pragma once

#include "cli/command.h"

/* Whether --into, --overwrite and --dry-run suit the other options: if not, it is misuse. */
bool sql_into_check(const struct invocation *call, struct error *err);
enum exit_status sql_into_run(const struct invocation *call, const char *query);
