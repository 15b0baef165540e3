// What every command shares: its entry in the table, and the way to complain.
#pragma once

#include <glib.h>
#include <stdbool.h>

#define DEFAULT_RECORDING "virtprof.data"

enum {
    EXIT_USAGE = 2
};

typedef struct Command {
    const char *name;
    const char *arguments; // as in "[FILE]"
    const char *summary;
    const char *example;
    bool runs_program;    // whose options are not ours
    bool outlives_stderr; // it goes on if standard error is closed, or is not read
    int (*run)(const struct Command *command, int argc, char **argv);
} Command;

// As in "virtprof report".
char *command_spell(const Command *command);

// These print to standard error, with control characters escaped, and return the exit status.
int cli_fail(const GError *error);
int cli_usage(const Command *command, const char *format, ...) G_GNUC_PRINTF(2, 3);

void cli_warn(const char *text);
void cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

// Rewrites one line on a terminal, and does nothing elsewhere. NULL clears it.
void cli_progress(const char *text);

// The status to exit with: STATUS, unless standard output could not be written.
int cli_finish(int status);
