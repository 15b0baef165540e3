// The commands, each defined in the file of its name.
#pragma once

#include "host/cli/cli.h"

// In the order of the help, ending with NULL.
extern const Command *const all_commands[];

// What runs when no command is named.
extern const Command default_command;
