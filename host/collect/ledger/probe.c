#include "host/collect/ledger/probe.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/ledger/ledger.skel.h"

#include <bpf/bpf.h>

enum {
    COPY_TRIES = 100
};

void probe_drain(Probe *probe)
{
    ring_buffer__consume(probe->rings);
    if (probe->counters->is_reader_woken)
        probe->counters->is_reader_woken = false;
}

Slot probe_slot_end(const Probe *probe)
{
    return MIN(probe->counters->used_slots + SLOT_FIRST_THREAD, probe->slot_count);
}

bool probe_has_entries(const Probe *probe)
{
    for (unsigned i = 0; i < probe->cpu_count; i++)
        if (probe->cpus[i].has_entries)
            return true;
    return false;
}

static uint64_t load_sequences(const Thread *thread)
{
    return (uint64_t)__atomic_load_n(&thread->schedule.sequence, __ATOMIC_ACQUIRE) << 32 |
           __atomic_load_n(&thread->budget.sequence, __ATOMIC_ACQUIRE);
}

// A writer may be held up in mid-change, as when this host's own hypervisor takes its CPU. A torn
// copy is then out by one span, which the next reading makes good.
LiveThread probe_copy_thread(const Probe *probe, Slot slot)
{
    const Thread *thread = &probe->threads[slot].thread;
    for (int tries = 1;; tries++) {
        uint64_t before = load_sequences(thread);
        LiveThread copy = probe->threads[slot];
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        bool is_whole = !(before & (1ull << 32 | 1)) && before == load_sequences(thread);
        if (is_whole || tries == COPY_TRIES)
            return copy;
        if (tries > COPY_TRIES - 10)
            g_usleep(100);
    }
}

static bool run_program(const struct bpf_program *program, uint64_t first, uint64_t second)
{
    uint64_t arguments[] = { first, second };
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
    update_run_queue_clock();
    return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0;
}

uint64_t probe_throttle_clock(Probe *probe, uint64_t group, uint64_t time_ns)
{
    const struct ledger_bpf *bpf = probe->bpf;
    bool has_run = run_program(bpf->progs.ask_throttle_clock, group, time_ns);
    return has_run ? bpf->bss->asked_throttle_clock : 0;
}

void probe_check_awake(Probe *probe, Slot slot)
{
    run_program(probe->bpf->progs.check_awake, slot, 0);
}

bool probe_is_logging_dirty(const Probe *probe, pid_t vcpu_tid)
{
    const struct ledger_bpf *bpf = probe->late_bpf ?: probe->bpf;
    uint64_t tid = vcpu_tid;
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &tid, .ctx_size_in = sizeof(tid));
    return bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.is_logging_dirty), &options) == 0 &&
           options.retval;
}

void probe_find_wchans(Probe *probe)
{
    iterator_run(probe->bpf->progs.find_wchans);
}

void probe_name_holder(Probe *probe, Slot waiter, uint32_t owner)
{
    run_program(probe->bpf->progs.tell_holder, waiter, owner);
}

// Our own threads are passed over, since on our own CPU the program would run with interrupts on.
void probe_check_cpu(Probe *probe, unsigned cpu)
{
    if (probe->threads[probe->cpus[cpu].current].identity.pid == (uint32_t)getpid())
        return;
    uint64_t nothing[3] = { 0 };
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = nothing, .ctx_size_in = sizeof(nothing),
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
    bpf_prog_test_run_opts(bpf_program__fd(probe->bpf->progs.on_cgroup_attach), &options);
}

void probe_follow_move(Probe *probe, uint32_t pid)
{
    for (unsigned i = 0; i < probe->cpu_count; i++)
        if (probe->threads[probe->cpus[i].current].identity.pid == pid)
            probe_check_cpu(probe, i);
}

void probe_check_core_scheduling(Probe *probe)
{
    bool is_on = loader_ask(probe->bpf->progs.has_core_scheduling);
    if (is_on != probe->cpus[0].has_core_scheduling)
        for (unsigned i = 0; i < probe->cpu_count; i++)
            probe->cpus[i].has_core_scheduling = is_on;
}

// A cgroup for which the map has no room holds only the slots of its own threads.
void probe_mark_cgroup(Probe *probe, uint64_t cgroup_id, bool is_tenant)
{
    int fd = bpf_map__fd(probe->bpf->maps.tenant_cgroups);
    if (is_tenant)
        bpf_map_update_elem(fd, &cgroup_id, &is_tenant, BPF_ANY);
    else
        bpf_map_delete_elem(fd, &cgroup_id);
}

void probe_release_slot(Probe *probe, Slot slot)
{
    uint64_t holder = probe->threads[slot].holder;
    memset(&probe->threads[slot], 0, sizeof(LiveThread));
    bpf_map_update_elem(bpf_map__fd(probe->bpf->maps.free_slots), NULL, &slot, BPF_ANY);
    holdings_add(probe->holdings, holder, -1);
}

bool probe_share(const Probe *probe, struct bpf_object *object, GError **error)
{
    const struct ledger_bpf *bpf = probe->bpf;
    const struct bpf_map *shared[] = { bpf->maps.ledger_cpus, bpf->maps.ledger_threads,
                                       bpf->maps.tid_pages, (probe->late_bpf ?: bpf)->maps.exits };
    for (size_t i = 0; i < G_N_ELEMENTS(shared); i++) {
        struct bpf_map *map = bpf_object__find_map_by_name(object, bpf_map__name(shared[i]));
        if (map && bpf_map__reuse_fd(map, bpf_map__fd(shared[i])) != 0)
            return loader_fail("cannot share the ledger's maps", error);
    }
    return true;
}
