// The sampler's way into the walker of interpreted stacks. That is another program, which is loaded
// only once an interpreter has been sampled. Until then the call falls through.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/interpreters/call.h"

DEFINE_MAP(walker_calls, PERCPU_ARRAY, __u32, WalkerCall, 1);
DEFINE_MAP(walkers, PROG_ARRAY, __u32, __u32, 1);

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct file___walker {
    struct inode *f_inode;
};

struct mm_struct___walker {
    unsigned long start_code;
    unsigned long start_stack;
    struct file___walker *exe_file;
};

struct nsproxy___walker {
    struct mnt_namespace *mnt_ns;
};

struct task_struct___walker {
    struct mm_struct___walker *mm;
    struct nsproxy___walker *nsproxy;
    struct {
        unsigned long fsbase;
    } thread;
};

#pragma clang attribute pop

static __always_inline __u64 mix_key(__u64 key, __u64 word)
{
    key = (key ^ word) * 0x9e3779b97f4a7c15;
    return key ^ key >> 32;
}

static __always_inline ProcessKeys process_keys(__u32 uid)
{
    const struct task_struct___walker *task = (void *)bpf_get_current_task();
    const struct mm_struct___walker *mm = BPF_CORE_READ(task, mm);
    __u64 owner = mix_key(mix_key(0, (__u64)BPF_CORE_READ(task, nsproxy, mnt_ns)), uid);
    __u64 program = mix_key(owner, (__u64)BPF_CORE_READ(mm, exe_file, f_inode));
    __u64 image = mix_key(program, BPF_CORE_READ(mm, start_code));
    return (ProcessKeys){ program, mix_key(image, BPF_CORE_READ(mm, start_stack)) };
}

// It may not return, so it comes last.
static __always_inline void call_walker(void *context, __u64 time_ns, ProcessKeys keys)
{
    const struct task_struct___walker *task = (void *)bpf_get_current_task();
    WalkerCall *call = bpf_map_lookup_elem(&walker_calls, &(__u32){ 0 });
    if (!call)
        return;
    *call = (WalkerCall){ time_ns, BPF_CORE_READ(task, thread.fsbase), keys };
    bpf_tail_call(context, &walkers, 0);
}
