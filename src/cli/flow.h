/* flow.h: what the commands that define a job on a table share. */
#pragma once

#include "cli/definition.h"

/* clang-format off */
#define FLOW_SINCE_OPTION \
    {"since", "POINT", "earliest, which is the default; now; or a snapshot, tag or time", false}
#define FLOW_OPTIONS \
    {"replace", NULL, "change the definition of a job that exists", false}, \
    {"dry-run", NULL, "only check it, and show the tables that it would write", false}
/* clang-format on */

/* Defines the job that the first operand names, under a path such as "/api/v1/pipelines". Takes
 * `body`, and gives it a member for each option that was typed, with "_" for "-": true for a flag,
 * and otherwise its text. --sql may be @FILE, and --set makes "settings". A member that `body` has
 * already stays. `needed` lists the options that must be typed, and ends with NULL. */
enum exit_status flow_command_run(const struct invocation *call, const char *path,
                                  const char *const *needed, json_t *body);

/* Prints the answer to such a definition. */
void flow_print_result(json_t *answer, struct arena *arena);
