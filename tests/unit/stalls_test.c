// Single waits and stalls, in stories whose figures can be worked out by hand.
#include "host/ledger/machine.h"
#include "host/ledger/replay.h"
#include "tests/fixtures/audit.h"

#include <math.h>

#define MS 1000000LL
#define US 1000LL

// Each has one thread, whose TID is its id.
enum {
    IDLE,
    VICTIM = SLOT_FIRST,
    HOG,
    NAPPER,
    FIRST_OF_HERD = 100,
};

typedef struct {
    Writer *writer;
    Replay *replay;
} Story;

static void add_thread(Story *story, pid_t tid, RowId tenant)
{
    replay_set_owner(story->replay, tid, &(Owner){ tenant, TENANT_CONTAINER, ROLE_TASK });
}

static void begin(Story *story, G_GNUC_UNUSED const void *data)
{
    story->writer = writer_new(NULL, NULL, NULL);
    story->replay = replay_new(story->writer);
    for (pid_t tid = VICTIM; tid <= NAPPER; tid++)
        add_thread(story, tid, tid);
}

static void end(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_free(story->replay);
    writer_free(story->writer);
}

static void preempt(Story *story, int64_t time_ns, pid_t prev, pid_t next)
{
    replay_switch(story->replay, time_ns, 0, prev, LEAVE_RUNNABLE, next);
}

static void read_at(Story *story, int64_t time_ns)
{
    replay_flush(story->replay, time_ns, true);
    audit_commit(story->writer, time_ns);
}

#define assert_victims(story, series, figure, expected)                                            \
    g_assert_cmpint(audit_figure((story)->writer, "SELECT %s FROM %s WHERE tenant = %d", figure,   \
                                 series, VICTIM),                                                  \
                    ==, expected)

static void test_each_wait_lies_in_a_quarter_octave(void)
{
    for (uint64_t time_ns = 0; time_ns < 14000 * MS; time_ns += 1 + time_ns / 500) {
        g_assert_cmpuint(wait_bucket_low_ns(wait_bucket(time_ns)), <=, time_ns);
        g_assert_cmpuint(wait_bucket_low_ns(wait_bucket(time_ns) + 1), >, time_ns);
    }
    for (unsigned bucket = 1; bucket < WAIT_BUCKETS; bucket++)
        g_assert_cmpfloat_with_epsilon(log2(wait_bucket_low_ns(bucket)), 9.75 + bucket / 4.0,
                                       0.001);
    g_assert_cmpuint(wait_bucket(G_MAXUINT64), ==, WAIT_BUCKETS - 1);
}

static void test_each_interval_has_its_own_maximum(Story *story, G_GNUC_UNUSED const void *data)
{
    preempt(story, 0, VICTIM, HOG);
    preempt(story, 7 * MS, HOG, VICTIM);
    read_at(story, 10 * MS);
    preempt(story, 11 * MS, VICTIM, HOG);
    preempt(story, 11 * MS + 3001, HOG, VICTIM);
    preempt(story, 12 * MS, VICTIM, HOG);
    preempt(story, 12 * MS + 3000, HOG, VICTIM);
    read_at(story, 20 * MS);
    assert_victims(story, "wait", "waits", 3);
    assert_victims(story, "wait", "wait_max_ns", 7 * MS);
    assert_victims(story, "wait_over_time", "min(wait_max_ns)", 3001);
    assert_victims(story, "stall", "count(*)", 0);
}

static void test_counts_outgrow_their_sixteen_bits(Story *story, G_GNUC_UNUSED const void *data)
{
    int64_t t = 0;
    for (int i = 1; i <= 280000; i++) {
        preempt(story, t += 1 * US, VICTIM, HOG);
        preempt(story, t += i % 2 ? 3 * US : 9 * US, HOG, VICTIM);
        if (i == 10000)
            read_at(story, t);
    }
    read_at(story, t);
    assert_victims(story, "wait_bucket", "sum(count * (3000 BETWEEN low_ns AND high_ns))", 140000);
    assert_victims(story, "wait_bucket", "sum(count * (9000 BETWEEN low_ns AND high_ns))", 140000);
}

// Neither part is a stall by itself, and the first is the longer.
static void test_a_migration_does_not_end_a_wait(Story *story, G_GNUC_UNUSED const void *data)
{
    preempt(story, 0, VICTIM, HOG);
    replay_switch(story->replay, 0, 1, IDLE, LEAVE_RUNNABLE, NAPPER);
    replay_migrate(story->replay, 18 * MS, 1, VICTIM);
    replay_switch(story->replay, 24 * MS, 1, NAPPER, LEAVE_ASLEEP, VICTIM);
    read_at(story, 30 * MS);
    assert_victims(story, "wait", "waits", 1);
    assert_victims(story, "stall", "duration_ns", 24 * MS);
    assert_victims(story, "stall", "culprit", HOG);
    assert_victims(story, "stall", "part_ns", 18 * MS);
}

static void test_an_open_stall_shows_at_once(Story *story, G_GNUC_UNUSED const void *data)
{
    preempt(story, 100 * MS, VICTIM, HOG);
    replay_running(story->replay, 1000 * MS, 0, HOG);
    read_at(story, 1000 * MS);
    assert_victims(story, "stall", "duration_ns", 900 * MS);
    assert_victims(story, "stall", "ends", 0);
    assert_victims(story, "wait", "wait_max_ns", 900 * MS);

    preempt(story, 1300 * MS, HOG, VICTIM);
    read_at(story, 2000 * MS);
    assert_victims(story, "stall", "count(*)", 1);
    assert_victims(story, "stall", "began_ns", 100 * MS);
    assert_victims(story, "stall", "duration_ns", 1200 * MS);
    assert_victims(story, "stall", "part_ns", 1200 * MS);
    assert_victims(story, "stall", "ends", 1);
    assert_victims(story, "wait", "stalls", 1);
}

static void test_a_stall_outlives_the_log(Story *story, G_GNUC_UNUSED const void *data)
{
    preempt(story, 0, VICTIM, NAPPER);
    replay_switch(story->replay, 10 * MS, 0, NAPPER, LEAVE_ASLEEP, HOG);
    int64_t t = 80 * MS;
    preempt(story, t, HOG, VICTIM);
    for (int i = 0; i < LOG_LENGTH; i++) {
        preempt(story, t += 1 * US, VICTIM, HOG);
        preempt(story, t += 1 * US, HOG, VICTIM);
    }
    read_at(story, t);
    assert_victims(story, "stall", "culprit", HOG);
    assert_victims(story, "stall", "part_ns", 70 * MS);
}

// Each thread of the herd waits 100 ms for its turn, and the victim once waits for two rounds.
static void test_a_herd_hides_nobody_elses_stall(Story *story, G_GNUC_UNUSED const void *data)
{
    enum {
        HERD = 101,
        TURNS = 5000,
    };
    for (int i = 0; i < HERD; i++)
        add_thread(story, FIRST_OF_HERD + i, HOG);
    for (int turn = 0; turn < TURNS; turn++) {
        pid_t prev = FIRST_OF_HERD + turn % HERD, next = FIRST_OF_HERD + (turn + 1) % HERD;
        if (turn == 4000)
            replay_wakeup(story->replay, turn * MS, 0, VICTIM);
        preempt(story, turn * MS, prev, turn == 4050 ? VICTIM : next);
        if (turn == 4050)
            replay_switch(story->replay, turn * MS, 0, VICTIM, LEAVE_ASLEEP, next);
    }
    read_at(story, (TURNS - 1) * MS);
    assert_victims(story, "stall", "duration_ns", 50 * MS);
    assert_victims(story, "stall", "culprit", HOG);
    Figure listed = audit_figure(story->writer, "SELECT sum(ends) FROM stall");
    Figure stalls = TURNS - (HERD - 1) + 1;
    g_assert_cmpint(audit_figure(story->writer, "SELECT count(*) FROM stall"), ==, 16 + 1);
    g_assert_cmpint(audit_figure(story->writer, "SELECT sum(stalls) FROM wait"), ==, stalls);
    g_assert_cmpint(audit_figure(story->writer, "SELECT count FROM quality_count "
                                                "WHERE what = 'stalls_unlisted'"),
                    ==, stalls - listed);
}

static void test_an_interval_lists_its_longest(Story *story, G_GNUC_UNUSED const void *data)
{
    replay_running(story->replay, 0, 0, HOG);
    for (int i = 0; i < 200; i++) {
        add_thread(story, FIRST_OF_HERD + i, FIRST_OF_HERD + i);
        replay_wakeup(story->replay, i * MS, 0, FIRST_OF_HERD + i);
    }
    replay_running(story->replay, 1000 * MS, 0, HOG);
    read_at(story, 1000 * MS);
    g_assert_cmpint(audit_figure(story->writer, "SELECT count(*) FROM stall"), ==, 128);
    g_assert_cmpint(audit_figure(story->writer, "SELECT max(began_ns) FROM stall"), ==, 127 * MS);
}

static void test_a_crowd_of_nappers_is_stored_in_octaves(Story *story,
                                                         G_GNUC_UNUSED const void *data)
{
    int64_t t = 0;
    for (int interval = 0; interval < 2; interval++) {
        for (pid_t tid = FIRST_OF_HERD; tid < FIRST_OF_HERD + 300; tid++) {
            add_thread(story, tid, tid);
            preempt(story, t += 100 * US, VICTIM, tid);
            replay_switch(story->replay, t += 50 * US, 0, tid, LEAVE_ASLEEP, VICTIM);
            replay_wakeup(story->replay, t, 0, tid + 1);
        }
        read_at(story, t);
    }
    const char *widest = "SELECT max(100 * high_ns / low_ns) FROM wait_bucket WHERE tenant = %d";
    g_assert_cmpint(audit_figure(story->writer, widest, FIRST_OF_HERD + 1), ==, 200);
    g_assert_cmpint(audit_figure(story->writer, widest, VICTIM), ==, 118);
    g_assert_cmpint(audit_figure(story->writer, "SELECT sum(count) FROM wait_bucket"), ==,
                    audit_figure(story->writer, "SELECT sum(waits) FROM wait"));
}

static void test_a_heavy_wait_is_blamed_in_its_interval(Story *story,
                                                        G_GNUC_UNUSED const void *data)
{
    preempt(story, 0, VICTIM, NAPPER);
    replay_switch(story->replay, 40 * MS, 0, NAPPER, LEAVE_ASLEEP, VICTIM);
    replay_flush(story->replay, 1000 * MS, false);
    preempt(story, 1000 * MS, VICTIM, HOG);
    replay_switch(story->replay, 1400 * MS, 0, HOG, LEAVE_ASLEEP, VICTIM);
    replay_flush(story->replay, 2000 * MS, false);
    g_assert_true(writer_commit(story->writer, 2000 * MS, false, NULL));
    g_assert_cmpint(audit_figure(story->writer, "SELECT count(*) FROM heavy_wait"), ==, 1);
    g_assert_cmpint(
        audit_figure(story->writer, "SELECT wait_ns FROM heavy_wait WHERE culprit = %d", HOG), ==,
        400 * MS);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/stalls/each_wait_lies_in_a_quarter_octave",
                    test_each_wait_lies_in_a_quarter_octave);
#define ADD_STORY(name) g_test_add("/stalls/" #name, Story, NULL, begin, test_##name, end)
    ADD_STORY(each_interval_has_its_own_maximum);
    ADD_STORY(counts_outgrow_their_sixteen_bits);
    ADD_STORY(a_migration_does_not_end_a_wait);
    ADD_STORY(an_open_stall_shows_at_once);
    ADD_STORY(a_stall_outlives_the_log);
    ADD_STORY(a_herd_hides_nobody_elses_stall);
    ADD_STORY(an_interval_lists_its_longest);
    ADD_STORY(a_crowd_of_nappers_is_stored_in_octaves);
    ADD_STORY(a_heavy_wait_is_blamed_in_its_interval);
    return g_test_run();
}
