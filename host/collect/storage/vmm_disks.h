// What /proc shows of where a VMM keeps its disks. Nothing here touches the disks' file systems.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Whether it has a file or a device open that could be a disk.
bool vmm_has_disk_file(pid_t host_pid);

// A back end on its command line whose requests do not go through a file, such as "rbd"; or NULL.
const char *vmm_find_other_back_end(pid_t host_pid);
