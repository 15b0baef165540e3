// Prometheus's metrics: what the views show, over one window of a recording after another. One
// thread at a time may call these.
#pragma once

#include "host/output/serve/metric_text.h"

typedef struct Metrics Metrics;

Metrics *metrics_new(void);
void metrics_free(Metrics *metrics);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Metrics, metrics_free)

// Adds what RECORDING has after metrics_end_ns(), and changes its window to that.
bool metrics_update(Metrics *metrics, Recording *recording, GError **error);
int64_t metrics_end_ns(const Metrics *metrics);

// Adds rows of the `findings` view, which is too costly to work out for each window.
void metrics_add_incidents(Metrics *metrics, const Table *incidents);

// The tenants that have series.
unsigned metrics_tenant_count(const Metrics *metrics);

// In Prometheus's text format, with TIME_MS since 1970, or METRICS_NO_TIME, as every time stamp.
GBytes *metrics_render(const Metrics *metrics, int64_t time_ms);
