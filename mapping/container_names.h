// Finds a container's name in its runtime's files. No daemon is asked, so none can keep us waiting.
// In Kubernetes a name is NAMESPACE/POD/CONTAINER. Wherever a name is found, RUNTIME is set to the
// runtime that had it. ROOT is "" for this host.
#pragma once

#include "mapping/cgroup_path.h"
#include "mapping/container_monitor.h"

typedef struct ContainerNames ContainerNames;

ContainerNames *container_names_new(const char *root);
void container_names_free(ContainerNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ContainerNames, container_names_free)

typedef struct {
    char *name;
    const char *runtime;
    bool is_provisional; // it is a short id, and the searches below may find better
} OwnerName;

// The best name for any owner of a cgroup that the runtimes' usual folders give. PARENT is the name
// of the container around it, or NULL. The caller frees the name.
OwnerName container_names_choose(ContainerNames *names, const CgroupOwner *owner,
                                 const char *parent);

// For a container inside a guest, of which only the id is known. The first is what to call it
// without its name. The second seeks that in the guest's root, may block, and may give NULL.
char *container_short_name(const char *id);
char *container_name_from_guest(const char *root, const char *id);

// These two may block, and any thread may call them. They give NULL if they find nothing.
char *container_name_from_home(const char *root, const CgroupOwner *owner, const char **runtime);
char *container_name_from_monitor(const char *proc, const ContainerMonitor *monitor,
                                  const CgroupOwner *owner, const char **runtime);
