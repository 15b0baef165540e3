// Walks the interpreted stack of a sampled thread. The sampler ends by calling it, so it runs at
// the same instant, and its record follows the sample's.
#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/interpreters/python_walk.h"

__u64 lost_stacks;

// A walk of a very deep or forged stack can take longer than a high rate leaves between samples. So
// a CPU rests after each, and gives at most a quarter of its time to them.
enum {
    REST_PER_WALK = 3,
    MAX_REST_NS = 900000, // a walk may have been held up by this machine's own hypervisor
};

typedef struct {
    __u64 rests_until_ns;
    Walk walk;
    union {
        PythonWalk python;
    };
} Scratch;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} stacks SEC(".maps");

DEFINE_MAP(walker_calls, PERCPU_ARRAY, __u32, WalkerCall, 1); // the sampler's
DEFINE_MAP(interpreters, HASH, __u64, Interpreter, MAX_PROCESS_KEYS);
DEFINE_MAP(walk_scratches, PERCPU_ARRAY, __u32, Scratch, 1);

// It never faults a page in.
static __always_inline bool walk_read(void *to, __u32 size, __u64 address)
{
    return bpf_probe_read_user(to, size, (void *)address) == 0;
}

static __always_inline void walk_thread(void)
{
    const WalkerCall *call = bpf_map_lookup_elem(&walker_calls, &(__u32){ 0 });
    if (!call)
        return;
    const Interpreter *interpreter = bpf_map_lookup_elem(&interpreters, &call->keys.image)
                                         ?: bpf_map_lookup_elem(&interpreters, &call->keys.program);
    if (!interpreter)
        return;
    Scratch *scratch = bpf_map_lookup_elem(&walk_scratches, &(__u32){ 0 });
    if (!scratch)
        return;
    __u64 start_ns = bpf_ktime_get_ns();
    if (start_ns < scratch->rests_until_ns) {
        __sync_fetch_and_add(&lost_stacks, 1);
        return;
    }
    Walk *walk = &scratch->walk;
    walk->record = (WalkerRecord){ call->time_ns, bpf_get_smp_processor_id() };
    walk->depth = walk->is_cut = 0;
    if (interpreter->kind == INTERPRETER_PYTHON)
        python_walk(&scratch->python, walk, interpreter, call->thread_pointer);
    __u64 end_ns = bpf_ktime_get_ns(), rest_ns = REST_PER_WALK * (end_ns - start_ns);
    scratch->rests_until_ns = end_ns + (rest_ns < MAX_REST_NS ? rest_ns : MAX_REST_NS);

    // The sampler's own ring wakes the reader.
    __u64 size = walk->record.size;
    if (size && (size > sizeof walk->items ||
                 bpf_ringbuf_output(&stacks, walk, sizeof walk->record + size, BPF_RB_NO_WAKEUP)))
        __sync_fetch_and_add(&lost_stacks, 1);
}

// These stand in for the end of the sampler's program of the same type, and return what it would.
SEC("perf_event")
int walk(void)
{
    walk_thread();
    return 0;
}

SEC("tracepoint")
int walk_tracepoint(void)
{
    walk_thread();
    return 1;
}
