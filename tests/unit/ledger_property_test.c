// What must hold of the state machine whatever it is fed. Each seed gives the same events each
// time.
#include "host/ledger/replay.h"
#include "tests/fixtures/audit.h"

enum {
    SEEDS = 20,
    CPUS = 3,
    THREADS = 9,
    FIRST_TID = 2, // a thread's TID is also its tenant and its vCPU
    EVENTS = 20000,
    EVENTS_PER_READING = 2500,
    MOST_STEP_NS = 300000,
};

// A scheduler that acts at random, and keeps exact totals of its own.
typedef struct {
    GRand *random;
    Writer *writer;
    Replay *replay;
    int64_t now_ns;
    int running[CPUS];
    struct {
        bool is_awake;
        int cpu;
        int64_t run_ns;
        int64_t wait_ns;
        int64_t waits;
        int64_t present_wait_ns;
        int64_t longest_wait_ns;
        int64_t behind_ns[FIRST_TID + THREADS];
    } threads[FIRST_TID + THREADS];
} World;

static int pick(World *world, int count)
{
    return g_rand_int_range(world->random, 0, count);
}

static void world_begin(World *world, guint32 seed)
{
    *world = (World){ g_rand_new_with_seed(seed), writer_new(NULL, NULL, NULL) };
    world->replay = replay_new(world->writer);
    replay_keep_slices(world->replay);
    for (int tid = FIRST_TID; tid < FIRST_TID + THREADS; tid++) {
        replay_set_owner(world->replay, tid, &(Owner){ tid, TENANT_VM, ROLE_VCPU, tid });
        replay_switch(world->replay, 0, 0, tid, LEAVE_ASLEEP, 0);
    }
    for (int cpu = 0; cpu < CPUS; cpu++)
        replay_running(world->replay, 0, cpu, 0);
}

static void world_end(World *world)
{
    replay_free(world->replay);
    writer_free(world->writer);
    g_rand_free(world->random);
}

static void pass_time(World *world)
{
    int64_t step_ns = 1 + pick(world, MOST_STEP_NS);
    world->now_ns += step_ns;
    for (int tid = FIRST_TID; tid < FIRST_TID + THREADS; tid++) {
        int running = world->running[world->threads[tid].cpu];
        if (running == tid) {
            world->threads[tid].run_ns += step_ns;
            world->threads[tid].present_wait_ns = 0;
        } else if (world->threads[tid].is_awake) {
            world->threads[tid].wait_ns += step_ns;
            world->threads[tid].present_wait_ns += step_ns;
            world->threads[tid].longest_wait_ns =
                MAX(world->threads[tid].longest_wait_ns, world->threads[tid].present_wait_ns);
            world->threads[tid].behind_ns[running] += step_ns;
        }
    }
}

static void act_soundly(World *world)
{
    int tid = FIRST_TID + pick(world, THREADS), cpu = world->threads[tid].cpu;
    int prev = world->running[cpu];
    if (!world->threads[tid].is_awake) {
        world->threads[tid].is_awake = true;
        replay_wakeup(world->replay, world->now_ns, world->threads[tid].cpu = pick(world, CPUS),
                      tid);
    } else if (prev == tid) {
        world->threads[tid].is_awake = false;
        replay_switch(world->replay, world->now_ns, cpu, tid, LEAVE_ASLEEP,
                      world->running[cpu] = 0);
    } else if (pick(world, 4) == 0) {
        replay_migrate(world->replay, world->now_ns, world->threads[tid].cpu = pick(world, CPUS),
                       tid);
    } else {
        world->threads[tid].waits++;
        replay_switch(world->replay, world->now_ns, cpu, prev, LEAVE_RUNNABLE,
                      world->running[cpu] = tid);
    }
}

// Any event about anybody, some of them late: what is left of a trace after any losses.
static void act_wildly(World *world)
{
    static const char *const reasons[] = { "hlt", "npf", "io" };
    Replay *replay = world->replay;
    int64_t time_ns = world->now_ns - (pick(world, 10) ? 0 : pick(world, 5 * MOST_STEP_NS));
    int cpu = pick(world, CPUS), kind = pick(world, 8);
    int tid = pick(world, 6) ? FIRST_TID + pick(world, THREADS) : 0;
    int next = pick(world, 6) ? FIRST_TID + pick(world, THREADS) : 0;
    if (kind < 2)
        replay_switch(replay, time_ns, cpu, tid, kind ? LEAVE_ASLEEP : LEAVE_RUNNABLE, next);
    else if (kind == 2)
        replay_wakeup(replay, time_ns, cpu, tid);
    else if (kind == 3)
        replay_migrate(replay, time_ns, cpu, tid);
    else if (kind == 4)
        replay_kvm_entry(replay, time_ns, cpu, tid);
    else if (kind == 5)
        replay_kvm_exit(replay, time_ns, cpu, tid, reasons[pick(world, G_N_ELEMENTS(reasons))]);
    else if (kind == 6)
        replay_kvm_vmm(replay, time_ns, cpu, tid, pick(world, 2));
    else
        replay_kvm_halted(replay, time_ns, cpu, tid, pick(world, 10 * MOST_STEP_NS));
}

static void play(World *world, void (*act)(World *))
{
    for (int i = 1; i <= EVENTS; i++) {
        act(world);
        pass_time(world);
        if (i % EVENTS_PER_READING)
            continue;
        bool ends_detail = i == EVENTS || pick(world, 2);
        replay_flush(world->replay, world->now_ns, ends_detail);
        g_assert_true(writer_commit(world->writer, world->now_ns, ends_detail, NULL));
    }
}

static void assert_none(World *world, const char *rows)
{
    if (audit_figure(world->writer, "SELECT count(*) FROM %s", rows) != 0)
        g_error("there are rows in %s", rows);
}

static void assert_totals_balance(World *world)
{
    const char *whole = "SELECT count(*) FROM budget WHERE wall_ns = %" G_GINT64_FORMAT;
    g_assert_cmpint(audit_figure(world->writer, whole, world->now_ns), ==, THREADS);
    // A negative figure would be stored as null.
    assert_none(world, "budget_over_time "
                       "WHERE wall_ns IS NOT run_ns + wait_ns + halted_ns + blocked_ns "
                       "OR wall_ns IS NOT end_ns - start_ns");
    assert_none(world, "usage AS u WHERE (cpu_ns, wait_ns) IS NOT "
                       "(SELECT sum(run_ns), sum(wait_ns) FROM placement WHERE tenant = u.tenant)");
    assert_none(world,
                "(SELECT tenant, cpu_ns, wait_ns FROM usage EXCEPT SELECT tenant, "
                "sum(duration_ns * (state = 'running')), "
                "sum(duration_ns * (state = 'waiting')) "
                "FROM slice_over_time CROSS JOIN slice_thread USING (thread) GROUP BY tenant)");
}

static void test_sound_events_give_the_true_figures(const void *seed)
{
    World world;
    world_begin(&world, GPOINTER_TO_UINT(seed));
    play(&world, act_soundly);
    assert_totals_balance(&world);
    assert_none(&world, "usage AS u WHERE wait_ns IS NOT "
                        "(SELECT sum(wait_ns) FROM blame WHERE victim = u.tenant)");

    int tid = FIRST_TID + pick(&world, THREADS);
    int64_t wait_ns = world.threads[tid].wait_ns;
    const char *usage = "SELECT %s FROM usage WHERE tenant = %d";
    g_assert_cmpint(audit_figure(world.writer, usage, "cpu_ns", tid), ==,
                    world.threads[tid].run_ns);
    g_assert_cmpint(audit_figure(world.writer, usage, "wait_ns", tid), ==, wait_ns);
    const char *waits = "SELECT %s FROM wait WHERE tenant = %d";
    g_assert_cmpint(audit_figure(world.writer, waits, "waits", tid), ==, world.threads[tid].waits);
    g_assert_cmpint(audit_figure(world.writer, waits, "wait_max_ns", tid), ==,
                    world.threads[tid].longest_wait_ns);
    const char *blame = "SELECT total(wait_ns) FROM blame WHERE victim = %d AND culprit = %d";
    for (int culprit = FIRST_TID; culprit < FIRST_TID + THREADS; culprit++) {
        g_assert_cmpfloat_with_epsilon(audit_figure(world.writer, blame, tid, culprit),
                                       world.threads[tid].behind_ns[culprit], 0.02 * wait_ns);
    }
    world_end(&world);
}

static void test_any_events_keep_the_totals_balanced(const void *seed)
{
    World world;
    world_begin(&world, GPOINTER_TO_UINT(seed));
    play(&world, act_wildly);
    assert_totals_balance(&world);
    // Nobody is blamed for the time in which a switch went unseen, which here is most of it.
    assert_none(&world, "usage AS u WHERE (SELECT total(wait_ns) FROM blame "
                        "WHERE victim = u.tenant) NOT BETWEEN 1 AND wait_ns");
    assert_none(&world, "wait AS w WHERE wait_max_ns > "
                        "(SELECT wait_ns FROM usage WHERE tenant = w.tenant)");
    assert_none(&world, "budget_over_time "
                        "WHERE run_ns IS NOT guest_ns + exit_ns + vmm_ns + poll_ns");
    assert_none(&world, "exit_over_time WHERE count + handling_ns + wait_ns + sleep_ns IS NULL");
    assert_none(&world, "budget AS b WHERE wall_ns < (SELECT sum(handling_ns + wait_ns + sleep_ns) "
                        "FROM exit WHERE tenant = b.vcpu)");
    // The one exit that may be open is in no bucket yet.
    assert_none(&world, "usage AS u WHERE (SELECT sum(count) FROM exit WHERE tenant = u.tenant) - "
                        "(SELECT sum(count) FROM exit_bucket WHERE tenant = u.tenant) "
                        "NOT IN (0, 1)");
    g_assert_cmpint(audit_figure(world.writer, "SELECT sum(count) FROM exit"), >, EVENTS / 16);
    world_end(&world);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        g_autofree char *sound = g_strdup_printf("/ledger/sound_events/%u", seed);
        g_autofree char *wild = g_strdup_printf("/ledger/any_events/%u", seed);
        g_test_add_data_func(sound, GUINT_TO_POINTER(seed),
                             test_sound_events_give_the_true_figures);
        g_test_add_data_func(wild, GUINT_TO_POINTER(seed),
                             test_any_events_keep_the_totals_balanced);
    }
    return g_test_run();
}
