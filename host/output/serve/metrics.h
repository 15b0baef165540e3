// Prometheus's counters: the running sums of the views, over one window of a recording after
// another.
//
// Tenants with one name share their series, so a restarted container carries on where it was. Once
// a name has not been seen for five minutes its series go. One thread at a time may call these.
#pragma once

#include "host/recording/recording.h"

typedef struct Metrics Metrics;

Metrics *metrics_new(void);
void metrics_free(Metrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metrics, metrics_free)

// Adds what RECORDING has after metrics_end_ns(), and changes its window to that.
bool metrics_update(Metrics *metrics, Recording *recording, GError **error);
int64_t metrics_end_ns(const Metrics *metrics);

// The tenants that have series.
unsigned metrics_tenant_count(const Metrics *metrics);

#define METRICS_NO_TIME 0

// In Prometheus's text format, with TIME_MS since 1970 as the time stamp of every series.
GBytes *metrics_render(const Metrics *metrics, int64_t time_ms);
