#include "host/collect/sources.h"

// clang-format off
extern const Source tenants_source;
extern const Source scene_source;
extern const Source ledger_source;
extern const Source fallback_source;
extern const Source guests_source;
extern const Source own_cost_source;

const Source *const all_sources[] = {
    &own_cost_source, // first, so that it finishes last
    &tenants_source,
    &scene_source,
    &ledger_source,
    &fallback_source,
    &guests_source,
    NULL,
};
// clang-format on
