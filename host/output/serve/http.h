// The HTTP side of `serve`: /metrics and /debug/pprof/profile. Each connection has a thread of its
// own, so no client can hold up the collector.
#pragma once

#include "host/output/serve/metrics_page.h"

typedef struct Http Http;

enum {
    HTTP_MAX_PROFILE_SECONDS = 300
};

// Takes over the listening socket. With SHARES_STACKS, stacks go to any client, and not only to the
// trusted ones of peer.h. LIVE and PAGE must outlive it, and LIVE be closed before it is freed.
Http *http_new(int socket, LiveRecording *live, MetricsPage *page, bool shares_stacks,
               GError **error);
void http_free(Http *http);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Http, http_free)

// The length of the longest profile that is being taken, or 0.
int64_t http_longest_profile_ns(const Http *http);
