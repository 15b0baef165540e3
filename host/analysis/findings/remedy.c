#include "host/analysis/findings/remedy.h"

#include "host/analysis/findings/rule.h"

#include <math.h>
#include <string.h>

enum {
    DOCKER_PERIOD_US = 100000
};

typedef enum {
    LIMIT,
    LIFT,
    PIN,
    PIN_EMULATOR,
    REMEDY_COUNT,
} Remedy;

typedef enum {
    BY_ID,
    BY_NAME,
    BY_NAME_IN_CGROUP, // a domain may be shown under another name than libvirt's for it
} Handle;

typedef struct {
    const char *runtime;
    Handle handle;
    const char *commands[REMEDY_COUNT];
} Runtime;

// Left out: `qm set --affinity` waits for the VM's next start. `podman update` is missing before
// 4.3, and from 5.1 to 5.3 it resets every limit that it is not given.
// clang-format off
static const Runtime runtimes[] = {
    { "libvirt-qemu", BY_NAME_IN_CGROUP, {
        [LIMIT] = "virsh schedinfo {tenant} --live global_period=100000 global_quota={quota_us}",
        [LIFT] = "virsh schedinfo {tenant} --live {list}global_quota=-1",
        [PIN] = "virsh vcpupin {tenant} {vcpu} {list} --live",
        [PIN_EMULATOR] = "virsh emulatorpin {tenant} {list} --live" } },
    { "proxmox", BY_ID, {
        [LIMIT] = "qm set {tenant} --cpulimit {cpus}",
        [LIFT] = "qm set {tenant} --cpulimit 0" } },
    { "docker", BY_NAME, {
        [LIMIT] = "docker update --cpus {cpus} {tenant}",
        [PIN] = "docker update --cpuset-cpus {list} {tenant}" } },
    { "systemd", BY_ID, {
        [LIMIT] = SET_PROPERTY "{tenant} CPUQuota={percent}%",
        [PIN] = SET_PROPERTY "{tenant} AllowedCPUs={list}" } },
};

// How long each kind of command holds, by its first words.
static const struct {
    const char *start;
    const char *lifetime;
} lifetimes[] = {
    { "virsh resume ", NULL },
    { "virsh ", "until the VM stops" },
    { "qm set ", "this persists" },
    { "docker update ", "this persists" },
    { SET_PROPERTY, "until a reboot" },
    { "echo ", "until a reboot at most" },
};
// clang-format on

#define LETTERS_AND_DIGITS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS

static bool is_plain(const char *word)
{
    return *word && *word != '-' && !word[strspn(word, LETTERS_AND_DIGITS "-_.,/:@+")];
}

char *remedy_quote(const char *word)
{
    if (!word || !*word || *word == '-')
        return NULL;
    for (const char *c = word; *c; c++)
        if (!g_ascii_isprint(*c))
            return NULL;
    return is_plain(word) ? g_strdup(word) : g_shell_quote(word);
}

static bool is_in_cgroup(const char *name, const char *cgroup)
{
    g_autoptr(GString) path = g_string_new(cgroup);
    g_autofree char *ending = g_strdup_printf("-%s.", name);
    g_string_replace(path, "\\x2d", "-", 0);
    return strstr(path->str, ending);
}

// A name of digits alone would be taken for another tenant's id.
static bool is_own_name(const Table *tenants, size_t row)
{
    const char *name = table_text(tenants, row, "name");
    return name && is_plain(name) && name[strspn(name, G_CSET_DIGITS)] &&
           table_figure(tenants, row, "has_namesake") == 0;
}

static char *find_handle(const Runtime *runtime, const Table *tenants, size_t row)
{
    const char *name = table_text(tenants, row, "name");
    if (runtime->handle != BY_ID && is_own_name(tenants, row) &&
        (runtime->handle == BY_NAME || is_in_cgroup(name, table_text(tenants, row, "cgroup"))))
        return g_strdup(name);
    return remedy_quote(table_text(tenants, row, "runtime_id"));
}

static const Runtime *find_runtime(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
        if (g_strcmp0(runtimes[i].runtime, name) == 0)
            return &runtimes[i];
    return NULL;
}

static void fill_number(GString *command, const char *blank, double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_replace(command, blank, g_ascii_formatd(text, sizeof text, "%.10g", number), 0);
}

// Whether root's commands on this host are what rules the cgroup. The kubelet would undo them, and
// a container or a user has runtimes of its own, in which the same name may be another's.
static bool is_hosts_to_change(const Table *tenants, size_t row)
{
    const char *cgroup = table_text(tenants, row, "cgroup");
    return table_figure(tenants, row, "parent") <= 0 &&
           !(cgroup && (strstr(cgroup, "kubepods") || strstr(cgroup, "/user.slice/")));
}

char *remedy_handle(const Table *tenants, size_t row)
{
    const Runtime *runtime = find_runtime(table_text(tenants, row, "runtime"));
    return runtime && is_hosts_to_change(tenants, row) ? find_handle(runtime, tenants, row) : NULL;
}

static char *spell(const Table *tenants, size_t row, Remedy remedy, double number, const char *list)
{
    const Runtime *runtime = find_runtime(table_text(tenants, row, "runtime"));
    if (!runtime || !runtime->commands[remedy])
        return NULL;
    g_autofree char *handle = remedy_handle(tenants, row);
    if (!handle || (number < 0 && strstr(runtime->commands[remedy], "{vcpu}")))
        return NULL;

    GString *command = g_string_new(runtime->commands[remedy]);
    fill_number(command, "{vcpu}", number);
    fill_number(command, "{cpus}", round(number * 100) / 100);
    fill_number(command, "{percent}", round(number * 100));
    fill_number(command, "{quota_us}", round(number * 100) * 1000);
    g_string_replace(command, "{list}", list ?: "", 0);
    // Last, since a handle may hold braces.
    g_string_replace(command, "{tenant}", handle, 0);
    return g_string_free(command, false);
}

char *remedy_limit(const Table *tenants, size_t row, double cpus)
{
    // Docker refuses --cpus for a container that was given a period.
    Figure period_us = table_figure(tenants, row, "period_us");
    if (tenant_row_has(tenants, row, "runtime", "docker") && period_us > 0 &&
        period_us != DOCKER_PERIOD_US)
        return NULL;
    return spell(tenants, row, LIMIT, cpus, NULL);
}

// Only slices lie above the host's units. Any other is a container's, and may have the same name.
static bool is_unit(const char *cgroup)
{
    return cgroup && g_regex_match_simple("^(/[^/]+\\.slice)*/[^/]+\\.(slice|scope|service)$",
                                          cgroup, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

bool remedy_may_change_cgroup(const Table *tenants, size_t row, const char *cgroup)
{
    return table_figure(tenants, row, "parent") <= 0 && !strstr(cgroup, "kubepods") &&
           !strstr(cgroup, ".service/");
}

char *remedy_unit(const Table *tenants, size_t row, const char *cgroup)
{
    if (table_figure(tenants, row, "has_systemd") != 1 || !is_unit(cgroup))
        return NULL;
    g_autofree char *name = g_path_get_basename(cgroup);
    return remedy_quote(name);
}

char *remedy_limit_cgroup(const Table *tenants, size_t row, const char *cgroup, double cpus,
                          double period_us)
{
    const char *mount = table_text(tenants, row, "cgroup_mount");
    if (!mount || !(period_us > 0) || !remedy_may_change_cgroup(tenants, row, cgroup))
        return NULL;
    g_autofree char *unit = remedy_unit(tenants, row, cgroup);
    if (unit)
        return g_strdup_printf(SET_PROPERTY "%s CPUQuota=%.0f%%", unit, 100 * cpus);
    bool is_v1 = table_figure(tenants, row, "cgroup_version") == 1;
    g_autofree char *path =
        g_strconcat(mount, cgroup, is_v1 ? "/cpu.cfs_quota_us" : "/cpu.max", NULL);
    g_autofree char *file = remedy_quote(path);
    return file ? g_strdup_printf("echo %.0f > %s", cpus * period_us, file) : NULL;
}

char *remedy_lift_limit(const Table *tenants, size_t row, const char *const *roles)
{
    // The role `io` has QEMU's I/O threads, and workers that are in the emulator's cgroup.
    bool has_io = g_strv_contains(roles, "io");
    bool has_emulator =
        has_io || g_strv_contains(roles, "emulator") || g_strv_contains(roles, "vhost");
    g_autofree char *quotas = g_strconcat(g_strv_contains(roles, "vcpu") ? "vcpu_quota=-1 " : "",
                                          has_emulator ? "emulator_quota=-1 " : "",
                                          has_io ? "iothread_quota=-1 " : "", NULL);
    return spell(tenants, row, LIFT, 0, quotas);
}

char *remedy_pin(const Table *tenants, size_t row, Figure vcpu, const char *cpus)
{
    // systemd has no cpuset controller on cgroup v1.
    if (tenant_row_has(tenants, row, "runtime", "systemd") &&
        table_figure(tenants, row, "cgroup_version") == 1)
        return NULL;
    return is_plain(cpus) ? spell(tenants, row, PIN, vcpu, cpus) : NULL;
}

char *remedy_pin_emulator(const Table *tenants, size_t row, const char *cpus)
{
    return is_plain(cpus) ? spell(tenants, row, PIN_EMULATOR, 0, cpus) : NULL;
}

const char *remedy_lifetime(const char *command)
{
    for (size_t i = 0; command && i < G_N_ELEMENTS(lifetimes); i++)
        if (g_str_has_prefix(command, lifetimes[i].start))
            return lifetimes[i].lifetime;
    return NULL;
}

char *remedy_filter(const Table *tenants, size_t row, const char *option, const char *reason)
{
    g_autofree char *tenant =
        remedy_quote(table_text(tenants, row, is_own_name(tenants, row) ? "name" : "key"));
    g_autofree char *exit = remedy_quote(reason);
    return tenant ? g_strconcat(option, " ", tenant, exit ? " --exit " : NULL, exit, NULL) : NULL;
}
