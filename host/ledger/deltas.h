// Turns readings of the state machine into rows: it subtracts each thread's last reading, and sums
// by owner. The live ledger and the replay of a trace both keep their books here.
//
// An interval goes: books_add_note() and books_read_*() in any order, which are quick and ask
// nothing of the clerk; then books_flush().
#pragma once

#include "host/ledger/owner.h"
#include "host/ledger/state.h"
#include "host/recording/writer.h"

typedef struct Books Books;

// Whoever keeps the books, and knows what slots and reasons stand for.
typedef struct {
    Owner (*owner)(void *data, Slot slot);
    NameId (*exit_name)(void *data, ExitReason reason);
    void (*waited)(void *data, RowId tenant, int cpu, int64_t start_ns, int64_t end_ns); // or NULL
    void *data;
} Clerk;

Books *books_new(Writer *writer, const Clerk *clerk);
void books_free(Books *books);

// For the state machine in user space. What it writes there is added to the books.
Notebook *books_notebook(Books *books);
void books_add_note(Books *books, const Note *note);

// Whether a thread needs reading: one that has slept since its last reading has nothing to add,
// unless it is a vCPU.
bool books_want_thread(const Books *books, Slot slot, const Schedule *schedule);

// Takes a thread's totals at TIME_NS, its open span included. CPU is the one that it was last on.
// THROTTLE_CLOCK is that of its group, if it is waiting.
void books_read_thread(Books *books, Slot slot, const Thread *thread, Cpu *cpu, uint64_t time_ns,
                       uint64_t throttle_clock);

// Takes what a tally has gained over BOOKED, and makes them equal. Tallies are due when a detail
// period ends, and when their thread does.
void books_read_tally(Books *books, const ExitTally *tally, ExitTally *booked);

// Makes what has been read so far the zero from which everything counts.
void books_open(Books *books, uint64_t time_ns);

// The parts of a vCPU's budget that a trace may have no events for.
typedef struct {
    bool halts;
    bool vmm;
    bool poll;
} Blanks;

typedef struct {
    uint64_t time_ns;
    bool ends_detail;
    bool knows_quota;
    bool knows_entries;
    Blanks blanks;
} Closing;

void books_flush(Books *books, const Closing *closing);

// Frees a slot for another thread. Its own has ended, and has been read and flushed.
void books_forget(Books *books, Slot slot);
