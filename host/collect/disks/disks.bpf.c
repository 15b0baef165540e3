// Follows each block request from the bio that starts it to its completion. Only a device that
// takes requests counts them, so device mapper and the like, which pass bios on, add nothing.

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/disks/shared.h"
#include "host/ledger/buckets.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
    char disk_name[DISK_NAME_SIZE];
};

struct block_device {
    struct gendisk *bd_disk;
};

struct blkcg {
    struct cgroup_subsys_state css;
};

struct blkcg_gq {
    struct blkcg *blkcg;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    unsigned int bi_opf;
    struct blkcg_gq *bi_blkg;
};

struct request {
    unsigned int cmd_flags;
    unsigned int __data_len;
    struct bio *bio;
};

struct task_struct___disks {
    unsigned int flags;
};

#pragma clang attribute pop

enum cgroup_subsys_id___disks {
    io_cgrp_id___disks,
};

enum {
    OPERATION_MASK = 0xff,
    OPERATION_WRITE = 1, // reads are 0; flushes, discards and the rest move no data
    // PF_WQ_WORKER, PF_MEMALLOC_NOIO and PF_LOCAL_THROTTLE, which only a loop device's worker has.
    LOOP_WORKER = 0x20 | 0x80000 | 0x100000,
    MOST_FRONT_MERGES = 256,
};

typedef struct {
    __u64 time_ns;
    __u32 tid;
} Submission;

const volatile bool tenants_on_v1;
const volatile __u64 host_tenant;
const volatile __u32 submitter_count;
static const DiskSums no_sums;
__u64 lost_requests;

// A VM's process -> its tenant. User space keeps it.
DEFINE_MAP(disk_vms, HASH, __u32, __u64, 4096);

// When each thread last submitted a bio, by the low bits of its id.
DEFINE_MAP(disk_submitters, ARRAY, __u32, Submission, 1);

// The requests in flight, by the address of the bio that started each. It is no LRU map, since one
// of those evicts live entries, without a word, once enough CPUs have used it.
DEFINE_MAP(disk_requests, HASH, __u64, DiskRequest, 1);
DEFINE_MAP(disk_sums, HASH, DiskKey, DiskSums, 1);

// Writeback and throttled bios are submitted by somebody else, and say whose they are.
static __always_inline __u64 foreign_io_cgroup(struct bio *bio, struct css_set *set)
{
    if (!bpf_core_field_exists(bio->bi_blkg))
        return 0;
    struct cgroup_subsys_state *state = (void *)BPF_CORE_READ(bio, bi_blkg, blkcg);
    __u32 controller = bpf_core_enum_value(enum cgroup_subsys_id___disks, io_cgrp_id___disks);
    return state == css_set_state(set, controller) ? 0 : BPF_CORE_READ(state, cgroup, kn, id);
}

static __always_inline Payer find_payer(struct bio *bio)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    __u32 pid = task->tgid;

    // The tenant has paid already, for its request to the loop device.
    if ((((struct task_struct___disks *)task)->flags & LOOP_WORKER) == LOOP_WORKER)
        return (Payer){ host_tenant, PAYER_TENANT };
    __u64 io_cgroup = foreign_io_cgroup(bio, set);
    if (io_cgroup)
        return (Payer){ io_cgroup, PAYER_IO_CGROUP };
    const __u64 *vm = bpf_map_lookup_elem(&disk_vms, &pid);
    if (vm)
        return (Payer){ *vm, PAYER_TENANT };
    if (!tenants_on_v1)
        return (Payer){ bpf_get_current_cgroup_id(), PAYER_CGROUP };
    struct cgroup_subsys_state *state =
        css_set_state(set, bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
    return (Payer){ BPF_CORE_READ(state, cgroup, kn, id), PAYER_CGROUP };
}

static __always_inline Submission *submission_of(__u32 tid)
{
    __u32 index = tid % submitter_count;
    return bpf_map_lookup_elem(&disk_submitters, &index);
}

// On a full device, most of the queueing is the wait for a free request, which starts here.
SEC("tp_btf/block_bio_queue")
int on_submit(void)
{
    __u32 tid = bpf_get_current_pid_tgid();
    Submission *submission = submission_of(tid);
    if (submission)
        *submission = (Submission){ bpf_ktime_get_ns(), tid };
    return 0;
}

SEC("tp_btf/block_getrq")
int BPF_PROG(on_new_request, struct bio *bio)
{
    if ((bio->bi_opf & OPERATION_MASK) > OPERATION_WRITE)
        return 0;
    DiskRequest request = { find_payer(bio) };
    __u32 tid = bpf_get_current_pid_tgid();
    const Submission *submission = submission_of(tid);
    bool is_known = submission && submission->tid == tid;
    request.submitted_ns = is_known ? submission->time_ns : bpf_ktime_get_ns();
    __u64 address = (__u64)bio;
    if (bpf_map_update_elem(&disk_requests, &address, &request, BPF_NOEXIST) == 0)
        return 0;
    // There is no room for this request, or the end of the bio's last one was missed.
    __sync_fetch_and_add(&lost_requests, 1);
    bpf_map_update_elem(&disk_requests, &address, &request, BPF_EXIST);
    return 0;
}

// The first bio of a chain that has an entry, or 0. It is not static, so it is verified only once.
__noinline __u64 find_starter(__u64 address)
{
    for (int i = 0; address && i < MOST_FRONT_MERGES; i++) {
        __u64 key = address;
        if (bpf_map_lookup_elem(&disk_requests, &key))
            return address;
        address = (__u64)BPF_CORE_READ((struct bio *)address, bi_next);
    }
    return 0;
}

// The bio that started a request stays its first, unless others are merged in front of it. Bios
// are reused, so a request that moves no data must not be given an entry that was left behind.
static __always_inline DiskRequest *find_request(struct request *request, __u64 *key)
{
    if ((request->cmd_flags & OPERATION_MASK) > OPERATION_WRITE)
        return NULL;
    *key = (__u64)request->bio;
    DiskRequest *found = bpf_map_lookup_elem(&disk_requests, key);
    if (found)
        return found;
    *key = find_starter((__u64)BPF_CORE_READ(request, bio, bi_next));
    return bpf_map_lookup_elem(&disk_requests, key);
}

// This request has become the tail of another.
SEC("tp_btf/block_rq_merge")
int BPF_PROG(on_merge, struct request *merged)
{
    __u64 key;
    if (find_request(merged, &key))
        bpf_map_delete_elem(&disk_requests, &key);
    return 0;
}

SEC("tp_btf/block_rq_issue")
int BPF_PROG(on_issue, struct request *issued)
{
    __u64 key;
    DiskRequest *request = find_request(issued, &key);
    if (request)
        request->issued_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline void count_request(const DiskRequest *request, struct request *completed)
{
    DiskKey key = { request->payer };
    BPF_CORE_READ_STR_INTO(&key.disk, completed, bio, bi_bdev, bd_disk, disk_name);
    DiskSums *sums = map_lookup_or_add(&disk_sums, &key, &no_sums);
    if (!sums) {
        __sync_fetch_and_add(&lost_requests, 1);
        return;
    }
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 issued_ns = request->issued_ns ?: now_ns;
    __u64 bucket = bucket_index((now_ns - request->submitted_ns) >> LATENCY_SHIFT);
    barrier_var(bucket);
    if (bucket >= LATENCY_BUCKETS)
        bucket = LATENCY_BUCKETS - 1;
    __u32 direction = completed->cmd_flags & OPERATION_WRITE;
    __sync_fetch_and_add(&sums->requests[direction], 1);
    __sync_fetch_and_add(&sums->bytes[direction], completed->__data_len);
    __sync_fetch_and_add(&sums->queue_ns, issued_ns - request->submitted_ns);
    __sync_fetch_and_add(&sums->device_ns, now_ns - issued_ns);
    __sync_fetch_and_add(&sums->latencies[bucket], 1);
}

// A request that completes in parts counts whole, with its first.
SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_complete, struct request *completed)
{
    __u64 key;
    const DiskRequest *request = find_request(completed, &key);
    if (!request)
        return 0;
    if (completed->__data_len > 0)
        count_request(request, completed);
    bpf_map_delete_elem(&disk_requests, &key);
    return 0;
}
