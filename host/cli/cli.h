// What every command shares: its entry in the table, option parsing, and the way to complain.
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
    EXIT_USAGE = 2
};

typedef struct Command {
    const char *name;
    const char *arguments; // as in "[FILE]"
    const char *summary;
    const char *example;
    int (*run)(const struct Command *command, int argc, char **argv);
} Command;

// Parses the command's own ENTRIES (or NULL) and any further GOptionGroups, which it takes over;
// the list ends with NULL. It leaves the other arguments from argv[1] on, and exits on --help or
// bad usage. Take text as G_OPTION_ARG_FILENAME, which passes any bytes in any locale.
void cli_parse(const Command *command, int *argc, char ***argv, const GOptionEntry *entries,
               ...) G_GNUC_NULL_TERMINATED;

// These print to standard error, with control characters escaped, and return the exit status.
int cli_fail(const GError *error);
int cli_usage(const Command *command, const char *format, ...) G_GNUC_PRINTF(2, 3);

void cli_warn(const char *text);
void cli_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

// Rewrites one line on a terminal, and does nothing elsewhere. NULL clears it.
void cli_progress(const char *text);
