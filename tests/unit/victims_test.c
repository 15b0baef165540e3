#include "host/collect/sampler/victims.h"

enum {
    STEP_NS = 10
};

// On each CPU, a sample every STEP_NS from time 0. The first three quarters are of tenant 1.
static GPtrArray *make_samples(int cpus, int each)
{
    GPtrArray *samples = g_ptr_array_new_with_free_func((GDestroyNotify)sample_free);
    for (int i = 0; i < cpus * each; i++) {
        Sample *sample = sample_new((Chain){ 0 }, (Chain){ 0 });
        sample->cpu = i % cpus;
        sample->time_ns = (int64_t)(i / cpus) * STEP_NS;
        sample->tenant = i / cpus < each * 3 / 4 ? 1 : 2;
        g_ptr_array_add(samples, sample);
    }
    return samples;
}

typedef struct {
    Figure count;
    unsigned rows;
} Total;

// 0 stands for any victim, or any culprit.
static Total total(const GPtrArray *samples, RowId victim, RowId culprit)
{
    Total sum = { 0 };
    for (unsigned i = 0; i < samples->len; i++) {
        const Sample *sample = samples->pdata[i];
        for (unsigned j = 0; sample->victims && j < sample->victims->len; j++) {
            VictimCount share = g_array_index(sample->victims, VictimCount, j);
            if ((!victim || share.victim == victim) && (!culprit || sample->tenant == culprit))
                sum = (Total){ sum.count + share.count, sum.rows + 1 };
        }
    }
    return sum;
}

static void test_only_own_cpu_and_time(void)
{
    g_autoptr(GPtrArray) samples = make_samples(2, 100);
    const Wait given[] = {
        { 7, 0, 15, 45 },    // the samples at 20, 30 and 40
        { 7, 1, 985, 5000 }, // the last
        { 8, 0, -500, 1 },   // the first
        { 8, 0, -500, 1 },   // and again, for a second thread
        { 9, 0, 11, 19 },    // none
        { 9, 5, 0, 1000 },
    };
    g_autoptr(GArray) waits = g_array_new(false, false, sizeof(Wait));
    g_array_append_vals(waits, given, G_N_ELEMENTS(given));
    victims_match(samples, waits, 100);
    g_assert_cmpint(total(samples, 7, 1).count, ==, 3);
    g_assert_cmpint(total(samples, 7, 2).count, ==, 1);
    g_assert_cmpint(total(samples, 8, 0).count, ==, 2);
    g_assert_cmpint(total(samples, 9, 0).count, ==, 0);
}

static void test_a_thousand_starve(void)
{
    g_autoptr(GPtrArray) samples = make_samples(1, 100);
    g_autoptr(GArray) waits = g_array_new(false, false, sizeof(Wait));
    for (RowId victim = 1; victim <= 1000; victim++)
        g_array_append_vals(waits, (Wait[]){ { victim, 0, 0, 333 }, { victim, 0, 333, 1000 } }, 2);
    victims_match(samples, waits, 3000);

    g_assert_cmpuint(total(samples, 0, 0).rows, <=, 3000);
    for (RowId victim = 1; victim <= 1000; victim += 111)
        g_assert_cmpint(total(samples, victim, 0).count, ==, 100);
    // One sigma is 0.45 points.
    g_assert_cmpfloat_with_epsilon((double)total(samples, 0, 1).count / 100000, 0.75, 0.03);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/victims/only-own-cpu-and-time", test_only_own_cpu_and_time);
    g_test_add_func("/victims/a-thousand-starve-within-the-budget", test_a_thousand_starve);
    return g_test_run();
}
