// The settings of a VM that can explain why it is slow.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_MODEL_BYTES = 24
};

typedef enum {
    BALLOON_NONE,
    BALLOON_PLAIN,
    BALLOON_REPORTING, // the guest also gives back its free pages, unasked
} BalloonKind;

// What is zero or empty is absent, or not known.
typedef struct {
    bool is_emulated;     // QEMU runs its code with TCG, and not with KVM
    bool is_described;    // its VMM is one whose settings we can read
    int64_t memory_bytes; // with the balloon empty
    int io_threads;
    BalloonKind balloon;
    char emulated_disk[MAX_MODEL_BYTES]; // of one that is not virtio: "ide"
    char emulated_nic[MAX_MODEL_BYTES];  // "e1000"
} VmHardware;
