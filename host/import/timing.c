#include "host/import/timing.h"

#include "host/import/exit_spelling.h"
#include "host/import/trace_accesses.h"
#include "host/ledger/replay.h"

typedef enum {
    MODE_UNDECIDED,
    MODE_REPLAY,
    MODE_COUNT,
} Mode;

struct Timing {
    Writer *writer;
    TraceThreads *trace_threads;
    Replay *replay;
    TraceAccesses *accesses;
    Mode mode;
    bool keeps_slices;
    bool is_whole;
    bool has_vcpus;
    bool expects_wakeups;
    bool has[TRACE_KIND_COUNT];
    bool cpu_is_traced[TRACE_MAX_CPUS];
    uint32_t cpu_count;      // 0 if unknown
    GHashTable *exit_counts; // by thread and reason; of this interval, unless the replay has them
    int64_t start_ns, end_ns;
};

Timing *timing_new(Writer *writer, TraceThreads *trace_threads, bool keeps_slices)
{
    Timing *timing = g_new0(Timing, 1);
    timing->writer = writer;
    timing->keeps_slices = keeps_slices;
    timing->trace_threads = trace_threads;
    timing->accesses = trace_accesses_new(writer, trace_threads);
    timing->exit_counts = g_hash_table_new(NULL, NULL);
    return timing;
}

void timing_free(Timing *timing)
{
    g_clear_pointer(&timing->replay, replay_free);
    trace_accesses_free(timing->accesses);
    g_hash_table_unref(timing->exit_counts);
    g_free(timing);
}

void timing_expect(Timing *timing, TraceKind kind)
{
    timing->has[kind] = true;
    if (kind == TRACE_SWITCH && timing->mode == MODE_UNDECIDED)
        timing->mode = MODE_REPLAY;
}

void timing_count_cpus(Timing *timing, uint32_t count)
{
    timing->cpu_count = count;
}

static void update_owner(KnownThread *thread, void *data)
{
    Timing *timing = data;
    const Owner *owner = trace_threads_owner(timing->trace_threads, thread);
    if (owner->tenant != (thread->told_owner.tenant ?: HOST_TENANT) ||
        owner->role != thread->told_owner.role)
        replay_set_owner(timing->replay, thread->id.tid, owner);
    thread->told_owner = *owner;
    timing->has_vcpus |= owner->vcpu != 0;
    const KnownThread *leader = trace_threads_find(timing->trace_threads, thread->id.pid);
    replay_set_names(timing->replay, thread->id.tid, thread->id.comm,
                     leader && *leader->id.comm ? leader->id.comm : thread->id.comm);
}

static void forget_owner(KnownThread *thread, G_GNUC_UNUSED void *data)
{
    thread->told_owner = (Owner){ 0 };
}

void timing_begin(Timing *timing, bool is_whole)
{
    timing->is_whole = is_whole;
    timing->mode = !is_whole                   ? MODE_COUNT
                   : timing->has[TRACE_SWITCH] ? MODE_REPLAY
                                               : MODE_UNDECIDED;
    trace_threads_review(timing->trace_threads, forget_owner, NULL);
    g_clear_pointer(&timing->replay, replay_free);
    timing->replay = replay_new(timing->writer);
    if (timing->keeps_slices)
        replay_keep_slices(timing->replay);
}

// A hidden thread is switched to, and makes no event: not even the switch by which it leaves.
void timing_preview(Timing *timing, const TraceEvent *events, size_t count)
{
    g_autofree int32_t *arrived = g_new0(int32_t, TRACE_MAX_CPUS);
    g_autoptr(GHashTable) traced = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) left = g_hash_table_new(NULL, NULL);
    for (const TraceEvent *event = events; event < events + count; event++) {
        if (event->kind > TRACE_LOST || !trace_is_cpu(event->cpu))
            continue;
        if (event->kind == TRACE_LOST) {
            arrived[event->cpu] = 0;
            continue;
        }
        timing->expects_wakeups |= event->kind == TRACE_WAKEUP || event->kind == TRACE_WAKING;
        g_hash_table_add(traced, GINT_TO_POINTER(event->current.tid));
        if (event->kind != TRACE_SWITCH)
            continue;
        g_hash_table_add(left, GINT_TO_POINTER(arrived[event->cpu]));
        arrived[event->cpu] = event->sched.thread.tid;
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, left);
    for (void *tid; g_hash_table_iter_next(&each, &tid, NULL);)
        if (!g_hash_table_contains(traced, tid))
            replay_hide(timing->replay, GPOINTER_TO_INT(tid));
}

void timing_seat(Timing *timing, int32_t cpu, int32_t tid)
{
    timing->cpu_is_traced[cpu] = true;
    replay_running(timing->replay, timing->end_ns, cpu, tid);
}

static void play_switch(Timing *timing, const TraceEvent *event, KnownThread *current)
{
    static const Leave leaves[] = {
        [TRACE_RUNNABLE] = LEAVE_RUNNABLE, [TRACE_ASLEEP] = LEAVE_ASLEEP,
        [TRACE_BLOCKED] = LEAVE_BLOCKED,   [TRACE_STOPPED] = LEAVE_STOPPED,
        [TRACE_DEAD] = LEAVE_DEAD,
    };
    if (event->sched.state == TRACE_DEAD) {
        update_owner(current, timing);
        trace_accesses_end_thread(timing->accesses, current);
        trace_threads_remove(timing->trace_threads, current);
    }
    trace_threads_see(timing->trace_threads, &event->sched.thread);
    replay_switch(timing->replay, event->time_ns, event->cpu, event->current.tid,
                  leaves[event->sched.state], event->sched.thread.tid);
}

// A wait for a CPU that the trace leaves out would never be seen to end, so none begins.
static void play_move(Timing *timing, const TraceEvent *event)
{
    int32_t tid = event->sched.thread.tid, cpu = event->sched.cpu;
    trace_threads_see(timing->trace_threads, &event->sched.thread);
    replay_running(timing->replay, event->time_ns, event->cpu, event->current.tid);
    if (event->is_threads_own && event->kind != TRACE_MIGRATE)
        replay_waker(timing->replay, tid, event->current.tid);
    if (!trace_is_cpu(cpu) || !timing->cpu_is_traced[cpu])
        replay_lose_thread(timing->replay, tid);
    else if (event->kind == TRACE_MIGRATE)
        replay_migrate(timing->replay, event->time_ns, cpu, tid);
    else if (event->kind != TRACE_WAKING || !timing->has[TRACE_WAKEUP])
        replay_wakeup(timing->replay, event->time_ns, cpu, tid);
}

static void play(Timing *timing, const TraceEvent *event, KnownThread *current)
{
    Replay *replay = timing->replay;
    int64_t time_ns = event->time_ns;
    int32_t cpu = event->cpu, tid = event->current.tid;
    switch (event->kind) {
    case TRACE_SWITCH:
        play_switch(timing, event, current);
        break;
    case TRACE_WAKING:
    case TRACE_WAKEUP:
    case TRACE_WAKEUP_NEW:
    case TRACE_MIGRATE:
        play_move(timing, event);
        break;
    case TRACE_KVM_ENTRY:
        replay_kvm_entry(replay, time_ns, cpu, tid);
        break;
    case TRACE_KVM_EXIT:
        replay_kvm_exit(replay, time_ns, cpu, tid, current->open_exit);
        break;
    case TRACE_KVM_USERSPACE_EXIT:
    case TRACE_KVM_FPU:
        replay_kvm_vmm(replay, time_ns, cpu, tid,
                       event->kind != TRACE_KVM_FPU || !event->fpu_is_loaded);
        break;
    case TRACE_KVM_VCPU_WAKEUP:
        replay_kvm_halted(replay, time_ns, cpu, tid, event->halt_ns);
        break;
    case TRACE_KVM_PIO:
    case TRACE_KVM_MMIO:
    case TRACE_KVM_FAST_MMIO:
    case TRACE_KVM_MSR:
    case TRACE_OTHER:
        replay_running(replay, time_ns, cpu, tid);
        break;
    default:
        break;
    }
}

static void count_exit(Timing *timing, const KnownThread *thread)
{
    void *key = GSIZE_TO_POINTER((uint64_t)g_quark_try_string(thread->open_exit) << 32 |
                                 (uint32_t)thread->id.tid);
    size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(timing->exit_counts, key));
    g_hash_table_insert(timing->exit_counts, key, GSIZE_TO_POINTER(count + 1));
}

static void follow_accesses(Timing *timing, const TraceEvent *event, const KnownThread *current)
{
    if (trace_is_access(event->kind) && !event->access.is_repeated)
        trace_accesses_add(timing->accesses, current, &event->access);
    else if (event->kind == TRACE_KVM_ENTRY || event->kind == TRACE_KVM_EXIT)
        trace_accesses_end_exit(
            timing->accesses, current,
            replay_handling_ns(timing->replay, event->time_ns, current->id.tid));
}

void timing_add(Timing *timing, const TraceEvent *event, KnownThread *current)
{
    timing_expect(timing, event->kind);
    current->has_run |= event->kind == TRACE_SWITCH;
    follow_accesses(timing, event, current);
    if (event->kind == TRACE_KVM_ENTRY)
        current->open_exit = NULL;
    if (event->kind == TRACE_KVM_EXIT)
        current->open_exit = exit_spelling_name(&event->exit);
    if (event->kind == TRACE_KVM_EXIT && timing->mode != MODE_REPLAY)
        count_exit(timing, current);
    if (timing->mode == MODE_COUNT || !trace_is_cpu(event->cpu) || event->kind > TRACE_LOST)
        return;
    timing->cpu_is_traced[event->cpu] = true;
    play(timing, event, current);
}

void timing_add_sample(Timing *timing, const TraceEvent *event, const SampleRow *row)
{
    if (timing->mode == MODE_REPLAY)
        replay_sample(timing->replay, event->time_ns, event->cpu, event->current.tid, row);
}

void timing_lose(Timing *timing, int32_t cpu)
{
    if (trace_is_cpu(cpu))
        replay_lose_cpu(timing->replay, cpu);
}

static gboolean add_exit_count(void *key, void *count, void *data)
{
    Timing *timing = data;
    KnownThread *thread = trace_threads_find(timing->trace_threads, (int32_t)GPOINTER_TO_SIZE(key));
    const char *reason = g_quark_to_string((GQuark)(GPOINTER_TO_SIZE(key) >> 32));
    writer_add(timing->writer,
               &(ExitRow){ thread ? trace_threads_owner(timing->trace_threads, thread)->tenant
                                  : HOST_TENANT,
                           writer_name(timing->writer, reason), (Figure)GPOINTER_TO_SIZE(count),
                           UNKNOWN, UNKNOWN, UNKNOWN });
    return true;
}

// A tenant that is seen to run is listed, though nothing is known of its time.
static void add_blank_rows(KnownThread *thread, void *data)
{
    Timing *timing = data;
    if (thread->has_run && thread->id.tid) {
        const Owner *owner = trace_threads_owner(timing->trace_threads, thread);
        NameId role = writer_name(timing->writer, thread_role_name(owner->role));
        writer_add(timing->writer,
                   &(UsageRow){ owner->tenant, role, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN });
    }
    thread->has_run = false;
    RowId vcpu = thread->is_vcpu ? trace_threads_owner(timing->trace_threads, thread)->vcpu : 0;
    if (vcpu)
        writer_add(timing->writer,
                   &(BudgetRow){ vcpu, timing->end_ns - timing->start_ns, UNKNOWN, UNKNOWN, UNKNOWN,
                                 UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN });
}

// A CPU without events was idle. Which ones those are is not said, so they get the lowest numbers
// that are left. Without a count, they are those below the highest CPU that has events.
static void add_cpu_times(Timing *timing)
{
    int traced = 0, end = 0;
    for (int cpu = 0; cpu < TRACE_MAX_CPUS; cpu++) {
        traced += timing->cpu_is_traced[cpu];
        end = timing->cpu_is_traced[cpu] ? cpu + 1 : end;
    }
    int64_t silent = (int64_t)(timing->cpu_count ?: (uint32_t)end) - traced;
    Figure wall_ns = timing->end_ns - timing->start_ns;
    for (int cpu = 0; cpu < TRACE_MAX_CPUS && (cpu < end || silent > 0); cpu++) {
        Figure busy_ns = replay_take_busy_ns(timing->replay, cpu);
        if (timing->cpu_is_traced[cpu] || silent-- > 0)
            writer_add(timing->writer,
                       &(CpuTimeRow){ cpu, wall_ns, MAX(wall_ns - busy_ns, 0), UNKNOWN });
    }
}

static Unknowns find_unknowns(const Timing *timing)
{
    const bool *has = timing->has;
    return (Unknowns){
        .halts = !has[TRACE_KVM_EXIT],
        .vmm = !has[TRACE_KVM_USERSPACE_EXIT] && !has[TRACE_KVM_FPU],
        .poll = !has[TRACE_KVM_VCPU_WAKEUP],
        .blocks = timing_misses_wakeups(timing) && !timing->expects_wakeups,
    };
}

static void lack(ImportNote *note, const char *what, const char *options)
{
    import_note_lack(note, what);
    import_note_add_options(note, options);
}

void timing_explain(const Timing *timing, ImportNote *note)
{
    const bool *has = timing->has;
    if (timing->mode != MODE_REPLAY) {
        if (timing->is_whole || !has[TRACE_SWITCH])
            lack(note,
                 has[TRACE_SWITCH] ? "switches at its start (so no CPU time or wait)"
                                   : "switches (so no CPU time or wait)",
                 "-e sched:sched_switch -e sched:sched_wakeup");
        return;
    }
    if (timing_misses_wakeups(timing))
        lack(note, "wake-ups (so waits are low)", "-e sched:sched_wakeup");
    if (timing->has_vcpus && !(has[TRACE_KVM_ENTRY] && has[TRACE_KVM_EXIT]))
        lack(note, "KVM's entries and exits", "-e kvm:kvm_entry -e kvm:kvm_exit");
    else if (timing->has_vcpus && (find_unknowns(timing).vmm || find_unknowns(timing).poll))
        lack(note, "VMM and halt-poll events",
             "-e kvm:kvm_userspace_exit -e kvm:kvm_fpu -e kvm:kvm_vcpu_wakeup");
    import_note_lack(note, "CPU limits");
}

bool timing_misses_wakeups(const Timing *timing)
{
    return timing->mode == MODE_REPLAY && !timing->has[TRACE_WAKEUP] && !timing->has[TRACE_WAKING];
}

void timing_finish(Timing *timing)
{
    replay_finish(timing->replay);
    if (timing->mode != MODE_REPLAY)
        return;
    writer_set_meta(timing->writer, field_figure("stalls", 1));
    writer_set_meta(timing->writer, field_figure("knows_threads", 1));
    if (timing->keeps_slices)
        writer_set_meta(timing->writer, field_text("slices", "all"));
    if (!timing_misses_wakeups(timing))
        writer_set_meta(timing->writer, field_figure("knows_blocked", 1));
}

void timing_flush(Timing *timing, int64_t end_ns)
{
    const bool *has = timing->has;
    timing->start_ns = timing->end_ns;
    timing->end_ns = end_ns;
    if (timing->mode == MODE_UNDECIDED && (has[TRACE_KVM_EXIT] || has[TRACE_SAMPLE]))
        timing->mode = MODE_COUNT;
    trace_accesses_flush(timing->accesses, timing->mode == MODE_REPLAY);
    if (timing->mode == MODE_REPLAY) {
        trace_threads_review(timing->trace_threads, update_owner, timing);
        replay_set_unknowns(timing->replay, find_unknowns(timing));
        replay_flush(timing->replay, end_ns, true);
        add_cpu_times(timing);
    } else {
        g_hash_table_foreach_remove(timing->exit_counts, add_exit_count, timing);
        trace_threads_review(timing->trace_threads, add_blank_rows, timing);
    }
}
