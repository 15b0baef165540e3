// The hooks skip wait_report() on the word of wait_may_be_reported(), so the two must agree.
#include "host/ledger/machine.h"

#include <glib.h>

enum {
    WAITS = 200000,
    PERIOD_NS = 1 << 20,
};

static unsigned sample_count;

void emit_wait_sample(G_GNUC_UNUSED SamplingSettings *sampling,
                      G_GNUC_UNUSED const WaitSample *sample)
{
    sample_count++;
}

static void test_no_sample_is_skipped(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree Cpu *cpu = g_new0(Cpu, 1);
    unsigned skipped = 0, sampled = 0;
    for (int i = 0; i < WAITS; i++) {
#define ANY_TIME() g_rand_int_range(random, 0, 2 * PERIOD_NS)
        SamplingSettings sampling = { PERIOD_NS, .cut_ns = ANY_TIME(), .detail_ns = ANY_TIME() };
        Schedule schedule = { .since_ns = ANY_TIME(), .blamed_ns = ANY_TIME() };
        cpu->last_sample_ns = ANY_TIME();
        __u64 end_ns = ANY_TIME();
#undef ANY_TIME
        bool may_be_reported = wait_may_be_reported(&schedule, cpu, &sampling, end_ns);
        sample_count = 0;
        Wait wait = wait_settle(&schedule, cpu, end_ns, 0);
        wait_report(&schedule, SLOT_FIRST, cpu, &sampling, &wait);
        g_assert_true(may_be_reported || !sample_count);
        skipped += !may_be_reported;
        sampled += sample_count > 0;
    }
    g_assert_cmpuint(skipped, >, WAITS / 100);
    g_assert_cmpuint(sampled, >, WAITS / 100);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/wait_report/no_sample_is_skipped", test_no_sample_is_skipped);
    return g_test_run();
}
