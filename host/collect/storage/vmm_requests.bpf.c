// Times the reads, writes and syncs that VMMs make of files and block devices.
//
// A hook on the tracepoint of system calls would send every call of every process down the kernel's
// slow path. So these are on the few calls that VMMs use for disks, and on AIO and io_uring.

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/storage/shared.h"

#include <linux/errno.h>
#include <linux/stat.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
    const char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct inode {
    unsigned short i_mode;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct task_struct___storage {
    struct files_struct *files;
};

struct pt_regs___storage {
    unsigned long di;
};

struct kiocb {
    struct file *ki_filp;
};

struct work_struct {
    void *func;
};

struct fsync_iocb {
    struct file *file;
    struct work_struct work;
};

struct io_cqe {
    __s32 res;
};

struct io_kiocb {
    struct file *file;
    __u8 opcode;
    struct io_cqe cqe;
};

#pragma clang attribute pop

// The opcodes of <linux/io_uring.h>, which does not compile for BPF.
enum {
    IORING_OP_READV = 1,
    IORING_OP_WRITEV = 2,
    IORING_OP_FSYNC = 3,
    IORING_OP_READ_FIXED = 4,
    IORING_OP_WRITE_FIXED = 5,
    IORING_OP_READ = 22,
    IORING_OP_WRITE = 23,
};

typedef struct {
    FileKey key;
    __u64 started_ns;
} FileRequest;

static const FileSums no_sums;
__u64 lost_requests;

// How many VMMs have each value in the low bits of their PID. It spares all others a look-up.
__u8 vmm_filter[VMM_FILTER_SIZE];

// A VMM's process -> its tenant. User space keeps it, and the filter.
DEFINE_MAP(file_vmms, HASH, __u32, __u64, 4096);

// The requests in flight, by the address of the kernel's object for each, or by their thread's id.
DEFINE_MAP(file_requests, HASH, __u64, FileRequest, 16384);

// User space empties it once an interval.
DEFINE_MAP(file_sums, HASH, FileKey, FileSums, 4096);

static __always_inline bool may_be_vmm(__u64 pid_tgid)
{
    return vmm_filter[(pid_tgid >> 32) % VMM_FILTER_SIZE];
}

// Fails for what cannot be a disk, such as a tap or an eventfd.
static __always_inline bool name_file(FileKey *key, struct file *file)
{
    unsigned short mode = BPF_CORE_READ(file, f_inode, i_mode);
    const char *name = BPF_CORE_READ(file, f_path.dentry, d_name.name);
    return (S_ISREG(mode) || S_ISBLK(mode)) &&
           bpf_probe_read_kernel_str(key->name, sizeof key->name, name) > 0;
}

// With no FILE, the request is named when it ends.
static __noinline int begin_request(__u64 id, StorageOp op, struct file *file)
{
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    const __u64 *tenant = bpf_map_lookup_elem(&file_vmms, &pid);
    if (!tenant)
        return 0;
    FileRequest request = { { *tenant, op }, bpf_ktime_get_ns() };
    if ((!file || name_file(&request.key, file)) &&
        bpf_map_update_elem(&file_requests, &id, &request, BPF_ANY) != 0)
        __sync_fetch_and_add(&lost_requests, 1);
    return 0;
}

static __always_inline void count_request(const FileRequest *request, long result)
{
    FileSums *sums = map_lookup_or_add(&file_sums, &request->key, &no_sums);
    if (!sums) {
        __sync_fetch_and_add(&lost_requests, 1);
        return;
    }
    __u64 latency_ns = bpf_ktime_get_ns() - request->started_ns;
    __sync_fetch_and_add(&sums->requests, 1);
    __sync_fetch_and_add(&sums->bytes, result > 0 ? result : 0);
    __sync_fetch_and_add(&sums->latency_ns, latency_ns);
    __sync_fetch_and_add(&sums->latencies[latency_bucket(latency_ns)], 1);
}

// A VMM makes a request again that was interrupted or would have blocked.
static __noinline int end_request(__u64 id, long result, struct file *file)
{
    FileRequest *request = bpf_map_lookup_elem(&file_requests, &id);
    if (!request)
        return 0;
    if (result != -EAGAIN && result != -EINTR &&
        (request->key.name[0] || name_file(&request->key, file)))
        count_request(request, result);
    bpf_map_delete_elem(&file_requests, &id);
    return 0;
}

// Threads

static __always_inline struct file *first_argument_as_file(struct pt_regs___storage *registers)
{
    struct task_struct___storage *task = (void *)bpf_get_current_task();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    __u32 fd = BPF_CORE_READ(registers, di);
    struct file *file = NULL;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
    return file;
}

#define HOOK_SYSTEM_CALL(call, op)                                                                 \
    SEC("fentry/__x64_sys_" #call)                                                                 \
    int BPF_PROG(on_##call, void *registers)                                                       \
    {                                                                                              \
        __u64 id = bpf_get_current_pid_tgid();                                                     \
        return may_be_vmm(id) ? begin_request(id, op, first_argument_as_file(registers)) : 0;      \
    }                                                                                              \
    SEC("fexit/__x64_sys_" #call)                                                                  \
    int BPF_PROG(after_##call, void *registers __attribute__((unused)), long result)               \
    {                                                                                              \
        __u64 id = bpf_get_current_pid_tgid();                                                     \
        return may_be_vmm(id) ? end_request(id, result, NULL) : 0;                                 \
    }

HOOK_SYSTEM_CALL(pread64, STORAGE_READ)
HOOK_SYSTEM_CALL(preadv, STORAGE_READ)
HOOK_SYSTEM_CALL(pwrite64, STORAGE_WRITE)
HOOK_SYSTEM_CALL(pwritev, STORAGE_WRITE)
HOOK_SYSTEM_CALL(pwritev2, STORAGE_WRITE)
HOOK_SYSTEM_CALL(fdatasync, STORAGE_FLUSH)
HOOK_SYSTEM_CALL(fsync, STORAGE_FLUSH)

// Native AIO

static __always_inline int begin_aio(void *id, StorageOp op, struct file *file)
{
    return may_be_vmm(bpf_get_current_pid_tgid()) ? begin_request((__u64)id, op, file) : 0;
}

SEC("fentry/aio_read")
int BPF_PROG(on_aio_read, struct kiocb *request)
{
    return begin_aio(request, STORAGE_READ, request->ki_filp);
}

SEC("fentry/aio_write")
int BPF_PROG(on_aio_write, struct kiocb *request)
{
    return begin_aio(request, STORAGE_WRITE, request->ki_filp);
}

SEC("fentry/aio_complete_rw")
int BPF_PROG(after_aio, struct kiocb *request, long result)
{
    return end_request((__u64)request, result, NULL);
}

SEC("fentry/aio_fsync")
int BPF_PROG(on_aio_fsync, struct fsync_iocb *request)
{
    return begin_aio(&request->work, STORAGE_FLUSH, request->file);
}

SEC("fexit/aio_fsync_work")
int BPF_PROG(after_aio_fsync, struct work_struct *work)
{
    return end_request((__u64)work, 0, NULL);
}

// io_uring, where a request has no file until it is issued. Some thread of its own process ends it.

static __always_inline int begin_uring(struct io_kiocb *request)
{
    if (!may_be_vmm(bpf_get_current_pid_tgid()))
        return 0;
    switch (request->opcode) {
    case IORING_OP_READ:
    case IORING_OP_READV:
    case IORING_OP_READ_FIXED:
        return begin_request((__u64)request, STORAGE_READ, NULL);
    case IORING_OP_WRITE:
    case IORING_OP_WRITEV:
    case IORING_OP_WRITE_FIXED:
        return begin_request((__u64)request, STORAGE_WRITE, NULL);
    case IORING_OP_FSYNC:
        return begin_request((__u64)request, STORAGE_FLUSH, NULL);
    default:
        return 0;
    }
}

SEC("tp_btf/io_uring_submit_req")
int BPF_PROG(on_uring_request, struct io_kiocb *request)
{
    return begin_uring(request);
}

// The same tracepoint's earlier name.
SEC("tp_btf/io_uring_submit_sqe")
int BPF_PROG(on_uring_entry, struct io_kiocb *request)
{
    return begin_uring(request);
}

SEC("tp_btf/io_uring_complete")
int BPF_PROG(after_uring, void *ring __attribute__((unused)), struct io_kiocb *request)
{
    if (!may_be_vmm(bpf_get_current_pid_tgid()))
        return 0;
    return end_request((__u64)request, BPF_CORE_READ(request, cqe.res),
                       BPF_CORE_READ(request, file));
}
