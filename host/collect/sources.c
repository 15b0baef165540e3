#include "host/collect/sources.h"

#define EACH_SOURCE(X)                                                                             \
    X(own_cost_source)                                                                             \
    X(tenants_source)                                                                              \
    X(host_info_source)                                                                            \
    X(cpu_times_source)                                                                            \
    X(guest_memory_source)                                                                         \
    X(ledger_source)                                                                               \
    X(fallback_source)                                                                             \
    X(tenant_settings_source)                                                                      \
    X(tenant_states_source)                                                                        \
    X(disks_source)                                                                                \
    X(nets_source)                                                                                 \
    X(indirect_source)                                                                             \
    X(interrupts_source)                                                                           \
    X(devices_source)                                                                              \
    X(resolver_source)                                                                             \
    X(guests_source)                                                                               \
    X(sampler_source)                                                                              \
    X(counters_source)                                                                             \
    X(memory_source)                                                                               \
    X(storage_source)

#define DECLARE(source) extern const Source source;
#define ADDRESS(source) &(source),

EACH_SOURCE(DECLARE)

static bool depends_on_any(const Source *source, const Source *const *others)
{
    for (; *others; others++)
        if (*others != source &&
            ((*others)->is_outermost || (*others)->provides & (source->needs | source->uses)))
            return true;
    return false;
}

void sources_sort(const Source **sources)
{
    for (const Source **rest = sources; *rest; rest++) {
        size_t i = 0;
        while (rest[i] && depends_on_any(rest[i], rest))
            i++;
        const Source *ready = rest[i];
        g_assert(ready); // or they depend on each other
        for (; i > 0; i--)
            rest[i] = rest[i - 1];
        *rest = ready;
    }
}

const Source **sources_list(void)
{
    static const Source *const all[] = { EACH_SOURCE(ADDRESS) NULL };
    const Source **sources = g_memdup2(all, sizeof all);
    sources_sort(sources);
    return sources;
}
