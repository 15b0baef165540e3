// Runs a collector for a while, with a line of progress on a terminal.
#pragma once

#include "host/collect/collector.h"

// DURATION_NS is 0 for no limit.
bool progress_run(Collector *collector, int64_t duration_ns, GError **error);
