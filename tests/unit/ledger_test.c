// The state machine, driven through stories whose figures can be worked out by hand.
#include "host/ledger/deltas.h"
#include "host/ledger/machine.h"
#include "host/ledger/replay.h"
#include "tests/fixtures/audit.h"

#define MS 1000000LL
#define US 1000LL

// Each has one thread, whose TID is its id.
enum {
    IDLE,
    VICTIM = SLOT_FIRST,
    HOG,
    NAPPER,
};

typedef struct {
    Writer *writer;
    Replay *replay;
} Story;

static void begin(Story *story, G_GNUC_UNUSED const void *data)
{
    story->writer = writer_new(NULL, NULL, NULL);
    story->replay = replay_new(story->writer);
    replay_set_owner(story->replay, VICTIM, &(Owner){ VICTIM, TENANT_VM, ROLE_VCPU, VICTIM });
    replay_set_owner(story->replay, HOG, &(Owner){ HOG, TENANT_CONTAINER, ROLE_TASK });
    replay_set_owner(story->replay, NAPPER, &(Owner){ NAPPER, TENANT_VM, ROLE_VCPU, NAPPER });
}

static void end(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_free(story->replay);
    writer_free(story->writer);
}

static void read_at(Story *story, int64_t time_ns)
{
    replay_flush(story->replay, time_ns, true);
    audit_commit(story->writer, time_ns);
}

static Figure budget(Writer *writer, const char *column)
{
    return audit_figure(writer, "SELECT %s FROM budget WHERE vcpu = %d", column, VICTIM);
}

static Figure blamed(Writer *writer, int culprit)
{
    return audit_figure(writer,
                        "SELECT total(wait_ns) FROM blame "
                        "WHERE victim = %d AND coalesce(culprit, 0) = %d",
                        VICTIM, culprit);
}

static Figure exits(Writer *writer, const char *reason, const char *column)
{
    return audit_figure(writer, "SELECT %s FROM exit WHERE reason = '%s'", column, reason);
}

static void test_sleep_is_not_wait(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_switch(story->replay, 0, 0, IDLE, LEAVE_RUNNABLE, VICTIM);
    replay_wakeup(story->replay, 10 * MS, 0, VICTIM); // already awake
    replay_switch(story->replay, 30 * MS, 0, VICTIM, LEAVE_ASLEEP, HOG);
    replay_migrate(story->replay, 40 * MS, 1, VICTIM); // a sleeper's
    replay_wakeup(story->replay, 80 * MS, 0, VICTIM);
    read_at(story, 100 * MS);
    g_assert_cmpint(budget(story->writer, "run_ns"), ==, 30 * MS);
    g_assert_cmpint(budget(story->writer, "blocked_ns"), ==, 50 * MS);
    g_assert_cmpint(budget(story->writer, "wait_ns"), ==, 20 * MS);
    g_assert_cmpint(budget(story->writer, "guest_ns"), ==, UNKNOWN);
    g_assert_cmpint(blamed(story->writer, HOG), ==, 20 * MS);
}

static void test_blame_goes_by_time(Story *story, G_GNUC_UNUSED const void *data)
{
    for (int64_t t = 0; t < 10000 * MS; t += 20 * MS) {
        replay_switch(story->replay, t, 0, VICTIM, LEAVE_RUNNABLE, HOG);
        replay_switch(story->replay, t + 9900 * US, 0, HOG, LEAVE_RUNNABLE, NAPPER);
        replay_switch(story->replay, t + 10 * MS, 0, NAPPER, LEAVE_ASLEEP, VICTIM);
    }
    read_at(story, 10000 * MS);
    g_assert_cmpfloat_with_epsilon(blamed(story->writer, HOG), 4950 * MS, 50 * MS);
    g_assert_cmpint(blamed(story->writer, HOG) + blamed(story->writer, NAPPER), ==, 5000 * MS);
}

static void test_idle_task_is_nobody(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_switch(story->replay, 0, 0, IDLE, LEAVE_RUNNABLE, HOG);
    replay_switch(story->replay, 0, 1, IDLE, LEAVE_RUNNABLE, VICTIM);
    replay_switch(story->replay, 1 * MS, 1, VICTIM, LEAVE_ASLEEP, IDLE);
    replay_wakeup(story->replay, 2 * MS, 1, VICTIM);
    replay_switch(story->replay, 3 * MS, 1, IDLE, LEAVE_RUNNABLE, VICTIM);
    read_at(story, 10 * MS);
    g_assert_cmpint(audit_figure(story->writer, "SELECT sum(wait_ns) FROM usage"), ==, 1 * MS);
    g_assert_cmpint(audit_figure(story->writer, "SELECT wait_ns FROM blame WHERE culprit IS NULL "
                                                "AND cause = 'wakeup'"),
                    ==, 1 * MS);
}

static Figure by_cause(Writer *writer, const char *cause)
{
    return audit_figure(writer, "SELECT total(wait_ns) FROM blame WHERE cause = '%s'", cause);
}

static void test_a_cpu_held_idle_is_not_waking(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_switch(story->replay, 0, 0, IDLE, LEAVE_RUNNABLE, VICTIM);
    replay_switch(story->replay, 1 * MS, 0, VICTIM, LEAVE_RUNNABLE, IDLE);
    replay_switch(story->replay, 3 * MS, 0, IDLE, LEAVE_RUNNABLE, VICTIM);
    replay_switch(story->replay, 4 * MS, 0, VICTIM, LEAVE_ASLEEP, IDLE);
    replay_wakeup(story->replay, 5 * MS, 0, VICTIM);
    replay_switch(story->replay, 55 * MS, 0, IDLE, LEAVE_RUNNABLE, VICTIM);
    read_at(story, 60 * MS);
    g_assert_cmpint(by_cause(story->writer, "forced-idle"), ==, 52 * MS);
    g_assert_cmpint(blamed(story->writer, IDLE), ==, 52 * MS);
}

static void test_an_unseen_cpu_has_no_culprit(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_wakeup(story->replay, 0, 1, VICTIM);
    read_at(story, 10 * MS);
    g_assert_cmpint(budget(story->writer, "wait_ns"), ==, 10 * MS);
    g_assert_cmpint(audit_figure(story->writer, "SELECT count(*) FROM blame"), ==, 0);
}

static void test_migration_settles_the_old_cpu(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_switch(story->replay, 0, 0, VICTIM, LEAVE_RUNNABLE, HOG);
    replay_switch(story->replay, 0, 1, IDLE, LEAVE_RUNNABLE, NAPPER);
    replay_migrate(story->replay, 30 * MS, 1, VICTIM);
    replay_switch(story->replay, 40 * MS, 1, NAPPER, LEAVE_ASLEEP, VICTIM);
    read_at(story, 100 * MS);
    g_assert_cmpint(blamed(story->writer, HOG), ==, 30 * MS);
    g_assert_cmpint(blamed(story->writer, NAPPER), ==, 10 * MS);
    const char *placed = "SELECT %s FROM placement WHERE tenant = %d AND cpu = %d";
    g_assert_cmpint(audit_figure(story->writer, placed, "wait_ns", VICTIM, 0), ==, 30 * MS);
    g_assert_cmpint(audit_figure(story->writer, placed, "wait_ns", VICTIM, 1), ==, 10 * MS);
    g_assert_cmpint(audit_figure(story->writer, placed, "run_ns", VICTIM, 1), ==, 60 * MS);
}

static void test_starved_thread_shows_in_each_reading(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_switch(story->replay, 0, 0, VICTIM, LEAVE_RUNNABLE, HOG);
    read_at(story, 1000 * MS);
    g_assert_cmpint(blamed(story->writer, HOG), ==, 1000 * MS);
    replay_switch(story->replay, 1000 * MS, 0, HOG, LEAVE_ASLEEP, NAPPER);
    replay_switch(story->replay, 1500 * MS, 0, NAPPER, LEAVE_ASLEEP, VICTIM);
    read_at(story, 2000 * MS);
    g_assert_cmpint(blamed(story->writer, HOG), ==, 1000 * MS);
    g_assert_cmpint(blamed(story->writer, NAPPER), ==, 500 * MS);
}

// The log holds the second half of the wait.
static void test_wait_older_than_the_log_is_unblamed(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_switch(story->replay, 0, 0, VICTIM, LEAVE_RUNNABLE, HOG);
    int64_t t = 0;
    for (int i = 0; i < LOG_LENGTH; i++) {
        replay_switch(story->replay, t += 10 * US, 0, HOG, LEAVE_RUNNABLE, NAPPER);
        replay_switch(story->replay, t += 10 * US, 0, NAPPER, LEAVE_RUNNABLE, HOG);
    }
    read_at(story, t);
    g_assert_cmpint(budget(story->writer, "wait_ns"), ==, t);
    g_assert_cmpint(blamed(story->writer, HOG) + blamed(story->writer, NAPPER), ==, t / 2);
}

static void test_handling_is_time_on_a_cpu(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_kvm_entry(story->replay, 0, 0, VICTIM);
    replay_kvm_exit(story->replay, 9 * MS, 0, VICTIM, "npf");
    replay_switch(story->replay, 109 * MS, 0, VICTIM, LEAVE_RUNNABLE, HOG);
    read_at(story, 1000 * MS);
    replay_switch(story->replay, 3854 * MS, 0, HOG, LEAVE_RUNNABLE, VICTIM);
    replay_kvm_entry(story->replay, 3900 * MS, 0, VICTIM);
    read_at(story, 4000 * MS);
    g_assert_cmpint(exits(story->writer, "npf", "count"), ==, 1);
    g_assert_cmpint(exits(story->writer, "npf", "handling_ns"), ==, 146 * MS);
    g_assert_cmpint(exits(story->writer, "npf", "wait_ns"), ==, (3891 - 146) * MS);
    g_assert_cmpint(exits(story->writer, "npf", "sleep_ns"), ==, 0);
}

static void test_polling_is_not_guest_time(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_kvm_entry(story->replay, 0, 0, VICTIM);
    replay_kvm_exit(story->replay, 10 * US, 0, VICTIM, "hlt");
    replay_kvm_halted(story->replay, 101 * US, 0, VICTIM, 90 * US);
    replay_kvm_entry(story->replay, 102 * US, 0, VICTIM);
    replay_kvm_exit(story->replay, 102 * US, 0, VICTIM, "hlt");
    replay_switch(story->replay, 105 * US, 0, VICTIM, LEAVE_ASLEEP, IDLE);
    read_at(story, 1105 * US);
    g_assert_cmpint(budget(story->writer, "guest_ns"), ==, 10 * US);
    g_assert_cmpint(budget(story->writer, "poll_ns"), ==, 90 * US);
    g_assert_cmpint(budget(story->writer, "exit_ns"), ==, 5 * US);
    g_assert_cmpint(budget(story->writer, "halted_ns"), ==, 1000 * US);
    g_assert_cmpint(exits(story->writer, "hlt", "handling_ns"), ==, 5 * US);
    g_assert_cmpint(exits(story->writer, "hlt", "sleep_ns"), ==, 1090 * US);
}

static void test_entries_and_exits_need_not_pair(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_kvm_entry(story->replay, 0, 0, VICTIM);
    replay_kvm_entry(story->replay, 10 * US, 0, VICTIM);
    replay_kvm_exit(story->replay, 20 * US, 0, VICTIM, "msr");
    replay_kvm_exit(story->replay, 21 * US, 0, VICTIM, "io");
    replay_kvm_vmm(story->replay, 23 * US, 0, VICTIM, true);
    replay_kvm_vmm(story->replay, 30 * US, 0, VICTIM, false);
    replay_kvm_entry(story->replay, 31 * US, 0, VICTIM);
    read_at(story, 40 * US);
    g_assert_cmpint(exits(story->writer, "msr", "handling_ns"), ==, 1 * US);
    g_assert_cmpint(exits(story->writer, "io", "handling_ns"), ==, 10 * US);
    g_assert_cmpint(budget(story->writer, "vmm_ns"), ==, 7 * US);
    g_assert_cmpint(budget(story->writer, "guest_ns"), ==, 29 * US);
}

static void test_each_time_lies_in_its_bucket(void)
{
    for (uint64_t time_ns = 0; time_ns < 1 << 27; time_ns += 1 + time_ns / 50) {
        g_assert_cmpuint(exit_bucket_low_ns(exit_bucket(time_ns)), <=, time_ns);
        g_assert_cmpuint(exit_bucket_low_ns(exit_bucket(time_ns) + 1), >, time_ns);
    }
    g_assert_cmpuint(exit_bucket(G_MAXUINT64), ==, EXIT_BUCKETS - 1);
}

static Owner own_tenant(G_GNUC_UNUSED void *data, Slot slot)
{
    return (Owner){ slot, TENANT_VM, ROLE_VCPU, slot };
}

static pid_t own_tid(G_GNUC_UNUSED void *data, Slot slot)
{
    return (pid_t)slot;
}

static NameId no_name(G_GNUC_UNUSED void *data, G_GNUC_UNUSED Slot slot)
{
    return 0;
}

static const DeltaCallbacks callbacks = { own_tenant, .stalls = { own_tid, no_name },
                                          .thread_name = no_name };

// The victim waits from 0 on: 10 ms behind the hog, 70 out of quota while the CPU idles, and 20
// behind the napper. The window opens at OPEN_MS, and a reading falls at 50 ms.
static void test_quota_is_cut_at_each_edge(const void *data)
{
    const int64_t open_ns = GPOINTER_TO_INT(data) * MS, group = 0x1000;
    g_autoptr(Writer) writer = writer_new(NULL, NULL, NULL);
    Deltas *deltas = deltas_new(writer, &callbacks);
    g_autofree Cpu *cpu = g_new0(Cpu, 1);
    Thread thread = { 0 };
    schedule_begin(&thread.schedule, &(Change){ .state = THREAD_WAITING, .throttle_group = group });
    cpu->current = HOG;
    cpu_switch(cpu, 10 * MS, SLOT_IDLE);
    *cpu_throttle_mark(cpu, group) = (ThrottleMark){ group, 10 * MS };
    cpu_switch(cpu, 80 * MS, NAPPER);

    const int64_t readings_ns[] = { open_ns, 50 * MS, 100 * MS };
    for (size_t i = 0; i < G_N_ELEMENTS(readings_ns); i++) {
        int64_t now_ns = readings_ns[i];
        deltas_read_thread(deltas, VICTIM, &thread, cpu, now_ns,
                           CLAMP(now_ns - 10 * MS, 0, 70 * MS));
        if (i == 0)
            deltas_open(deltas, now_ns);
        else
            deltas_flush(deltas,
                         &(IntervalEnd){ now_ns, .ends_detail = true, .knows_quota = true });
    }
    audit_commit(writer, 100 * MS);
    deltas_free(deltas);
    g_assert_cmpint(budget(writer, "wait_ns"), ==, 100 * MS - open_ns);
    g_assert_cmpint(budget(writer, "quota_ns"), ==, MIN(70 * MS, 80 * MS - open_ns));
    g_assert_cmpint(blamed(writer, HOG), ==, MAX(10 * MS - open_ns, 0));
    g_assert_cmpint(blamed(writer, NAPPER), ==, 20 * MS);
    g_assert_cmpint(blamed(writer, IDLE), ==, 0);
}

static void test_a_late_copy_adds_no_wall_time(void)
{
    g_autoptr(Writer) writer = writer_new(NULL, NULL, NULL);
    Deltas *deltas = deltas_new(writer, &callbacks);
    Thread thread = { 0 };
    schedule_begin(&thread.schedule, &(Change){ .state = THREAD_RUNNING });
    schedule_change(&thread.schedule, VICTIM, NULL, &(Change){ 130 * MS, THREAD_BLOCKED });
    deltas_read_thread(deltas, VICTIM, &thread, NULL, 100 * MS, 0);
    deltas_flush(deltas, &(IntervalEnd){ 100 * MS, .ends_detail = true });
    audit_commit(writer, 100 * MS);
    deltas_free(deltas);
    g_assert_cmpint(budget(writer, "run_ns"), ==, 100 * MS);
    g_assert_cmpint(budget(writer, "wall_ns"), ==, 100 * MS);
}

// The thread is copied on CPU 0, and has been on CPUs 1 and 2 by the time the samples are taken.
static void test_placements_after_a_copy_keep_their_cpus(void)
{
    g_autoptr(Writer) writer = writer_new(NULL, NULL, NULL);
    Deltas *deltas = deltas_new(writer, &callbacks);
    Thread thread = { 0 };
    schedule_begin(&thread.schedule, &(Change){ .state = THREAD_RUNNING });
    deltas_read_thread(deltas, VICTIM, &thread, NULL, 10 * MS, 0);
    for (unsigned cpu = 1; cpu <= 3; cpu++)
        schedule_change(&thread.schedule, VICTIM, deltas_sampling(deltas),
                        &(Change){ 20 * MS * cpu, THREAD_RUNNING, cpu });
    deltas_flush(deltas, &(IntervalEnd){ 10 * MS, .ends_detail = true });
    deltas_read_thread(deltas, VICTIM, &thread, NULL, 80 * MS, 0);
    deltas_flush(deltas, &(IntervalEnd){ 80 * MS, .ends_detail = true });
    audit_commit(writer, 80 * MS);
    deltas_free(deltas);
    for (int cpu = 0; cpu <= 3; cpu++)
        g_assert_cmpint(audit_figure(writer, "SELECT run_ns FROM placement WHERE cpu = %d", cpu),
                        ==, 20 * MS);
}

static void test_forced_idle_may_be_brief_under_core_scheduling(void)
{
    g_autofree Cpu *cpu = g_new0(Cpu, 1);
    cpu_switch(cpu, 1 * MS, SLOT_IDLE);
    g_assert_cmpuint(cpu_find_culprit(cpu, 1, 2500 * US, 2 * MS, 3 * MS), ==, SLOT_IDLE);
    cpu->has_core_scheduling = true;
    g_assert_cmpuint(cpu_find_culprit(cpu, 1, 2500 * US, 2 * MS, 3 * MS), ==, SLOT_FORCED_IDLE);
    g_assert_cmpuint(cpu_find_culprit(cpu, 1, 2010 * US, 2 * MS, 2020 * US), ==, SLOT_IDLE);
}

static void test_an_interrupt_ends_guest_time(void)
{
    Thread thread = { 0 };
    ExitCounts counts = { 0 };
    schedule_begin(&thread.schedule, &(Change){ .state = THREAD_RUNNING });
    thread_vm_entry_or_exit(&thread, 0, 0, NULL);
    thread_interrupted(&thread, 100 * US);
    thread_interrupted(&thread, 110 * US);
    thread_vm_entry_or_exit(&thread, 130 * US, exit_reason(ISA_SVM, 0x60), NULL);
    thread_vm_entry_or_exit(&thread, 135 * US, 0, &counts);
    g_assert_cmpint(thread.budget.phase_ns[PHASE_GUEST], ==, 100 * US);
    g_assert_cmpint(thread.budget.phase_ns[PHASE_EXIT], ==, 35 * US);
    g_assert_cmpint(counts.times.handling_ns, ==, 35 * US);
}

// DATA is the number of pairs that the manual promises, each vCPU having 32 reasons.
static void test_every_pair_finds_its_counts(const void *data)
{
    unsigned pairs = GPOINTER_TO_UINT(data), mask = 2 * pairs - 1;
    g_autofree bool *is_taken = g_new0(bool, mask + 1);
    for (unsigned i = 0; i < pairs; i++) {
        uint64_t key = exit_key(2000 + i / 32, exit_reason(ISA_VMX, i % 32));
        unsigned attempt = 0;
        while (attempt < EXIT_PROBES && is_taken[exit_counts_index(key, attempt, mask)])
            attempt++;
        g_assert_cmpuint(attempt, <, EXIT_PROBES);
        is_taken[exit_counts_index(key, attempt, mask)] = true;
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
#define ADD_STORY(name) g_test_add("/ledger/" #name, Story, NULL, begin, test_##name, end)
    ADD_STORY(sleep_is_not_wait);
    ADD_STORY(blame_goes_by_time);
    ADD_STORY(idle_task_is_nobody);
    ADD_STORY(a_cpu_held_idle_is_not_waking);
    ADD_STORY(an_unseen_cpu_has_no_culprit);
    ADD_STORY(migration_settles_the_old_cpu);
    ADD_STORY(starved_thread_shows_in_each_reading);
    ADD_STORY(wait_older_than_the_log_is_unblamed);
    ADD_STORY(handling_is_time_on_a_cpu);
    ADD_STORY(polling_is_not_guest_time);
    ADD_STORY(entries_and_exits_need_not_pair);
    g_test_add_func("/ledger/each_time_lies_in_its_bucket", test_each_time_lies_in_its_bucket);
    g_test_add_func("/ledger/a_late_copy_adds_no_wall_time", test_a_late_copy_adds_no_wall_time);
    g_test_add_data_func("/ledger/quota/window_opens_before_the_throttle", GINT_TO_POINTER(4),
                         test_quota_is_cut_at_each_edge);
    g_test_add_data_func("/ledger/quota/window_opens_while_throttled", GINT_TO_POINTER(30),
                         test_quota_is_cut_at_each_edge);
#define ADD(name) g_test_add_func("/ledger/" #name, test_##name)
    ADD(placements_after_a_copy_keep_their_cpus);
    ADD(forced_idle_may_be_brief_under_core_scheduling);
    ADD(an_interrupt_ends_guest_time);
    g_test_add_data_func("/ledger/every_pair_finds_its_counts/2_cpus", GUINT_TO_POINTER(8192),
                         test_every_pair_finds_its_counts);
    g_test_add_data_func("/ledger/every_pair_finds_its_counts/512_cpus",
                         GUINT_TO_POINTER(256 * 512), test_every_pair_finds_its_counts);
    return g_test_run();
}
