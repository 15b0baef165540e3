// What a scrape gets. On a small host a reading costs next to nothing, so a scrape takes its own.
// On a large one it waits for nothing: its page is made ahead, and says when its figures were read.
// Any thread may call these.
#pragma once

#include "host/analysis/table.h"
#include "host/output/serve/live_recording.h"

typedef struct MetricsPage MetricsPage;

// LIVE, which advances every INTERVAL_NS, must outlive it.
MetricsPage *metrics_page_new(LiveRecording *live, int64_t interval_ns);
void metrics_page_free(MetricsPage *page);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MetricsPage, metrics_page_free)

GBytes *metrics_page_scrape(MetricsPage *page, GError **error);

// Call it after each interval. It counts at least up to HORIZON_NS, and prepares for a scrape that
// is likely to come before the next interval ends.
bool metrics_page_catch_up(MetricsPage *page, int64_t horizon_ns, GError **error);

// These rows of the `findings` view are on the pages that are made from now on.
void metrics_page_add_incidents(MetricsPage *page, const Table *incidents);

// Up to where the recording has been counted.
int64_t metrics_page_end_ns(MetricsPage *page);
