// Gives the input to each reader of text that lists code: kallsyms, modules, JIT maps and maps.
#include "host/resolve/regions.h"
#include "symbols/jit_map.h"
#include "symbols/kallsyms.h"

#include <sys/mman.h>
#include <unistd.h>

static void try_kallsyms(int fd)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Kallsyms) table = kallsyms_read(fd, "input", &error);
    g_assert_true(!table != !error);
    if (!table)
        return;
    lseek(fd, 0, SEEK_SET);
    kallsyms_read_modules(table, fd, "input", NULL);
    KernelSymbol symbol = kallsyms_find(table, 0xffffffff81000010);
    g_assert_true(symbol.module || !symbol.function);
    if (kallsyms_relocate(table, "_text", 0x1000))
        kallsyms_find(table, 0x1010);
}

static void try_jit_map(int fd)
{
    g_autoptr(JitMap) map = jit_map_new();
    g_assert_true(jit_map_update(map, fd, "input", NULL));
    g_autofree char *name = jit_map_find(map, fd, 0x1010);
    g_assert_true(!name || !strchr(name, '\n'));
}

static void try_maps(int fd)
{
    lseek(fd, 0, SEEK_SET);
    g_autoptr(Regions) regions = regions_read(fd, "/jail", 0);
    const Region *region = regions_find(regions, 0x1010);
    g_assert_true(!region || (region->start <= 0x1010 && region->end > 0x1010));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", 0);
    g_assert_cmpint(pwrite(fd, data, size, 0), ==, size);
    try_kallsyms(fd);
    try_jit_map(fd);
    try_maps(fd);
    close(fd);
    return 0;
}
