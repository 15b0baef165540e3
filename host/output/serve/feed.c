#include "host/output/serve/feed.h"

enum {
    PATIENCE_US = 3 * G_USEC_PER_SEC,
    POLL_NS = 5000000
};

struct Feed {
    char *location;
    void (*hurry)(void *data);
    void *data;
    GMutex lock;
    GCond change;
    int64_t end_ns;
    int64_t advanced_ns; // in the recording's time,
    int64_t advanced_us; // and on GLib's monotonic clock
    bool is_closed;
};

Feed *feed_new(const char *location, void (*hurry)(void *data), void *data)
{
    Feed *feed = g_new(Feed, 1);
    *feed = (Feed){ g_strdup(location), hurry, data, .advanced_us = g_get_monotonic_time() };
    g_mutex_init(&feed->lock);
    g_cond_init(&feed->change);
    return feed;
}

void feed_free(Feed *feed)
{
    g_mutex_clear(&feed->lock);
    g_cond_clear(&feed->change);
    g_free(feed->location);
    g_free(feed);
}

void feed_advance(Feed *feed, int64_t end_ns, int64_t now_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    feed->end_ns = end_ns;
    feed->advanced_ns = now_ns;
    feed->advanced_us = g_get_monotonic_time();
    g_cond_broadcast(&feed->change);
}

void feed_close(Feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    feed->is_closed = true;
    g_cond_broadcast(&feed->change);
}

int64_t feed_end_ns(Feed *feed, int64_t max_age_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    int64_t now_us = g_get_monotonic_time(), old_end_ns = feed->end_ns;
    bool is_fresh = old_end_ns && now_us - feed->advanced_us <= max_age_ns / 1000;
    if (is_fresh || max_age_ns == FEED_ANY_AGE || feed->is_closed)
        return old_end_ns;
    feed->hurry(feed->data);
    while (feed->end_ns == old_end_ns && !feed->is_closed &&
           g_cond_wait_until(&feed->change, &feed->lock, now_us + PATIENCE_US))
        continue;
    return feed->end_ns;
}

int64_t feed_now_ns(Feed *feed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    return feed->advanced_ns + (g_get_monotonic_time() - feed->advanced_us) * 1000;
}

bool feed_await(Feed *feed, int64_t *end_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    while (!feed->is_closed && feed->end_ns <= *end_ns)
        g_cond_wait(&feed->change, &feed->lock);
    *end_ns = feed->end_ns;
    return !feed->is_closed;
}

// An interval is written a moment after it is committed. Asking the writer would hold up the
// collector too.
Recording *feed_open(Feed *feed, int64_t end_ns, GError **error)
{
    int64_t until_us = g_get_monotonic_time() + PATIENCE_US;
    for (;;) {
        Recording *recording = recording_open(feed->location, error);
        if (!recording || recording_extent(recording).end_ns >= end_ns ||
            g_get_monotonic_time() > until_us)
            return recording;
        recording_free(recording);
        g_usleep(POLL_NS / 1000);
    }
}
