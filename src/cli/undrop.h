/* undrop.h: what other commands do with dropped tables. */
#pragma once

#include "cli/command.h"

enum exit_status dropped_list_run(const struct invocation *call);
/* Purges all that have the first operand's name. */
enum exit_status dropped_purge_run(const struct invocation *call, bool is_dry_run);
