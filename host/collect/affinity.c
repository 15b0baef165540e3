#include "host/collect/affinity.h"

#include <glib.h>
#include <sched.h>
#include <stdbool.h>

enum {
    MAX_CPUS = 8192
};

typedef struct {
    cpu_set_t parts[MAX_CPUS / CPU_SETSIZE];
} CpuSet;

static bool has_cpu(const CpuSet *set, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof set->parts, set->parts);
}

static char *format_cpus(const CpuSet *set)
{
    GString *text = g_string_new(NULL);
    int left = CPU_COUNT_S(sizeof set->parts, set->parts);
    for (int cpu = 0; left > 0; cpu++) {
        if (!has_cpu(set, cpu))
            continue;
        int first = cpu;
        while (has_cpu(set, cpu + 1))
            cpu++;
        g_string_append_printf(text, "%s%d", text->len ? "," : "", first);
        if (cpu > first)
            g_string_append_printf(text, "-%d", cpu);
        left -= cpu - first + 1;
    }
    return g_string_free(text, text->len == 0);
}

char *affinity_read_cpus(const pid_t *host_tids, size_t count)
{
    CpuSet all = { 0 }, own;
    for (size_t i = 0; i < count; i++)
        if (host_tids[i] > 0 && sched_getaffinity(host_tids[i], sizeof own.parts, own.parts) == 0)
            CPU_OR_S(sizeof all.parts, all.parts, all.parts, own.parts);
    return format_cpus(&all);
}

const char *affinity_read_policy(const pid_t *host_tids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int policy =
            host_tids[i] > 0 ? sched_getscheduler(host_tids[i]) & ~SCHED_RESET_ON_FORK : -1;
        if (policy == SCHED_FIFO || policy == SCHED_RR)
            return "realtime";
        if (policy == SCHED_DEADLINE)
            return "deadline";
    }
    return NULL;
}
