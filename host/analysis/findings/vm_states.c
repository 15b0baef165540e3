// Findings of a VM that is paused, migrating or being ballooned, or that runs without KVM.

#include "host/analysis/findings/remedy.h"
#include "host/analysis/findings/rule.h"

#include <math.h>

extern const char finding_state_thresholds_sql[], finding_state_facts_sql[], finding_pauser_sql[],
    finding_states_unseen_sql[];

#define FROM_SPELLS .thresholds = finding_state_thresholds_sql, .facts = finding_state_facts_sql

typedef struct {
    const char *reason;
    const char *words;
    const char *advice;
} Reason;

// The last of REASONS is for any other.
static const Reason *find_reason(const Finding *finding, const Reason *reasons)
{
    while (reasons->reason && g_strcmp0(reasons->reason, finding_text(finding, "reason")) != 0)
        reasons++;
    return reasons;
}

static bool case_has(const Finding *finding, const char *column, const char *text)
{
    return tenant_row_has(finding->cases, finding->row, column, text);
}

static bool goes_on(const Finding *finding)
{
    return finding_number(finding, "goes_on") > 0;
}

static void show_length(Finding *finding)
{
    finding_show(finding, "That lasted for %s of these %s",
                 finding_duration(finding, "state_ns").text,
                 units_duration(finding->window_ns).text);
    if (finding_number(finding, "times") > 1)
        finding_show(finding, ", in %.0f spells", finding_number(finding, "times"));
    finding_show(finding, goes_on(finding) ? ", and had not ended." : ".");
}

// "COMMAND TENANT ARGUMENTS", if RUNTIME runs the tenant and will know it.
static char *spell_command(const Finding *finding, const char *runtime, const char *command,
                           const char *arguments)
{
    g_autofree char *handle =
        case_has(finding, "runtime", runtime) ? remedy_handle(finding->cases, finding->row) : NULL;
    return handle ? g_strjoin(" ", command, handle, arguments, NULL) : NULL;
}

// Pauses

#define IF_NOT_MEANT "If that is not meant, "

static const Reason pauses[] = {
    { "user", "paused through libvirt, as by virsh suspend", IF_NOT_MEANT "resume it" },
    { "io-error", "paused by QEMU, since a request to one of its disks failed",
      "Look for a full file system or a lost server, and resume it once that is mended" },
    { "watchdog", "paused by its watchdog, since its guest had hung",
      "Look at its console, and then reset it" },
    { "crashed", "paused, since its guest had crashed", "Look at its console, and then reset it" },
    { "snapshot", "paused for a snapshot", "A snapshot of its disks alone pauses it for less" },
    { "save", "paused while its memory was saved", "It stops once that is done" },
    { "dump", "paused while its memory was dumped", "It goes on once that is done" },
    { "guest-sleep", "suspended by its own guest", IF_NOT_MEANT "turn off sleep in the guest" },
    { "frozen", "paused by the cgroup freezer", IF_NOT_MEANT "thaw it" },
    { "stopped", "paused by a stop signal or a debugger", IF_NOT_MEANT "let it continue" },
    { NULL, "paused by its VMM", IF_NOT_MEANT "ask whatever runs it why, and resume it there" },
};

static char *spell_resume(const Finding *finding)
{
    if (case_has(finding, "reason", "user"))
        return spell_command(finding, "libvirt-qemu", "virsh resume", NULL);
    if (case_has(finding, "reason", "frozen"))
        return spell_command(finding, "docker", "docker unpause", NULL);
    if (case_has(finding, "reason", "stopped") && finding_number(finding, "host_pid") > 0)
        return g_strdup_printf("kill -CONT %.0f", finding_number(finding, "host_pid"));
    return NULL;
}

static void claim_pauser(Finding *finding)
{
    g_autoptr(Table) pausers = finding_select(finding, finding_pauser_sql);
    if (!pausers || table_length(pausers) == 0)
        return;
    const char *thread = table_text(pausers, 0, "thread");
    bool is_on_host = thread && tenant_row_has(pausers, 0, "kind", "host");
    finding_claim(finding, ". That was done by ");
    if (thread)
        finding_claim(finding, "%s, %s ", thread, is_on_host ? "on" : "in");
    finding_claim_tenant(finding, pausers, 0);
    finding_blame(finding, is_on_host ? thread : table_text(pausers, 0, "name"),
                  table_text(pausers, 0, "key"));
}

static void word_vm_paused(Finding *finding)
{
    const Reason *reason = find_reason(finding, pauses);
    finding_claim(finding, "%s was %s", finding->name, reason->words);
    claim_pauser(finding);
    finding_claim(finding, ".");
    show_length(finding);
    if (goes_on(finding) || finding->is_critical)
        finding_advise(finding, "%s", reason->advice);
    else if (finding->culprit)
        finding_advise(finding, IF_NOT_MEANT "find out why %s does that", finding->culprit);
    else
        finding_advise(finding, IF_NOT_MEANT "look in its runtime's log for what did it");
    finding->command = goes_on(finding) ? spell_resume(finding) : NULL;
}

DEFINE_RULE(vm_paused, "vm-paused", finding_vm_paused_sql, FROM_SPELLS,
            .explains = "vcpu-blocked stall", .subject = "VM states",
            .blind = finding_states_unseen_sql);

// Migrations

#define DO_NOT_CAP "A CPU limit on it, or on what carries the migration, would only prolong that"

static const Reason migrations[] = {
    { "in", "was migrating to this host, or being restored from a file.",
      "It runs as usual once all of its memory is here" },
    { "out", "was migrating away from this host.",
      "If that does not end, give it more bandwidth, or auto-converge or post-copy. " DO_NOT_CAP },
    { NULL, "was migrating, or in a live snapshot: KVM logged each page that it wrote to.",
      "Ask whatever runs it how far that has come. " DO_NOT_CAP },
};

static void word_vm_migrating(Finding *finding)
{
    const Reason *reason = find_reason(finding, migrations);
    finding_claim(finding, "%s %s", finding->name, reason->words);
    show_length(finding);
    if (!case_has(finding, "reason", "in"))
        finding_show(finding,
                     " Meanwhile its guest is slower, since it exits at its first write to "
                     "each page in each pass.");
    if (!isnan(finding_number(finding, "emulator_ns")))
        finding_show(finding, " Its VMM's own threads used %.0f%% of a CPU.",
                     finding_percent(finding, "emulator_ns", NULL));
    finding_advise(finding, "%s", reason->advice);
    finding_excuse(finding, finding->key);
    finding_excuse(finding, NULL);
}

DEFINE_RULE(vm_migrating, "vm-migrating", finding_vm_migrating_sql, FROM_SPELLS,
            .explains = "exit-storm vcpu-blocked stall own-threads halt-polling");

// Balloons

static void word_vm_ballooning(Finding *finding)
{
    double bytes = finding_number(finding, "bytes");
    double memory_bytes = finding_number(finding, "memory_bytes");
    finding_claim(finding, "%s was being ballooned: its balloon took %s", finding->name,
                  units_bytes(bytes).text);
    if (bytes <= memory_bytes)
        finding_claim(finding, " of its %s", units_bytes(memory_bytes).text);
    finding_claim(finding, ".");
    if (case_has(finding, "reason", "unmapped")) {
        finding_show(finding, "Its VMM gave that much of its memory back to the host. ");
        finding_explain(finding, "exit-storm");
    }
    finding_show(finding, "Its guest has to free that memory, and may drop its caches or swap.");
    finding_advise(finding,
                   "If it needs its memory, and the host can spare that, give it all back");
    if (memory_bytes > 0) {
        g_autofree char *size = g_strdup_printf("%.0fKiB --live", memory_bytes / 1024);
        finding->command = spell_command(finding, "libvirt-qemu", "virsh setmem", size);
    }
}

DEFINE_RULE(vm_ballooning, "vm-ballooning", finding_vm_ballooning_sql, FROM_SPELLS);

// Emulation

static void word_no_kvm(Finding *finding)
{
    finding_claim(finding,
                  "%s runs without KVM: QEMU emulates its CPUs, which is many times slower.",
                  finding->name);
    finding_show(finding, "Its vCPUs used %.0f%% of a CPU, in QEMU's own translator, TCG.",
                 finding_percent(finding, "cpu_ns", NULL));
    finding_advise(finding,
                   "Unless its guest is for another kind of CPU, see that QEMU may open /dev/kvm, "
                   "and start it again with %s",
                   case_has(finding, "runtime", "libvirt-qemu") ? "<domain type='kvm'>"
                   : case_has(finding, "runtime", "proxmox")    ? "KVM turned on in its options"
                                                                : "-accel kvm");
}

DEFINE_RULE(no_kvm, "no-kvm", finding_no_kvm_sql, .explains = "vcpu-blocked");
