/* help.h: the text of --help. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

/* Both lists end with an empty entry. */
void help_print_overview(const struct command *const *commands, FILE *out);
void help_print_command(const struct command *command, const struct command_option *common_options);
