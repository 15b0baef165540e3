// The HTTP side of `serve`: /metrics and /debug/pprof/profile. Each connection has a thread of its
// own, so no client can hold up the collector.
#pragma once

#include "host/output/serve/feed.h"

typedef struct Http Http;

// Takes over the listening socket. With SHARES_STACKS, stacks go to any client, and not only to
// those on loopback. FEED must outlive it, and be closed before it is freed.
Http *http_new(int socket, Feed *feed, bool shares_stacks, GError **error);
void http_free(Http *http);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Http, http_free)

// Call this after each interval. It makes a large host's page ahead of the next scrape, and with no
// scrapes it keeps the recording from forgetting what the counters have yet to count.
bool http_catch_up(Http *http, int64_t max_lag_ns, GError **error);
