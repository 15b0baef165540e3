#include "host/collect/ledger/stall_logs.h"

#include "host/ledger/machine.h"
#include "host/ledger/slices.h"

enum {
    MARGIN_NS = STALL_NS, // that is kept on either side of a stall
    LONG_STALL_NS = 5 * STALL_NS,
    MAX_COPIED = LOG_LENGTH - 1024, // of one log at once; the CPU goes on writing meanwhile
    BUSY_SWITCHES = LOG_LENGTH / 4, // since what is wanted, after which it is copied at once
};

// The allowance, in slices. Half of it is a reserve for the very CPUs on which there are long
// stalls, so that a host's everyday stalls do not use up what an incident needs.
enum {
    MAX_ALLOWANCE = 32768,
    BYTES_PER_ALLOWED_SLICE = 512, // of a rolling recording, of which a slice takes some 20
    REFILL_SECONDS = 900,
};

typedef struct {
    unsigned cpu;
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t longest_ns; // of the stalls within; 0 if nothing is wanted
} Want;

struct StallLogs {
    const Collection *collection;
    const Probe *probe;
    Slices *slices;
    Want *wants;         // by CPU
    uint64_t *copied_ns; // likewise
    double full_allowance;
    double allowance;
    uint64_t flushed_ns;
    uint64_t oldest_ns; // before then, a slot in a log may since have gone to another thread
};

StallLogs *stall_logs_new(const Collection *collection, const Probe *probe,
                          const DeltaCallbacks *callbacks)
{
    writer_set_meta(collection->writer, field_text("slices", "stalls"));
    int64_t fitting = collection->settings->max_bytes / BYTES_PER_ALLOWED_SLICE;
    double allowance = (double)MIN(fitting ?: MAX_ALLOWANCE, MAX_ALLOWANCE);
    StallLogs *logs = g_new(StallLogs, 1);
    *logs = (StallLogs){
        .collection = collection,
        .probe = probe,
        .slices = slices_new(collection->writer, callbacks),
        .wants = g_new0(Want, probe->cpu_count),
        .copied_ns = g_new0(uint64_t, probe->cpu_count),
        .full_allowance = allowance,
        .allowance = allowance,
    };
    return logs;
}

void stall_logs_free(StallLogs *logs)
{
    slices_free(logs->slices);
    g_free(logs->wants);
    g_free(logs->copied_ns);
    g_free(logs);
}

void stall_logs_want(StallLogs *logs, unsigned cpu, uint64_t start_ns, uint64_t end_ns)
{
    Want *want = &logs->wants[cpu];
    uint64_t from_ns = excess(start_ns, MARGIN_NS);
    *want = (Want){ cpu, want->longest_ns ? lesser(want->start_ns, from_ns) : from_ns,
                    greater(want->end_ns, end_ns + MARGIN_NS),
                    greater(want->longest_ns, excess(end_ns, start_ns)) };
}

// The first position, from FIRST up to END, whose thread ran past the instant.
static uint64_t find_position(const Cpu *cpu, uint64_t first, uint64_t end, uint64_t time_ns)
{
    while (first < end) {
        uint64_t middle = first + (end - first) / 2;
        if (cpu->log[middle % LOG_LENGTH].end_ns <= time_ns)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

// The thread that runs now has no entry yet. False if the CPU has written over the position.
static bool read_entry(const Cpu *cpu, uint64_t position, LogEntry *entry)
{
    LogEntry open = { UINT64_MAX, __atomic_load_n(&cpu->current, __ATOMIC_ACQUIRE) };
    bool is_open = position == __atomic_load_n(&cpu->log_end, __ATOMIC_ACQUIRE);
    *entry = is_open ? open : cpu->log[position % LOG_LENGTH];
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return cpu->log_end - position < LOG_LENGTH;
}

// It copies all or nothing, and returns false if the allowance is too low.
static bool copy_log(StallLogs *logs, unsigned number, uint64_t from_ns, uint64_t to_ns,
                     bool may_use_reserve)
{
    const Cpu *cpu = &logs->probe->cpus[number];
    uint64_t origin_ns = logs->collection->origin_ns;
    uint64_t end = __atomic_load_n(&cpu->log_end, __ATOMIC_ACQUIRE);
    uint64_t oldest = excess(end, MAX_COPIED);
    from_ns =
        greater(greater(from_ns, logs->copied_ns[number]), greater(logs->oldest_ns, origin_ns));
    if (oldest)
        from_ns = greater(from_ns, cpu->log[(oldest - 1) % LOG_LENGTH].end_ns);
    if (from_ns >= to_ns)
        return true;
    uint64_t first = find_position(cpu, oldest, end, from_ns);
    uint64_t last = find_position(cpu, first, end, to_ns);
    double cost = (double)(last - first + 1);
    if (logs->allowance - cost < (may_use_reserve ? 0 : logs->full_allowance / 2))
        return false;
    logs->allowance -= cost;
    logs->copied_ns[number] = to_ns;

    LogEntry entry;
    for (uint64_t at = first; at <= last && read_entry(cpu, at, &entry); at++) {
        uint64_t until_ns = CLAMP(entry.end_ns, from_ns, to_ns);
        if (entry.slot >= SLOT_IDLE)
            slices_add(logs->slices, &(Slice){ from_ns - origin_ns, until_ns - origin_ns,
                                               entry.slot, number, THREAD_RUNNING });
        from_ns = until_ns;
    }
    return true;
}

static int longest_first(const void *left, const void *right)
{
    const Want *a = left, *b = right;
    return (a->longest_ns < b->longest_ns) - (a->longest_ns > b->longest_ns);
}

// What has yet to pass of the margin after a stall stays wanted.
static Want take_want(Want *want, uint64_t time_ns)
{
    Want due = *want;
    due.end_ns = lesser(want->end_ns, time_ns);
    *want =
        want->end_ns > time_ns ? (Want){ due.cpu, time_ns, want->end_ns, STALL_NS } : (Want){ 0 };
    return due;
}

static bool copy_wanted(StallLogs *logs, Want want)
{
    return copy_log(logs, want.cpu, want.start_ns, want.end_ns, want.longest_ns >= LONG_STALL_NS);
}

// The rest can wait for the reading, which also tells of the stalls that are still open.
void stall_logs_rescue(StallLogs *logs, uint64_t time_ns)
{
    for (Want *want = logs->wants; want < logs->wants + logs->probe->cpu_count; want++) {
        const Cpu *cpu = &logs->probe->cpus[want->cpu];
        if (want->longest_ns && cpu->log[(cpu->log_end - BUSY_SWITCHES) % LOG_LENGTH].end_ns >
                                    greater(want->start_ns, logs->copied_ns[want->cpu]))
            copy_wanted(logs, take_want(want, time_ns));
    }
}

// The CPUs that were waited for come first. The others show whether there was room elsewhere.
static void copy_all(StallLogs *logs, uint64_t time_ns)
{
    g_autoptr(GArray) wants = g_array_new(false, false, sizeof(Want));
    for (Want *want = logs->wants; want < logs->wants + logs->probe->cpu_count; want++) {
        if (want->longest_ns)
            g_array_append_vals(wants, (Want[]){ take_want(want, time_ns) }, 1);
    }
    if (!wants->len)
        return;
    g_array_sort(wants, longest_first);
    const Want *longest = &g_array_index(wants, Want, 0);
    bool has_room = true;
    for (const Want *want = longest; want < longest + wants->len; want++)
        has_room &= copy_wanted(logs, *want);
    for (unsigned cpu = 0; cpu < logs->probe->cpu_count && has_room; cpu++)
        has_room = copy_log(logs, cpu, longest->start_ns, longest->end_ns, false);
}

// The slots of threads that had ended by the last reading are freed after this one. A stall that is
// first heard of later began at most STALL_NS ago.
void stall_logs_flush(StallLogs *logs, uint64_t time_ns)
{
    double earned = (double)excess(time_ns, logs->flushed_ns) / NS_PER_S / REFILL_SECONDS;
    logs->allowance = MIN(logs->allowance + earned * logs->full_allowance, logs->full_allowance);
    copy_all(logs, time_ns);
    slices_flush(logs->slices);
    logs->oldest_ns = greater(logs->flushed_ns, excess(time_ns, STALL_NS + MARGIN_NS));
    logs->flushed_ns = time_ns;
}
