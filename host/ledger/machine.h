// The ledger's state machine. It compiles into the BPF program and into user space, so a live host,
// an imported trace and the tests all run this code. It takes any event in any state, and time that
// runs backward, since events get lost and KVM's do not always pair.
#pragma once

#include "host/ledger/buckets.h"
#include "host/ledger/state.h"

// Each side delivers wait samples in its own way.
#ifdef __bpf__
static void emit_wait_sample(SamplingSettings *sampling, const WaitSample *sample);
#else
void emit_wait_sample(SamplingSettings *sampling, const WaitSample *sample);
#endif

#define MACHINE static inline __attribute__((always_inline))

// Some 6.1 kernels refuse a loop, however bounded, that the compiler has entered in its middle. And
// the verifier walks a global function only once, but takes its pointers to be possibly NULL.
#ifdef __bpf__
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)") // for a long body, whose copies slow the load
#define VERIFIED_ONCE __attribute__((noinline))
#else
#define UNROLLED
#define ROLLED
#define VERIFIED_ONCE MACHINE
#endif

enum {
    BLAME_INSTANTS = 4,
    EXIT_KEY_SHIFT = 40,
    EXIT_PROBES = 32,
};

// A stall's part of the log is copied at so many instants. A CPU earns a piece in each
// STALL_PIECE_NS, and can save up those of STALL_BURST_NS.
enum {
    STALL_INSTANTS = 16,
    STALL_PIECE_NS = 5000000,
    STALL_BURST_NS = 2000000000,
};

// An idle CPU that a thread is woken onto may be slow to answer. One that goes idle while a thread
// waits is being held so, unless the two only just missed each other.
enum {
    LONGEST_WAKEUP_NS = 10000000,
    BRIEF_IDLE_NS = 200000,
};

MACHINE __u64 lesser(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

MACHINE __u64 greater(__u64 a, __u64 b)
{
    return a > b ? a : b;
}

MACHINE __u64 excess(__u64 a, __u64 b)
{
    return a > b ? a - b : 0;
}

// 32 well-mixed bits. The low bits of a clock make this as good as a random number, and cheaper.
MACHINE __u64 scramble(__u64 value)
{
    value *= 0x9e3779b97f4a7c15;
    return (value ^ value >> 32) * 0x9e3779b97f4a7c15 >> 32;
}

// x86 keeps stores in order, so only the compiler needs holding back.
MACHINE void sequence_open(__u32 *sequence)
{
    *sequence |= 1;
    __asm__ volatile("" ::: "memory");
}

MACHINE void sequence_close(__u32 *sequence)
{
    __asm__ volatile("" ::: "memory");
    *sequence = (*sequence | 1) + 1;
}

// The CPU's log

MACHINE __u64 cpu_last_switch_ns(const Cpu *cpu)
{
    return cpu->log[(cpu->log_end - 1) % LOG_LENGTH].end_ns;
}

MACHINE void cpu_switch(Cpu *cpu, __u64 time_ns, Slot next)
{
    if (cpu->current <= SLOT_HIDDEN && cpu->log_end)
        cpu->unknown_ns += excess(time_ns, cpu_last_switch_ns(cpu));
    cpu->log[cpu->log_end % LOG_LENGTH] = (LogEntry){ time_ns, cpu->current };
    __asm__ volatile("" ::: "memory");
    cpu->log_end++;
    cpu->current = next;
}

MACHINE __u64 cpu_unknown_ns(const Cpu *cpu, __u64 time_ns)
{
    bool is_unknown = cpu->current <= SLOT_HIDDEN && cpu->log_end;
    return cpu->unknown_ns + (is_unknown ? excess(time_ns, cpu_last_switch_ns(cpu)) : 0);
}

// Why a thread that could run from FROM_NS to TO_NS was behind the idle task at a log's POSITION.
MACHINE Slot cpu_judge_idle(const Cpu *cpu, __u64 position, __u64 end, __u64 from_ns, __u64 to_ns)
{
    __u64 began_ns = cpu->log[(position - 1) % LOG_LENGTH].end_ns;
    if (position < end)
        to_ns = lesser(to_ns, cpu->log[position % LOG_LENGTH].end_ns);
    bool may_be_held = began_ns >= from_ns || cpu->has_core_scheduling;
    __u64 idle_ns = excess(to_ns, greater(began_ns, from_ns));
    return idle_ns > (may_be_held ? BRIEF_IDLE_NS : LONGEST_WAKEUP_NS) ? SLOT_FORCED_IDLE
                                                                       : SLOT_IDLE;
}

// Bisects the log, from position FIRST on, for whoever ran at an instant of a stretch of waiting.
VERIFIED_ONCE Slot cpu_find_culprit(const struct Cpu *cpu, __u64 first, __u64 time_ns,
                                    __u64 from_ns, __u64 to_ns)
{
    if (!cpu)
        return SLOT_UNKNOWN;
    __u64 end = cpu->log_end;
    __u64 oldest = greater(first, excess(end, LOG_LENGTH - 1));
    __u64 position = oldest;
    UNROLLED
    for (__u64 step = LOG_LENGTH / 2; step; step /= 2) {
        // The sign bits stand in for branches, which the verifier would have to follow.
        __u64 probe = position + step - 1;
        __u64 is_past = (probe - end) & (cpu->log[probe % LOG_LENGTH].end_ns - time_ns - 1);
        __asm__("" : "+r"(is_past));
        is_past >>= 63;
        __asm__("" : "+r"(is_past));
        position += step * is_past;
    }
    if (position == oldest && oldest > first)
        return SLOT_UNKNOWN;
    Slot slot = position < end ? cpu->log[position % LOG_LENGTH].slot : cpu->current;
    return slot == SLOT_IDLE ? cpu_judge_idle(cpu, position, end, from_ns, to_ns) : slot;
}

MACHINE ThrottleMark *cpu_throttle_mark(Cpu *cpu, __u64 group)
{
    return &cpu->throttles[scramble(group) % THROTTLE_MARKS];
}

// Waits

// A wait is up to three stretches: behind others, out of quota, and behind others again.
typedef struct Wait {
    __u64 start_ns;
    __u64 head_ns;
    __u64 quota_ns;
    __u64 end_ns;
} Wait;

// How much of the wait up to an instant was behind others.
MACHINE __u64 wait_queued_ns(const Wait *wait, __u64 time_ns)
{
    __u64 elapsed_ns = excess(time_ns, wait->start_ns);
    return elapsed_ns - lesser(excess(elapsed_ns, wait->head_ns), wait->quota_ns);
}

// A thread's first wait in a detail period is always taken, so that even a quiet victim has a
// culprit. Any other is taken with a chance in proportion to its length, up to a period.
MACHINE bool wait_is_first(const Schedule *schedule, const SamplingSettings *sampling)
{
    return schedule->blamed_ns <= sampling->detail_ns;
}

MACHINE bool wait_is_drawn(const SamplingSettings *sampling, __u64 end_ns, __u64 length_ns)
{
    return (scramble(end_ns) & (sampling->period_ns - 1)) < length_ns;
}

// Samples the stretches behind others at evenly spread instants. A short wait that is drawn weighs
// a whole period.
MACHINE void wait_blame(Schedule *schedule, Slot slot, const Cpu *cpu, SamplingSettings *sampling,
                        const Wait *wait)
{
    __u64 skipped_ns = wait_queued_ns(wait, sampling->cut_ns);
    __u64 length_ns = excess(wait_queued_ns(wait, wait->end_ns), skipped_ns);
    __u64 period_ns = sampling->period_ns;
    __u64 weight_ns = length_ns;
    bool is_drawn = wait_is_drawn(sampling, wait->end_ns, length_ns);
    if (length_ns < period_ns && !wait_is_first(schedule, sampling)) {
        if (!is_drawn)
            return;
        weight_ns = period_ns;
    }
    if (!length_ns)
        return;
    schedule->blamed_ns = wait->end_ns;

    __u64 count = lesser(greater(length_ns / period_ns, 1), BLAME_INSTANTS);
    __u64 step_ns = length_ns / count;
    __u64 offset_ns = skipped_ns + (step_ns * (scramble(wait->start_ns + slot) >> 16) >> 16);
    WaitSample sample = { .kind = SAMPLE_BLAME, .cpu = schedule->cpu, .slot = slot };
    sample.blame.weight_ns = weight_ns / count;
    sample.blame.is_forced = !is_drawn;
    UNROLLED
    for (__u64 i = 0; i < BLAME_INSTANTS; i++, offset_ns += step_ns) {
        if (i >= count)
            continue;
        __u64 instant_ns = wait->start_ns + offset_ns;
        __u64 from_ns = wait->start_ns, to_ns = wait->start_ns + wait->head_ns;
        if (offset_ns >= wait->head_ns) {
            instant_ns += wait->quota_ns;
            from_ns = to_ns + wait->quota_ns;
            to_ns = wait->end_ns;
        }
        sample.blame.culprit =
            cpu_find_culprit(cpu, schedule->log_start, instant_ns, from_ns, to_ns);
        emit_wait_sample(sampling, &sample);
    }
}

// THROTTLE_CLOCK is the time for which the waiter's group has been throttled so far.
MACHINE __u64 wait_quota_ns(const Schedule *schedule, __u64 time_ns, __u64 throttle_clock)
{
    if (!schedule->throttle_group)
        return 0;
    return lesser(excess(throttle_clock, schedule->throttle_start),
                  excess(time_ns, schedule->since_ns));
}

MACHINE Wait wait_split(const Schedule *schedule, Cpu *cpu, __u64 time_ns, __u64 throttle_clock)
{
    Wait wait = { .start_ns = schedule->since_ns, .end_ns = greater(time_ns, schedule->since_ns) };
    __u64 length_ns = wait.end_ns - wait.start_ns;
    wait.quota_ns = wait_quota_ns(schedule, time_ns, throttle_clock);
    if (!wait.quota_ns)
        return wait;

    const ThrottleMark *mark = cpu_throttle_mark(cpu, schedule->throttle_group);
    if (mark->group != schedule->throttle_group)
        return wait;
    // Only the last spell's place is known, so the samples come from either side of that.
    if (mark->resumed_ns > wait.start_ns) {
        wait.start_ns = lesser(mark->resumed_ns, wait.end_ns);
        length_ns = wait.end_ns - wait.start_ns;
        wait.quota_ns = lesser(excess(throttle_clock, mark->clock), length_ns);
    }
    wait.head_ns = lesser(excess(mark->time_ns, wait.start_ns), length_ns - wait.quota_ns);
    return wait;
}

// Splits the quota off a wait that ends, or that a reading cuts.
MACHINE Wait wait_settle(Schedule *schedule, Cpu *cpu, __u64 time_ns, __u64 throttle_clock)
{
    schedule->quota_ns += wait_quota_ns(schedule, time_ns, throttle_clock);
    return wait_split(schedule, cpu, time_ns, throttle_clock);
}

MACHINE void wait_report(Schedule *schedule, Slot slot, const Cpu *cpu, SamplingSettings *sampling,
                         const Wait *wait)
{
    __u64 start_ns = greater(schedule->since_ns, sampling->cut_ns);
    if (cpu->last_sample_ns > start_ns && wait->end_ns > start_ns) {
        WaitSample sample = { .kind = SAMPLE_SPAN, .cpu = schedule->cpu, .slot = slot };
        sample.wait.start_ns = start_ns;
        sample.wait.end_ns = wait->end_ns;
        emit_wait_sample(sampling, &sample);
    }
    wait_blame(schedule, slot, cpu, sampling, wait);
}

// The histogram of waits

// Where a quarter of the octave from 1024 begins.
MACHINE __u64 wait_quarter_low(__u64 quarter)
{
    return quarter == 0 ? 1024 : quarter == 1 ? 1218 : quarter == 2 ? 1448 : 1722;
}

// 1 or 0, without a branch that could not be predicted.
MACHINE __u64 is_at_least(__u64 value, __u64 limit)
{
    __u64 difference = limit - 1 - value;
    __asm__("" : "+r"(difference));
    return difference >> 63;
}

// The buckets are true quarters of an octave, from 1024 ns. The first and the last take the rest.
// Where switches are frequent most waits are short, so only the long ones take a branch.
MACHINE __u64 wait_bucket(__u64 time_ns)
{
    if (time_ns < 1024)
        return 0;
    __u64 octave = 0;
    if (time_ns >= 1 << 18) {
        octave = time_ns >= 1 << 26 ? 16 : 8;
        time_ns = lesser(time_ns >> octave, (1 << 18) - 1);
    }
    UNROLLED
    for (__u64 step = 4; step; step /= 2) {
        __u64 shift = step * is_at_least(time_ns, 1024 << step);
        time_ns >>= shift;
        octave += shift;
    }
    __u64 bucket = 1 + 4 * octave;
    UNROLLED
    for (__u64 quarter = 1; quarter < 4; quarter++)
        bucket += is_at_least(time_ns, wait_quarter_low(quarter));
    return lesser(bucket, WAIT_BUCKETS - 1);
}

MACHINE __u64 wait_bucket_low_ns(__u64 bucket)
{
    return bucket ? wait_quarter_low((bucket - 1) % 4) << (bucket - 1) / 4 : 0;
}

MACHINE bool waits_have_stall(const Waits *waits, __u64 time_ns)
{
    return time_ns >= waits->start_ns + STALL_NS;
}

// Whether the present wait is the thread's longest since the last reading.
MACHINE bool waits_have_longest(const Waits *waits, const SamplingSettings *sampling, __u64 time_ns)
{
    return waits->longest_end_ns <= sampling->cut_ns ||
           time_ns > waits->start_ns + waits->longest_ns;
}

VERIFIED_ONCE int waits_carry(struct Waits *waits, Slot slot, struct SamplingSettings *sampling,
                              __u64 bucket)
{
    if (!waits || !sampling)
        return 0;
    WaitSample sample = { .kind = SAMPLE_CARRY, .slot = slot };
    sample.carry.bucket = bucket;
    sample.carry.number = ++waits->carries;
    emit_wait_sample(sampling, &sample);
    return 0;
}

// Counts the present wait, which has ended.
MACHINE void waits_count(Waits *waits, Slot slot, SamplingSettings *sampling, __u64 end_ns)
{
    __u64 length_ns = excess(end_ns, waits->start_ns);
    if (waits_have_longest(waits, sampling, end_ns)) {
        waits->longest_ns = length_ns;
        waits->longest_end_ns = end_ns;
    }
    waits->stalls += length_ns >= STALL_NS;
    __u64 bucket = wait_bucket(length_ns);
    if (!++waits->counts[bucket])
        waits_carry(waits, slot, sampling, bucket);
}

// Stalls

// One of the equal parts in which a stall is copied.
typedef struct StallStep {
    __u64 log_start;
    __u64 from_ns;
    __u64 length_ns;
} StallStep;

// Adds a step to the piece, and moves on to the next. Returns 1 if it had to begin a new piece.
// Within the loop, its branches would be more than older verifiers follow.
VERIFIED_ONCE __u32 stall_take_step(const struct Cpu *cpu, struct SamplingSettings *sampling,
                                    const struct Wait *wait, struct WaitSample *piece,
                                    struct StallStep *step)
{
    if (!sampling || !wait || !piece || !step)
        return 0;
    __u64 instant_ns = step->from_ns + step->length_ns / 2;
    __u64 throttled_ns = wait->start_ns + wait->head_ns, resumed_ns = throttled_ns + wait->quota_ns;
    bool is_head = instant_ns < throttled_ns;
    bool is_quota = instant_ns < wait->start_ns || (!is_head && instant_ns < resumed_ns);
    Slot culprit = is_quota ? SLOT_UNKNOWN
                            : cpu_find_culprit(cpu, step->log_start, instant_ns,
                                               is_head ? wait->start_ns : resumed_ns,
                                               is_head ? throttled_ns : wait->end_ns);
    bool is_new = (culprit != piece->stall.culprit || is_quota != piece->stall.is_quota) &&
                  piece->stall.end_ns > piece->stall.start_ns;
    if (is_new)
        emit_wait_sample(sampling, piece);
    piece->stall.culprit = culprit;
    piece->stall.is_quota = is_quota;
    piece->stall.end_ns = step->from_ns += step->length_ns;
    return is_new;
}

// Copies who ran during the part of a stall that was spent on one CPU, and that no reading has had.
// PIECE comes with its slot and flags. Returns how many pieces it took.
MACHINE __u64 stall_copy(const Schedule *schedule, const Cpu *cpu, SamplingSettings *sampling,
                         const Wait *wait, WaitSample *piece)
{
    bool is_last = piece->stall.is_last;
    piece->kind = SAMPLE_STALL;
    piece->cpu = schedule->cpu;
    piece->stall.is_last = false;
    piece->stall.start_ns = schedule->waits.start_ns;
    // What came before this CPU is the first piece, unless it was itself long enough to be copied.
    piece->stall.culprit = schedule->waits.earlier_culprit;
    piece->stall.end_ns =
        waits_have_stall(&schedule->waits, schedule->since_ns) ? 0 : schedule->since_ns;

    __u64 from_ns = greater(schedule->since_ns, excess(sampling->cut_ns, STALL_NS));
    __u64 count = piece->stall.is_forced ? 1 : STALL_INSTANTS;
    StallStep step = { schedule->log_start, from_ns, excess(wait->end_ns, from_ns) / count };
    __u64 pieces = 1;
    ROLLED
    for (__u64 i = 0; i < count; i++)
        pieces += stall_take_step(cpu, sampling, wait, piece, &step);
    piece->stall.end_ns = wait->end_ns;
    piece->stall.is_last = is_last;
    emit_wait_sample(sampling, piece);
    return pieces;
}

// A busy CPU soon overwrites its log, so it is copied as the thread leaves the queue. Of a CPU with
// too many stalls, only each thread's longest is taken, and those whose start may have been.
MACHINE void stall_report(const Schedule *schedule, Slot slot, Cpu *cpu, SamplingSettings *sampling,
                          const Wait *wait, bool is_over)
{
    const Waits *waits = &schedule->waits;
    bool is_forced = cpu->copied_ns > wait->end_ns + STALL_BURST_NS;
    if (is_forced && !waits_have_longest(waits, sampling, wait->end_ns) &&
        waits->start_ns == schedule->since_ns)
        return;
    WaitSample piece = { .slot = slot };
    piece.stall.is_last = is_over;
    piece.stall.is_forced = is_forced;
    __u64 pieces = stall_copy(schedule, cpu, sampling, wait, &piece);
    if (!is_forced)
        cpu->copied_ns = greater(cpu->copied_ns, wait->end_ns) + pieces * STALL_PIECE_NS;
}

// For a thread that is about to leave CPU's queue: for another's, or else its wait IS_OVER. A wait
// that goes on may yet become a stall, and so remembers who took the largest part of it.
MACHINE void stall_follow(Schedule *schedule, Slot slot, Cpu *cpu, SamplingSettings *sampling,
                          const Wait *wait, bool is_over)
{
    Waits *waits = &schedule->waits;
    __u64 since_ns = schedule->since_ns, half_ns = (wait->end_ns - since_ns) / 2;
    if (waits_have_stall(waits, wait->end_ns))
        stall_report(schedule, slot, cpu, sampling, wait, is_over);
    else if (is_over || 2 * half_ns < since_ns - waits->start_ns)
        return;
    else if (wait->quota_ns > half_ns)
        waits->earlier_culprit = SLOT_UNKNOWN;
    else
        waits->earlier_culprit =
            cpu_find_culprit(cpu, schedule->log_start, since_ns + half_ns, since_ns, wait->end_ns);
}

// The thread leaves the queue, likewise.
MACHINE void wait_leave(Schedule *schedule, Slot slot, const Cpu *cpu, SamplingSettings *sampling,
                        const Wait *wait, bool is_over)
{
    wait_report(schedule, slot, cpu, sampling, wait);
    if (is_over)
        waits_count(&schedule->waits, slot, sampling, wait->end_ns);
}

// False if a wait that ends needs nothing but waits_count(), which is so for most waits.
MACHINE bool wait_may_be_reported(const Schedule *schedule, const Cpu *cpu,
                                  const SamplingSettings *sampling, __u64 end_ns)
{
    return cpu->last_sample_ns > schedule->since_ns || wait_is_first(schedule, sampling) ||
           waits_have_stall(&schedule->waits, end_ns) ||
           wait_is_drawn(sampling, end_ns, end_ns - schedule->since_ns);
}

// The schedule

// Where the scheduler puts a thread next. A change from waiting to waiting is a migration.
typedef struct Change {
    __u64 time_ns;
    __u32 state;
    __u32 cpu;
    // For THREAD_WAITING only:
    __u64 log_end; // of that CPU
    __u64 throttle_group;
    __u64 throttle_clock;
} Change;

// Adds the open span to the totals.
MACHINE void schedule_settle(Schedule *schedule, __u64 time_ns)
{
    __u64 state = schedule->state;
    __asm__("" : "+r"(state)); // or a copy may be what is checked, which older verifiers miss
    if (time_ns <= schedule->since_ns || state >= THREAD_ENDED)
        return;
    schedule->state_ns[state] += time_ns - schedule->since_ns;
    schedule->since_ns = time_ns;
}

// A placement is sampled when the thread's busy time has crossed a multiple of the period. The
// reader gives it the time of the placements that were passed over, which is right on average.
MACHINE void schedule_move(Schedule *schedule, Slot slot, SamplingSettings *sampling, __u32 cpu)
{
    WaitSample sample = { .kind = SAMPLE_PLACEMENT, .cpu = schedule->cpu, .slot = slot };
    sample.placement.run_ns = schedule->state_ns[THREAD_RUNNING];
    sample.placement.wait_ns = schedule->state_ns[THREAD_WAITING];
    __u64 busy_ns = sample.placement.run_ns + sample.placement.wait_ns;
    if ((busy_ns ^ schedule->placed_ns) >= sampling->period_ns)
        emit_wait_sample(sampling, &sample);
    schedule->placed_ns = busy_ns;
    schedule->migrations++;
    schedule->cpu = cpu;
}

// Sets the state without a look at the past, which is how a thread begins.
MACHINE void schedule_enter(Schedule *schedule, const Change *change)
{
    schedule->state = change->state;
    schedule->log_start = change->log_end;
    schedule->throttle_group = change->throttle_group;
    schedule->throttle_start = change->throttle_clock;
}

MACHINE void schedule_begin(Schedule *schedule, const Change *change)
{
    schedule->since_ns = schedule->waits.start_ns = change->time_ns;
    schedule->cpu = change->cpu;
    schedule_enter(schedule, change);
}

// For a thread that keeps its CPU. One that is waiting has had wait_leave() first.
MACHINE void schedule_change_in_place(Schedule *schedule, const Change *change)
{
    schedule_settle(schedule, change->time_ns);
    if (schedule->state == THREAD_RUNNING && change->state != THREAD_RUNNING)
        schedule->switches++;
    if (schedule->state != THREAD_WAITING)
        schedule->waits.start_ns = schedule->since_ns;
    schedule_enter(schedule, change);
}

MACHINE void schedule_change(Schedule *schedule, Slot slot, SamplingSettings *sampling,
                             const Change *change)
{
    schedule_change_in_place(schedule, change);
    if (schedule->cpu != change->cpu)
        schedule_move(schedule, slot, sampling, change->cpu);
}

MACHINE bool schedule_is_asleep(const Schedule *schedule)
{
    return schedule->state <= THREAD_HALTED;
}

// The budget

// The run time of a thread that is on a CPU.
MACHINE __u64 thread_run_ns(const Thread *thread, __u64 time_ns)
{
    const Schedule *schedule = &thread->schedule;
    __u64 run_ns = schedule->state_ns[THREAD_RUNNING];
    if (schedule->state == THREAD_RUNNING)
        run_ns += excess(time_ns, schedule->since_ns);
    return greater(run_ns, thread->budget.since_run_ns);
}

MACHINE void budget_enter(Budget *budget, __u64 run_ns, Phase phase)
{
    __u64 old = budget->phase;
    if (old < PHASE_COUNT)
        budget->phase_ns[old] += excess(run_ns, budget->since_run_ns);
    budget->since_run_ns = run_ns;
    budget->phase = phase;
}

// Clocks that each run while a thread handles, waits or sleeps, as of its last change of phase.
MACHINE ExitTimes thread_exit_clocks(const Thread *thread)
{
    const __u64 *state_ns = thread->schedule.state_ns;
    return (ExitTimes){
        .handling_ns = thread->budget.since_run_ns - thread->budget.poll_ns,
        .wait_ns = state_ns[THREAD_WAITING],
        .sleep_ns = state_ns[THREAD_HALTED] + state_ns[THREAD_BLOCKED] + thread->budget.poll_ns,
    };
}

// What the exit being handled has taken so far.
MACHINE ExitTimes thread_exit_times(const Thread *thread)
{
    ExitTimes now = thread_exit_clocks(thread);
    const ExitTimes *start = &thread->budget.exit_start;
    return (ExitTimes){
        .handling_ns = excess(now.handling_ns, start->handling_ns),
        .wait_ns = excess(now.wait_ns, start->wait_ns),
        .sleep_ns = excess(now.sleep_ns, start->sleep_ns),
    };
}

// Four buckets an octave, from 256 ns. The last takes all that is longer.
MACHINE __u64 exit_bucket(__u64 time_ns)
{
    return lesser(bucket_index(lesser(time_ns >> 6, (1 << 21) - 1)), EXIT_BUCKETS - 1);
}

MACHINE __u64 exit_bucket_low_ns(__u64 bucket)
{
    return bucket_low(bucket) << 6;
}

MACHINE __u64 exit_key(Slot slot, ExitReason reason)
{
    return (__u64)slot << EXIT_KEY_SHIFT | reason;
}

// Where a key may lie in a table of MASK + 1 ExitCounts, a power of two. Each key has a stride of
// its own, so in a table that is two thirds full, all EXIT_PROBES places are hardly ever taken.
MACHINE __u32 exit_counts_index(__u64 key, __u32 attempt, __u32 mask)
{
    return (scramble(key) + attempt * (scramble(~key) | 1)) & mask;
}

// An entry into the guest, or with a REASON an exit from it. Either ends the exit that was being
// handled, which goes into COUNTS; that is NULL if there was none.
MACHINE void thread_vm_entry_or_exit(Thread *thread, __u64 time_ns, ExitReason reason,
                                     ExitCounts *counts)
{
    Budget *budget = &thread->budget;
    sequence_open(&budget->sequence);
    budget_enter(budget, thread_run_ns(thread, time_ns), reason ? PHASE_EXIT : PHASE_GUEST);
    if (counts) {
        ExitTimes times = thread_exit_times(thread);
        counts->count++;
        counts->times.handling_ns += times.handling_ns;
        counts->times.wait_ns += times.wait_ns;
        counts->times.sleep_ns += times.sleep_ns;
        counts->buckets[exit_bucket(times.handling_ns)]++;
    }
    budget->exit = reason;
    if (reason && !budget->is_exit_early)
        budget->exit_start = thread_exit_clocks(thread);
    budget->is_exit_early = false;
    sequence_close(&budget->sequence);
}

// The host is taking an interrupt, so the guest has left, whether or not KVM has said so yet. If
// the interrupt has cut into a change, that is the exit's own.
MACHINE void thread_interrupted(Thread *thread, __u64 time_ns)
{
    Budget *budget = &thread->budget;
    if (budget->phase != PHASE_GUEST || budget->sequence & 1)
        return;
    sequence_open(&budget->sequence);
    budget_enter(budget, thread_run_ns(thread, time_ns), PHASE_EXIT);
    budget->exit_start = thread_exit_clocks(thread);
    budget->is_exit_early = true;
    sequence_close(&budget->sequence);
}

// KVM_RUN begins, with PHASE_EXIT, or returns, with PHASE_VMM.
MACHINE void thread_set_phase(Thread *thread, __u64 time_ns, Phase phase)
{
    sequence_open(&thread->budget.sequence);
    budget_enter(&thread->budget, thread_run_ns(thread, time_ns), phase);
    sequence_close(&thread->budget.sequence);
}

// A halt has ended, in which the thread polled for POLL_NS.
MACHINE void thread_polled(Thread *thread, __u64 time_ns, __u64 poll_ns)
{
    Budget *budget = &thread->budget;
    __u64 run_ns = thread_run_ns(thread, time_ns);
    sequence_open(&budget->sequence);
    if (budget->phase == PHASE_EXIT)
        budget->poll_ns += lesser(poll_ns, run_ns - budget->since_run_ns);
    budget_enter(budget, run_ns, PHASE_EXIT);
    sequence_close(&budget->sequence);
}
