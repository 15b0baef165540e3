// Finds the container that a guest's task runs in, by the path of its cgroup.
#pragma once

#include "host/guests/memory/kernel_reader.h"

// The id of the innermost container or pod, as a GRefString; or NULL. CGROUPS is the task's
// css_set.
char *guest_container_read(KernelReader *reader, uint64_t cgroups);

// The same for the path of a cgroup.
char *guest_container_of_path(const char *path);
