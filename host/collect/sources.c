#include "host/collect/sources.h"

// clang-format off
extern const Source tenants_source;
extern const Source host_info_source;
extern const Source cpu_times_source;
extern const Source guest_memory_source;
extern const Source ledger_source;
extern const Source fallback_source;
extern const Source tenant_settings_source;
extern const Source disks_source;
extern const Source nets_source;
extern const Source interrupts_source;
extern const Source resolver_source;
extern const Source guests_source;
extern const Source sampler_source;
extern const Source counters_source;
extern const Source own_cost_source;

const Source *const all_sources[] = {
    &own_cost_source, // first, so that it finishes last
    &tenants_source,
    &host_info_source,
    &cpu_times_source,
    &guest_memory_source,
    &ledger_source,
    &fallback_source,
    &tenant_settings_source, // after those two, whose rows it reads
    &disks_source,
    &nets_source,
    &interrupts_source,
    &resolver_source,
    &guests_source,
    &sampler_source,
    &counters_source,
    NULL,
};
// clang-format on
