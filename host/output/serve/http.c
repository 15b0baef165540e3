#include "host/output/serve/http.h"

#include "host/output/export/export.h"
#include "host/output/serve/listener.h"
#include "host/output/serve/metrics.h"

#include <microhttpd.h>
#include <stdatomic.h>

#define TEXT "text/plain; charset=utf-8"

enum {
    MAX_CONNECTIONS = 128,
    MAX_REQUEST_BYTES = 16384,
    IDLE_SECONDS = 20,
    MAX_PROFILES = 4, // at once
    DEFAULT_PROFILE_SECONDS = 30,
    MAX_PROFILE_SECONDS = 300,
    SMALL_HOST_TENANTS = 100,
};

struct Http {
    struct MHD_Daemon *daemon;
    Feed *feed;
    bool shares_stacks;
    atomic_int profiles; // being taken

    GMutex update_lock; // for the metrics
    Metrics *metrics;

    GMutex page_lock; // never held for long
    GBytes *page;     // NULL until there has been an update
    atomic_bool is_large_host;
    atomic_bool was_scraped; // on a large host, since the last update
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

static bool update_page(Http *http, int64_t end_ns, GError **error)
{
    if (end_ns > metrics_end_ns(http->metrics)) {
        g_autoptr(Recording) recording = feed_open(http->feed, end_ns, error);
        if (!recording || !metrics_update(http->metrics, recording, error))
            return false;
    } else if (http->page) {
        return true;
    }
    GBytes *page = metrics_render(http->metrics);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->page_lock);
    g_bytes_unref(http->page);
    http->page = page;
    http->is_large_host = metrics_tenant_count(http->metrics) > SMALL_HOST_TENANTS;
    http->was_scraped = false;
    return true;
}

bool http_catch_up(Http *http, int64_t max_lag_ns, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->update_lock);
    int64_t end_ns = feed_end_ns(http->feed, FEED_ANY_AGE);
    int64_t updated_ns = metrics_end_ns(http->metrics);
    bool is_due = !updated_ns || end_ns - updated_ns >= max_lag_ns || http->was_scraped;
    return !is_due || update_page(http, end_ns, error);
}

// On a small host a reading costs next to nothing, so a scrape takes its own. On a large one it
// waits for nothing: it gets the page that is ready, and has the next one made.
static Reply reply_metrics(Http *http)
{
    if (!http->is_large_host) {
        g_autoptr(GMutexLocker) updating = g_mutex_locker_new(&http->update_lock);
        g_autoptr(GError) error = NULL;
        if (!update_page(http, feed_end_ns(http->feed, NS_PER_S), &error))
            return reply_text(MHD_HTTP_INTERNAL_SERVER_ERROR, "%s\n", error->message);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&http->page_lock);
    http->was_scraped = http->is_large_host;
    return (Reply){ MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                    g_bytes_ref(http->page) };
}

static GBytes *export_span(Feed *feed, Span span, int64_t named_ns, GError **error)
{
    g_autoptr(Recording) recording = feed_open(feed, named_ns, error);
    if (!recording || !recording_set_window(recording, span, error))
        return NULL;
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, error);
    if (!analysis)
        return NULL;
    char *data = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&data, &size);
    bool is_written = export_pprof(out, analysis, error);
    fclose(out);
    g_autoptr(GBytes) profile = g_bytes_new_with_free_func(data, size, free, data);
    return is_written ? g_steal_pointer(&profile) : NULL;
}

// New frames get their names a moment after their interval, and reach the file with the next one.
static Reply take_profile(Feed *feed, int64_t duration_ns)
{
    const int64_t fresh_ns = NS_PER_S / 10, naming_ns = NS_PER_S / 2;
    Span span = { .start_ns = feed_end_ns(feed, fresh_ns) };
    feed_sleep(feed, duration_ns);
    span.end_ns = feed_end_ns(feed, fresh_ns);
    if (!feed_sleep(feed, naming_ns))
        return reply_text(MHD_HTTP_SERVICE_UNAVAILABLE, "virtprof is stopping\n");
    g_autoptr(GError) error = NULL;
    GBytes *profile = export_span(feed, span, feed_end_ns(feed, fresh_ns), &error);
    if (!profile)
        return reply_text(MHD_HTTP_INTERNAL_SERVER_ERROR, "%s\n", error->message);
    return (Reply){ MHD_HTTP_OK, "application/octet-stream", profile };
}

static Reply reply_profile(Http *http, struct MHD_Connection *connection)
{
    const struct sockaddr *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    if (!http->shares_stacks && !listener_is_loopback(peer))
        return reply_text(MHD_HTTP_FORBIDDEN, "stacks are served only on loopback" HINT
                                              "start virtprof serve with --share-stacks\n");
    const char *text = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds");
    guint64 seconds = DEFAULT_PROFILE_SECONDS;
    if (text && !g_ascii_string_to_unsigned(text, 10, 1, MAX_PROFILE_SECONDS, &seconds, NULL))
        return reply_text(MHD_HTTP_BAD_REQUEST, "seconds must be a whole number from 1 to %d\n",
                          MAX_PROFILE_SECONDS);
    Reply reply = http->profiles++ < MAX_PROFILES
                      ? take_profile(http->feed, (int64_t)seconds * NS_PER_S)
                      : reply_text(MHD_HTTP_TOO_MANY_REQUESTS,
                                   "%d profiles are being taken already\n", MAX_PROFILES);
    http->profiles--;
    return reply;
}

static Reply route(Http *http, struct MHD_Connection *connection, const char *method,
                   const char *path)
{
    if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))
        return reply_text(MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served\n");
    if (g_str_equal(path, "/metrics"))
        return reply_metrics(http);
    if (g_str_equal(path, "/debug/pprof/profile"))
        return reply_profile(http, connection);
    return reply_text(g_str_equal(path, "/") ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
                      "virtprof serves /metrics and /debug/pprof/profile?seconds=N\n");
}

// It answers as soon as it has the headers, so a body is never read.
static enum MHD_Result answer(void *http, struct MHD_Connection *connection, const char *path,
                              const char *method, G_GNUC_UNUSED const char *version,
                              G_GNUC_UNUSED const char *upload, G_GNUC_UNUSED size_t *upload_size,
                              G_GNUC_UNUSED void **state)
{
    Reply reply = route(http, connection, method, path);
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
        g_bytes_get_size(reply.body), (void *)g_bytes_get_data(reply.body, NULL),
        (MHD_ContentReaderFreeCallback)g_bytes_unref, reply.body);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply.type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

Http *http_new(int socket, Feed *feed, bool shares_stacks, GError **error)
{
    g_autoptr(Http) http = g_new(Http, 1);
    *http = (Http){ .feed = feed, .shares_stacks = shares_stacks, .metrics = metrics_new() };
    g_mutex_init(&http->update_lock);
    g_mutex_init(&http->page_lock);
    // clang-format off
    http->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        answer, http,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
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
    g_clear_pointer(&http->page, g_bytes_unref);
    metrics_free(http->metrics);
    g_mutex_clear(&http->update_lock);
    g_mutex_clear(&http->page_lock);
    g_free(http);
}
