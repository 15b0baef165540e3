// Which CPUs are online, as libperf lists them.
#pragma once

#include <glib.h>
#include <perf/cpumap.h>

typedef struct perf_cpu_map CpuMap;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuMap, perf_cpu_map__put)

CpuMap *online_cpus_list(void);

// The CPU that a uevent says has come online, or -1.
int online_cpu_of_uevent(const char *uevent);
