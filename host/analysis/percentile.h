// The SQL aggregate percentile(fraction, low, high, count), over the buckets of a histogram. It
// takes the values to be spread evenly within a bucket, and is null where there are none.
#pragma once

#include <sqlite3.h>

void percentile_register(sqlite3 *database);
