#include "mapping/tcg.h"

#include "base/clock.h"
#include "mapping/kernel_file.h"
#include "mapping/kvm.h"
#include "mapping/process.h"

#include <sys/syscall.h>

enum {
    MOST_THREADS_READ = 1024,
    LEAST_CODE_BYTES = 16 << 20,
    // The main thread comes first, and then the one that frees memory for RCU.
    EARLY_THREADS = 2,
};

// One thread may run all vCPUs in turn, and then stands for the first.
static int index_from_name(const char *name)
{
    return g_str_equal(name, "ALL CPUs/TCG") ? 0 : kernel_name_number(name, "CPU ", "/TCG");
}

bool tcg_may_own_thread(const char *name)
{
    return g_str_has_prefix(name, "qemu-system-") || g_str_has_prefix(name, "qemu:") ||
           g_str_equal(name, "qemu-kvm") || g_str_equal(name, "kvm") || index_from_name(name) >= 0;
}

static GArray *read_named_vcpus(const char *proc, pid_t host_pid)
{
    GArray *vcpus = g_array_new(false, false, sizeof(Vcpu));
    g_autoptr(GArray) tids = process_list_threads(proc, host_pid);
    for (unsigned i = 0; i < MIN(tids->len, MOST_THREADS_READ); i++) {
        Vcpu vcpu = { .host_tid = g_array_index(tids, pid_t, i) };
        ThreadStat stat;
        vcpu.kvm_id =
            thread_read_stat(proc, vcpu.host_tid, &stat) ? index_from_name(stat.name) : -1;
        // A worker bears the name of the thread that made it, until it sets its own.
        if (vcpu.kvm_id >= 0 && vcpu.kvm_id < MOST_THREADS_READ && !vcpus_find(vcpus, vcpu.kvm_id))
            g_array_append_val(vcpus, vcpu);
    }
    vcpus_number(vcpus);
    return vcpus;
}

// TCG maps a large buffer for the code that it writes, before it starts any vCPU.
static bool has_code_buffer(const char *proc, pid_t host_pid)
{
    g_autofree char *maps = kernel_file_read(NULL, "%s/%d/maps", proc, host_pid);
    uint64_t bytes = 0;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        uint64_t start = g_ascii_strtoull(line, &line, 16);
        uint64_t end = *line == '-' ? g_ascii_strtoull(line + 1, &line, 16) : start;
        if (g_str_has_prefix(line, " rwx") || strstr(line, "/memfd:tcg-jit"))
            bytes += end - start;
    }
    return bytes >= LEAST_CODE_BYTES;
}

// A vCPU computes, or waits with no end for an interrupt. An I/O thread waits in poll(), and a
// worker waits for a few seconds at most, or is in the kernel.
static bool behaves_as_vcpu(const char *proc, pid_t host_tid)
{
    SystemCall call;
    if (thread_read_system_call(proc, host_tid, &call) && call.number >= 0) {
        if (system_call_awaits_condition(&call))
            return true;
        if (call.number != SYS_futex || call.arguments[3])
            return false;
    }
    ThreadStat stat;
    return thread_read_stat(proc, host_tid, &stat) && stat.runs_mostly_user_code;
}

// QEMU starts its vCPUs in order, and before the threads of its displays. Unless all are found, it
// is not known which one is missing; but for some guests QEMU has only one, of its own accord.
static void add_by_behaviour(const char *proc, const VmProcess *process, unsigned wanted,
                             GArray *vcpus)
{
    g_autoptr(GArray) tids = process_list_threads(proc, process->host_pid);
    for (unsigned i = EARLY_THREADS; i < MIN(tids->len, MOST_THREADS_READ) && vcpus->len < wanted;
         i++) {
        Vcpu vcpu = { .kvm_id = (int)vcpus->len, .host_tid = g_array_index(tids, pid_t, i) };
        if (behaves_as_vcpu(proc, vcpu.host_tid))
            g_array_append_val(vcpus, vcpu);
    }
    if (vcpus->len < wanted && (vcpus->len > 1 || process_age_ns(process->start_ns) < NS_PER_S))
        g_array_set_size(vcpus, 0);
    vcpus_number(vcpus);
}

GArray *tcg_read_vcpus(const char *proc, const VmProcess *process, unsigned known)
{
    GArray *vcpus = read_named_vcpus(proc, process->host_pid);
    const VmmArguments *arguments = &process->arguments;
    unsigned wanted = arguments->has_one_thread ? 1 : MAX(arguments->cpu_count, 1);
    if (vcpus->len > 0 || known >= wanted || !has_code_buffer(proc, process->host_pid))
        return vcpus;
    add_by_behaviour(proc, process, wanted, vcpus);
    return vcpus->len > known ? vcpus : g_array_set_size(vcpus, 0);
}
