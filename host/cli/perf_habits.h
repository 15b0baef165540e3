// What to type in place of the options of perf's that virtprof lacks.
#pragma once

// OPTION is "--name" or "-n". It gives NULL unless perf's counterpart of COMMAND has it.
const char *perf_habit_option(const char *command, const char *option);

// For one of the keys of perf's --sort: the column that has it, or NULL.
const char *perf_habit_column(const char *key);
