// Keeps the resolver up to date from perf's records of mappings, processes and kernel symbols.
#pragma once

#include "host/resolve/resolver.h"

#include <perf/event.h>

void perf_record_apply(Resolver *resolver, const union perf_event *record, int64_t time_ns);
