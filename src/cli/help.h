/* help.h: the text of --help. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

/* The list ends with NULL. */
void help_print_overview(const struct command *const *commands, FILE *out);
void help_print_command(const struct command *command);
