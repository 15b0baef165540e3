// Reads why a vCPU left its guest from the control block that it shares with an AMD CPU.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct vmcb_control_area {
    __u32 exit_code; // the low half, where it has 64 bits
};

struct vmcb {
    struct vmcb_control_area control;
};

struct vcpu_svm {
    struct kvm_vcpu vcpu;
    struct vmcb *vmcb;
};

#pragma clang attribute pop

static __always_inline bool svm_is_known(void)
{
    return bpf_core_field_exists(struct vcpu_svm, vcpu) &&
           bpf_core_field_exists(struct vcpu_svm, vmcb) &&
           bpf_core_field_exists(struct vmcb, control.exit_code);
}

static __always_inline __u32 svm_exit_code(struct kvm_vcpu *vcpu)
{
    if (!svm_is_known())
        return 0;
    struct vcpu_svm *svm = (void *)vcpu - bpf_core_field_offset(struct vcpu_svm, vcpu);
    return BPF_CORE_READ(svm, vmcb, control.exit_code);
}
