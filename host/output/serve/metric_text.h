// Prometheus's text format.
#pragma once

#include "host/analysis/views/view.h"

// A tenant's bytes, as the value of a label. Texts that differ may come out the same.
void metric_text_append_value(GString *out, const char *text);

// Adds to a list of labels, which has no braces.
void metric_text_append_label(GString *labels, const char *label, const char *text);

typedef struct {
    GString *text;
    char line_end[32]; // with the time stamp, if there is one

    // Of the family that is being written.
    const Family *family;
    bool has_billionths;                    // as seconds and ratios do
    char bounds[MAX_FAMILY_BOUNDS + 1][32]; // as labels
} MetricText;

#define METRICS_NO_TIME 0

// TIME_MS since 1970 is the time stamp of every series.
MetricText metric_text_make(int64_t time_ms);

// The series that are added next are of this family.
void metric_text_begin(MetricText *page, const Family *family);
void metric_text_add(MetricText *page, const char *labels, int64_t value);

// COUNTS has what lies under each of the family's bounds and over the one before, and then the
// rest.
void metric_text_add_histogram(MetricText *page, const char *labels, const int64_t *counts,
                               int64_t sum_ns);
