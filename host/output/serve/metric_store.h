// The series of the metrics, within bounds: for so many tenants, and so many of each in a family.
//
// Tenants with one name share their series, so a restarted container carries on where it was. Once
// a name has not been seen for five minutes its series go.
#pragma once

#include "host/output/serve/metric_text.h"

typedef struct MetricStore MetricStore;

MetricStore *metric_store_new(void);
void metric_store_free(MetricStore *store);

// One figure of a view, with the values of its labels.
typedef struct {
    const Family *family;
    const char *tenant; // NULL if it is about virtprof itself
    const char *texts[MAX_FAMILY_LABELS];
    const char *column_label;
    Figure amount;
    Figure count; // these two are a histogram's
    Figure high_ns;
    Figure rank; // where there is no room for all, the highest get series
} Observation;

// What is added from now on was seen in WINDOW.
void metric_store_begin(MetricStore *store, Span window);

// Its texts must last until metric_store_settle().
void metric_store_add(MetricStore *store, const Observation *observation);

// Makes the new series, now that it is known which of the old ones are still in use, and drops
// those that have expired.
void metric_store_settle(MetricStore *store);

// The tenants that have series.
unsigned metric_store_tenant_count(const MetricStore *store);

// How many observations found no room.
int64_t metric_store_dropped_count(const MetricStore *store);

void metric_store_write(const MetricStore *store, const Family *family, MetricText *page);
