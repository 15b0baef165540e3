#include "host/cli/commands.h"

// clang-format off
extern const Command list_command;
extern const Command which_command;
extern const Command record_command;
extern const Command report_command;
extern const Command top_command;
extern const Command diff_command;
extern const Command sql_command;
extern const Command export_command;
extern const Command symbolize_command;
extern const Command import_command;
extern const Command serve_command;
extern const Command doctor_command;

const Command *const all_commands[] = {
    &list_command,
    &which_command,
    &record_command,
    &report_command,
    &top_command,
    &diff_command,
    &sql_command,
    &export_command,
    &symbolize_command,
    &import_command,
    &serve_command,
    &doctor_command,
    NULL,
};
// clang-format on
