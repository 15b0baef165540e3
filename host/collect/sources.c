#include "host/collect/sources.h"

// clang-format off
extern const Source own_cost_source;

const Source *const all_sources[] = {
    &own_cost_source,
    NULL,
};
// clang-format on
