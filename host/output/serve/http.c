#include "host/output/serve/http.h"

#include "host/output/export/pprof.h"
#include "host/output/serve/connections.h"
#include "host/output/serve/listener.h"

#include <microhttpd.h>
#include <poll.h>
#include <stdatomic.h>

#define TEXT "text/plain; charset=utf-8"

enum {
    MAX_CONNECTIONS = 128,
    MAX_THREADS = 8 * MAX_CONNECTIONS, // with those of connections that are being closed
    MAX_REQUEST_BYTES = 16384,
    IDLE_SECONDS = 20,
    MAX_PROFILES = 4, // at once
    DEFAULT_PROFILE_SECONDS = 30,
};

// Pyroscope's defaults, past which it refuses a profile.
static const PprofLimits profile_limits = { .max_samples = 16000, .max_bytes = 4 << 20 };

struct Http {
    struct MHD_Daemon *daemon;
    LiveRecording *live;
    MetricsPage *page;
    bool shares_stacks;
    Connections *connections;
    _Atomic int64_t profiles_ns[MAX_PROFILES]; // the lengths of those being taken, or 0
};

typedef struct {
    unsigned status;
    const char *type;
    GBytes *body;
} Reply;

G_GNUC_PRINTF(2, 3) static Reply reply_text(unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return (Reply){ status, TEXT, g_bytes_new_take(text, strlen(text)) };
}

static Reply reply_fault(const GError *error)
{
    return reply_text(MHD_HTTP_INTERNAL_SERVER_ERROR, "%s\n", error->message);
}

static Reply reply_metrics(Http *http)
{
    g_autoptr(GError) error = NULL;
    GBytes *page = metrics_page_scrape(http->page, &error);
    return page ? (Reply){ MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", page }
                : reply_fault(error);
}

static GBytes *export_span(LiveRecording *live, Span span, const Filter *filter, int64_t named_ns,
                           GError **error)
{
    g_autoptr(Recording) recording = live_recording_open(live, named_ns, error);
    if (!recording)
        return NULL;
    Span extent = recording_extent(recording);
    if (extent.start_ns > span.start_ns) {
        g_set_error(error, SERVE_ERROR, 0,
                    "the start of the profile was dropped, since only %.0f s of this host fit" HINT
                    "ask for fewer seconds, or start virtprof serve with --dir and a larger "
                    "--max-size",
                    (double)(extent.end_ns - extent.start_ns) / 1e9);
        return NULL;
    }
    g_autoptr(Analysis) analysis = recording_set_window(recording, span, error)
                                       ? analysis_new(recording, filter, error)
                                       : NULL;
    if (!analysis)
        return NULL;
    char *data = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&data, &size);
    bool is_written = export_pprof_within(out, analysis, profile_limits, error);
    fclose(out);
    g_autoptr(GBytes) profile = g_bytes_new_with_free_func(data, size, free, data);
    return is_written ? g_steal_pointer(&profile) : NULL;
}

// Returns false as soon as the client hangs up, or we do because we are stopping.
static bool sleep_while_connected(const Connection *connection, int64_t duration_ns)
{
    int64_t until_us = g_get_monotonic_time() + duration_ns / 1000;
    for (int64_t left_us; (left_us = until_us - g_get_monotonic_time()) > 0;) {
        struct pollfd hang_up = { connection->fd, POLLRDHUP };
        if (poll(&hang_up, 1, (int)(left_us / 1000 + 1)) > 0)
            return false;
    }
    return true;
}

// New frames get their names a moment after their interval, and reach the file with the next one.
static Reply take_profile(LiveRecording *live, const Connection *connection, int64_t duration_ns,
                          const Filter *filter)
{
    const int64_t fresh_ns = NS_PER_S / 10, naming_ns = NS_PER_S / 2;
    Span span = { .start_ns = live_recording_end_ns(live, fresh_ns) };
    if (sleep_while_connected(connection, duration_ns))
        span.end_ns = live_recording_end_ns(live, fresh_ns);
    if (!sleep_while_connected(connection, naming_ns))
        return reply_text(MHD_HTTP_SERVICE_UNAVAILABLE, "the connection was closed\n");
    g_autoptr(GError) error = NULL;
    GBytes *profile =
        export_span(live, span, filter, live_recording_end_ns(live, fresh_ns), &error);
    return profile ? (Reply){ MHD_HTTP_OK, "application/octet-stream", profile }
                   : reply_fault(error);
}

static Connection *connection_of(struct MHD_Connection *request)
{
    return MHD_get_connection_info(request, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static Reply reply_profile(Http *http, struct MHD_Connection *request)
{
    const Connection *connection = connection_of(request);
    if (!http->shares_stacks && !peer_is_trusted(&connection->peer))
        return reply_text(MHD_HTTP_FORBIDDEN,
                          "stacks are served only on loopback, to root outside any container" HINT
                          "ask through sudo, or start virtprof serve with --share-stacks\n");
    const char *text = MHD_lookup_connection_value(request, MHD_GET_ARGUMENT_KIND, "seconds");
    guint64 seconds = DEFAULT_PROFILE_SECONDS;
    if (text && !g_ascii_string_to_unsigned(text, 10, 1, HTTP_MAX_PROFILE_SECONDS, &seconds, NULL))
        return reply_text(MHD_HTTP_BAD_REQUEST, "seconds must be a whole number from 1 to %d\n",
                          HTTP_MAX_PROFILE_SECONDS);
    const char *idle = MHD_lookup_connection_value(request, MHD_GET_ARGUMENT_KIND, "idle") ?: "0";
    if (!g_strv_contains(COLUMNS("0", "1"), idle))
        return reply_text(MHD_HTTP_BAD_REQUEST, "idle must be 0 or 1\n");
    Filter filter = { .includes_idle = g_str_equal(idle, "1") };
    int64_t duration_ns = (int64_t)seconds * NS_PER_S;
    for (int i = 0; i < MAX_PROFILES; i++) {
        if (!atomic_compare_exchange_strong(&http->profiles_ns[i], &(int64_t){ 0 }, duration_ns))
            continue;
        Reply reply = take_profile(http->live, connection, duration_ns, &filter);
        http->profiles_ns[i] = 0;
        return reply;
    }
    return reply_text(MHD_HTTP_TOO_MANY_REQUESTS, "%d profiles are being taken already\n",
                      MAX_PROFILES);
}

int64_t http_longest_profile_ns(const Http *http)
{
    int64_t longest_ns = 0;
    for (int i = 0; i < MAX_PROFILES; i++) {
        int64_t duration_ns = http->profiles_ns[i];
        longest_ns = MAX(longest_ns, duration_ns);
    }
    return longest_ns;
}

static Reply route(Http *http, struct MHD_Connection *request, const char *method, const char *path)
{
    if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))
        return reply_text(MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served\n");
    if (g_str_equal(path, "/metrics"))
        return reply_metrics(http);
    if (g_str_equal(path, "/debug/pprof/profile"))
        return reply_profile(http, request);
    return reply_text(g_str_equal(path, "/") ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
                      "virtprof serves /metrics and /debug/pprof/profile?seconds=N\n");
}

// It answers as soon as it has the headers, so a body is never read.
static enum MHD_Result answer(void *http, struct MHD_Connection *request, const char *path,
                              const char *method, G_GNUC_UNUSED const char *version,
                              G_GNUC_UNUSED const char *upload, G_GNUC_UNUSED size_t *upload_size,
                              G_GNUC_UNUSED void **state)
{
    connection_of(request)->is_busy = true;
    Reply reply = route(http, request, method, path);
    connection_of(request)->is_busy = false;
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
        g_bytes_get_size(reply.body), (void *)g_bytes_get_data(reply.body, NULL),
        (MHD_ContentReaderFreeCallback)g_bytes_unref, reply.body);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply.type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(request, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

static void on_connection(void *data, struct MHD_Connection *request, void **connection,
                          enum MHD_ConnectionNotificationCode event)
{
    Http *http = data;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *connection = connections_add(
            http->connections,
            MHD_get_connection_info(request, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        connections_remove(http->connections, *connection);
}

Http *http_new(int socket, LiveRecording *live, MetricsPage *page, bool shares_stacks,
               GError **error)
{
    g_autoptr(Http) http = g_new(Http, 1);
    *http = (Http){ NULL, live, page, shares_stacks, connections_new(MAX_CONNECTIONS) };
    // clang-format off
    http->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        answer, http,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_THREADS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_REQUEST_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_END);
    // clang-format on
    if (http->daemon)
        return g_steal_pointer(&http);
    g_set_error(error, SERVE_ERROR, 0, "cannot start the HTTP server");
    return NULL;
}

void http_free(Http *http)
{
    g_clear_pointer(&http->daemon, MHD_stop_daemon);
    connections_free(http->connections);
    g_free(http);
}
