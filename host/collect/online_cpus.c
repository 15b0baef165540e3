#include "host/collect/online_cpus.h"

CpuMap *online_cpus_list(void)
{
    // What a NULL list means differs between versions of libperf.
    g_autofree char *online = NULL;
    g_file_get_contents("/sys/devices/system/cpu/online", &online, NULL, NULL);
    return perf_cpu_map__new(online ? g_strstrip(online) : "0");
}

int online_cpu_of_uevent(const char *uevent)
{
    static const char prefix[] = "online@/devices/system/cpu/cpu";
    return g_str_has_prefix(uevent, prefix)
               ? (int)g_ascii_strtoll(uevent + strlen(prefix), NULL, 10)
               : -1;
}
