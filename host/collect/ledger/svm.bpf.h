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

// Any type would do that begins with a word, and this one can never change.
struct __kernel_timespec___word {
    __u64 tv_sec;
};

#pragma clang attribute pop

// The loader supplies this: see kernel_types_for().
enum kernel_type_id {
    TIMESPEC_TYPE_ID,
};

// From Linux 6.2.
extern void *bpf_rdonly_cast(const void *address, __u32 type_id) __ksym __weak;

static __always_inline bool svm_is_known(void)
{
    return bpf_core_field_exists(struct vcpu_svm, vcpu) &&
           bpf_core_field_exists(struct vcpu_svm, vmcb) &&
           bpf_core_field_exists(struct vmcb, control.exit_code);
}

// A cast spares the call, but only to a type of the kernel's own, and not to a module's.
static __always_inline __u64 load_word(const void *address, bool may_cast)
{
    if (may_cast) {
        struct __kernel_timespec___word *cast =
            bpf_rdonly_cast(address, bpf_core_enum_value(enum kernel_type_id, TIMESPEC_TYPE_ID));
        return cast->tv_sec;
    }
    __u64 word;
    bpf_probe_read_kernel(&word, sizeof(word), address);
    return word;
}

static __always_inline __u32 svm_exit_code(struct kvm_vcpu *vcpu, bool may_cast)
{
    if (!svm_is_known())
        return 0;
    struct vcpu_svm *svm = (void *)vcpu - bpf_core_field_offset(struct vcpu_svm, vcpu);
    struct vmcb *vmcb = (struct vmcb *)load_word(&svm->vmcb, may_cast);
    return load_word(&vmcb->control.exit_code, may_cast);
}
