// A sample as the BPF program writes it.
#pragma once

#include "host/ledger/state.h"
#include "host/resolve/interpreted_stack.h"

enum {
    MAX_CHAIN_BYTES = 127 * 8,    // the kernel's own default limit
    STACK_PIECE_BYTES = 16 << 10, // also all that is copied of a stack whose top is unknown
    MAX_STACK_BYTES = 128 << 10,
};

typedef enum {
    RECORD_CHAINS,      // the kernel's chain, then the user's
    RECORD_USER_STATE,  // the same, then a struct pt_regs
    RECORD_STACK_PIECE, // this is no sample, but a StackPiece
    RECORD_GUEST,       // nothing
    RECORD_GUEST_WALK,  // a GuestWalk, without the bytes that it does not use
} RecordKind;

// The way in which an event's samples arrive. The values are those of KVM's kvm_intr_type.
typedef enum {
    ARRIVES_BY_CALL, // from the host's own code
    ARRIVES_BY_IRQ,
    ARRIVES_BY_NMI,
} SampleRoute;

// The copy of a user's stack comes in pieces, before the sample that has the same CPU and time.
typedef struct StackPiece {
    __u16 kind;
    __u16 cpu;
    __u32 offset; // from the stack pointer
    __u64 time_ns;
} StackPiece;

// The kind says what follows.
typedef struct SampleRecord {
    __u16 kind;
    __u16 is_in_kernel; // the host's
    __u32 kernel_bytes;
    __u64 time_ns;
    __u64 start_ns;
    ExitReason exit;
    __u64 address;      // of the guest's instruction or the host's; 0 if it is not known
    __u64 exit_address; // where the guest stands, while the host handles an exit; or 0
    ProcessKeys keys;   // with RECORD_USER_STATE
    __u32 host_pid;
    __u32 host_tid;
    __u32 pid;
    __u32 host_uid;
    Slot slot;
    __u32 cpu;
    char name[16];
} SampleRecord;
