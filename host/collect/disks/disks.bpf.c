// Follows each block request from the bio that starts it to its completion. Only a device that
// takes requests counts them, so device mapper and the like, which pass bios on, add nothing.

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/disks/shared.h"

char LICENSE[] SEC("license") = "GPL";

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
    struct block_device *bi_bdev;
    unsigned int bi_opf;
    struct blkcg_gq *bi_blkg;
};

struct request {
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
    SUBMITTERS = 4096,
};

typedef struct {
    __u64 time_ns;
    __u32 tid;
} Submission;

typedef struct {
    DiskKey key;
    __u64 submitted_ns;
    __u64 issued_ns;
    __u64 is_write;
} Request;

const volatile bool tenants_on_v1;
const volatile __u64 host_tenant;
static const DiskSums no_sums;
__u64 lost_requests;

// A VM's process -> its tenant. User space keeps it.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, __u64);
} disk_vms SEC(".maps");

// When each thread last submitted a bio, by the low bits of its id.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SUBMITTERS);
    __type(key, __u32);
    __type(value, Submission);
} disk_submitters SEC(".maps");

// By the address of the request's first bio. One that is merged into another is left to age out.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, Request);
} disk_requests SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, DiskKey);
    __type(value, DiskSums);
} disk_sums SEC(".maps");

static __always_inline struct cgroup_subsys_state *state_in(struct css_set *set, __u32 controller)
{
    struct cgroup_subsys_state *state = NULL;
    void *states = (void *)set + bpf_core_field_offset(struct css_set, subsys);
    bpf_probe_read_kernel(&state, sizeof(state), states + controller * sizeof(state));
    return state;
}

// Writeback and throttled bios are submitted by somebody else, and say whose they are.
static __always_inline __u64 foreign_io_cgroup(struct bio *bio, struct css_set *set)
{
    if (!bpf_core_field_exists(bio->bi_blkg))
        return 0;
    struct cgroup_subsys_state *state = (void *)BPF_CORE_READ(bio, bi_blkg, blkcg);
    __u32 controller = bpf_core_enum_value(enum cgroup_subsys_id___disks, io_cgrp_id___disks);
    return state == state_in(set, controller) ? 0 : BPF_CORE_READ(state, cgroup, kn, id);
}

static __always_inline void find_payer(struct bio *bio, DiskKey *key)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    __u32 pid = task->tgid;

    // The tenant has paid already, for its request to the loop device.
    if ((((struct task_struct___disks *)task)->flags & LOOP_WORKER) == LOOP_WORKER) {
        *key = (DiskKey){ host_tenant, PAYER_TENANT };
        return;
    }
    *key = (DiskKey){ foreign_io_cgroup(bio, set), PAYER_IO_CGROUP };
    if (key->payer)
        return;
    const __u64 *vm = bpf_map_lookup_elem(&disk_vms, &pid);
    if (vm) {
        *key = (DiskKey){ *vm, PAYER_TENANT };
    } else if (tenants_on_v1) {
        struct cgroup_subsys_state *state =
            state_in(set, bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
        *key = (DiskKey){ BPF_CORE_READ(state, cgroup, kn, id), PAYER_CGROUP };
    } else {
        *key = (DiskKey){ bpf_get_current_cgroup_id(), PAYER_CGROUP };
    }
}

static __always_inline Submission *submission_of(__u32 tid)
{
    __u32 index = tid % SUBMITTERS;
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

static __always_inline int start_request(struct bio *bio)
{
    __u32 operation = bio->bi_opf & OPERATION_MASK;
    if (operation > OPERATION_WRITE)
        return 0;
    Request request = { .is_write = operation };
    find_payer(bio, &request.key);
    BPF_CORE_READ_STR_INTO(&request.key.disk, bio, bi_bdev, bd_disk, disk_name);

    __u32 tid = bpf_get_current_pid_tgid();
    const Submission *submission = submission_of(tid);
    bool is_known = submission && submission->tid == tid;
    request.submitted_ns = is_known ? submission->time_ns : bpf_ktime_get_ns();
    __u64 address = (__u64)bio;
    bpf_map_update_elem(&disk_requests, &address, &request, BPF_ANY);
    return 0;
}

SEC("tp_btf/block_getrq")
int BPF_PROG(on_new_request, struct bio *bio)
{
    return start_request(bio);
}

SEC("tp_btf/block_bio_frontmerge")
int BPF_PROG(on_new_first_bio, struct bio *bio)
{
    return start_request(bio);
}

SEC("tp_btf/block_rq_issue")
int BPF_PROG(on_issue, struct request *issued)
{
    __u64 address = (__u64)issued->bio;
    Request *request = bpf_map_lookup_elem(&disk_requests, &address);
    if (request)
        request->issued_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline __u64 latency_bucket(__u64 time_ns)
{
    __u64 steps = time_ns >> 8;
    __u64 octave = 0;
#pragma clang loop unroll(full)
    for (__u64 shift = 16; shift > 0; shift /= 2) {
        // Branches here would multiply the verifier's work.
        __u64 taken = (-(steps >> shift >> 2) >> 63) * shift;
        steps >>= taken;
        octave += taken;
    }
    return octave * 4 + steps;
}

static __always_inline DiskSums *sums_of(const DiskKey *key)
{
    DiskSums *sums = bpf_map_lookup_elem(&disk_sums, key);
    if (sums)
        return sums;
    bpf_map_update_elem(&disk_sums, key, &no_sums, BPF_NOEXIST);
    return bpf_map_lookup_elem(&disk_sums, key);
}

static __always_inline void count_request(const Request *request, __u64 bytes)
{
    DiskSums *sums = sums_of(&request->key);
    if (!sums) {
        __sync_fetch_and_add(&lost_requests, 1);
        return;
    }
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 issued_ns = request->issued_ns ?: now_ns;
    __u64 bucket = latency_bucket(now_ns - request->submitted_ns);
    barrier_var(bucket);
    if (bucket >= LATENCY_BUCKETS)
        bucket = LATENCY_BUCKETS - 1;
    __sync_fetch_and_add(&sums->requests[request->is_write & 1], 1);
    __sync_fetch_and_add(&sums->bytes[request->is_write & 1], bytes);
    __sync_fetch_and_add(&sums->queue_ns, issued_ns - request->submitted_ns);
    __sync_fetch_and_add(&sums->device_ns, now_ns - issued_ns);
    __sync_fetch_and_add(&sums->latencies[bucket], 1);
}

// A request that completes in parts counts whole, with its first.
SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_complete, struct request *completed)
{
    __u64 address = (__u64)completed->bio;
    const Request *request = bpf_map_lookup_elem(&disk_requests, &address);
    if (!request)
        return 0;
    if (completed->__data_len > 0)
        count_request(request, completed->__data_len);
    bpf_map_delete_elem(&disk_requests, &address);
    return 0;
}
