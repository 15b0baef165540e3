#include "host/import/coverage.h"

enum {
    // A tracer turns its events on and off one at a time, and some kernels hide a few threads from
    // it, so even a whole trace has some breaks.
    LEAST_SIGNS = 2,
    TOLERATED_BREAKS_PERCENT = 25,
    TOLERATED_TIME_PERCENT = 10,
    // A CPU that has been given a thread to run shows a switch within this time.
    ANSWER_NS = 100000000,
    // Full buffers hold about as many events as each other, though events differ in size.
    FULL_PERCENT = 25,
};

typedef struct {
    uint64_t events;
    bool may_have_lost, has_lost; // its oldest events
    int64_t called_ns;            // when it was first given a thread to run, or 0
} CpuStart;

struct Coverage {
    TraceScope declared;
    TraceScope judged;
    bool is_wrapped;
    bool has_switches, has_exits;
    CpuStart starts[TRACE_MAX_CPUS];
    uint64_t most_events; // of one CPU
};

typedef struct {
    bool has_events;
    bool has_switched; // since its last loss
    int32_t running, left;
    int64_t switched_ns;
    unsigned old_calls; // wake-ups and migrations to it that it has had time to answer
} CpuSigns;

// What the first events show.
typedef struct {
    CpuSigns *cpus;
    GHashTable *woken;      // the TIDs that have been woken, and not yet seen to run
    GHashTable *after_idle; // the TIDs that have taken a CPU from the idle task
    TraceKind wake_kind;
    int64_t end_ns;
    uint64_t checks, breaks; // of whether an event's thread is the one that the last switch let run
    uint64_t wakeups, unseen_runs;
    double linked_ns, broken_ns; // between switches
    bool lacks_cpu_numbers;
} Signs;

Coverage *coverage_new(void)
{
    return g_new0(Coverage, 1);
}

void coverage_free(Coverage *coverage)
{
    g_free(coverage);
}

void coverage_expect(Coverage *coverage, TraceKind kind)
{
    coverage->has_switches |= kind == TRACE_SWITCH;
    coverage->has_exits |= kind == TRACE_KVM_EXIT;
}

void coverage_narrow(Coverage *coverage, TraceScope scope)
{
    if (scope == TRACE_SCOPE_WRAPPED)
        coverage->is_wrapped = true;
    else
        coverage->declared = MAX(coverage->declared, scope);
}

CoverageStep coverage_follow(Coverage *coverage, const TraceEvent *event)
{
    coverage_expect(coverage, event->kind);
    if (event->kind > TRACE_SAMPLE || !trace_is_cpu(event->cpu))
        return COVERAGE_GOES_ON;
    if (event->kind >= TRACE_WAKEUP && event->kind <= TRACE_MIGRATE &&
        trace_is_cpu(event->sched.cpu) && !coverage->starts[event->sched.cpu].called_ns)
        coverage->starts[event->sched.cpu].called_ns = event->time_ns;

    CpuStart *cpu = &coverage->starts[event->cpu];
    if (event->kind == TRACE_LOST) {
        if (cpu->events)
            return COVERAGE_GOES_ON;
        // Only a count is proof: once one buffer has wrapped, ftrace marks the start of each.
        cpu->may_have_lost = true;
        cpu->has_lost |= event->lost.count > 0;
        return event->lost.was_overwritten ? COVERAGE_LOST_START : COVERAGE_GOES_ON;
    }
    cpu->events++;
    coverage->most_events = MAX(coverage->most_events, cpu->events);
    if (cpu->events > 1)
        return COVERAGE_GOES_ON;
    cpu->has_lost |= cpu->called_ns && cpu->called_ns < event->time_ns - ANSWER_NS;
    // Samples alone lose nothing by an uneven start, and a process comes to a CPU when it likes.
    bool is_late = (coverage->is_wrapped || cpu->may_have_lost) &&
                   (coverage->has_switches || coverage->has_exits || event->kind != TRACE_SAMPLE) &&
                   coverage->declared != TRACE_SCOPE_THREADS;
    return is_late ? COVERAGE_BEGINS : COVERAGE_GOES_ON;
}

static bool is_over(double part, double whole, int percent)
{
    return 100 * part > percent * whole;
}

bool coverage_was_quiet(const Coverage *coverage, int32_t cpu)
{
    const CpuStart *start = &coverage->starts[cpu];
    return !start->has_lost && !is_over(start->events, coverage->most_events, FULL_PERCENT);
}

static void read_switch(Signs *signs, CpuSigns *cpu, const TraceEvent *event)
{
    if (cpu->has_switched) {
        double length_ns = MAX(event->time_ns - cpu->switched_ns, 0);
        bool is_broken = event->current.tid != cpu->running;
        signs->checks++;
        signs->breaks += is_broken;
        signs->linked_ns += length_ns;
        // A filter that shows a thread take a CPU from the idle task would show it leave too. So
        // the kernel hides this one, and a long gap after it says nothing about the other threads.
        if (is_broken && !g_hash_table_contains(signs->after_idle, GINT_TO_POINTER(cpu->running)))
            signs->broken_ns += length_ns;
    }
    cpu->has_switched = true;
    cpu->left = event->current.tid;
    cpu->running = event->sched.thread.tid;
    cpu->switched_ns = event->time_ns;
    g_hash_table_remove(signs->woken, GINT_TO_POINTER(cpu->left));
    g_hash_table_remove(signs->woken, GINT_TO_POINTER(cpu->running));
}

// A thread must run before it can be woken again.
static void read_move(Signs *signs, const TraceEvent *event)
{
    if (!trace_is_cpu(event->sched.cpu))
        return;
    CpuSigns *target = &signs->cpus[event->sched.cpu];
    int32_t tid = event->sched.thread.tid;
    target->old_calls += event->time_ns < signs->end_ns - ANSWER_NS;
    if (event->kind == TRACE_WAKING || event->kind == TRACE_WAKEUP)
        signs->wake_kind = signs->wake_kind ?: event->kind;
    if (event->kind != signs->wake_kind || (target->has_switched && target->running == tid))
        return;
    signs->wakeups++;
    signs->unseen_runs += !g_hash_table_add(signs->woken, GINT_TO_POINTER(tid));
}

static void read_event(Signs *signs, const TraceEvent *event)
{
    signs->lacks_cpu_numbers |= event->kind == TRACE_SWITCH && event->cpu == TRACE_UNKNOWN;
    if (event->kind > TRACE_LOST || !trace_is_cpu(event->cpu))
        return;
    CpuSigns *cpu = &signs->cpus[event->cpu];
    int32_t tid = event->current.tid;
    cpu->has_events = true;
    if (event->kind == TRACE_LOST) {
        cpu->has_switched = false;
        g_hash_table_remove_all(signs->woken);
    } else if (event->kind == TRACE_SWITCH) {
        read_switch(signs, cpu, event);
    } else if (cpu->has_switched && tid >= 0 && tid != cpu->running && tid != cpu->left) {
        signs->checks++;
        signs->breaks++;
    }
    if (event->kind >= TRACE_WAKING && event->kind <= TRACE_MIGRATE)
        read_move(signs, event);
}

static TraceScope weigh_signs(const Signs *signs)
{
    if (signs->lacks_cpu_numbers)
        return TRACE_SCOPE_NO_CPUS;
    if (signs->breaks >= LEAST_SIGNS &&
        (is_over(signs->breaks, signs->checks, TOLERATED_BREAKS_PERCENT) ||
         is_over(signs->broken_ns, signs->linked_ns, TOLERATED_TIME_PERCENT)))
        return TRACE_SCOPE_FILTERED;
    unsigned unanswered = 0;
    for (const CpuSigns *cpu = signs->cpus; cpu < signs->cpus + TRACE_MAX_CPUS; cpu++)
        unanswered += cpu->has_events ? 0 : cpu->old_calls;
    if (unanswered >= LEAST_SIGNS)
        return TRACE_SCOPE_CPUS;
    if (signs->unseen_runs >= LEAST_SIGNS &&
        is_over(signs->unseen_runs, signs->wakeups, TOLERATED_BREAKS_PERCENT))
        return TRACE_SCOPE_FILTERED;
    return TRACE_SCOPE_WHOLE;
}

static TraceScope infer_scope(const TraceEvent *events, size_t count)
{
    g_autofree CpuSigns *cpus = g_new0(CpuSigns, TRACE_MAX_CPUS);
    g_autoptr(GHashTable) woken = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) after_idle = g_hash_table_new(NULL, NULL);
    Signs signs = { .cpus = cpus, .woken = woken, .after_idle = after_idle };
    for (const TraceEvent *event = events; event < events + count; event++) {
        signs.end_ns = MAX(signs.end_ns, event->time_ns);
        if (event->kind == TRACE_SWITCH && event->current.tid == 0)
            g_hash_table_add(after_idle, GINT_TO_POINTER(event->sched.thread.tid));
    }
    for (size_t i = 0; i < count; i++)
        read_event(&signs, &events[i]);
    return weigh_signs(&signs);
}

bool coverage_judge(Coverage *coverage, const TraceEvent *events, size_t count)
{
    coverage->judged = coverage->declared;
    if (coverage->judged == TRACE_SCOPE_WHOLE && coverage->has_switches)
        coverage->judged = infer_scope(events, count);
    return coverage->judged == TRACE_SCOPE_WHOLE;
}

void coverage_explain(const Coverage *coverage, ImportNote *note)
{
    static const struct {
        const char *clause, *options, *advice;
    } scopes[] = {
        [TRACE_SCOPE_NO_CPUS] = { "has no CPU numbers", "", "perf script -F +cpu" },
        [TRACE_SCOPE_CUT] = { "ends earlier on some CPUs than on others", "", "" },
        [TRACE_SCOPE_CPUS] = { "covers only some CPUs", "-a", "" },
        [TRACE_SCOPE_FILTERED] = { "covers only some processes or events", "-a", "no filter" },
        [TRACE_SCOPE_THREADS] = { "covers one process or a few", "-a", "" },
    };
    if (coverage->judged == TRACE_SCOPE_WHOLE)
        return;
    import_note_say(note, "%s%s", scopes[coverage->judged].clause,
                    coverage->has_switches ? ", so CPU time and wait are unknown" : "");
    import_note_add_options(note, scopes[coverage->judged].options);
    import_note_advise(note, scopes[coverage->judged].advice);
}
