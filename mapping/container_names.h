// Finds a container's name in its runtime's files. No daemon is asked, so none can keep us waiting.
#pragma once

#include "mapping/cgroup_path.h"

typedef struct ContainerNames ContainerNames;

// ROOT is "" for this host.
ContainerNames *container_names_new(const char *root);
void container_names_free(ContainerNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ContainerNames, container_names_free)

// The best name for any owner of a cgroup. In Kubernetes it is NAMESPACE/POD/CONTAINER. PARENT is
// the name of the container around it, or NULL. RUNTIME is set to the runtime that had the name.
char *container_names_choose(ContainerNames *names, const CgroupOwner *owner, const char *parent,
                             const char **runtime);
