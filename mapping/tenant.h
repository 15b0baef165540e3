// A tenant is whoever a thread works for: a VM, a container, a systemd service, or the host.
// All of its text comes from outside, and may hold any bytes but NUL.
#pragma once

#include "mapping/vm_hardware.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Ids grow from 1 and are never reused; 0 is none. They are also the ids in a recording.
typedef int64_t TenantId;
typedef int64_t VcpuId;

enum {
    HOST_TENANT = 1
};

#define HOST_PID_NAMESPACE 0xeffffffcu // the fixed inode of the first PID namespace
#define OWN_RUNTIME "virtprof"         // of the service that is virtprof itself

typedef enum {
    TENANT_HOST,
    TENANT_SERVICE,
    TENANT_CONTAINER,
    TENANT_VM,
} TenantKind;

typedef enum {
    ROLE_TASK, // any thread outside a VM
    ROLE_VCPU,
    ROLE_EMULATOR,
    ROLE_IO,
    ROLE_VHOST,
} ThreadRole;

typedef struct {
    VcpuId id;
    int index;      // counts from 0, in the order of kvm_id
    int kvm_id;     // the VMM's choice, which may have gaps
    pid_t host_tid; // 0 until a thread is seen to run it
} Vcpu;

// A kernel thread that works for a VM from outside its process: vhost-N or kvm-pit/N.
typedef struct {
    pid_t host_tid;
    ThreadRole role;
} VmWorker;

typedef struct Tenant {
    TenantId id;
    TenantId parent; // the container that it runs in, if any
    TenantKind kind;
    char *name;
    const char *runtime; // "docker", "libvirt-qemu", "systemd"; NULL for the host
    char *runtime_id;    // the UUID, container id or unit; may be NULL
    char *cgroup;        // its topmost cgroup; for a VM that has none, that of its process
    bool is_gone;

    // For a VM only. One that is known by its cgroup alone has no process yet.
    pid_t host_pid;
    pid_t inner_pid;   // in the process's own PID namespace
    uint64_t start_ns; // of the process, on CLOCK_BOOTTIME, rounded down to a clock tick
    GArray *vcpus;     // of Vcpu, by index
    GArray *workers;   // of VmWorker
    VmHardware hardware;
    bool halts_in_kvm;     // so a vCPU that sleeps in the VMM is not merely idle
    bool is_incoming;      // it was started to receive a migration
    struct Domain *domain; // what libvirt has said of it, or NULL
} Tenant;

const char *tenant_kind_name(TenantKind kind);
const char *thread_role_name(ThreadRole role);

// The role of a VM's thread that runs no vCPU, by its name.
ThreadRole thread_role_from_name(const char *name);

// Whether it is virtprof itself, whose cgroup is that of whatever started it.
bool tenant_is_own(const Tenant *tenant);

// Whether it is a VM or a container. Only those have a state.
bool tenant_has_state(const Tenant *tenant);

// The index that a thread's name gives it as a vCPU, or -1.
int vcpu_index_from_name(const char *name);

// The vCPU that a thread runs, or NULL.
const Vcpu *tenant_find_vcpu(const Tenant *tenant, pid_t host_tid);

// Names can collide. This cannot, within one map: "web-01#7".
char *tenant_key(const Tenant *tenant);
