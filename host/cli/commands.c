#include "host/cli/commands.h"

// clang-format off
extern const Command record_command;

const Command *const all_commands[] = {
    &record_command,
    NULL,
};
// clang-format on
