// Divides up each victim's wait over a detail period, and a heavy wait over a single interval. The
// totals are exact; samples give the proportions.
#pragma once

#include "host/ledger/owner.h"
#include "host/recording/writer.h"

typedef struct Blame Blame;

Blame *blame_new(Writer *writer);
void blame_free(Blame *blame);

// Takes the run time, wait and quota of one of the victim's threads.
void blame_add_times(Blame *blame, const Owner *victim, const BudgetRow *times);

typedef enum {
    CAUSE_NEIGHBOUR,
    CAUSE_SELF,
    CAUSE_HOST,
    CAUSE_WAKEUP,
    CAUSE_FORCED_IDLE,
    CAUSE_UNATTRIBUTED,
    CAUSE_QUOTA,
    CAUSE_COUNT,
} Cause;

const char *blame_cause_name(Cause cause);

Cause blame_cause(const Owner *victim, const Owner *culprit);
void blame_add_sample(Blame *blame, const Owner *victim, Cause cause, RowId culprit,
                      int64_t weight_ns);

// These add the rows of an interval, and of a detail period, and start afresh.
void blame_flush_interval(Blame *blame, int64_t length_ns);
void blame_flush_detail(Blame *blame);
