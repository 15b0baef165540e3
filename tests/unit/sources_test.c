#include "host/collect/sources.h"

static size_t position_of(const Source **sources, const char *name)
{
    size_t i = 0;
    while (!g_str_equal(sources[i]->name, name))
        i++;
    return i;
}

static void shuffle(const Source **sources)
{
    for (int i = 0; sources[i]; i++) {
        int other = g_test_rand_int_range(0, i + 1);
        const Source *moved = sources[i];
        sources[i] = sources[other];
        sources[other] = moved;
    }
}

static void test_order_holds_however_sources_are_listed(void)
{
    static const char *const first_and_then[][2] = {
        { "tenants", "guest-memory" },   { "tenants", "ledger" },
        { "tenants", "guests" },         { "ledger", "schedstat" },
        { "ledger", "tenant-settings" }, { "schedstat", "tenant-settings" },
        { "ledger", "disks" },           { "ledger", "nets" },
        { "ledger", "interrupts" },      { "ledger", "counters" },
        { "ledger", "sampler" },         { "resolver", "sampler" },
        { "guests", "sampler" },         { "guest-memory", "sampler" },
    };
    g_autofree const Source **sources = sources_list();
    for (int round = 0; round < 200; round++) {
        shuffle(sources);
        sources_sort(sources);
        g_assert_cmpstr(sources[0]->name, ==, "own-cost");
        for (size_t i = 0; i < G_N_ELEMENTS(first_and_then); i++)
            g_assert_cmpuint(position_of(sources, first_and_then[i][0]), <,
                             position_of(sources, first_and_then[i][1]));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sources/order_holds_however_sources_are_listed",
                    test_order_holds_however_sources_are_listed);
    return g_test_run();
}
