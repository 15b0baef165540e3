// Lists the memory slots of every VM, by way of the descriptor that its VMM holds.
#include "host/collect/guest_memory/memslots.bpf.h"
#include "host/collect/guest_memory/view.h"

#include <linux/magic.h>

enum {
    MAX_MEMSLOTS = 512,
    ID_BUCKETS = 128,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block {
    unsigned long s_magic;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
    struct super_block *d_sb;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    void *private_data;
};

struct task_struct___memslots {
    struct mm_struct *mm;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task_file {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    struct file *file;
};

#pragma clang attribute pop

static __always_inline bool is_vm(struct file *file)
{
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    if (BPF_CORE_READ(dentry, d_sb, s_magic) != ANON_INODE_FS_MAGIC)
        return false;
    static const char wanted[8] = "kvm-vm";
    __u64 name = 0;
    bpf_probe_read_kernel_str(&name, sizeof name, BPF_CORE_READ(dentry, d_name.name));
    return name == *(const __u64 *)wanted;
}

static __always_inline void write_memslot(struct seq_file *seq, MemslotRecord *record,
                                          struct kvm_memory_slot *slot)
{
    record->slot = (GuestMemslot){ BPF_CORE_READ(slot, base_gfn) * GUEST_PAGE_BYTES,
                                   BPF_CORE_READ(slot, npages) * GUEST_PAGE_BYTES,
                                   BPF_CORE_READ(slot, userspace_addr) };
    bpf_seq_write(seq, record, sizeof *record);
}

// Slots hang in a hash by their ids, through one of their two nodes.
static __always_inline void write_hash(struct seq_file *seq, MemslotRecord *record,
                                       struct kvm_memslots *slots)
{
    struct hlist_head *buckets = (void *)slots + bpf_core_field_offset(slots->id_hash);
    long node_offset = bpf_core_field_offset(struct kvm_memory_slot, id_node) +
                       BPF_CORE_READ(slots, node_idx) * bpf_core_type_size(struct hlist_node);
    for (int bucket = 0; bucket < ID_BUCKETS; bucket++) {
        struct hlist_node *node;
        bpf_probe_read_kernel(&node, sizeof(void *), (void **)buckets + bucket);
        for (int i = 0; node && i < MAX_MEMSLOTS / ID_BUCKETS; i++) {
            write_memslot(seq, record, (void *)node - node_offset);
            node = BPF_CORE_READ(node, next);
        }
    }
}

static __always_inline void write_array(struct seq_file *seq, MemslotRecord *record,
                                        struct kvm_memslots *slots)
{
    void *first = (void *)slots + bpf_core_field_offset(slots->memslots);
    int count = BPF_CORE_READ(slots, used_slots);
    for (int i = 0; i < count && i < MAX_MEMSLOTS; i++)
        write_memslot(seq, record, first + i * (long)bpf_core_type_size(struct kvm_memory_slot));
}

SEC("iter/task_file")
int list_memslots(struct bpf_iter__task_file *context)
{
    struct task_struct *task = context->task;
    struct file *file = context->file;
    if (!bpf_core_type_exists(struct kvm) || !task || !file || !is_vm(file))
        return 0;
    struct kvm *kvm = BPF_CORE_READ(file, private_data);
    if (BPF_CORE_READ(kvm, mm) != BPF_CORE_READ((struct task_struct___memslots *)task, mm))
        return 0;
    struct kvm_memslots *slots = BPF_CORE_READ(kvm, memslots[0]);
    MemslotRecord record = { BPF_CORE_READ(task, tgid), BPF_CORE_READ(slots, generation) };
    if (bpf_core_field_exists(slots->id_hash))
        write_hash(context->meta->seq, &record, slots);
    else
        write_array(context->meta->seq, &record, slots);
    return 0;
}
