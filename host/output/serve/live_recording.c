#include "host/output/serve/live_recording.h"

enum {
    PATIENCE_US = 3 * G_USEC_PER_SEC,
    POLL_NS = 5000000
};

struct LiveRecording {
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

LiveRecording *live_recording_new(const char *location, void (*hurry)(void *data), void *data)
{
    LiveRecording *live = g_new(LiveRecording, 1);
    *live =
        (LiveRecording){ g_strdup(location), hurry, data, .advanced_us = g_get_monotonic_time() };
    g_mutex_init(&live->lock);
    g_cond_init(&live->change);
    return live;
}

void live_recording_free(LiveRecording *live)
{
    g_mutex_clear(&live->lock);
    g_cond_clear(&live->change);
    g_free(live->location);
    g_free(live);
}

void live_recording_advance(LiveRecording *live, int64_t end_ns, int64_t now_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&live->lock);
    live->end_ns = end_ns;
    live->advanced_ns = now_ns;
    live->advanced_us = g_get_monotonic_time();
    g_cond_broadcast(&live->change);
}

void live_recording_close(LiveRecording *live)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&live->lock);
    live->is_closed = true;
    g_cond_broadcast(&live->change);
}

int64_t live_recording_end_ns(LiveRecording *live, int64_t max_age_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&live->lock);
    int64_t now_us = g_get_monotonic_time(), old_end_ns = live->end_ns;
    bool is_fresh = old_end_ns && now_us - live->advanced_us <= max_age_ns / 1000;
    if (is_fresh || max_age_ns == LIVE_RECORDING_ANY_AGE || live->is_closed)
        return old_end_ns;
    live->hurry(live->data);
    while (live->end_ns == old_end_ns && !live->is_closed &&
           g_cond_wait_until(&live->change, &live->lock, now_us + PATIENCE_US))
        continue;
    return live->end_ns;
}

int64_t live_recording_now_ns(LiveRecording *live)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&live->lock);
    return live->advanced_ns + (g_get_monotonic_time() - live->advanced_us) * 1000;
}

bool live_recording_await(LiveRecording *live, int64_t *end_ns)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&live->lock);
    while (!live->is_closed && live->end_ns <= *end_ns)
        g_cond_wait(&live->change, &live->lock);
    *end_ns = live->end_ns;
    return !live->is_closed;
}

// An interval is written a moment after it is committed. Asking the writer would hold up the
// collector too.
Recording *live_recording_open(LiveRecording *live, int64_t end_ns, GError **error)
{
    int64_t until_us = g_get_monotonic_time() + PATIENCE_US;
    for (;;) {
        Recording *recording = recording_open(live->location, error);
        if (!recording || recording_extent(recording).end_ns >= end_ns ||
            g_get_monotonic_time() > until_us)
            return recording;
        recording_free(recording);
        g_usleep(POLL_NS / 1000);
    }
}
