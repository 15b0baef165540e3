#include "host/cli/collect_options.h"
#include "host/cli/commands.h"
#include "host/cli/input.h"
#include "host/collect/collector.h"
#include "host/output/serve/flight_recorder.h"
#include "host/output/serve/http.h"
#include "host/output/serve/listener.h"

#include <malloc.h>

#define DEFAULT_ADDRESS "127.0.0.1:9762"

enum {
    MIB = 1 << 20,
    DEFAULT_MAX_MIB = 1024,
    LEAST_MAX_MIB = 4
};

// With no folder, we keep only what the longest profile needs.
static const RollingLimits memory_limits = { .max_bytes = 32 * MIB, .max_age_ns = 300 * NS_PER_S };

typedef struct {
    CollectOptions collect;
    char *address;
    char *folder;
    int max_mib;
    gboolean shares_stacks;
} Options;

// Each part may use those before it.
typedef struct {
    Writer *writer;
    Rolling *rolling;
    Collector *collector;
    FlightRecorder *recorder; // NULL without a folder
    Feed *feed;
    Http *http;
    GThread *keeper;
    int64_t interval_ns;
    GError *fault;
} Server;

static void server_clear(Server *server)
{
    if (server->feed)
        feed_close(server->feed);
    g_clear_pointer(&server->keeper, g_thread_join);
    g_clear_pointer(&server->http, http_free);
    g_clear_pointer(&server->feed, feed_free);
    g_clear_pointer(&server->recorder, flight_recorder_free);
    g_clear_pointer(&server->collector, collector_free);
    g_clear_pointer(&server->rolling, rolling_free);
    g_clear_pointer(&server->writer, writer_free);
    g_clear_error(&server->fault);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Server, server_clear)

static void watch(Server *server, bool is_last)
{
    g_autoptr(GError) error = NULL;
    if (server->recorder && !flight_recorder_watch(server->recorder, server->feed, is_last, &error))
        cli_warn(error->message);
}

// Does the reading that nobody has asked for, away from the collector's thread. It wakes just after
// each interval.
static void *keep(void *data)
{
    Server *server = data;
    for (int64_t nap_ns = NS_PER_S / 2; feed_sleep(server->feed, nap_ns);) {
        int64_t start_us = g_get_monotonic_time();
        g_autoptr(GError) error = NULL;
        if (!http_catch_up(server->http, 6 * server->interval_ns, &error))
            cli_warn(error->message);
        watch(server, false);
        nap_ns =
            server->interval_ns - (g_get_monotonic_time() - start_us) * 1000 % server->interval_ns;
    }
    return NULL;
}

static bool on_tick(const Tick *tick, void *data)
{
    Server *server = data;
    feed_advance(server->feed, tick->end_ns);
    return rolling_trim(server->rolling, tick->end_ns, &server->fault);
}

static void hurry(void *collector)
{
    collector_hurry(collector);
}

static void tell_of_save(const char *path)
{
    cli_say("Saved %s", path);
}

static bool open_recording(Server *server, const Options *options, GError **error)
{
    int64_t max_bytes = (int64_t)options->max_mib * MIB;
    RollingLimits limits = options->folder ? flight_recorder_limits(max_bytes) : memory_limits;
    g_autofree char *moved_to = NULL;
    server->writer = options->folder
                         ? flight_recorder_open_folder(options->folder, &moved_to, error)
                         : writer_new(NULL, NULL, error);
    if (!server->writer)
        return false;
    writer_on_warning(server->writer, cli_warn);
    server->rolling = rolling_new(server->writer, &limits);
    server->collector = collector_new(&options->collect.settings, server->writer, error);
    if (!server->collector) {
        writer_discard(server->writer);
        return false;
    }
    if (options->folder)
        server->recorder = flight_recorder_new(options->folder, max_bytes, moved_to,
                                               server->rolling, tell_of_save, error);
    return !options->folder || server->recorder;
}

static bool run(Server *server, GError **error)
{
    server->keeper = g_thread_new("keeper", keep, server);
    bool is_collected = collector_run(server->collector, 0, on_tick, server, error);
    feed_close(server->feed);
    g_clear_pointer(&server->keeper, g_thread_join);
    g_clear_pointer(&server->http, http_free);
    if (is_collected && server->fault)
        g_propagate_error(error, g_error_copy(server->fault));
    if (!is_collected || server->fault || !writer_close(server->writer, error))
        return false;
    watch(server, true);
    return true;
}

static bool serve_with(const Options *options, GError **error)
{
    g_auto(Server) server = { .interval_ns = options->collect.settings.interval_ns };
    int socket = listener_open(options->address ?: DEFAULT_ADDRESS, error);
    if (socket < 0 || !open_recording(&server, options, error))
        return false;
    g_autofree char *url = listener_url(socket);
    collector_start(server.collector);
    server.feed = feed_new(writer_location(server.writer), hurry, server.collector);
    server.http = http_new(socket, server.feed, options->shares_stacks, error);
    if (!server.http)
        return false;
    cli_say("Serving on %s", url);
    return run(&server, error);
}

static void options_clear(Options *options)
{
    collect_options_clear(&options->collect);
    g_free(options->address);
    g_free(options->folder);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static int serve(const Command *command, int argc, char **argv)
{
    g_auto(Options) options = { .max_mib = DEFAULT_MAX_MIB };
    g_autofree char *interval = NULL;
    const GOptionEntry entries[] = {
        { "listen", 0, 0, G_OPTION_ARG_FILENAME, &options.address,
          "Where to listen (" DEFAULT_ADDRESS ")", "ADDR:PORT" },
        { "share-stacks", 0, 0, G_OPTION_ARG_NONE, &options.shares_stacks,
          "Serve stacks to other machines too" },
        { "dir", 0, 0, G_OPTION_ARG_FILENAME, &options.folder,
          "Keep a rolling recording here, and save the minutes around critical findings", "DIR" },
        { "max-size", 0, 0, G_OPTION_ARG_INT, &options.max_mib, "The most that DIR may hold (1024)",
          "MIB" },
        { "interval", 0, 0, G_OPTION_ARG_FILENAME, &interval, "How often to take a reading (10)",
          "SECS" },
        { 0 },
    };
    options_parse(command, &argc, argv, entries, collect_options_group(&options.collect),
                  guest_options_group(&options.collect.guests), NULL);
    CollectSettings *settings = &options.collect.settings;
    settings->is_endless = settings->always_detail = true;
    g_autoptr(GError) error = NULL;
    if (argc > 1)
        return cli_usage(command, "%s: serve takes only options", argv[1]);
    if (options.max_mib < LEAST_MAX_MIB)
        return cli_usage(command, "--max-size must be at least %d MiB", LEAST_MAX_MIB);
    if (!collect_options_parse_duration("--interval", interval ?: "10", &settings->interval_ns,
                                        &error))
        return cli_usage(command, "%s", error->message);
    if (settings->interval_ns < NS_PER_S / 10 || settings->interval_ns > 60 * NS_PER_S)
        return cli_usage(command, "--interval must be from 0.1 to 60 seconds");
    // Each connection's thread would otherwise get, and keep, a heap of its own.
    mallopt(M_ARENA_MAX, 2);
    return serve_with(&options, &error) ? EXIT_SUCCESS : input_fail(command, error);
}

const Command serve_command = {
    .name = "serve",
    .arguments = "",
    .summary = "Serve metrics and profiles, and keep a flight recording",
    .example = "sudo virtprof serve --listen :9762 --dir /var/lib/virtprof",
    .outlives_stderr = true,
    .run = serve,
};
