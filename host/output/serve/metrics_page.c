#include "host/output/serve/metrics_page.h"

#include "host/output/serve/metrics.h"

#define MAX_LAG_NS (60 * NS_PER_S) // of the counters, when nobody scrapes
// An older page means that we are stuck. Prometheus would ignore its time stamps, and see nothing.
#define MAX_READY_AGE_NS (3 * MAX_LAG_NS)

enum {
    SMALL_HOST_TENANTS = 100,
    MAX_LAG_INTERVALS = 6,
};

struct MetricsPage {
    LiveRecording *live;
    int64_t interval_ns;

    GMutex update_lock;
    Metrics *metrics;
    GBytes *plain; // without time stamps; NULL until a scrape needs it

    GMutex ready_lock; // never held for long
    GBytes *ready;     // NULL on a small host
    int64_t ready_ns;
    int64_t scraped_ns[3]; // the latest first
};

MetricsPage *metrics_page_new(LiveRecording *live, int64_t interval_ns)
{
    MetricsPage *page = g_new(MetricsPage, 1);
    *page = (MetricsPage){ live, interval_ns, .metrics = metrics_new() };
    g_mutex_init(&page->update_lock);
    g_mutex_init(&page->ready_lock);
    return page;
}

void metrics_page_free(MetricsPage *page)
{
    g_bytes_unref(page->ready);
    g_bytes_unref(page->plain);
    metrics_free(page->metrics);
    g_mutex_clear(&page->update_lock);
    g_mutex_clear(&page->ready_lock);
    g_free(page);
}

static bool update(MetricsPage *page, int64_t end_ns, GError **error)
{
    if (end_ns <= metrics_end_ns(page->metrics))
        return true;
    g_autoptr(Recording) recording = live_recording_open(page->live, end_ns, error);
    if (!recording || !metrics_update(page->metrics, recording, error))
        return false;
    g_clear_pointer(&page->plain, g_bytes_unref);
    end_ns = metrics_end_ns(page->metrics);

    // By its age, so that a step of the wall clock does not matter.
    int64_t time_ms =
        (g_get_real_time() - (live_recording_now_ns(page->live) - end_ns) / 1000) / 1000;
    bool is_large = metrics_tenant_count(page->metrics) > SMALL_HOST_TENANTS;
    GBytes *ready = is_large ? metrics_render(page->metrics, time_ms) : NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->ready_lock);
    g_bytes_unref(page->ready);
    page->ready = ready;
    page->ready_ns = end_ns;
    return true;
}

// The shorter of the last two gaps allows for a pair of scrapers.
static bool expects_scrape(MetricsPage *page, int64_t end_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->ready_lock);
    const int64_t *scraped_ns = page->scraped_ns;
    int64_t gap_ns = MIN(scraped_ns[0] - scraped_ns[1], scraped_ns[1] - scraped_ns[2]);
    int64_t left_ns = scraped_ns[0] + gap_ns - end_ns;
    return page->ready && scraped_ns[0] && left_ns <= page->interval_ns &&
           left_ns > -MAX(gap_ns, page->interval_ns);
}

bool metrics_page_catch_up(MetricsPage *page, int64_t horizon_ns, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->update_lock);
    int64_t end_ns = live_recording_end_ns(page->live, LIVE_RECORDING_ANY_AGE);
    int64_t counted_ns = metrics_end_ns(page->metrics);
    int64_t max_lag_ns = MIN(MAX_LAG_INTERVALS * page->interval_ns, MAX_LAG_NS);
    bool is_due = !counted_ns || counted_ns < horizon_ns ||
                  end_ns - counted_ns > max_lag_ns - page->interval_ns / 2 ||
                  expects_scrape(page, end_ns);
    return !is_due || update(page, end_ns, error);
}

void metrics_page_add_incidents(MetricsPage *page, const Table *incidents)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->update_lock);
    metrics_add_incidents(page->metrics, incidents);
    g_clear_pointer(&page->plain, g_bytes_unref);
}

int64_t metrics_page_end_ns(MetricsPage *page)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->ready_lock);
    return page->ready_ns;
}

static GBytes *take_ready(MetricsPage *page)
{
    int64_t now_ns = live_recording_now_ns(page->live);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->ready_lock);
    memmove(page->scraped_ns + 1, page->scraped_ns, sizeof page->scraped_ns - sizeof(int64_t));
    page->scraped_ns[0] = now_ns;
    bool is_ready = page->ready && now_ns - page->ready_ns <= MAX_READY_AGE_NS;
    return is_ready ? g_bytes_ref(page->ready) : NULL;
}

GBytes *metrics_page_scrape(MetricsPage *page, GError **error)
{
    GBytes *ready = take_ready(page);
    if (ready)
        return ready;
    int64_t end_ns = live_recording_end_ns(page->live, NS_PER_S);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&page->update_lock);
    if (!update(page, end_ns, error))
        return NULL;
    if (!page->plain)
        page->plain = metrics_render(page->metrics, METRICS_NO_TIME);
    return g_bytes_ref(page->plain);
}
