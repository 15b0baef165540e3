// What to collect: the options that `record`, `top` and `serve` share.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    CALL_GRAPH_AUTO,  // unwinds copies of stacks, within a budget for the whole host
    CALL_GRAPH_FP,    // only follows frame pointers
    CALL_GRAPH_DWARF, // unwinds with no budget
} CallGraph;

typedef struct {
    int64_t interval_ns;
    bool is_endless;        // no end is planned, so nothing may be put off until then
    bool always_detail;     // every interval ends a detail period
    int sample_hz;          // 0 for no samples
    uint64_t sample_period; // for an event that is no clock; 0 for the event's own
    char *sample_cpus;      // -C, as in "0-3,8"; NULL for all but the nohz_full CPUs
    char **sample_pids;     // -p, in decimal
    char **sample_tenants;  // --tenant
    CallGraph call_graph;
    char **events;  // -e
    char **without; // the names of sources to leave out; "bpf" leaves out all use of BPF
    char **debug_dirs;
    const char *note;
    const struct GuestOptions *guests;
    void (*show_progress)(const char *text); // for slow work outside the window; may be NULL
    // How many samples the one taken at TIME_NS shall stand for, or 0 to leave it out. May be NULL.
    unsigned (*weigh_sample)(void *weigher, int64_t time_ns);
    void *weigher;
    int64_t max_bytes; // of a rolling recording; 0 for any other
} CollectSettings;

bool collect_settings_allow(const CollectSettings *settings, const char *name);
