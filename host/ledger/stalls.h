// Puts stalls together from their pieces, and lists the longest of each interval. One that has been
// listed is followed to its end; the rest are counted.
#pragma once

#include "host/ledger/owner.h"
#include "host/ledger/state.h"
#include "host/recording/writer.h"

typedef struct Stalls Stalls;

// The slot and the start identify the stall. A piece begins where the one before it ended.
typedef struct {
    Slot slot;
    Owner victim;
    uint64_t start_ns;
    uint64_t end_ns;
    bool is_last;
    bool is_block;
    const char *cause;
    RowId culprit;
    Slot runner;      // of a wait: the culprit's thread
    char process[16]; // of a block
    RowId stack;      // likewise
} StallPiece;

// A thread whose samples, within a span, show the code behind a listed stall.
typedef struct {
    StallSampleRow row; // with the stall's keys
    Slot runner;
    uint64_t start_ns;
    uint64_t end_ns;
} StallSpan;

// Of a span's COUNT samples, one in this many is stored, which makes eight at most.
static inline unsigned stall_sample_step(unsigned count)
{
    return count / 8 + 1;
}

typedef struct {
    pid_t (*host_tid)(void *data, Slot slot);
    NameId (*process_name)(void *data, Slot slot);
    void (*on_span)(void *data, const StallSpan *span); // or NULL
} StallCallbacks;

Stalls *stalls_new(Writer *writer, const StallCallbacks *callbacks, void *data);
void stalls_free(Stalls *stalls);

// Makes TIME_NS the recording's time 0. Stalls count from no earlier than that.
void stalls_open(Stalls *stalls, uint64_t time_ns);

// Pieces may come in any order, and may overlap. A stall that gets none in an interval has ended.
void stalls_add(Stalls *stalls, const StallPiece *piece);

// So many more waits have ended as stalls, whether or not their pieces were added.
void stalls_count_waits(Stalls *stalls, Figure count);

void stalls_flush(Stalls *stalls);
