#include "mapping/kvm.h"

#include "mapping/kernel_file.h"
#include "mapping/process.h"

#include <linux/kvm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define VCPU_LINK "anon_inode:kvm-vcpu:"

struct Kvm {
    char *proc;
    char *debugfs; // NULL if it is out of reach
    int mount_fd;
};

Kvm *kvm_new(const char *root)
{
    Kvm *kvm = g_new0(Kvm, 1);
    kvm->proc = g_strconcat(root, "/proc", NULL);
    kvm->mount_fd = -1;
    g_autofree char *usual = g_strconcat(root, "/sys/kernel/debug/kvm", NULL);
    if (access(usual, R_OK) == 0)
        kvm->debugfs = g_steal_pointer(&usual);
    else if (!*root)
        kvm->mount_fd = kernel_mount_detached("debugfs", NULL);
    if (kvm->mount_fd >= 0)
        kvm->debugfs = g_strdup_printf("/proc/self/fd/%d/kvm", kvm->mount_fd);
    return kvm;
}

void kvm_free(Kvm *kvm)
{
    if (kvm->mount_fd >= 0)
        close(kvm->mount_fd);
    g_free(kvm->debugfs);
    g_free(kvm->proc);
    g_free(kvm);
}

static int compare_kvm_ids(const void *a, const void *b)
{
    return ((const Vcpu *)a)->kvm_id - ((const Vcpu *)b)->kvm_id;
}

void vcpus_number(GArray *vcpus)
{
    g_array_sort(vcpus, compare_kvm_ids);
    for (unsigned i = 0; i < vcpus->len; i++)
        g_array_index(vcpus, Vcpu, i).index = (int)i;
}

Vcpu *vcpus_find(const GArray *vcpus, int kvm_id)
{
    for (unsigned i = 0; i < vcpus->len; i++) {
        if (g_array_index(vcpus, Vcpu, i).kvm_id == kvm_id)
            return &g_array_index(vcpus, Vcpu, i);
    }
    return NULL;
}

static void add_from_debugfs(const Kvm *kvm, const KvmHandle *handle, GArray *vcpus)
{
    if (!kvm->debugfs || !*handle->folder)
        return;
    g_autofree char *path = g_build_filename(kvm->debugfs, handle->folder, NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        Vcpu vcpu = { .kvm_id = kernel_name_number(name, "vcpu", NULL) };
        if (vcpu.kvm_id < 0)
            continue;
        vcpu.host_tid = (pid_t)kernel_file_number(0, "%s/%s/pid", path, name);
        g_array_append_val(vcpus, vcpu);
    }
}

// The KVM id of the vCPU that a descriptor stands for, or -1.
static int read_descriptor(const Kvm *kvm, pid_t host_pid, int fd)
{
    char path[PATH_MAX];
    char target[64] = "";
    g_snprintf(path, sizeof path, "%s/%d/fd/%d", kvm->proc, host_pid, fd);
    return readlink(path, target, sizeof target - 1) > 0
               ? kernel_name_number(target, VCPU_LINK, NULL)
               : -1;
}

static void add_from_descriptors(const Kvm *kvm, pid_t host_pid, GArray *vcpus)
{
    g_autoptr(GArray) fds = kernel_directory_ids("%s/%d/fd", kvm->proc, host_pid);
    for (unsigned i = 0; i < fds->len; i++) {
        Vcpu vcpu = { .kvm_id = read_descriptor(kvm, host_pid, g_array_index(fds, pid_t, i)) };
        if (vcpu.kvm_id >= 0 && !vcpus_find(vcpus, vcpu.kvm_id))
            g_array_append_val(vcpus, vcpu);
    }
}

static Vcpu *match_by_system_call(const Kvm *kvm, pid_t host_pid, pid_t host_tid, GArray *vcpus)
{
    SystemCall call;
    if (!thread_read_system_call(kvm->proc, host_tid, &call) || call.number != SYS_ioctl ||
        (uint32_t)call.arguments[1] != KVM_RUN)
        return NULL;
    return vcpus_find(vcpus, read_descriptor(kvm, host_pid, (int)call.arguments[0]));
}

static Vcpu *match_by_name(const char *name, GArray *vcpus)
{
    int index = vcpu_index_from_name(name);
    if (index < 0 || index >= (int)vcpus->len)
        return NULL;
    return vcpus_find(vcpus, g_array_index(vcpus, Vcpu, index).kvm_id);
}

unsigned vcpus_count_threadless(const GArray *vcpus)
{
    unsigned count = 0;
    for (unsigned i = 0; i < vcpus->len; i++)
        count += g_array_index(vcpus, Vcpu, i).host_tid == 0;
    return count;
}

// VMMs start their vCPUs' threads in order, so where the counts agree the order settles it.
static void match_in_order(const GArray *tids, GArray *vcpus)
{
    if (tids->len != vcpus_count_threadless(vcpus))
        return;
    for (unsigned i = 0, used = 0; i < vcpus->len; i++) {
        Vcpu *vcpu = &g_array_index(vcpus, Vcpu, i);
        if (!vcpu->host_tid)
            vcpu->host_tid = g_array_index(tids, pid_t, used++);
    }
}

static void find_missing_threads(const Kvm *kvm, pid_t host_pid, GArray *vcpus)
{
    g_autoptr(GArray) tids = process_list_threads(kvm->proc, host_pid);
    g_autoptr(GArray) unmatched = g_array_new(false, false, sizeof(pid_t));
    for (unsigned i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        ThreadStat stat;
        if (tenant_find_vcpu(&(Tenant){ .vcpus = vcpus }, tid) ||
            !thread_read_stat(kvm->proc, tid, &stat))
            continue;
        Vcpu *vcpu = match_by_system_call(kvm, host_pid, tid, vcpus);
        // The main thread bears the program's name, and a worker that of the thread that made it.
        if (!vcpu && tid != host_pid)
            vcpu = match_by_name(stat.name, vcpus);
        if (vcpu && !vcpu->host_tid)
            vcpu->host_tid = tid;
        else if (stat.has_run_guest)
            g_array_append_val(unmatched, tid);
    }
    match_in_order(unmatched, vcpus);
}

GArray *kvm_read_vcpus(const Kvm *kvm, const KvmHandle *handle, pid_t host_pid)
{
    GArray *vcpus = g_array_new(false, false, sizeof(Vcpu));
    add_from_debugfs(kvm, handle, vcpus);
    if (vcpus->len == 0)
        add_from_descriptors(kvm, host_pid, vcpus);
    vcpus_number(vcpus);
    if (vcpus_count_threadless(vcpus) > 0)
        find_missing_threads(kvm, host_pid, vcpus);
    return vcpus;
}

// A VM's folder is named after the thread that made it, which may have gone since.
static void find_in_debugfs(const Kvm *kvm, KvmVmFunc *func, void *data)
{
    g_autoptr(GDir) folder = g_dir_open(kvm->debugfs, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        KvmHandle handle = { .creator_tid = kernel_name_number(name, "", NULL) };
        if (handle.creator_tid <= 0)
            continue;
        g_strlcpy(handle.folder, name, sizeof handle.folder);
        g_autoptr(GArray) vcpus = kvm_read_vcpus(kvm, &handle, handle.creator_tid);
        pid_t vcpu_tid = vcpus->len > 0 ? g_array_index(vcpus, Vcpu, 0).host_tid : 0;
        func(&handle, vcpu_tid ? vcpu_tid : handle.creator_tid, vcpus, data);
    }
}

static void find_in_proc(const Kvm *kvm, KvmVmFunc *func, void *data)
{
    g_autoptr(GArray) pids = kernel_directory_ids("%s", kvm->proc);
    for (unsigned i = 0; i < pids->len; i++) {
        KvmHandle handle = { .creator_tid = g_array_index(pids, pid_t, i) };
        g_autoptr(GArray) vcpus = kvm_read_vcpus(kvm, &handle, handle.creator_tid);
        if (vcpus->len > 0)
            func(&handle, handle.creator_tid, vcpus, data);
    }
}

void kvm_find_vms(const Kvm *kvm, KvmVmFunc *func, void *data)
{
    if (kvm->debugfs)
        find_in_debugfs(kvm, func, data);
    else
        find_in_proc(kvm, func, data);
}

const char *kvm_read_uevent(const char *message, size_t size, KvmHandle *handle)
{
    if (!g_str_equal(message, "change@/devices/virtual/misc/kvm"))
        return NULL;
    handle->creator_tid =
        kernel_name_number(kernel_strings_find(message, size, "PID=") ?: "0", "", "");
    g_strlcpy(handle->folder, kernel_strings_find(message, size, "STATS_PATH=/kvm/") ?: "",
              sizeof handle->folder);
    return kernel_strings_find(message, size, "EVENT=");
}
