// Each event is counted once on each CPU, however many tenants there are. Whenever the running
// thread changes, what was counted since the last change goes to the thread that ran.
#include "host/collect/counters/shared.h"
#include "host/collect/ledger/current.bpf.h"

const volatile __u32 event_count;
const volatile bool reads_times; // Some kernels give only an event's count, as Linux 6.12.122 does.

typedef struct Reading {
    Slot slot; // of the thread that has run since
    __u32 is_taken;
    struct bpf_perf_event_value values[MAX_EVENTS];
} Reading;

DEFINE_MAP(readings, PERCPU_ARRAY, __u32, Reading, 1);

// By CPU, then by event.
DEFINE_MAP(events, PERF_EVENT_ARRAY, __u32, __u32, 1);

// By slot, then by event.
DEFINE_MMAPABLE_ARRAY(slot_counts, EventCounts);

static __always_inline bool read_event(__u32 event, struct bpf_perf_event_value *value)
{
    if (reads_times)
        return bpf_perf_event_read_value(&events, event, value, sizeof *value) == 0;
    value->counter = bpf_perf_event_read(&events, event);
    value->enabled = value->running = bpf_ktime_get_ns();
    return (__s64)value->counter >= 0;
}

// Interrupts are off in all three programs, so none runs inside another.
static __always_inline int settle(void)
{
    Reading *last = bpf_map_lookup_elem(&readings, &(__u32){ 0 });
    const Cpu *cpu = ledger_this_cpu();
    if (!last || !cpu)
        return 0;
    Slot slot = ledger_current_slot(last->slot);
    for (__u32 i = 0; i < event_count && i < MAX_EVENTS; i++) {
        struct bpf_perf_event_value now;
        __u32 event = bpf_get_smp_processor_id() * event_count + i;
        if (!read_event(event, &now))
            continue;
        EventCounts *counts = bpf_map_lookup_elem(&slot_counts, &(__u32){ slot * event_count + i });
        __u64 enabled_ns = now.enabled - last->values[i].enabled;
        __u64 running_ns = now.running - last->values[i].running;
        // An event that has gone back is a new one, after the CPU was offline.
        bool is_new =
            now.counter < last->values[i].counter || now.enabled < last->values[i].enabled;
        if (counts && last->is_taken && !is_new) {
            __sync_fetch_and_add(&counts->count, now.counter - last->values[i].counter);
            __sync_fetch_and_add(&counts->enabled_ns, enabled_ns);
            __sync_fetch_and_add(&counts->missed_ns, enabled_ns - running_ns);
        }
        last->values[i] = now;
    }
    last->slot = cpu->current;
    last->is_taken = true;
    return 0;
}

// These two are attached after the ledger's, so they see who runs from now on.
SEC("raw_tp/sched_switch")
int count_at_switch(void)
{
    return settle();
}

SEC("raw_tp/cgroup_attach_task")
int count_at_move(void)
{
    return settle();
}

// The reader runs this on each CPU.
SEC("raw_tp")
int count_now(void)
{
    return settle();
}
