#include "host/collect/memory/culprits.h"
#include "host/collect/memory/page_walks.h"

#define MIB 1048576.0

enum {
    VICTIM = 2,
    HOG,
    OTHER,
};

// It has been bringing its own pages back for a long time.
static Competitor thrasher(RowId tenant)
{
    return (Competitor){ tenant, .reclaimed_bytes = 3200 * MIB, .major_faults = 110000,
                         .resident_bytes = 300 * MIB, .swapped_bytes = 200 * MIB };
}

static void assert_only(MemoryCulprits culprits, RowId tenant, const char *reason)
{
    g_assert_cmpuint(culprits.count, ==, 1);
    g_assert_cmpint(culprits.parts[0].tenant, ==, tenant);
    g_assert_cmpstr(culprits.reason, ==, reason);
}

static void test_a_fellow_victim_is_not_blamed_for_its_swap_ins(void)
{
    Competitor victim = thrasher(VICTIM);
    Competitor others[] = {
        thrasher(OTHER),
        { HOG, .reclaimed_bytes = 400 * MIB, .grown_bytes = 400 * MIB },
    };
    assert_only(memory_culprits_choose(&victim, others, 2), HOG, "grew");
    others[1].grown_bytes = 0;
    assert_only(memory_culprits_choose(&victim, others, 2), HOG, "allocates");
}

static void test_one_that_outgrew_the_pool_has_no_culprit(void)
{
    Competitor victim = thrasher(VICTIM), other = thrasher(OTHER);
    victim.grown_bytes = 400 * MIB;
    assert_only(memory_culprits_choose(&victim, &other, 1), 0, "grew");
}

static void test_a_small_neighbour_is_not_blamed(void)
{
    Competitor victim = thrasher(VICTIM);
    Competitor others[] = {
        { OTHER, 6 * MIB, 6 * MIB, .resident_bytes = 20 * MIB },
        { HOG, .resident_bytes = 500 * MIB },
    };
    assert_only(memory_culprits_choose(&victim, others, 1), 0, NULL);
    assert_only(memory_culprits_choose(&victim, others, 2), HOG, "holds");
}

static void test_the_largest_are_named_and_the_parts_add_up(void)
{
    Competitor victim = thrasher(VICTIM), others[6];
    static const int mib[] = { 100, 300, 60, 400, 70, 70 };
    for (int i = 0; i < 6; i++)
        others[i] = (Competitor){ 10 + i, mib[i] * MIB, mib[i] * MIB };
    MemoryCulprits culprits = memory_culprits_choose(&victim, others, 6);

    static const RowId tenants[] = { 13, 11, 0, 10 };
    static const double parts[] = { 400, 300, 200, 100 };
    Figure sum = 0;
    g_assert_cmpuint(culprits.count, ==, 4);
    for (unsigned i = 0; i < 4; i++) {
        Figure part = memory_culprits_split(&culprits, i, 1001);
        g_assert_cmpint(culprits.parts[i].tenant, ==, tenants[i]);
        g_assert_cmpfloat_with_epsilon((double)part, parts[i], 2);
        sum += part;
    }
    g_assert_cmpint(sum, ==, 1001);
}

static void test_numa_maps_count_pages_of_each_size(void)
{
    g_autoptr(GArray) nodes = numa_maps_parse(
        "00400000 default file=/srv/a\\040N1\\0759 mapped=3 N0=3 kernelpagesize_kB=4\n"
        "7f0000000000 bind:2 file=/dev/hugepages/vm huge dirty=5 N2=5 kernelpagesize_kB=2048\n"
        "7f1000000000 default\n"
        "7f2000000000 interleave:0,2 anon=30 dirty=30 N0=10 N2=20 kernelpagesize_kB=4\n");
    const Figure expected[] = { 13 * 4096L, 0, (5L << 21) + 20 * 4096L };
    g_assert_cmpmem(nodes->data, nodes->len * sizeof(Figure), expected, sizeof expected);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/memory/fellow-victim", test_a_fellow_victim_is_not_blamed_for_its_swap_ins);
    g_test_add_func("/memory/own-growth", test_one_that_outgrew_the_pool_has_no_culprit);
    g_test_add_func("/memory/small-neighbour", test_a_small_neighbour_is_not_blamed);
    g_test_add_func("/memory/parts", test_the_largest_are_named_and_the_parts_add_up);
    g_test_add_func("/memory/numa-maps", test_numa_maps_count_pages_of_each_size);
    return g_test_run();
}
