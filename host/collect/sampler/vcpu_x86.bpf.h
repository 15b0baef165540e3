// Reads a guest's registers from KVM, since a perf_event program is given only the host's.
#pragma once

#include "host/collect/guest_memory/memslots.bpf.h"
#include "symbols/guest_memory/layout.h"

enum {
    PF_VCPU = 1,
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

struct task_struct___flags {
    unsigned int flags;
};

#pragma clang attribute pop

// Whether the interrupt that takes this sample made the vCPU leave its guest.
static __always_inline bool vcpu_was_in_guest(struct kvm_vcpu___sampler *vcpu, void *task)
{
    if (bpf_core_field_exists(vcpu->arch.handling_intr_from_guest))
        return BPF_CORE_READ(vcpu, arch.handling_intr_from_guest);
    // Linux 5.15 has no such mark, but it counts a task's time as its guest's over the same window.
    return BPF_CORE_READ((struct task_struct___flags *)task, flags) & PF_VCPU;
}

static __always_inline __u64 vcpu_register(struct kvm_vcpu_arch___sampler *arch, int number)
{
    __u64 value;
    bpf_probe_read_kernel(&value, sizeof value,
                          (void *)arch + bpf_core_field_offset(arch->regs) + number * sizeof value);
    return value;
}

// Intel leaves the instruction pointer in the VMCS until someone fetches it.
static __always_inline bool vcpu_ip_is_fresh(struct kvm_vcpu_arch___sampler *arch)
{
    __u32 fresh;
    __u32 offset = bpf_core_field_exists(arch->regs_avail)
                       ? bpf_core_field_offset(arch->regs_avail)
                       : bpf_core_field_offset(struct kvm_vcpu_arch___bitmap, regs_avail);
    bpf_probe_read_kernel(&fresh, sizeof fresh, (void *)arch + offset);
    return fresh & 1 << REGISTER_IP;
}

// Zeros where the registers are encrypted, stale, or those of a guest's own guest.
static __always_inline GuestRegisters vcpu_registers(struct kvm_vcpu___sampler *vcpu)
{
    struct kvm_vcpu_arch___sampler *arch = (void *)vcpu + bpf_core_field_offset(vcpu->arch);
    if (BPF_CORE_READ(arch, guest_state_protected) || BPF_CORE_READ(vcpu, stat.guest_mode) ||
        !vcpu_ip_is_fresh(arch))
        return (GuestRegisters){ 0 };
    return (GuestRegisters){
        .ip = bpf_core_field_exists(arch->rip) ? BPF_CORE_READ(arch, rip)
                                               : vcpu_register(arch, REGISTER_IP),
        .bp = vcpu_register(arch, REGISTER_BP),
    };
}
