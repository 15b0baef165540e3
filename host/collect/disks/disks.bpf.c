// Follows each block request from the bio that starts it to its completion. Only a device that
// takes requests counts them, so device mapper and the like, which pass bios on, add nothing.

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/disks/in_flight.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
    char disk_name[DISK_NAME_SIZE];
    __u64 diskseq;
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

struct bvec_iter {
    unsigned int bi_size;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    unsigned int bi_opf;
    struct bvec_iter bi_iter;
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

enum req_flag_bits___disks {
    __REQ_SYNC___disks, // NOLINT(bugprone-reserved-identifier): it is the kernel's name.
};

enum {
    OPERATION_MASK = 0xff,
    OPERATION_WRITE = 1, // reads are 0, and a flush starts as an empty write
    PF_WQ_WORKER = 0x20,
    // With PF_MEMALLOC_NOIO and PF_LOCAL_THROTTLE, as only a loop device's worker is.
    LOOP_WORKER = PF_WQ_WORKER | 0x80000 | 0x100000,
    MOST_FRONT_MERGES = 256,
};

typedef struct {
    __u64 time_ns;
    __u32 tid;
} Submission;

typedef struct {
    DiskKey key;
    __u64 since_ns;
    __u64 io_cgroup;
} HeldBio;

const volatile bool tenants_on_v1;
const volatile __u64 host_tenant;
const volatile __u32 submitter_count;
static const DiskSums no_sums;

// A VM's process -> its tenant. User space keeps it.
DEFINE_MAP(disk_vms, HASH, __u32, __u64, 4096);

// When each thread last submitted a bio, by the low bits of its id.
DEFINE_MAP(disk_submitters, ARRAY, __u32, Submission, 1);

DEFINE_MAP(disk_sums, HASH, DiskKey, DiskSums, 1);

// The bios that wait for an I/O limit, by address.
DEFINE_MAP(disk_held, HASH, __u64, HeldBio, 1);

static __always_inline bool task_has_flags(struct task_struct *task, __u32 flags)
{
    return (((struct task_struct___disks *)task)->flags & flags) == flags;
}

static __always_inline __u64 bio_io_cgroup(struct bio *bio)
{
    return bpf_core_field_exists(bio->bi_blkg) ? bio->bi_blkg->blkcg->css.cgroup->kn->id : 0;
}

// The index is known once the program is loaded, so this needs no call, as css_set_state() does.
static __always_inline struct cgroup_subsys_state *state_of(struct css_set *set, __u32 controller)
{
    return set->subsys[controller];
}

// Writeback and throttled bios are submitted by somebody else, and say whose they are.
static __always_inline bool is_foreign(struct bio *bio, struct css_set *set)
{
    if (!bpf_core_field_exists(bio->bi_blkg))
        return false;
    void *state = bio->bi_blkg->blkcg;
    __u32 controller = bpf_core_enum_value(enum cgroup_subsys_id___disks, io_cgrp_id___disks);
    return state && state != state_of(set, controller);
}

static __always_inline DiskKey find_key(struct bio *bio)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct css_set *set = task->cgroups;
    __u32 pid = task->tgid;
    __u32 disk = bio->bi_bdev->bd_disk->diskseq;

    // The tenant has paid already, for its request to the loop device.
    if (unlikely(task_has_flags(task, LOOP_WORKER)))
        return (DiskKey){ host_tenant, PAYER_TENANT, disk };
    if (is_foreign(bio, set))
        return (DiskKey){ bio_io_cgroup(bio), PAYER_IO_CGROUP, disk };
    const __u64 *vm = bpf_map_lookup_elem(&disk_vms, &pid);
    if (vm)
        return (DiskKey){ *vm, PAYER_TENANT, disk };
    if (!tenants_on_v1)
        return (DiskKey){ set->dfl_cgrp->kn->id, PAYER_CGROUP, disk };
    struct cgroup_subsys_state *state =
        state_of(set, bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id));
    return (DiskKey){ state->cgroup->kn->id, PAYER_CGROUP, disk };
}

static __always_inline DiskSums *find_sums(const DiskKey *key, struct bio *bio)
{
    DiskSums *sums = map_lookup_or_add(&disk_sums, key, &no_sums);
    if (!sums)
        __sync_fetch_and_add(&lost_requests, 1);
    else if (unlikely(!sums->disk[0]))
        bpf_probe_read_kernel_str(sums->disk, sizeof sums->disk, bio->bi_bdev->bd_disk->disk_name);
    return sums;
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
    __u32 tid = current_tid();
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
    DiskRequest request = { (__u64)bio, find_key(bio) };
    __u32 tid = current_tid();
    const Submission *submission = submission_of(tid);
    bool is_known = submission && submission->tid == tid;
    request.submitted_ns = likely(is_known) ? submission->time_ns : bpf_ktime_get_ns();
    in_flight_add(&request);
    return 0;
}

// The first bio of a chain that has an entry, or 0. It is not static, so it is verified only once.
__noinline __u64 find_starter(__u64 address)
{
    for (int i = 0; address && i < MOST_FRONT_MERGES; i++) {
        if (in_flight_find(address))
            return address;
        address = (__u64)BPF_CORE_READ((struct bio *)address, bi_next);
    }
    return 0;
}

// The bio that started a request stays its first, unless others are merged in front of it. Bios
// are reused, so a discard and the like must not be given an entry that was left behind.
static __always_inline DiskRequest *find_request(struct request *request)
{
    if ((request->cmd_flags & OPERATION_MASK) > OPERATION_WRITE)
        return NULL;
    DiskRequest *found = in_flight_find((__u64)request->bio);
    if (likely(found))
        return found;
    return in_flight_find(find_starter((__u64)BPF_CORE_READ(request, bio, bi_next)));
}

// This request has become the tail of another.
SEC("tp_btf/block_rq_merge")
int BPF_PROG(on_merge, struct request *merged)
{
    const DiskRequest *request = find_request(merged);
    if (request)
        in_flight_remove(request);
    return 0;
}

SEC("tp_btf/block_rq_issue")
int BPF_PROG(on_issue, struct request *issued)
{
    DiskRequest *request = find_request(issued);
    if (request)
        request->issued_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline void count_request(DiskSums *sums, const DiskRequest *request,
                                          struct request *completed)
{
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 latency_ns = now_ns - request->submitted_ns;
    if (completed->__data_len == 0) {
        __sync_fetch_and_add(&sums->flushes, 1);
        __sync_fetch_and_add(&sums->flush_ns, latency_ns);
        return;
    }
    __u64 issued_ns = request->issued_ns ?: now_ns;
    __u32 direction = completed->cmd_flags & OPERATION_WRITE;
    __sync_fetch_and_add(&sums->requests[direction], 1);
    __sync_fetch_and_add(&sums->bytes[direction], completed->__data_len);
    __sync_fetch_and_add(&sums->queue_ns, issued_ns - request->submitted_ns);
    __sync_fetch_and_add(&sums->device_ns, now_ns - issued_ns);
    __sync_fetch_and_add(&sums->latencies[latency_bucket(latency_ns)], 1);

    __u32 sync_bit = bpf_core_enum_value(enum req_flag_bits___disks, __REQ_SYNC___disks);
    if (direction == OPERATION_WRITE && !(completed->cmd_flags >> sync_bit & 1)) {
        __sync_fetch_and_add(&sums->async_writes, 1);
        __sync_fetch_and_add(&sums->async_ns, latency_ns);
    }
}

// A request that completes in parts counts whole, with its first.
SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_complete, struct request *completed)
{
    const DiskRequest *request = find_request(completed);
    if (!request)
        return 0;
    DiskSums *sums = find_sums(&request->key, completed->bio);
    if (sums)
        count_request(sums, request, completed);
    in_flight_remove(request);
    return 0;
}

// Only the bios of a cgroup that has a limit come here. One that was let go before this ran leaves
// its entry behind, which the next bio at that address must not take for its own.
SEC("fexit/__blk_throtl_bio")
int BPF_PROG(on_limit, struct bio *bio, bool is_held)
{
    __u64 address = (__u64)bio;
    if (is_held) {
        HeldBio held = { find_key(bio), bpf_ktime_get_ns(), bio_io_cgroup(bio) };
        if (bpf_map_update_elem(&disk_held, &address, &held, BPF_ANY) != 0)
            __sync_fetch_and_add(&lost_requests, 1);
    } else if (bpf_map_lookup_elem(&disk_held, &address)) {
        bpf_map_delete_elem(&disk_held, &address);
    }
    return 0;
}

// One work item lets a disk's bios go, so these sums have one writer.
static __always_inline void count_held(ThrottleSums *sums, const HeldBio *held, struct bio *bio)
{
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 counted_ns = sums->held_until_ns;
    __u32 direction = bio->bi_opf & OPERATION_WRITE;
    sums->io_cgroup = held->io_cgroup;
    sums->bios[direction]++;
    sums->bytes[direction] += bio->bi_iter.bi_size;
    sums->wait_ns += now_ns - held->since_ns;
    sums->held_ns += now_ns - (held->since_ns > counted_ns ? held->since_ns : counted_ns);
    sums->held_until_ns = now_ns;
}

SEC("fentry/submit_bio_noacct_nocheck")
int BPF_PROG(on_release, struct bio *bio)
{
    if (!task_has_flags(bpf_get_current_task_btf(), PF_WQ_WORKER))
        return 0;
    __u64 address = (__u64)bio;
    const HeldBio *held = bpf_map_lookup_elem(&disk_held, &address);
    if (!held)
        return 0;
    DiskSums *sums = held->io_cgroup == bio_io_cgroup(bio) ? find_sums(&held->key, bio) : NULL;
    if (sums)
        count_held(&sums->throttle, held, bio);
    bpf_map_delete_elem(&disk_held, &address);
    return 0;
}
