// Each run of `serve` counts ids and time from its own start. This turns one run's into those of
// a recording that joins several. Columns are known by their names, in series and tables alike.
#pragma once

#include "host/recording/tally.h"

enum {
    RUN_ID_BITS = 40 // the bits above these say which run an id is from
};

typedef struct {
    int64_t shift_ns;
    RowId base;          // a multiple of 2^RUN_ID_BITS
    GHashTable *tenants; // those that a later run has too: its id, by ours
    GHashTable *vcpus;
} Renumbering;

typedef enum {
    MEANS_OTHER,
    MEANS_ID,
    MEANS_TENANT,
    MEANS_VCPU,
    MEANS_TIME,
} Meaning;

// Of a column of a table of schema.sql.
Meaning renumbering_meaning(const char *table, const char *column);

int64_t renumbering_apply(const Renumbering *renumbering, Meaning meaning, int64_t value);

// Whether it would change any row of SERIES.
bool renumbering_changes(const Renumbering *renumbering, const Series *series);

// Adds the rows of FROM, renumbered, to TO.
void renumbering_add_rows(const Renumbering *renumbering, const Series *series, const Tally *from,
                          Tally *to);
