// Whose thread is it? The map knows the host's tenants, and follows them as they come and go.
//
// A thread belongs to the VM that has it as a worker; else to the VM whose process it is in; else
// to virtprof, if it is ours; else to the tenant of its cgroup. The map owns every Tenant and Vcpu
// that it returns. A Tenant stays valid until its TENANT_FORGOTTEN event, a minute or so after it
// has gone; a Vcpu only until the next call that is given a map it may change. Use the map on the
// default main context's thread.
#pragma once

#include "mapping/hierarchy.h"
#include "mapping/tenant.h"
#include "mapping/tenant_state.h"

typedef struct TenantMap TenantMap;

// Finds the VMs that run now. Other tenants are added when they are first asked for, or by
// tenant_map_scan(). It fails inside a PID namespace, where the kernel's PIDs would mislead us.
TenantMap *tenant_map_new(GError **error);

// That check by itself.
bool tenant_map_check_namespace(GError **error);

// A map of a copy of a host's files: ROOT holds proc/, sys/, run/ and var/.
TenantMap *tenant_map_new_at(const char *root, const Hierarchy *hierarchy);

void tenant_map_free(TenantMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TenantMap, tenant_map_free)

const Hierarchy *tenant_map_hierarchy(const TenantMap *map);

// Looking up

// NULL if the id is unknown or forgotten.
const Tenant *tenant_map_get(const TenantMap *map, TenantId id);

// The tenants that have not gone, by id. Unref the array; the map owns what it holds.
GPtrArray *tenant_map_list(const TenantMap *map);

// The tenant of a cgroup of tenant_map_hierarchy(), even a removed one. It is the host if the
// cgroup cannot be found. One hash look-up, after the first time.
const Tenant *tenant_map_find_cgroup(TenantMap *map, uint64_t cgroup_id);

// The same by path, which the hierarchies of other controllers usually share.
const Tenant *tenant_map_find_path(TenantMap *map, const char *path);

// The VM of a process, even a gone one, or NULL. START_NS is the start_boottime of the process's
// leader; 0 stands for whichever VM had that PID last.
const Tenant *tenant_map_find_vm(const TenantMap *map, pid_t host_pid, uint64_t start_ns);

// virtprof's own tenant, if the process is this one or a child that works for it; else NULL.
const Tenant *tenant_map_find_own(TenantMap *map, pid_t host_pid, pid_t parent_pid,
                                  uint64_t start_ns);

// Says that a child of ours is the user's command, and so belongs to the tenant of its cgroup.
void tenant_map_disown(TenantMap *map, pid_t command_pid);

typedef struct {
    const Tenant *tenant;
    ThreadRole role;
    const Vcpu *vcpu; // for ROLE_VCPU
} ThreadOwner;

// Reads /proc, so it is not for every sample. It fails if the thread has gone.
bool tenant_map_find_thread(TenantMap *map, pid_t host_tid, ThreadOwner *owner);

// The host TIDs (pid_t) of the threads that a tenant has now, in rising order. It reads /proc too.
GArray *tenant_map_list_threads(TenantMap *map, const Tenant *tenant);

// Events from the kernel. Pass them on at once: names can be read only while their tenant lives.

void tenant_map_add_cgroup(TenantMap *map, uint64_t cgroup_id, const char *path);
void tenant_map_remove_cgroup(TenantMap *map, uint64_t cgroup_id);

typedef struct {
    pid_t host_pid;
    pid_t host_tid;
    uint64_t start_ns;  // the start_boottime of the process's leader
    int kvm_id;         // kvm_vcpu.vcpu_id, or -1 if unknown
    uint64_t cgroup_id; // for when the process has already gone; may be 0
} VcpuSighting;

// Notes that a thread runs a vCPU, and adds its VM if that is new. It never fails, and may repeat.
ThreadOwner tenant_map_add_vcpu(TenantMap *map, const VcpuSighting *sighting);

// The kernel announces no QEMU that runs without KVM, so tell the map of each thread's name. That
// costs a few comparisons, unless the name is one of QEMU's and the process is new.
void tenant_map_notice_thread(TenantMap *map, pid_t host_pid, const char *thread_name);

// For whoever sees no threads come: reads the name of every process.
void tenant_map_notice_all(TenantMap *map);

// States. libvirt announces those of its VMs; the rest are known only for a look at the tenant.
// Times are on CLOCK_MONOTONIC.

// What the scheduler and KVM show of a tenant.
typedef struct {
    int64_t since_ns;      // when a pause would have begun, if there is one now
    int64_t until_ns;      // when the last would have ended, if there is none
    int64_t ran_ns;        // the start of an interval in which it ran, or 0
    bool is_logging_dirty; // KVM notes each page that the guest writes to
} StateClues;

// Reads a few files in /proc and the cgroups.
void tenant_map_look_at_state(TenantMap *map, const Tenant *tenant, const StateClues *clues);

// As it was last seen.
TenantState tenant_map_state(TenantMap *map, const Tenant *tenant);

// The state other than running that it was in for the longest part of a span which has just ended.
// If none is known, this takes a look, unless there has just been one.
TenantState tenant_map_state_during(TenantMap *map, const Tenant *tenant, int64_t from_ns,
                                    int64_t to_ns);

// Calls FUNC for each spell in the span that a tenant spent in a state other than running. It also
// gives the BYTES by which each balloon has moved since the last call.
typedef void StateFunc(const Tenant *tenant, TenantState state, int64_t state_ns, int64_t bytes,
                       void *data);
void tenant_map_take_states(TenantMap *map, int64_t from_ns, int64_t to_ns, StateFunc *func,
                            void *data);

// Keeping up

// Walks the hierarchy: adds each tenant that has a thread, and ends those whose cgroup has gone.
// Whoever gets no events of cgroups from the kernel calls it now and then.
void tenant_map_scan(TenantMap *map);

// Call it about once a second. It does a bounded amount of work, however many tenants there are.
void tenant_map_refresh(TenantMap *map);

// Some containers go by their short ids until a search in the background finds their names, and a
// refresh applies them. This waits for those searches.
void tenant_map_await_names(TenantMap *map, int timeout_ms);

// Asks libvirt again, in the background; each VM's `domain` then changes. The map does so by itself
// when a VM of libvirt's appears, or libvirt says that one has changed.
void tenant_map_ask_libvirt(TenantMap *map);

// Asks in the background for the counters of the disks in a VM's `domain`, which then change with
// no event. VMs take turns, at 10 disks a second for the whole host after a burst of 256.
void tenant_map_poll_disks(TenantMap *map, const Tenant *vm);

// Waits for the answers that are due. It fails if they did not come in time, or libvirt is gone.
bool tenant_map_await_libvirt(TenantMap *map, int timeout_ms, GError **error);

typedef struct {
    int64_t daemon_ns; // for all of our requests so far
    int64_t child_ns;  // of the child that makes them now; those before it have been reaped
} LibvirtCpu;

LibvirtCpu tenant_map_libvirt_cpu(const TenantMap *map);

typedef enum {
    TENANT_ADDED,
    TENANT_CHANGED, // its name, process, vCPUs, workers, hardware or domain
    TENANT_GONE,
    TENANT_FORGOTTEN, // it is about to be freed
} TenantEvent;

// FUNC is first told of each tenant that is there already. It may look tenants up by id, but must
// not change the map.
typedef void TenantFunc(const Tenant *tenant, TenantEvent event, void *data);
void tenant_map_watch(TenantMap *map, TenantFunc *func, void *data);
void tenant_map_unwatch(TenantMap *map, TenantFunc *func, void *data);
