// Reads a guest's registers from KVM, since a perf_event program is given only the host's.
#pragma once

#include "host/collect/guest_memory/memslots.bpf.h"
#include "host/collect/sampler/record.h"
#include "host/guests/memory/layout.h"

enum {
    PF_VCPU = 1,
    REGISTER_SP = 4,
    REGISTER_BP = 5,
    REGISTER_IP = 16,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kvm_vcpu_arch___sampler {
    unsigned long regs[1];
    unsigned long rip; // from Linux 7.2; before that it is among the others
    __u32 regs_avail;
    __u8 handling_intr_from_guest;
    bool guest_state_protected;
};

struct kvm_vcpu_arch___bitmap {
    unsigned long regs_avail[1];
};

struct kvm_vcpu_stat___sampler {
    __u64 guest_mode;
};

struct kvm_vcpu___sampler {
    struct kvm *kvm;
    struct kvm_vcpu_arch___sampler arch;
    struct kvm_vcpu_stat___sampler stat;
};

struct task_struct___window {
    unsigned int flags;
    void *stack;
};

#pragma clang attribute pop

// Whether KVM is taking an interrupt of that kind, which made the task leave its guest. VCPU is
// NULL if there is none, and also where KVM's types are not known.
static __always_inline bool vcpu_takes_interrupt(struct kvm_vcpu___sampler *vcpu, void *task,
                                                 SampleRoute route)
{
    if (bpf_core_field_exists(vcpu->arch.handling_intr_from_guest))
        return vcpu && BPF_CORE_READ(vcpu, arch.handling_intr_from_guest) == route;
    // Linux 5.15 has no such mark, but it counts a task's time as its guest's over the same window.
    return BPF_CORE_READ((struct task_struct___window *)task, flags) & PF_VCPU;
}

// Whether the interrupt that takes this sample made the vCPU leave its guest. KVM's mark stays on
// through another interrupt's handler and the softirqs that end it, but those have their own stack.
static __always_inline bool vcpu_was_in_guest(void *vcpu, SampleRoute route, __u64 host_sp)
{
    void *task = bpf_get_current_task_btf();
    return route != ARRIVES_BY_CALL && vcpu_takes_interrupt(vcpu, task, route) &&
           host_sp >= (__u64)BPF_CORE_READ((struct task_struct___window *)task, stack) &&
           host_sp < (__u64)bpf_task_pt_regs(task);
}

static __always_inline __u64 vcpu_register(struct kvm_vcpu_arch___sampler *arch, int number)
{
    __u64 value;
    bpf_probe_read_kernel(&value, sizeof value,
                          (void *)arch + bpf_core_field_offset(arch->regs) + number * sizeof value);
    return value;
}

// Intel leaves the instruction and stack pointers in the VMCS until someone fetches them.
static __always_inline bool vcpu_register_is_fresh(struct kvm_vcpu_arch___sampler *arch, int number)
{
    __u32 fresh;
    __u32 offset = bpf_core_field_exists(arch->regs_avail)
                       ? bpf_core_field_offset(arch->regs_avail)
                       : bpf_core_field_offset(struct kvm_vcpu_arch___bitmap, regs_avail);
    bpf_probe_read_kernel(&fresh, sizeof fresh, (void *)arch + offset);
    return fresh & 1 << number;
}

// Zeros where the registers are out of reach, encrypted, stale, or those of a guest's own guest.
static __always_inline GuestRegisters vcpu_registers(struct kvm_vcpu___sampler *vcpu)
{
    if (!bpf_core_type_exists(struct kvm_vcpu) || !vcpu)
        return (GuestRegisters){ 0 };
    struct kvm_vcpu_arch___sampler *arch = (void *)vcpu + bpf_core_field_offset(vcpu->arch);
    if (BPF_CORE_READ(arch, guest_state_protected) || BPF_CORE_READ(vcpu, stat.guest_mode) ||
        !vcpu_register_is_fresh(arch, REGISTER_IP))
        return (GuestRegisters){ 0 };
    return (GuestRegisters){
        .ip = bpf_core_field_exists(arch->rip) ? BPF_CORE_READ(arch, rip)
                                               : vcpu_register(arch, REGISTER_IP),
        .bp = vcpu_register(arch, REGISTER_BP),
        .sp = vcpu_register_is_fresh(arch, REGISTER_SP) ? vcpu_register(arch, REGISTER_SP) : 0,
    };
}
