#include "host/guests/memory/vmcoreinfo.h"

#define START_KERNEL_MAP 0xffffffff80000000ULL

static uint64_t find_value(const Vmcoreinfo *info, const char *kind, const char *name,
                           unsigned base)
{
    g_autofree char *key = g_strdup_printf("\n%s(%s)=", kind, name);
    const char *line = strstr(info->text, key);
    return line ? g_ascii_strtoull(line + strlen(key), NULL, base) : 0;
}

uint64_t vmcoreinfo_symbol(const Vmcoreinfo *info, const char *name)
{
    return find_value(info, "SYMBOL", name, 16);
}

uint64_t vmcoreinfo_physical(const Vmcoreinfo *info, uint64_t address)
{
    return address >= START_KERNEL_MAP ? address - START_KERNEL_MAP + info->phys_base : 0;
}

bool vmcoreinfo_read(const GuestMemory *memory, uint64_t physical, Vmcoreinfo *info)
{
    *info = (Vmcoreinfo){ .physical = physical };
    if (!guest_memory_read(memory, physical, info->text, GUEST_PAGE_BYTES))
        return false;
    // It is printed with a sign, and may be negative.
    info->phys_base = find_value(info, "NUMBER", "phys_base", 10);
    info->layout = (GuestLayout){
        .boot = physical << 20 ^ g_str_hash(info->text),
        .root = vmcoreinfo_physical(info, vmcoreinfo_symbol(info, "init_top_pgt")),
        .levels = find_value(info, "NUMBER", "pgtable_l5_enabled", 10) ? 5 : 4,
    };
    uint64_t text = vmcoreinfo_symbol(info, "_stext");
    return info->layout.root && vmcoreinfo_physical(info, text) &&
           guest_kernel_physical(memory, &info->layout, text) == vmcoreinfo_physical(info, text);
}

void *vmcoreinfo_read_image(const GuestMemory *memory, const Vmcoreinfo *info, uint64_t address,
                            uint64_t size, uint64_t limit)
{
    uint64_t physical = vmcoreinfo_physical(info, address);
    if (!physical || !size || size > limit)
        return NULL;
    g_autofree char *bytes = g_malloc(size + 1);
    bytes[size] = '\0';
    return guest_memory_read(memory, physical, bytes, size) ? g_steal_pointer(&bytes) : NULL;
}
