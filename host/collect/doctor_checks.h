// What this host supports. Each part is tried for real, since a version number says little.
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *part;
    bool is_present;
    bool is_essential; // without it nothing is recorded
    char *detail;      // what was found
    const char *loss;  // these two are NULL for a part that is present
    const char *remedy;
} Check;

// An array of Check, which frees what it holds.
GArray *doctor_checks_run(void);
