// What a VMM's command line says of its VM. Nothing else of it is kept, since it may hold secrets.
#pragma once

#include "mapping/vm_hardware.h"

#include <glib.h>
#include <stdint.h>

typedef struct {
    const char *runtime; // "qemu", "firecracker"; "kvm" for a VMM that we do not know
    char *name;          // may be NULL
    char *id;            // its UUID, or the id that Proxmox or Firecracker gave it; may be NULL
    VmHardware hardware;
    bool halts_in_kvm; // these two as in Tenant
    bool is_incoming;
    int cpu_count;       // 0 if it is not given
    bool has_one_thread; // for all vCPUs, if TCG runs them
} VmmArguments;

// TEXT is as in /proc/PID/cmdline, with a NUL after its SIZE bytes.
VmmArguments vmm_arguments_parse(const char *text, size_t size);
void vmm_arguments_clear(VmmArguments *arguments);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VmmArguments, vmm_arguments_clear)

// The guest-cid of its vsock device, or 0.
uint32_t vmm_arguments_find_cid(const char *text, size_t size);
