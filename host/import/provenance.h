// Whether a trace was made on this host, and when. Where it has no build ids, that is the only way
// to know that a file here is the one that ran.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool has_our_hostname;
    bool has_our_release;
    int64_t written_ns; // when its file was last written to, on CLOCK_MONOTONIC
    int64_t origin_ns;  // of its first event, on its own clock
} Provenance;

// FD is the trace's file or pipe.
Provenance provenance_of(int fd);

// Takes the facts of TraceSink.describe.
void provenance_describe(Provenance *provenance, const char *key, const char *text);

// An instant on CLOCK_MONOTONIC, which may lie before the boot, for the time of an event in a trace
// of this host. Where the event has no time, it is that of the trace's start.
int64_t provenance_local_time(const Provenance *provenance, int64_t time_ns);

// Whether the traced kernel, in which SYMBOL lay at ADDRESS, is the one that is running.
bool provenance_is_this_boot(const Provenance *provenance, const char *symbol, uint64_t address);
