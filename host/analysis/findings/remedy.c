#include "host/analysis/findings/remedy.h"

#include <math.h>
#include <string.h>

typedef enum {
    LIMIT,
    LIFT_VCPUS,
    LIFT_EMULATOR,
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

// clang-format off
static const Runtime runtimes[] = {
    { "libvirt-qemu", BY_NAME_IN_CGROUP, {
        [LIMIT] = "virsh schedinfo {tenant} --live global_period=100000 global_quota={quota_us}",
        [LIFT_VCPUS] = "virsh schedinfo {tenant} --live vcpu_quota=-1 global_quota=-1",
        [LIFT_EMULATOR] = "virsh schedinfo {tenant} --live emulator_quota=-1 global_quota=-1",
        [PIN] = "virsh vcpupin {tenant} {vcpu} {list} --live",
        [PIN_EMULATOR] = "virsh emulatorpin {tenant} {list} --live" } },
    { "proxmox", BY_ID, {
        [LIMIT] = "qm set {tenant} --cpulimit {cpus}",
        [LIFT_VCPUS] = "qm set {tenant} --cpulimit 0",
        [LIFT_EMULATOR] = "qm set {tenant} --cpulimit 0",
        [PIN] = "qm set {tenant} --affinity {list}" } },
    { "docker", BY_NAME, {
        [LIMIT] = "docker update --cpus {cpus} {tenant}",
        [PIN] = "docker update --cpuset-cpus {list} {tenant}" } },
    { "podman", BY_NAME, {
        [LIMIT] = "podman update --cpus {cpus} {tenant}",
        [PIN] = "podman update --cpuset-cpus {list} {tenant}" } },
    { "systemd", BY_ID, {
        [LIMIT] = "systemctl set-property --runtime {tenant} CPUQuota={percent}%",
        [PIN] = "systemctl set-property --runtime {tenant} AllowedCPUs={list}" } },
};
// clang-format on

#define LETTERS_AND_DIGITS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS

static bool is_plain(const char *word)
{
    return *word && *word != '-' && !word[strspn(word, LETTERS_AND_DIGITS "-_.,/:@+")];
}

// Quoting cannot help a word that would pass for an option, nor one that we could not print as it
// is.
static char *quote(const char *word)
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
    return quote(table_text(tenants, row, "runtime_id"));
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

static char *spell(const Table *tenants, size_t row, Remedy remedy, double number, const char *list)
{
    const Runtime *runtime = find_runtime(table_text(tenants, row, "runtime"));
    if (!runtime || !runtime->commands[remedy] || (list && !is_plain(list)))
        return NULL;
    g_autofree char *handle = find_handle(runtime, tenants, row);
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
    return spell(tenants, row, LIMIT, cpus, NULL);
}

char *remedy_lift_limit(const Table *tenants, size_t row, bool of_vcpus)
{
    return spell(tenants, row, of_vcpus ? LIFT_VCPUS : LIFT_EMULATOR, 0, NULL);
}

char *remedy_pin(const Table *tenants, size_t row, Figure vcpu, const char *cpus)
{
    return spell(tenants, row, PIN, vcpu, cpus);
}

char *remedy_pin_emulator(const Table *tenants, size_t row, const char *cpus)
{
    return spell(tenants, row, PIN_EMULATOR, 0, cpus);
}

char *remedy_filter(const Table *tenants, size_t row, const char *option, const char *reason)
{
    g_autofree char *tenant =
        quote(table_text(tenants, row, is_own_name(tenants, row) ? "name" : "key"));
    g_autofree char *exit = quote(reason);
    return tenant ? g_strconcat(option, " ", tenant, exit ? " --exit " : NULL, exit, NULL) : NULL;
}
