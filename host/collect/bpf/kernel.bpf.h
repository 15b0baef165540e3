// The kernel's types, as far as more than one BPF program needs them. libbpf finds each field by
// name in the running kernel, so order and gaps do not matter. A program that needs other fields
// declares a flavour of its own, such as `struct task_struct___sampler`.
#pragma once

#include "host/collect/bpf/maps.bpf.h"

#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

char LICENSE[] SEC("license") = "GPL";

enum {
    TASK_RUNNING = 0,
    TASK_DEAD = 0x80,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    __u64 id;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
    int id;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
    struct cgroup_root *root;
};

enum cgroup_subsys_id {
    cpu_cgrp_id,
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct rq {
    __u64 clock;
    __u64 clock_task;
    int cpu;
    unsigned int core_enabled;
};

struct task_group {
    struct cgroup_subsys_state css;
    struct cfs_rq **cfs_rq;
};

struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
    int throttle_count;
    __u64 throttled_clock_pelt_time;
    __u64 throttled_clock_self;
    __u64 throttled_clock_self_time;
};

struct sched_entity {
    __u64 exec_start;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    unsigned long long last_arrival;
    unsigned long long last_queued;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct thread_info {
    __u32 cpu;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state;
    unsigned int on_cpu;
    int prio;
    int pid;
    int tgid;
    char comm[16];
    bool throttled;
    __u64 start_boottime;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    struct pid *thread_pid;
    struct css_set *cgroups;
    struct sched_entity se;
    struct sched_info sched_info;
    struct hlist_head preempt_notifiers;
};

struct preempt_notifier {
    struct hlist_node link;
};

struct rcuwait {
    struct task_struct *task;
};

struct kvm_vcpu_stat_generic {
    __u64 halt_poll_success_ns;
    __u64 halt_poll_fail_ns;
};

struct kvm_vcpu_stat {
    struct kvm_vcpu_stat_generic generic;
};

struct kvm_vcpu {
    struct preempt_notifier preempt_notifier;
    int vcpu_id;
    int mode;
    struct pid *pid;
    struct kvm_run *run;
    struct rcuwait wait;
    struct {
        __u32 queued;
    } async_pf;
    struct kvm_vcpu_stat stat;
};

#pragma clang attribute pop

static __always_inline struct cgroup_subsys_state *css_set_state(struct css_set *set,
                                                                 __u32 controller)
{
    struct cgroup_subsys_state *state = NULL;
    void *states = (void *)set + bpf_core_field_offset(struct css_set, subsys);
    bpf_probe_read_kernel(&state, sizeof(state), states + controller * sizeof(state));
    return state;
}

// 0 on an idle CPU. Newer kernels make this two loads, where the helper for ids is a call.
static __always_inline __u32 current_tid(void)
{
    return bpf_get_current_task_btf()->pid;
}

// The verifier passes no kernel pointer for a number, unless it has been through memory of ours.
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

// The task's id in its innermost PID namespace. The result is for BPF_CORE_READ() only.
static __always_inline struct upid *task_inner_upid(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    return (void *)pid + bpf_core_field_offset(pid->numbers) +
           BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);
}

// The vCPU that a task has loaded, or NULL. The result is for BPF_CORE_READ() only.
static __always_inline struct kvm_vcpu *task_loaded_vcpu(struct task_struct *task)
{
    if (!bpf_core_type_exists(struct kvm_vcpu))
        return NULL;
    void *notifier = BPF_CORE_READ(task, preempt_notifiers.first);
    if (!notifier)
        return NULL;
    return notifier - bpf_core_field_offset(struct kvm_vcpu, preempt_notifier);
}
