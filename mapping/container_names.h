// Finds a container's name in its runtime's files. No daemon is asked, so none can keep us waiting.
#pragma once

#include "mapping/cgroup_path.h"

typedef struct ContainerNames ContainerNames;

// ROOT is "" for this host.
ContainerNames *container_names_new(const char *root);
void container_names_free(ContainerNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ContainerNames, container_names_free)

// The name, or NULL. In Kubernetes it is NAMESPACE/POD/CONTAINER. Where the owner's runtime is
// unknown, RUNTIME is set to the one that had the name.
char *container_names_find(ContainerNames *names, const CgroupOwner *owner, const char **runtime);
