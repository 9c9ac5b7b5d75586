#include "cli/commands.h"

#define COMMAND_ADDRESS(name) &command_##name,

int main(int argc, char **argv)
{
    static const struct command *const commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};
    return command_main(commands, argc, argv);
}
