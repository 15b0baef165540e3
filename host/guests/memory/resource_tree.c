// Walks the trees behind a guest kernel's /proc/ioports and /proc/iomem.
#include "host/guests/memory/kernel.h"
#include "host/guests/resources.h"

enum {
    MAX_VISITS = 2048 // the links may form a loop
};

static void add_node(const GuestMemory *memory, const GuestKernel *kernel, uint64_t node,
                     AccessKind access, GArray *resources)
{
    char name[RESOURCE_NAME_BYTES];
    uint64_t text = guest_kernel_load(memory, kernel, node, FIELD_RESOURCE_NAME);
    if (guest_kernel_read_string(memory, kernel, text, name, sizeof name))
        guest_resources_add(resources, access,
                            guest_kernel_load(memory, kernel, node, FIELD_RESOURCE_START),
                            guest_kernel_load(memory, kernel, node, FIELD_RESOURCE_END), name);
}

static void add_tree(const GuestMemory *memory, const GuestKernel *kernel, uint64_t root,
                     AccessKind access, GArray *resources)
{
    uint64_t parents[MAX_VISITS] = { root };
    for (size_t visited = 0, count = 1; visited < count; visited++) {
        uint64_t node = guest_kernel_load(memory, kernel, parents[visited], FIELD_RESOURCE_CHILD);
        while (node && count < MAX_VISITS) {
            add_node(memory, kernel, node, access, resources);
            parents[count++] = node;
            node = guest_kernel_load(memory, kernel, node, FIELD_RESOURCE_SIBLING);
        }
    }
}

GArray *guest_kernel_read_resources(const GuestMemory *memory, const GuestKernel *kernel)
{
    GArray *resources = guest_resources_new();
    if (kernel->fields.has_resources) {
        add_tree(memory, kernel, kernel->ioport_resource, ACCESS_PORT, resources);
        add_tree(memory, kernel, kernel->iomem_resource, ACCESS_MMIO, resources);
    }
    return resources;
}
