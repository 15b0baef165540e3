#include "host/resolve/stack_cache.h"

#include <glib.h>

enum {
    FEW = 10000,
    TOO_MANY = 1000000,
};

static void fill(StackCache *cache, RowId caller, int count)
{
    for (RowId frame = 1; frame <= count; frame++) {
        RowId *id = stack_cache_find(cache, caller, frame);
        g_assert_cmpint(*id, ==, 0);
        *id = caller + frame;
    }
}

static void test_stacks_are_kept_until_it_is_cleared(void)
{
    StackCache *cache = stack_cache_new();
    fill(cache, 0, FEW);
    fill(cache, FEW, FEW);
    for (RowId frame = 1; frame <= FEW; frame++) {
        g_assert_cmpint(*stack_cache_find(cache, 0, frame), ==, frame);
        g_assert_cmpint(*stack_cache_find(cache, FEW, frame), ==, FEW + frame);
    }
    stack_cache_clear(cache);
    fill(cache, 0, FEW);
    stack_cache_free(cache);
}

static void test_a_stack_in_use_outlasts_a_flood(void)
{
    StackCache *cache = stack_cache_new();
    fill(cache, 0, 2);
    for (RowId caller = 1; caller <= TOO_MANY / FEW; caller++) {
        fill(cache, caller, FEW);
        g_assert_cmpint(*stack_cache_find(cache, 0, 1), ==, 1);
    }
    g_assert_cmpint(*stack_cache_find(cache, 0, 2), ==, 0);
    stack_cache_free(cache);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/stack cache/stacks are kept until it is cleared",
                    test_stacks_are_kept_until_it_is_cleared);
    g_test_add_func("/stack cache/a stack in use outlasts a flood",
                    test_a_stack_in_use_outlasts_a_flood);
    return g_test_run();
}
