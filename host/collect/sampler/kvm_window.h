// KVM takes the interrupt that ended a guest's run in a short window, and perf calls every sample
// in that window the guest's. But the softirqs that follow an interrupt run there too. Without BPF,
// this tells them apart by where the host was interrupted.
#pragma once

#include "symbols/kallsyms.h"

// It starts out zeroed.
typedef struct {
    bool has_tried;
    Kallsyms *table; // NULL if it could not be had
} KvmWindow;

// Whether the host's registers, at a sample that perf calls the guest's, are those of other work.
bool kvm_window_was_busy(KvmWindow *window, uint64_t host_address, uint64_t host_flags);

// Frees the table, as when KVM's code may have moved.
void kvm_window_forget(KvmWindow *window);
