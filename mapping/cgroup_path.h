// Tells from a cgroup's path, and from nothing else, which tenants it lies in.
#pragma once

#include "mapping/tenant.h"

#define LIBVIRT_QEMU "libvirt-qemu"
#define POD_RUNTIME "kubernetes"  // a pod's own cgroup, outside its containers
#define UNKNOWN_RUNTIME "unknown" // the path has a container's id, but does not say whose

enum {
    MAX_CGROUP_OWNERS = 4,
    MAX_OWNER_ID_BYTES = 256
};

typedef struct {
    TenantKind kind;
    const char *runtime;
    char id[MAX_OWNER_ID_BYTES]; // a container's id or name, a domain's name, a unit; or empty
    size_t path_length;          // this much of the path is the owner's own cgroup
    int64_t delegate_uid;        // the unprivileged user who could have named it, or -1
} CgroupOwner;

// Outermost first. There is always one; any after it are containers inside containers.
typedef struct {
    CgroupOwner owners[MAX_CGROUP_OWNERS];
    unsigned count;
} CgroupOwners;

void cgroup_path_classify(const char *path, CgroupOwners *result);

// What to call an owner that has no better name: its id, or 12 digits of a long hexadecimal one.
char *cgroup_owner_short_name(const CgroupOwner *owner);
