// Divides up each victim's wait over a detail period. The totals are exact; samples give the
// proportions.
#pragma once

#include "host/ledger/owner.h"
#include "host/recording/writer.h"

typedef struct Blame Blame;

Blame *blame_new(Writer *writer);
void blame_free(Blame *blame);

// WAIT_NS leaves out quota.
void blame_add_wait(Blame *blame, const Owner *victim, int64_t wait_ns);

typedef enum {
    CAUSE_NEIGHBOUR,
    CAUSE_SELF,
    CAUSE_HOST,
    CAUSE_WAKEUP,
    CAUSE_FORCED_IDLE,
    CAUSE_UNATTRIBUTED,
} Cause;

Cause blame_cause(const Owner *victim, const Owner *culprit);
void blame_add_sample(Blame *blame, const Owner *victim, Cause cause, RowId culprit,
                      int64_t weight_ns);

// Adds the rows, and starts afresh.
void blame_flush(Blame *blame);
