// Follows the host's CPUs through readings of /proc/stat: which are online, where each sits, and
// how much of its time was idle or stolen.
#pragma once

#include "host/recording/writer.h"

typedef struct CpuTimes CpuTimes;

// TOPOLOGY is the folder /sys/devices/system/cpu, and must outlive the result.
CpuTimes *cpu_times_new(Writer *writer, const char *topology);
void cpu_times_free(CpuTimes *times);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuTimes, cpu_times_free)

// Adds a row for each CPU that is in this reading and was in the last, WALL_NS earlier.
void cpu_times_update(CpuTimes *times, const char *proc_stat, int64_t wall_ns);
