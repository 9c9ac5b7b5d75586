#include "cli/commands.h"

int main(int argc, char **argv)
{
    return command_main(all_commands, argc, argv);
}
