#include "host/collect/doctor_checks.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/counters/event.h"
#include "host/collect/trace_formats.h"
#include "mapping/kernel_file.h"
#include "mapping/libvirt_link.h"
#include "mapping/tenant_map.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sched.h>
#include <unistd.h>

enum {
    LIBVIRT_TIMEOUT_MS = 5000
};

// Each of these says what it found in DETAIL, and returns whether the part is there.

static bool report_errno(GString *detail, const char *what)
{
    g_string_printf(detail, "%s: %s", what, g_strerror(errno));
    return false;
}

static bool try_file(GString *detail, const char *path)
{
    g_string_assign(detail, path);
    return access(path, F_OK) == 0 || report_errno(detail, path);
}

static bool try_root(GString *detail)
{
    g_string_printf(detail, "user %u", geteuid());
    return geteuid() == 0;
}

static bool try_pid_namespace(GString *detail)
{
    bool is_hosts = tenant_map_check_namespace(NULL);
    g_string_assign(detail, is_hosts ? "the host's" : "not the host's");
    return is_hosts;
}

static bool try_cgroups(GString *detail)
{
    const Hierarchy *hierarchy = hierarchy_get();
    if (hierarchy->mount)
        g_string_printf(detail, "v%d, at %s", hierarchy->id ? 1 : 2, hierarchy->mount);
    else
        g_string_assign(detail, "not mounted");
    return hierarchy->mount;
}

static bool try_btf(GString *detail)
{
    return try_file(detail, "/sys/kernel/btf/vmlinux");
}

static bool try_bpf_rings(GString *detail)
{
    bool sleeps = kernel_ring_lock_sleeps();
    g_string_assign(detail, sleeps ? "their lock sleeps, which can hang this PREEMPT_RT kernel"
                                   : "safe in the scheduler");
    return !sleeps;
}

static bool try_bpf(GString *detail)
{
    static const struct bpf_insn return_zero[] = {
        { .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
        { .code = BPF_JMP | BPF_EXIT },
    };
    int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", return_zero,
                           G_N_ELEMENTS(return_zero), NULL);
    if (fd < 0)
        return report_errno(detail, "loading a program");
    close(fd);
    char lockdown[128];
    bool is_locked = kernel_file_peek(lockdown, sizeof lockdown, "/sys/kernel/security/lockdown") &&
                     strstr(lockdown, "[confidentiality]");
    g_string_assign(detail, is_locked ? "lockdown forbids reading the kernel" : "programs load");
    return !is_locked;
}

static bool try_schedstat(GString *detail)
{
    return try_file(detail, "/proc/self/schedstat");
}

static bool try_event(GString *detail, const char *system, const char *name)
{
    bool is_found = kernel_event(system, name);
    g_string_printf(detail, is_found ? "%s:%s is there" : "%s:%s cannot be read", system, name);
    return is_found;
}

static bool try_tracefs(GString *detail)
{
    return try_event(detail, "sched", "sched_switch");
}

static bool try_kvm(GString *detail)
{
    return try_file(detail, "/dev/kvm");
}

static bool try_kvm_btf(GString *detail)
{
    if (!kernel_has_field("kvm_vcpu", "vcpu_id"))
        return try_file(detail, "/sys/kernel/btf/kvm");
    g_string_assign(detail, "in the kernel's own");
    return true;
}

// Software back ends, such as PVM, have the tracepoints but never fire them.
static bool try_kvm_exits(GString *detail)
{
    if (!try_event(detail, "kvm", "kvm_exit"))
        return false;
    char text[8192];
    const char *flags = kernel_file_peek(text, sizeof text, "/proc/cpuinfo")
                            ? kernel_text_find(text, "flags")
                            : NULL;
    if (!flags || strstr(flags, " vmx") || strstr(flags, " svm"))
        return true;
    g_string_assign(detail, "the CPU has neither VT-x nor AMD-V");
    return false;
}

static bool try_perf_event(GString *detail, const char *name, uint32_t type, uint64_t config)
{
    struct perf_event_attr event = {
        .type = type, .size = sizeof event, .config = config, .disabled = 1
    };
    int fd = event_open(&event, sched_getcpu());
    if (fd < 0 && errno != ENOENT)
        return report_errno(detail, name);
    g_string_printf(detail, fd < 0 ? "%s is not supported" : "%s opens", name);
    return fd >= 0 && close(fd) == 0;
}

static bool try_sampling(GString *detail)
{
    return try_perf_event(detail, "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
}

static bool try_pmu(GString *detail)
{
    return try_perf_event(detail, "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
}

static bool try_kallsyms(GString *detail)
{
    // The first symbols may be offsets of per-CPU data, which start at zero.
    char text[4096];
    if (!kernel_file_peek(text, sizeof text, "/proc/kallsyms"))
        return report_errno(detail, "/proc/kallsyms");
    bool has_address = false;
    for (const char *line = text; line; line = strchr(line + 1, '\n'))
        has_address |= g_ascii_strtoull(line, NULL, 16) != 0;
    g_string_assign(detail, has_address ? "addresses are shown" : "every address is zero");
    return has_address;
}

static bool try_block_events(GString *detail)
{
    bool is_found = kernel_has_tracepoint("block_getrq");
    g_string_assign(detail, is_found ? "block_getrq is there" : "block_getrq is not in the BTF");
    return is_found;
}

static bool try_drop_reasons(GString *detail)
{
    g_auto(GStrv) names = kernel_enum_names("skb_drop_reason");
    g_string_printf(detail, "the kernel names %u", g_strv_length(names));
    return *names;
}

static void on_libvirt(const LibvirtMessage *message, void *detail)
{
    if (message->kind == LIBVIRT_CONNECTED)
        g_string_printf(detail, "running domains: %d", message->domain_count);
}

static bool try_libvirt(GString *detail)
{
    g_autoptr(LibvirtLink) link = libvirt_link_new(LIBVIRT_SYSTEM_URI, on_libvirt, detail);
    g_autoptr(GError) error = NULL;
    if (!libvirt_link_wait(link, LIBVIRT_TIMEOUT_MS, &error))
        g_string_assign(detail, error->message);
    return !error;
}

static bool try_sshfs(GString *detail)
{
    g_autofree char *program = g_find_program_in_path("sshfs");
    if (program && !try_file(detail, "/dev/fuse"))
        return false;
    g_string_assign(detail, program ? program : "not on the PATH");
    return program;
}

// Starting libvirtd would stop the modular daemons, so the remedy names only the one in use.
static const char *libvirt_remedy(void)
{
    if (access("/run/libvirt/virtqemud-sock-ro", F_OK) == 0)
        return "systemctl restart virtqemud";
    if (access("/run/libvirt/libvirt-sock-ro", F_OK) == 0)
        return "systemctl restart libvirtd";
    return "if libvirt runs your VMs, start the read-only socket of the daemon that it uses, "
           "virtqemud or libvirtd";
}

#define AS_ROOT "sudo virtprof"

// clang-format off
static const struct {
    const char *name;
    bool (*test)(GString *detail);
    const char *loss;
    const char *remedy;
    bool needs_root;
    bool is_essential;
    const char *(*choose_remedy)(void); // where it depends on the host
} parts[] = {
    { "root", try_root, "blame, exits, samples, and other users' VMs", AS_ROOT },
    { "pid-namespace", try_pid_namespace, "everything: PIDs would name the wrong processes",
      "docker run --privileged --pid=host --cgroupns=host ...", .is_essential = true },
    { "cgroups", try_cgroups, "containers, services and CPU limits",
      "mount -t cgroup2 none /sys/fs/cgroup" },
    { "btf", try_btf, "all that needs BPF",
      "boot a kernel built with CONFIG_DEBUG_INFO_BTF" },
    { "bpf", try_bpf, "blame, vCPU budgets, exits, disks and interrupts; totals remain",
      "give virtprof CAP_BPF and CAP_PERFMON, and boot without lockdown=confidentiality", true },
    { "bpf-rings", try_bpf_rings, "all that needs BPF",
      "boot a kernel with the fix for CVE-2024-50138" },
    { "schedstat", try_schedstat, "waits, where BPF is missing too",
      "boot a kernel built with CONFIG_SCHED_INFO" },
    { "tracefs", try_tracefs, "exit reasons, and tracepoints for -e",
      "mount -t tracefs none /sys/kernel/tracing", true },
    { "kvm", try_kvm, "VMs; containers and services remain",
      "modprobe kvm_intel || modprobe kvm_amd" },
    { "kvm-btf", try_kvm_btf, "guest addresses in samples, and --guest-memory",
      "load KVM, on a kernel built with CONFIG_DEBUG_INFO_BTF_MODULES" },
    { "kvm-exits", try_kvm_exits, "exits, and the parts of a vCPU's run time",
      "turn on VT-x or AMD-V in the firmware, or nested virtualization, and load KVM", true },
    { "sampling", try_sampling, "processes and functions",
      "give virtprof CAP_PERFMON, and let it call perf_event_open", true },
    { "kallsyms", try_kallsyms, "the names of the host kernel's functions",
      "sysctl kernel.kptr_restrict=1", true },
    { "pmu", try_pmu, "hardware events for -e",
      "in a VM, have the hypervisor pass its PMU through", true },
    { "block-events", try_block_events, "the disks view",
      "boot a kernel with BTF and block tracepoints" },
    { "drop-reasons", try_drop_reasons, "the reasons for dropped packets",
      "boot Linux 5.17 or later, with BTF" },
    { "libvirt", try_libvirt, "guests' addresses and channels, and OpenStack's names",
      .choose_remedy = libvirt_remedy },
    { "sshfs", try_sshfs, "--guest-ssh", "apt install sshfs && modprobe fuse" },
};
// clang-format on

static void clear_check(void *check)
{
    g_free(((Check *)check)->detail);
}

GArray *doctor_checks_run(void)
{
    GArray *checks = g_array_new(false, false, sizeof(Check));
    g_array_set_clear_func(checks, clear_check);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        GString *detail = g_string_new(NULL);
        Check check = { parts[i].name, parts[i].test(detail), parts[i].is_essential };
        check.detail = g_string_free(detail, false);
        if (!check.is_present) {
            check.loss = parts[i].loss;
            check.remedy = parts[i].choose_remedy ? parts[i].choose_remedy() : parts[i].remedy;
            if (parts[i].needs_root && geteuid() != 0)
                check.remedy = AS_ROOT;
        }
        g_array_append_val(checks, check);
    }
    return checks;
}
