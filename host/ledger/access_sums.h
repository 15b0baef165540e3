// Sums guests' accesses to devices over a detail period. A guest chooses its addresses, so only the
// busiest of each VM are stored, and the rest are summed under an unknown address.
#pragma once

#include "host/ledger/access.h"
#include "host/recording/writer.h"

typedef struct AccessSums AccessSums;

AccessSums *access_sums_new(Writer *writer);
void access_sums_free(AccessSums *sums);

// For AccessRow.access.
NameId access_sums_name(const AccessSums *sums, AccessKind kind);

void access_sums_add(AccessSums *sums, const AccessRow *row);

// Adds the rows, and starts afresh.
void access_sums_flush(AccessSums *sums);
