#include "host/cli/collect_options.h"
#include "host/cli/commands.h"
#include "host/cli/input.h"
#include "host/collect/collector.h"
#include "host/output/serve/housekeeping.h"
#include "host/output/serve/http.h"
#include "host/output/serve/listener.h"
#include "host/recording/thinning.h"

#include <malloc.h>

#define DEFAULT_ADDRESS "127.0.0.1:9762"

enum {
    MIB = 1 << 20,
    DEFAULT_MAX_MIB = 1024,
    LEAST_MAX_MIB = 4
};

// With no folder, we keep only what the longest profile needs, and are always ready for a usual
// one.
#define MEMORY_REACH_NS (30 * NS_PER_S)
static const RollingLimits memory_limits = {
    .max_bytes = 32 * MIB,
    .max_age_ns = (HTTP_MAX_PROFILE_SECONDS + 10) * NS_PER_S,
};

typedef struct {
    CollectOptions collect;
    char *address;
    char *folder;
    int max_mib;
    gboolean shares_stacks;
    bool reads_each_second;
} Options;

// Each part may use those before it.
typedef struct {
    Writer *writer;
    Thinning *thinning;
    Collector *collector;
    Housekeeping housekeeping; // whose parts are ours
    Http *http;
    GError *fault;
} Server;

static void server_clear(Server *server)
{
    g_clear_pointer(&server->http, http_free);
    housekeeping_clear(&server->housekeeping);
    g_clear_pointer(&server->collector, collector_free);
    g_clear_pointer(&server->thinning, thinning_free);
    g_clear_pointer(&server->writer, writer_free);
    g_clear_error(&server->fault);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Server, server_clear)

static void *run_housekeeping(void *data)
{
    Housekeeping *housekeeping = data;
    housekeeping_start(housekeeping);
    for (int64_t end_ns = 0; live_recording_await(housekeeping->live, &end_ns);)
        housekeeping_run(housekeeping);
    return NULL;
}

static bool on_tick(const Tick *tick, void *data)
{
    Server *server = data;
    if (!tick->ends_detail)
        return true;
    bool is_rolling = rolling_advance(server->housekeeping.rolling, tick->end_ns, &server->fault);
    thinning_settle(server->thinning, http_longest_profile_ns(server->http));
    live_recording_advance(server->housekeeping.live, tick->end_ns,
                           collector_elapsed_ns(server->collector));
    return is_rolling;
}

static unsigned weigh_sample(void *thinning, int64_t time_ns)
{
    return thinning_weigh(thinning, time_ns);
}

static void hurry(void *collector)
{
    collector_hurry(collector);
}

static void tell_of_save(const char *path)
{
    cli_say("Saved %s", path);
}

static void tell_of_reach(const char *text)
{
    cli_say("%s", text);
}

static bool open_recording(Server *server, Options *options, GError **error)
{
    const char *folder = options->folder;
    int64_t max_bytes = (int64_t)options->max_mib * MIB;
    RollingLimits limits = folder ? flight_folder_limits(max_bytes) : memory_limits;
    g_autofree char *moved_to = NULL;
    server->writer =
        folder ? flight_folder_open(folder, &moved_to, error) : writer_new(NULL, NULL, error);
    if (!server->writer)
        return false;
    writer_on_warning(server->writer, cli_warn);
    server->housekeeping.rolling = rolling_new(server->writer, &limits);
    server->thinning = thinning_new(server->writer, limits.max_bytes,
                                    folder ? flight_recorder_reach_ns() : MEMORY_REACH_NS);

    CollectSettings *settings = &options->collect.settings;
    settings->weigh_sample = weigh_sample;
    settings->weigher = server->thinning;
    settings->max_bytes = limits.max_bytes;
    server->collector = collector_new(settings, server->writer, error);
    if (!server->collector) {
        writer_discard(server->writer);
        return false;
    }
    if (options->reads_each_second)
        collector_read_each_second(server->collector);
    if (!folder)
        return true;
    Housekeeping *housekeeping = &server->housekeeping;
    housekeeping->recorder =
        flight_recorder_new(folder, max_bytes, housekeeping->rolling, tell_of_save);
    housekeeping->watch.log = incident_log_new(server->writer);
    housekeeping->archive = archive_new(folder, max_bytes, server->writer, tell_of_reach);
    return !moved_to || flight_folder_keep_run(folder, moved_to, error);
}

static bool run(Server *server, GError **error)
{
    GThread *thread = g_thread_new("housekeeping", run_housekeeping, &server->housekeeping);
    bool is_collected = collector_run(server->collector, 0, on_tick, server, error);
    live_recording_close(server->housekeeping.live);
    g_thread_join(thread);
    g_clear_pointer(&server->http, http_free);
    if (is_collected && server->fault)
        g_propagate_error(error, g_error_copy(server->fault));
    if (!is_collected || server->fault || !writer_close(server->writer, error))
        return false;
    housekeeping_finish(&server->housekeeping);
    return writer_sync(server->writer, error);
}

static bool serve_with(Options *options, GError **error)
{
    g_auto(Server) server = { .housekeeping.on_fault = cli_warn };
    Housekeeping *housekeeping = &server.housekeeping;
    int socket = listener_open(options->address ?: DEFAULT_ADDRESS, error);
    if (socket < 0 || !open_recording(&server, options, error))
        return false;
    g_autofree char *url = listener_url(socket);
    collector_start(server.collector);
    housekeeping->live =
        live_recording_new(writer_location(server.writer), hurry, server.collector);
    housekeeping->page =
        metrics_page_new(housekeeping->live, options->collect.settings.interval_ns);
    server.http =
        http_new(socket, housekeeping->live, housekeeping->page, options->shares_stacks, error);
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
          "Serve stacks to every client, and not only to root on this host" },
        { "dir", 0, 0, G_OPTION_ARG_FILENAME, &options.folder,
          "Keep the history here, and save the minutes around incidents", "DIR" },
        { "max-size", 0, 0, G_OPTION_ARG_INT, &options.max_mib, "The most that DIR may hold (1024)",
          "MIB" },
        { "interval", 0, 0, G_OPTION_ARG_FILENAME, &interval,
          "How often to take a reading (10; with --dir, 1 unless the host is large)", "SECS" },
        { 0 },
    };
    options_parse(command, &argc, argv, entries, collect_options_group(&options.collect),
                  guest_options_group(&options.collect.guests), NULL);
    CollectSettings *settings = &options.collect.settings;
    settings->is_endless = settings->always_detail = true;
    options.reads_each_second = options.folder && !interval;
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
    .summary = "Serve metrics and profiles, and keep the host's history",
    .example = "sudo virtprof serve --listen :9762 --dir /var/lib/virtprof",
    .outlives_stderr = true,
    .run = serve,
};
