// The live recording, as threads other than the collector's read it.
#pragma once

#include "host/recording/recording.h"

typedef struct Feed Feed;

// HURRY asks the collector to end its interval now, and may be called on any thread.
Feed *feed_new(const char *location, void (*hurry)(void *data), void *data);
void feed_free(Feed *feed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Feed, feed_free)

// The collector has committed an interval that ends at END_NS, and it is now NOW_NS.
void feed_advance(Feed *feed, int64_t end_ns, int64_t now_ns);

// Ends every wait, present and future.
void feed_close(Feed *feed);

#define FEED_ANY_AGE INT64_MAX

// The end of the last interval. If that is older than MAX_AGE_NS, a new one is ended first.
int64_t feed_end_ns(Feed *feed, int64_t max_age_ns);

// Opens the recording once it reaches END_NS, or as it is if the disk keeps us waiting.
Recording *feed_open(Feed *feed, int64_t end_ns, GError **error);

// The present moment, in the recording's time.
int64_t feed_now_ns(Feed *feed);

// Waits for an interval that ends after *END_NS, and leaves its end there. Returns false, at once,
// when the feed is closed.
bool feed_await(Feed *feed, int64_t *end_ns);
