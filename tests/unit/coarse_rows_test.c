#include "host/recording/coarse_rows.h"

#define ADD(tally, ...) tally_add(tally, (const int64_t *)__VA_ARGS__)

static Tally *thin(CoarseRows *coarse, SeriesId series, Tally *rows)
{
    Tally *kept = tally_new(series_get(series));
    coarse_rows_thin(coarse, series, rows, kept);
    return kept;
}

// Tenant 1 spends a quarter of its time in one stack, and the rest in 3000. The others hardly run.
static void test_samples_keep_each_total_and_favour_no_stack(void)
{
    g_autoptr(CoarseRows) coarse = coarse_rows_new(60 * NS_PER_S);
    g_autoptr(Tally) rows = tally_new(series_get(SERIES_SAMPLE));
    ADD(rows, &(SampleRow){ 1, .stack = 5000, .count = 7000 });
    for (RowId stack = 1; stack <= 3000; stack++)
        ADD(rows, &(SampleRow){ 1, .stack = stack, .count = 7 });
    for (RowId tenant = 2; tenant < 1000; tenant++)
        ADD(rows, &(SampleRow){ tenant, .stack = 9000 + tenant, .count = 1 + tenant % 3 });

    g_autoptr(Tally) kept = thin(coarse, SERIES_SAMPLE, rows);
    Figure totals[1000] = { 0 }, hot = 0, stacks = 0;
    for (size_t i = 0; i < tally_count(kept); i++) {
        const SampleRow *row = (const SampleRow *)tally_row(kept, i);
        totals[row->tenant] += row->count;
        hot += row->stack == 5000 ? row->count : 0;
        stacks += row->stack > 0;
    }
    g_assert_cmpint(totals[1], ==, 28000);
    for (RowId tenant = 2; tenant < 1000; tenant++)
        g_assert_cmpint(totals[tenant], ==, 1 + tenant % 3);
    g_assert_cmpfloat_with_epsilon((double)hot / 28000, 0.25, 0.01);
    g_assert_cmpint(stacks, <, 300);
}

static void test_small_culprits_are_summed(void)
{
    g_autoptr(CoarseRows) coarse = coarse_rows_new(60 * NS_PER_S);
    g_autoptr(Tally) rows = tally_new(series_get(SERIES_BLAME));
    for (RowId culprit = 1; culprit <= 5000; culprit++)
        ADD(rows, &(BlameRow){ 1, 1, 1, culprit, culprit });

    g_autoptr(Tally) kept = thin(coarse, SERIES_BLAME, rows);
    Figure total_ns = 0;
    for (size_t i = 0; i < tally_count(kept); i++) {
        const BlameRow *row = (const BlameRow *)tally_row(kept, i);
        total_ns += row->wait_ns;
        g_assert_true(!row->culprit || (row->culprit > 2500 && row->wait_ns == row->culprit));
    }
    g_assert_cmpint(total_ns, ==, 5000 * 5001 / 2);
}

static void test_the_longest_stalls_stay_with_their_samples(void)
{
    g_autoptr(CoarseRows) coarse = coarse_rows_new(60 * NS_PER_S);
    g_autoptr(Tally) stalls = tally_new(series_get(SERIES_STALL));
    g_autoptr(Tally) samples = tally_new(series_get(SERIES_STALL_SAMPLE));
    for (Figure n = 1; n <= 100; n++) {
        ADD(stalls, &(StallRow){ 1, .host_tid = 7, .began_ns = n, .duration_ns = n });
        ADD(samples, &(StallSampleRow){ 7, n, .stack = n, .count = 1 });
    }
    g_autoptr(Tally) kept_stalls = thin(coarse, SERIES_STALL, stalls);
    g_autoptr(Tally) kept_samples = thin(coarse, SERIES_STALL_SAMPLE, samples);
    g_assert_cmpuint(tally_count(kept_stalls), ==, 64);
    g_assert_cmpuint(tally_count(kept_samples), ==, 64);
    for (size_t i = 0; i < 64; i++) {
        g_assert_cmpint(((const StallRow *)tally_row(kept_stalls, i))->duration_ns, >, 36);
        g_assert_cmpint(((const StallSampleRow *)tally_row(kept_samples, i))->stack, >, 36);
    }
}

static void test_slices_go(void)
{
    g_autoptr(CoarseRows) coarse = coarse_rows_new(60 * NS_PER_S);
    for (SeriesId series = SERIES_SLICE; series <= SERIES_SLICE_THREAD; series++) {
        g_autoptr(Tally) rows = tally_new(series_get(series));
        tally_add(rows, (int64_t[SERIES_MAX_COLUMNS]){ 1, 1, 1, 1, 1, 1 });
        g_autoptr(Tally) kept = thin(coarse, series, rows);
        g_assert_cmpuint(tally_count(kept), ==, 0);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_random_set_seed(1);
    g_test_add_func("/coarse/samples", test_samples_keep_each_total_and_favour_no_stack);
    g_test_add_func("/coarse/culprits", test_small_culprits_are_summed);
    g_test_add_func("/coarse/stalls", test_the_longest_stalls_stay_with_their_samples);
    g_test_add_func("/coarse/slices", test_slices_go);
    return g_test_run();
}
