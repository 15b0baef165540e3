#include "host/guests/memory/containers.h"

#include "mapping/cgroup_path.h"

enum {
    MAX_LEVELS = 32,
    MAX_NAME_BYTES = 256,
};

char *guest_container_of_path(const char *path)
{
    CgroupOwners owners;
    cgroup_path_classify(path, &owners);
    const CgroupOwner *innermost = &owners.owners[owners.count - 1];
    return innermost->kind == TENANT_CONTAINER ? g_ref_string_new(innermost->id) : NULL;
}

static char *read_container(KernelReader *reader, uint64_t cgroup)
{
    g_autoptr(GString) path = g_string_new(NULL);
    uint64_t node = kernel_load_field(reader, cgroup, FIELD_CGROUP_NODE);
    for (int level = 0; node && level < MAX_LEVELS && kernel_reader_step(reader); level++) {
        uint64_t parent = kernel_load_field(reader, node, FIELD_NODE_PARENT);
        if (!parent)
            return guest_container_of_path(path->str);
        char name[MAX_NAME_BYTES];
        if (!guest_kernel_read_string(reader->memory, reader->kernel,
                                      kernel_load_field(reader, node, FIELD_NODE_NAME), name,
                                      sizeof name))
            break;
        g_string_prepend_c(g_string_prepend(path, name), '/');
        node = parent;
    }
    return NULL;
}

// On cgroup v1 the runtimes use every controller, so the first will do.
char *guest_container_read(KernelReader *reader, uint64_t cgroups)
{
    uint64_t state = kernel_load_field(reader, cgroups, FIELD_CGROUPS_STATES);
    return read_container(reader, kernel_load_field(reader, cgroups, FIELD_CGROUPS_UNIFIED))
               ?: read_container(reader, kernel_load_field(reader, state, FIELD_STATE_CGROUP));
}
