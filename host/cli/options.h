// A command's options. GOption lays out the help, but we parse the words ourselves, as getopt
// would: GOption takes neither -F99 nor -bn3, lets a repeat replace an earlier value, and gives an
// option whose value is optional the next word.
#pragma once

#include "host/cli/cli.h"

enum {
    // Flags for a GOptionEntry, whose `arg` is one of NONE, INT, FILENAME (any text, in any
    // locale), FILENAME_ARRAY and CALLBACK.
    OPTION_REPEATS = 1 << 16, // its callback adds to the earlier values, as an array does
    OPTION_MAY_BE_EMPTY = 1 << 17,
};

// Options that several commands share.
typedef struct OptionGroup OptionGroup;

// ENTRIES is copied. DATA goes to its callbacks.
OptionGroup *option_group_new(const char *title, const GOptionEntry *entries, void *data);

// CHECK gets the group's data once all options are read, and its failure is bad usage.
typedef bool OptionCheck(void *data, GError **error);
void option_group_set_check(OptionGroup *group, OptionCheck *check);

// Has options_parse() set *GIVEN to the long name of one of GROUP's options, if any is given.
// Returns GROUP.
OptionGroup *option_group_watch(OptionGroup *group, const char **given);

// Parses the command's own ENTRIES (or NULL) and any further OptionGroups, which it takes over; the
// list ends with NULL. It leaves the operands from argv[1] on, and exits on --help or bad usage.
// A command whose first operand is [FILE] takes that as -i FILE too.
void options_parse(const Command *command, int *argc, char **argv, const GOptionEntry *entries,
                   ...) G_GNUC_NULL_TERMINATED;

// Sets ERROR to a fault of usage, and returns false.
bool options_refuse(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

// Adds a copy of TEXT to the values of a repeated option, which may be NULL.
void options_append_text(char ***list, const char *text);

// Adds a value to the list in an option's description, where man pages and completion find it.
void options_append_value(GString *description, const char *value, const char *meaning);
