// An incident is a spell in which one tenant was in trouble, within a longer window.
#pragma once

#include "host/analysis/analysis.h"

enum {
    PEAK_FACTOR = 2 // times the loss of the trouble around it
};

typedef struct {
    const char *when; // the SQL that found it, as in Rule
    RowId tenant;
    Span span;
    double lost_ns;
    unsigned rank; // among those of its tenant and kind, from 0 for the worst
} Incident;

// Adds those that WHEN shows to INCIDENTS. Trouble that lasts all the window is none, but a peak
// within long trouble is one.
bool incidents_find(Analysis *analysis, const char *when, GArray *incidents, GError **error);

// Puts first the worst of each tenant, then the second worst of each, and so on.
void incidents_sort(GArray *incidents);
