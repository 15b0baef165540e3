#include "host/collect/collector.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/sources.h"
#include "mapping/tenant_map.h"

#include <glib-unix.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

// Detail grows with tenants and time. A small host gets it each interval for the first minute, so
// that a short recording can be cut anywhere.
#define DETAIL_PERIOD_NS (10 * NS_PER_S)
#define FINE_DETAIL_NS (60 * NS_PER_S)
enum {
    SMALL_HOST_ROWS = 100,
    EACH_SECOND_ROWS = 512, // with more, a reading each second takes over half a percent of a CPU
    WANTED_FILES = 524288,  // as systemd allows; the kernel's own default is 4096
};

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP };

typedef struct {
    const Source *source;
    void *state;
} OpenSource;

struct Collector {
    Collection collection;
    GArray *sources;
    unsigned parts; // that they provide
    guint signal_watches[G_N_ELEMENTS(stop_signals)];
    bool is_stopping;
    int is_hurried;   // atomic
    bool was_hurried; // in the open interval
    bool reads_each_second;
    size_t usage_rows;  // of the last interval
    int64_t started_ns; // by the wall clock
    int64_t interval_start_ns;
    int64_t detail_start_ns;
};

// Calls a method of each open source that has it, in the order in which they opened or in reverse.
#define CALL_IN_ORDER(collector, is_reverse, method, ...)                                          \
    for (guint i = 0, n = (collector)->sources->len; i < n; i++) {                                 \
        const OpenSource *open =                                                                   \
            &g_array_index((collector)->sources, OpenSource, (is_reverse) ? n - 1 - i : i);        \
        if (open->source->method)                                                                  \
            open->source->method(open->state, ##__VA_ARGS__);                                      \
    }
#define CALL_SOURCES(collector, ...) CALL_IN_ORDER(collector, false, __VA_ARGS__)
#define CALL_SOURCES_IN_REVERSE(collector, ...) CALL_IN_ORDER(collector, true, __VA_ARGS__)

int64_t collector_elapsed_ns(const Collector *collector)
{
    return clock_now_ns(CLOCK_MONOTONIC) - collector->collection.origin_ns;
}

static gboolean on_stop_signal(void *collector)
{
    collector_stop(collector);
    return G_SOURCE_CONTINUE;
}

static void unwatch_signals(Collector *collector)
{
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        g_clear_handle_id(&collector->signal_watches[i], g_source_remove);
}

// They rank with the timer, or readings that overrun their interval would keep them out for ever.
static void watch_signals(Collector *collector)
{
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        struct sigaction action;
        sigaction(stop_signals[i], NULL, &action);
        bool is_under_nohup = stop_signals[i] == SIGHUP && action.sa_handler == SIG_IGN;
        if (!is_under_nohup)
            collector->signal_watches[i] = g_unix_signal_add_full(G_PRIORITY_HIGH, stop_signals[i],
                                                                  on_stop_signal, collector, NULL);
    }
}

// Events and files are opened by the CPU and by the tenant.
static void raise_file_limit(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    rlim_t most = MAX(files.rlim_max, WANTED_FILES);
    // Only a privileged process may raise its hard limit.
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most }) < 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static bool open_source(Collector *collector, const Source *source, GError **error)
{
    Collection *collection = &collector->collection;
    if (source->needs & ~collector->parts ||
        (!source->is_required && !collect_settings_allow(collection->settings, source->name)))
        return true;

    g_autoptr(GError) fault = NULL;
    OpenSource open = { source, source->open(collection, &fault) };
    if (open.state) {
        g_array_append_val(collector->sources, open);
        collector->parts |= source->provides;
    } else if (fault && source->is_required) {
        g_propagate_error(error, g_steal_pointer(&fault));
        return false;
    } else if (fault) {
        writer_warn(collection->writer, "%s", fault->message);
    }
    return true;
}

Collector *collector_new(const CollectSettings *settings, Writer *writer, GError **error)
{
    g_autoptr(Collector) collector = g_new0(Collector, 1);
    collector->collection = (Collection){ .settings = settings, .writer = writer };
    collector->sources = g_array_new(FALSE, FALSE, sizeof(OpenSource));
    watch_signals(collector);
    raise_file_limit();

    g_autofree const Source **sources = sources_list();
    for (const Source **source = sources; *source; source++)
        if (!open_source(collector, *source, error))
            return NULL;
    kernel_forget_types();
    malloc_trim(0);
    return g_steal_pointer(&collector);
}

void collector_free(Collector *collector)
{
    unwatch_signals(collector);
    CALL_SOURCES_IN_REVERSE(collector, free);
    g_array_unref(collector->sources);
    g_free(collector);
}

void collector_read_each_second(Collector *collector)
{
    collector->reads_each_second = true;
}

void collector_start(Collector *collector)
{
    Collection *collection = &collector->collection;
    collector->started_ns = clock_now_ns(CLOCK_REALTIME);
    collection->origin_ns = clock_now_ns(CLOCK_MONOTONIC);
    CALL_SOURCES(collector, start);

    Writer *writer = collection->writer;
    writer_run_clock(writer, true);
    writer_set_meta(writer, field_text("source", "live"));
    writer_set_meta(writer, field_figure("started_ns", collector->started_ns));
    writer_set_meta(writer, field_figure("origin_ns", collection->origin_ns));
    writer_set_meta(writer, field_figure("endless", collection->settings->is_endless));
    writer_set_meta(writer, field_text("note", collection->settings->note));
}

void collector_stop(Collector *collector)
{
    collector->is_stopping = true;
    g_main_context_wakeup(NULL);
}

void collector_disown(Collector *collector, int command_pid)
{
    tenant_map_disown(collector->collection.tenants, command_pid);
}

void collector_hurry(Collector *collector)
{
    g_atomic_int_set(&collector->is_hurried, true);
    g_main_context_wakeup(NULL);
}

static gboolean on_due(void *timer)
{
    *(guint *)timer = 0;
    return G_SOURCE_REMOVE;
}

// Serves the sources' descriptors and timers meanwhile.
static void wait_until(Collector *collector, int64_t due_ns)
{
    int64_t left_ms =
        (MAX(due_ns - collector_elapsed_ns(collector), 0) + NS_PER_MS - 1) / NS_PER_MS;
    guint timer;
    timer = g_timeout_add_full(G_PRIORITY_HIGH, left_ms, on_due, &timer, NULL);
    while (timer && !collector->is_stopping && !g_atomic_int_get(&collector->is_hurried))
        g_main_context_iteration(NULL, TRUE);
    collector->was_hurried = g_atomic_int_exchange(&collector->is_hurried, false);
    g_clear_handle_id(&timer, g_source_remove);
}

// Readings each second keep in step with the wall clock, so that a whole minute cuts no period.
static int64_t phase_ns(const Collector *collector)
{
    int64_t interval_ns = collector->collection.settings->interval_ns;
    return collector->reads_each_second ? collector->started_ns % interval_ns : 0;
}

static bool is_detail_due(const Collector *collector, int64_t now_ns)
{
    const CollectSettings *settings = collector->collection.settings;
    if (collector->reads_each_second)
        return collector->was_hurried ||
               (phase_ns(collector) + now_ns) / settings->interval_ns >
                   (phase_ns(collector) + collector->detail_start_ns) / settings->interval_ns;
    return settings->always_detail ||
           (collector->usage_rows <= SMALL_HOST_ROWS && now_ns < FINE_DETAIL_NS) ||
           now_ns + settings->interval_ns / 2 - collector->detail_start_ns >= DETAIL_PERIOD_NS;
}

// A service may start before the wall clock has been set. What counts is what it shows now.
static void follow_wall_clock(Collector *collector)
{
    int64_t started_ns = clock_now_ns(CLOCK_REALTIME) - collector_elapsed_ns(collector);
    if (ABS(started_ns - collector->started_ns) < CLOCK_STEP_NS)
        return;
    collector->started_ns = started_ns;
    writer_set_meta(collector->collection.writer, field_figure("started_ns", started_ns));
}

static Tick end_interval(Collector *collector, int64_t duration_ns)
{
    Tick tick = { .start_ns = collector->interval_start_ns,
                  .end_ns = collector_elapsed_ns(collector) };
    tick.is_last = collector->is_stopping || (duration_ns && tick.end_ns >= duration_ns);
    tick.ends_detail = tick.is_last || is_detail_due(collector, tick.end_ns);
    CALL_SOURCES(collector, read, &tick);
    CALL_SOURCES(collector, flush, &tick);
    if (tick.ends_detail)
        follow_wall_clock(collector);
    kernel_forget_types(); // a source may have loaded a program

    collector->usage_rows = writer_open_rows(collector->collection.writer, SERIES_USAGE);
    collector->interval_start_ns = tick.end_ns;
    if (tick.ends_detail)
        collector->detail_start_ns = tick.end_ns;
    return tick;
}

static int64_t next_due_ns(const Collector *collector, int64_t duration_ns)
{
    int64_t step_ns = collector->reads_each_second && collector->usage_rows <= EACH_SECOND_ROWS
                          ? NS_PER_S
                          : collector->collection.settings->interval_ns;
    int64_t due_ns = collector->interval_start_ns + step_ns -
                     (phase_ns(collector) + collector->interval_start_ns) % step_ns;
    return duration_ns ? MIN(due_ns, duration_ns) : due_ns;
}

// From here on the work may be slow, so a second signal ends the process at once.
static void finish_sources(Collector *collector)
{
    unwatch_signals(collector);
    CALL_SOURCES_IN_REVERSE(collector, finish);
}

bool collector_run(Collector *collector, int64_t duration_ns, CollectorTickFunc *on_tick,
                   void *data, GError **error)
{
    Tick tick;
    bool is_written;
    do {
        wait_until(collector, next_due_ns(collector, duration_ns));
        tick = end_interval(collector, duration_ns);
        is_written =
            writer_commit(collector->collection.writer, tick.end_ns, tick.ends_detail, error);
        if (is_written && on_tick && !collector->is_stopping && !on_tick(&tick, data))
            collector_stop(collector);
    } while (is_written && !tick.is_last);

    writer_run_clock(collector->collection.writer, false);
    CALL_SOURCES(collector, stop);
    if (is_written)
        finish_sources(collector);
    return is_written;
}

char **collector_optional_sources(void)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_strv_builder_add(names, "bpf");
    g_autofree const Source **sources = sources_list();
    for (const Source **source = sources; *source; source++)
        if (!(*source)->is_required)
            g_strv_builder_add(names, (*source)->name);
    return g_strv_builder_end(names);
}
