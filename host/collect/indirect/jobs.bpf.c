// Times the jobs that the kernel's workers do for tenants: writing back an inode, and bringing in a
// page on which a guest has faulted. It uses none of KVM's types, so it can be loaded before KVM.

#include "host/collect/indirect/dirty_pages.bpf.h"
#include "host/collect/indirect/shared.h"
#include "host/collect/ledger/reading.bpf.h"

enum {
    PF_WQ_WORKER = 0x20,
    // In a kvm_async_pf, two list heads lie between the work and the pointer to its vCPU. User
    // space believes only the address of a vCPU that the ledger knows.
    ASYNC_FAULT_GAP = 32,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct work_struct {
    void *func;
};

struct worker {
    void *current_func;
};

struct kthread {
    void *data;
};

struct task_struct___jobs {
    unsigned int flags;
    struct kthread *worker_private; // from Linux 5.17
    int *set_child_tid;             // before that, in a kernel thread
};

#pragma clang attribute pop

__u64 page_in_function; // KVM's, which the first page that comes in shows
__u64 lost_jobs;

DEFINE_MAP(open_jobs, HASH, Slot, JobKey, 1);
DEFINE_MAP(job_times, HASH, JobKey, JobTimes, 1); // user space deletes those that are idle

static __always_inline struct task_struct___jobs *current_worker(void)
{
    struct task_struct___jobs *task = (void *)bpf_get_current_task();
    return BPF_CORE_READ(task, flags) & PF_WQ_WORKER ? task : NULL;
}

static __always_inline __u64 run_ns(Slot slot)
{
    const LiveThread *live = ledger_thread(slot);
    return live ? thread_run_ns(&live->thread, bpf_ktime_get_ns()) : 0;
}

// This and the next are not static, so each is verified only once in a program.
__noinline int end_job(void)
{
    Slot slot = ledger_running_slot();
    const JobKey *key = bpf_map_lookup_elem(&open_jobs, &slot);
    if (!key)
        return 0;
    JobTimes *times = bpf_map_lookup_elem(&job_times, key);
    if (times && times->since_run_ns) {
        __u64 taken_ns = excess(run_ns(slot), times->since_run_ns);
        times->since_run_ns = 0;
        times->done_ns += taken_ns;
    }
    bpf_map_delete_elem(&open_jobs, &slot);
    return 0;
}

__noinline int begin_job(__u32 kind, __u64 client)
{
    JobKey key = { ledger_running_slot(), kind, client };
    end_job(); // one whose end was missed
    JobTimes *times = map_lookup_or_add(&job_times, &key, &(JobTimes){ 0 });
    if (times && bpf_map_update_elem(&open_jobs, &key.worker, &key, BPF_ANY) == 0)
        times->since_run_ns = run_ns(key.worker);
    else
        __sync_fetch_and_add(&lost_jobs, 1);
    return 0;
}

// A thread that syncs its own file pays for that itself.
SEC("raw_tp/writeback_single_inode_start")
int BPF_PROG(on_writeback, struct inode *inode)
{
    __u64 cgroup_id = current_worker() ? dirty_pages_cgroup(inode) : 0;
    return cgroup_id ? begin_job(WORK_WRITEBACK, cgroup_id) : 0;
}

SEC("raw_tp/writeback_single_inode")
int BPF_PROG(on_written)
{
    return current_worker() ? end_job() : 0;
}

SEC("raw_tp/workqueue_execute_start")
int BPF_PROG(on_work, struct work_struct *work)
{
    if (!page_in_function || (__u64)BPF_CORE_READ(work, func) != page_in_function)
        return 0;
    return begin_job(WORK_PAGE_IN,
                     read_word(work, bpf_core_type_size(struct work_struct) + ASYNC_FAULT_GAP));
}

SEC("raw_tp/kvm_async_pf_completed")
int BPF_PROG(on_paged_in)
{
    struct task_struct___jobs *task = current_worker();
    if (!task)
        return 0;
    if (page_in_function)
        return end_job();
    struct kthread *thread = bpf_core_field_exists(task->worker_private)
                                 ? BPF_CORE_READ(task, worker_private)
                                 : (void *)BPF_CORE_READ(task, set_child_tid);
    struct worker *worker = BPF_CORE_READ(thread, data);
    page_in_function = (__u64)BPF_CORE_READ(worker, current_func);
    return 0;
}
