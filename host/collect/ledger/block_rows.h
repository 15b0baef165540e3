// Gathers an interval's blocked time by owner and kind, and divides it among the samples' details.
#pragma once

#include "host/collect/ledger/sleep.h"
#include "host/collect/source.h"
#include "host/ledger/deltas.h"

typedef struct BlockRows BlockRows;

// Where a thread slept, and because of whom. Each part is 0 if it is not known.
typedef struct {
    uint64_t wchan; // for BLOCK_VMM_LOCK, the holder's
    RowId culprit;
    pid_t host_tid; // these three are of the culprit's thread
    char thread[17];
    BlockKind thread_kind;
} BlockDetail;

BlockRows *block_rows_new(const Collection *collection);
void block_rows_free(BlockRows *rows);

// Begins an interval, on CLOCK_MONOTONIC.
void block_rows_begin(BlockRows *rows, int64_t start_ns, int64_t end_ns);

void block_rows_add_total(BlockRows *rows, const Owner *owner, BlockKind kind, Figure blocked_ns,
                          Figure sleeps);

// The samples that were drawn share what the others leave of the total.
void block_rows_add_sample(BlockRows *rows, const Owner *owner, BlockKind kind,
                           const BlockDetail *detail, uint64_t weight_ns, bool is_drawn);

// Gives a stall the cause, culprit and stack that its time has in the rows. It borrows from DETAIL.
void block_rows_describe(BlockRows *rows, const Owner *owner, BlockKind kind,
                         const BlockDetail *detail, Block *stall);

void block_rows_flush(BlockRows *rows);
