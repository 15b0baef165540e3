// The source `memory` knows whose allocations cause reclaim. Others find it in Collection.memory,
// which may be NULL, and ask during their flush.
#pragma once

#include "host/recording/rows.h"

typedef struct Memory Memory;

// CULPRIT is 0 for nobody: under the victim's own limit, or where no reclaim was seen.
typedef void MemoryCulpritFunc(RowId culprit, int64_t part_ns, void *data);

// Says that VICTIM was blocked for memory in this interval, and splits that time among a few
// culprits. The parts add up to BLOCKED_NS.
void memory_blame(Memory *memory, RowId victim, int64_t blocked_ns, MemoryCulpritFunc *func,
                  void *data);

// The one that would get the largest part.
RowId memory_culprit(Memory *memory, RowId victim);
