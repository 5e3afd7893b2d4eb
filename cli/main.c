/* The shardq program. */
#include "cli/commands/commands.h"

int main(int argc, char **argv)
{
    return commands_run(argc, argv);
}
