// The ways in which a guest reaches a device. The kernel and user space share this.
#pragma once

typedef enum {
    ACCESS_PORT,
    ACCESS_MMIO,
    ACCESS_MSR,
    ACCESS_KINDS,
} AccessKind;

// KVM traces a read of MMIO with this type before the VMM serves it, and again afterwards.
enum {
    KVM_TRACE_MMIO_READ_UNSATISFIED = 0,
};

static inline const char *access_kind_name(AccessKind kind)
{
    return kind == ACCESS_PORT ? "port" : kind == ACCESS_MMIO ? "mmio" : "msr";
}
