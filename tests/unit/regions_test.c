#include "host/resolve/regions.h"

static void put(Regions **regions, uint64_t start, uint64_t end, const char *path)
{
    regions_put(regions, (Region){ start, end, 0x100, backing_new(&(Backing){ 0 }, path) });
}

static void expect(const Regions *regions, uint64_t address, const char *path, uint64_t offset)
{
    const Region *region = regions_find(regions, address);
    g_assert_nonnull(region);
    g_assert_cmpstr(region->backing->path, ==, path);
    g_assert_cmphex(address - region->start + region->file_offset, ==, offset);
}

static void test_a_new_mapping_splits_an_old_one(void)
{
    g_autoptr(Regions) regions = NULL;
    put(&regions, 0x1000, 0x9000, "/old");
    put(&regions, 0x3000, 0x4000, "/new (deleted)");
    expect(regions, 0x2fff, "/old", 0x20ff);
    expect(regions, 0x3000, "/new", 0x100);
    expect(regions, 0x4000, "/old", 0x3100);
    g_assert_null(regions_find(regions, 0x9000));
}

static void test_a_child_does_not_change_its_parent(void)
{
    g_autoptr(Regions) parent = NULL;
    put(&parent, 0x1000, 0x2000, "/parent");
    g_autoptr(Regions) child = regions_ref(parent);
    put(&child, 0x1000, 0x2000, "/child");
    expect(parent, 0x1000, "/parent", 0x100);
    expect(child, 0x1000, "/child", 0x100);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/regions/split", test_a_new_mapping_splits_an_old_one);
    g_test_add_func("/regions/fork", test_a_child_does_not_change_its_parent);
    return g_test_run();
}
