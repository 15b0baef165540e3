// Totals are stored each interval, but blame, placement and exits only each detail period.
#pragma once

#include "host/recording/recording.h"

// The shortest spans that cut no detail period, in order, over the whole recording. Between two
// runs of `serve` there is a gap.
GArray *periods_list(Recording *recording, GError **error);
