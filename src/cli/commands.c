#include "cli/commands.h"

#define COMMAND_ADDRESS(name) &command_##name,

const struct command *const all_commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};
