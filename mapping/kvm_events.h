// KVM announces each VM that is made or destroyed, as a uevent. Listening needs neither BPF nor a
// descriptor for each VM.
#pragma once

#include "mapping/kvm.h"

typedef struct KvmEvents KvmEvents;

typedef enum {
    KVM_VM_CREATED,
    KVM_VM_DESTROYED,
    KVM_EVENTS_LOST,
} KvmEvent;

typedef void KvmEventFunc(KvmEvent event, const KvmHandle *handle, void *data);

// Calls FUNC from the default main context. It gives NULL if uevents are out of reach.
KvmEvents *kvm_events_new(KvmEventFunc *func, void *data);
void kvm_events_free(KvmEvents *events);
