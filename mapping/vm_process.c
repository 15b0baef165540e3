#include "mapping/vm_process.h"

#include "mapping/kernel_file.h"
#include "mapping/process.h"

bool vm_process_read(const char *proc, const Hierarchy *hierarchy, pid_t host_tid,
                     VmProcess *process)
{
    ThreadIds ids;
    ThreadStat leader;
    if (!thread_read_ids(proc, host_tid, &ids) || !thread_read_stat(proc, ids.host_pid, &leader))
        return false;
    // An exiting process loses its command line before it leaves its cgroup.
    g_autofree char *cgroup = hierarchy_locate_thread(hierarchy, proc, host_tid);
    size_t size = 0;
    g_autofree char *command = kernel_file_read(&size, "%s/%d/cmdline", proc, host_tid);
    if (!command || size == 0)
        return false;

    *process = (VmProcess){
        .host_pid = ids.host_pid,
        .inner_pid = ids.pid,
        .host_uid = ids.host_uid,
        .start_ns = leader.start_ns,
        .cgroup = g_steal_pointer(&cgroup),
        .arguments = vmm_arguments_parse(command, size),
    };
    return true;
}

void vm_process_clear(VmProcess *process)
{
    g_clear_pointer(&process->cgroup, g_free);
    vmm_arguments_clear(&process->arguments);
}

bool vm_process_is_alive(const char *proc, pid_t host_pid, uint64_t start_ns)
{
    ThreadStat leader;
    return thread_read_stat(proc, host_pid, &leader) &&
           start_times_match(leader.start_ns, start_ns) &&
           (leader.state != 'Z' || leader.thread_count > 1);
}
