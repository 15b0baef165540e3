#include "host/collect/memory/footprint.h"

#include "mapping/kernel_file.h"

#include <unistd.h>

enum {
    KIB = 1024,
    MAX_NODES = 1024,
    MAJOR_FAULTS_FIELD = 10, // of /proc/PID/stat, after the name
    // A cgroup's counters and a process's each lag behind by a batch for each CPU.
    CHARGE_SLACK_BYTES = 4 << 20,
};

// The keys of memory.stat, on v2 and on v1.
typedef struct {
    const char *anon;
    const char *file;
    const char *shmem;
    const char *major_faults;
    const char *huge[4];
} StatKeys;

static const StatKeys v2_keys = {
    "anon", "file", "shmem", "pgmajfault", { "anon_thp", "file_thp", "shmem_thp" }
};
static const StatKeys v1_keys = {
    "total_rss", "total_cache", "total_shmem", "total_pgmajfault", { "total_rss_huge" }
};

// What a cgroup is charged for.
typedef struct {
    Figure anon_bytes;
    Figure shmem_bytes;
    Footprint footprint;
} Charge;

Figure kernel_text_figure(const char *text, const char *key, Figure scale)
{
    const char *value = text ? kernel_text_find(text, key) : NULL;
    return value && g_ascii_isdigit(*value) ? g_ascii_strtoll(value, NULL, 10) * scale : UNKNOWN;
}

bool cgroup_is_within(const char *path, const char *top)
{
    size_t length = g_str_equal(top, "/") ? 0 : strlen(top);
    return strncmp(path, top, length) == 0 && (!path[length] || path[length] == '/');
}

GArray *node_bytes_new(void)
{
    return g_array_new(false, true, sizeof(Figure));
}

void node_bytes_add_line(GArray *nodes, const char *line, Figure unit_bytes)
{
    for (const char *word = line; word && *word && *word != '\n'; word += *word == ' ') {
        size_t length = strcspn(word, " \n");
        const char *equals = memchr(word, '=', length);
        int node = kernel_name_number(word, "N", NULL);
        word += length;
        Figure bytes;
        if (!equals || node < 0 || node >= MAX_NODES ||
            __builtin_mul_overflow(g_ascii_strtoll(equals + 1, NULL, 10), unit_bytes, &bytes) ||
            bytes <= 0)
            continue;
        g_array_set_size(nodes, MAX(nodes->len, node + 1U));
        Figure *sum = &g_array_index(nodes, Figure, node);
        *sum += MIN(bytes, INT64_MAX - *sum);
    }
}

GArray *footprint_read_nodes(const char *cgroup)
{
    const Hierarchy *hierarchy = hierarchy_get_memory();
    g_autofree char *text =
        kernel_file_read(NULL, "%s%s/memory.numa_stat", hierarchy->mount, cgroup);
    if (!text)
        return NULL;
    GArray *nodes = node_bytes_new();
    if (hierarchy->id) {
        node_bytes_add_line(nodes, strstr(text, "hierarchical_anon="), getpagesize());
        node_bytes_add_line(nodes, strstr(text, "hierarchical_unevictable="), getpagesize());
    } else {
        node_bytes_add_line(nodes, kernel_text_find(text, "anon"), 1);
        node_bytes_add_line(nodes, kernel_text_find(text, "shmem"), 1);
    }
    return nodes;
}

// Its first line is that of the time in which any thread was stalled.
static Figure read_pressure_ns(const char *cgroup)
{
    const char *mount = hierarchy_get_unified()->mount;
    char text[256];
    if (!mount || !kernel_file_peek(text, sizeof text, "%s%s/memory.pressure", mount, cgroup))
        return UNKNOWN;
    const char *total = strstr(text, "total=");
    return total ? g_ascii_strtoll(total + strlen("total="), NULL, 10) * 1000 : UNKNOWN;
}

// On v2, a page that has come back from swap is charged as swap for as long as its copy is kept.
static Figure read_swapped_bytes(const Hierarchy *hierarchy, const char *cgroup, const char *stat)
{
    if (hierarchy->id)
        return kernel_text_figure(stat, "total_swap", 1);
    Figure bytes =
        kernel_file_number(UNKNOWN, "%s%s/memory.swap.current", hierarchy->mount, cgroup);
    Figure cached_bytes = MAX(kernel_text_figure(stat, "swapcached", 1), 0);
    return bytes < 0 ? UNKNOWN : MAX(bytes - cached_bytes, 0);
}

static bool read_charge(Charge *charge, const char *cgroup)
{
    const Hierarchy *hierarchy = hierarchy_get_memory();
    char stat[4096];
    if (!hierarchy->mount || !cgroup || g_str_equal(cgroup, "/") ||
        !kernel_file_peek(stat, sizeof stat, "%s%s/memory.stat", hierarchy->mount, cgroup))
        return false;
    const StatKeys *keys = hierarchy->id ? &v1_keys : &v2_keys;
    charge->anon_bytes = kernel_text_figure(stat, keys->anon, 1);
    charge->shmem_bytes = kernel_text_figure(stat, keys->shmem, 1);
    charge->footprint = (Footprint){
        .resident_bytes = charge->anon_bytes + kernel_text_figure(stat, keys->file, 1),
        .swapped_bytes = read_swapped_bytes(hierarchy, cgroup, stat),
        .major_faults = kernel_text_figure(stat, keys->major_faults, 1),
        .has_own_cgroup = true,
    };
    for (const char *const *key = keys->huge; *key; key++)
        charge->footprint.huge_bytes += MAX(kernel_text_figure(stat, *key, 1), 0);
    return charge->anon_bytes >= 0;
}

static Figure read_major_faults(pid_t host_pid)
{
    char text[1024];
    const char *field =
        kernel_file_peek(text, sizeof text, "/proc/%d/stat", host_pid) ? strrchr(text, ')') : NULL;
    for (int i = 0; field && i < MAJOR_FAULTS_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field ? g_ascii_strtoll(field, NULL, 10) : UNKNOWN;
}

// A cgroup may hold other processes too, and one that a process was moved into lacks what that had
// before. Either shows in the charge.
static bool is_charge_of(const Charge *charge, const char *status)
{
    Figure anon_bytes = kernel_text_figure(status, "RssAnon", KIB);
    Figure shmem_bytes = kernel_text_figure(status, "RssShmem", KIB);
    Figure slack_bytes = (anon_bytes + shmem_bytes) / 8 + CHARGE_SLACK_BYTES;
    return ABS(charge->anon_bytes - anon_bytes) <= slack_bytes &&
           charge->shmem_bytes >= shmem_bytes - slack_bytes;
}

static bool read_vm(Footprint *footprint, const Tenant *vm, const char *known_cgroup)
{
    g_autofree char *status = kernel_file_read(NULL, "/proc/%d/status", vm->host_pid);
    Figure mapped_bytes = kernel_text_figure(status, "VmRSS", KIB);
    if (mapped_bytes < 0)
        return false;
    char *cgroup = g_strdup(known_cgroup)
                       ?: hierarchy_locate_thread(hierarchy_get_memory(), "/proc", vm->host_pid);
    if (cgroup && vm->cgroup && !g_str_equal(vm->cgroup, "/") &&
        cgroup_is_within(cgroup, vm->cgroup))
        cgroup[strlen(vm->cgroup)] = '\0';

    Charge charge;
    bool has_own_cgroup = read_charge(&charge, cgroup) && is_charge_of(&charge, status);
    Figure hugetlb_bytes = MAX(kernel_text_figure(status, "HugetlbPages", KIB), 0);
    *footprint = (Footprint){
        .resident_bytes = mapped_bytes + hugetlb_bytes,
        .swapped_bytes = kernel_text_figure(status, "VmSwap", KIB),
        .huge_bytes = has_own_cgroup ? charge.footprint.huge_bytes + hugetlb_bytes : UNKNOWN,
        .hugetlb_bytes = hugetlb_bytes,
        // Only the cgroup counts the faults that KVM's workers take for a guest.
        .major_faults =
            has_own_cgroup ? charge.footprint.major_faults : read_major_faults(vm->host_pid),
        .pressure_ns = has_own_cgroup ? read_pressure_ns(cgroup) : UNKNOWN,
        .cgroup = cgroup,
        .has_own_cgroup = has_own_cgroup,
    };
    // VmSwap leaves out shared memory, which a guest's often is.
    if (has_own_cgroup && charge.shmem_bytes > CHARGE_SLACK_BYTES)
        footprint->swapped_bytes = MAX(footprint->swapped_bytes, charge.footprint.swapped_bytes);
    return true;
}

// On v1 the memory controller may have a tenant's threads under another path, or have them with
// others' threads.
static char *locate_on_v1(TenantMap *tenants, const Tenant *tenant)
{
    g_autoptr(GArray) tids = hierarchy_pick_threads(tenant_map_hierarchy(tenants), tenant->cgroup);
    if (tids->len == 0)
        return NULL;
    return hierarchy_locate_thread(hierarchy_get_memory(), "/proc", g_array_index(tids, pid_t, 0));
}

bool footprint_read(Footprint *footprint, TenantMap *tenants, const Tenant *tenant,
                    const char *known_cgroup)
{
    *footprint = (Footprint){ 0 };
    if (tenant->kind == TENANT_VM && tenant->host_pid)
        return read_vm(footprint, tenant, known_cgroup);
    const char *name = tenant->cgroup ? strrchr(tenant->cgroup, '/') : NULL;
    if (!name)
        return false;

    Charge charge;
    char *cgroup = g_strdup(known_cgroup ?: tenant->cgroup);
    bool is_read = g_str_has_suffix(cgroup, name) && read_charge(&charge, cgroup);
    if (!is_read && !known_cgroup && hierarchy_get_memory()->id) {
        g_free(cgroup);
        cgroup = locate_on_v1(tenants, tenant);
        is_read = cgroup && g_str_has_suffix(cgroup, name) && read_charge(&charge, cgroup);
    }
    if (is_read) {
        *footprint = charge.footprint;
        footprint->pressure_ns = read_pressure_ns(tenant->cgroup);
    }
    footprint->cgroup = cgroup;
    return is_read;
}

void footprint_clear(Footprint *footprint)
{
    g_clear_pointer(&footprint->cgroup, g_free);
}
