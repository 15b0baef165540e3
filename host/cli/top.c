// `top` shows a recording a step at a time: one that is made in memory meanwhile, or a file.

#include "host/analysis/overview.h"
#include "host/analysis/periods.h"
#include "host/cli/collect_options.h"
#include "host/cli/input.h"
#include "host/cli/print.h"
#include "host/cli/stall_guard.h"
#include "host/collect/collector.h"
#include "host/output/escape.h"
#include "host/output/top_screen.h"

#include <glib-unix.h>
#include <stdlib.h>

// Each refresh copies the recording, so it is kept to two short epochs.
#define EPOCH_NS (15 * NS_PER_S)

typedef struct {
    Format format;
    int most_frames; // 0 for no limit
    int frames;
    GHashTable *warnings; // of the last frame that was printed
    TopScreen *screen;    // NULL in batch mode
    GArray *watches;
    Recording *recording;
    Analysis *analysis;
    bool is_done;
    GError *error;

    GArray *periods; // of a file
    int period;

    Writer *writer; // when live
    Collector *collector;
    Cut last_epoch, epoch; // where they began
} Top;

static void top_clear(Top *top)
{
    for (unsigned i = 0; i < top->watches->len; i++)
        g_source_remove(g_array_index(top->watches, guint, i));
    g_array_unref(top->watches);
    g_clear_pointer(&top->warnings, g_hash_table_unref);
    g_clear_pointer(&top->screen, top_screen_free);
    g_clear_pointer(&top->analysis, analysis_free);
    g_clear_pointer(&top->recording, recording_free);
    g_clear_pointer(&top->periods, g_array_unref);
    g_clear_pointer(&top->collector, collector_free);
    g_clear_pointer(&top->writer, writer_free);
}

static void stop(Top *top)
{
    top->is_done = true;
    if (top->collector)
        collector_stop(top->collector);
}

// A warning that holds for several frames is printed with the first.
static void keep_new_warnings(Top *top, Table *table)
{
    g_autoptr(GHashTable) before = top->warnings;
    top->warnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const GPtrArray *warnings = table_warnings(table);
    for (unsigned i = warnings->len; i-- > 0;) {
        g_hash_table_add(top->warnings, g_strdup(warnings->pdata[i]));
        if (before && g_hash_table_contains(before, warnings->pdata[i]))
            table_remove_warning(table, i);
    }
}

static bool print_frame(Top *top, GError **error)
{
    g_autoptr(Table) table = overview_compute(top->analysis, error);
    if (!table)
        return false;
    if (top->format != FORMAT_JSON)
        keep_new_warnings(top, table);
    if (top->format == FORMAT_TEXT) {
        g_autofree char *title = overview_title(top->analysis);
        g_autofree char *escaped = escape_text(title);
        printf("%s%s\n", top->frames ? "\n" : "", escaped);
    }
    if (top->format != FORMAT_CSV || top->frames == 0)
        return print_table(table, top->format, error);
    print_warnings(table);
    return output_csv_rows(stdout, table, error) && print_flush(error);
}

static void show(Top *top, Span span, const char *place)
{
    g_clear_pointer(&top->analysis, analysis_free);
    if (recording_set_window(top->recording, span, &top->error))
        top->analysis = analysis_new(top->recording, NULL, &top->error);
    if (top->analysis && top->screen)
        top_screen_show(top->screen, top->analysis, place, &top->error);
    else if (top->analysis)
        print_frame(top, &top->error);
    if (++top->frames == top->most_frames || top->error)
        stop(top);
}

static void show_period(Top *top, int period)
{
    if (top->is_done)
        return;
    top->period = CLAMP(period, 0, (int)top->periods->len - 1);
    Span span = g_array_index(top->periods, Span, top->period);
    g_autofree char *place = g_strdup_printf("%d/%u at %.0f s", top->period + 1, top->periods->len,
                                             (double)span.start_ns / NS_PER_S);
    show(top, span, place);
}

static gboolean on_keys(G_GNUC_UNUSED int fd, GIOCondition condition, void *data)
{
    Top *top = data;
    if (condition & (G_IO_HUP | G_IO_ERR | G_IO_NVAL))
        stop(top);
    for (TopRequest request; !top->is_done && (request = top_screen_read_keys(top->screen));) {
        const int periods[] = {
            [TOP_BACK] = top->period - 1,
            [TOP_FORWARD] = top->period + 1,
            [TOP_FIRST] = 0,
            [TOP_LAST] = G_MAXINT,
        };
        if (request == TOP_QUIT)
            stop(top);
        else if (top->periods)
            show_period(top, periods[request]);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean on_resize(void *data)
{
    Top *top = data;
    if (!top->is_done)
        top_screen_resize(top->screen);
    return G_SOURCE_CONTINUE;
}

static gboolean on_stop_signal(void *top)
{
    stop(top);
    return G_SOURCE_CONTINUE;
}

static gboolean on_playing(void *data)
{
    Top *top = data;
    if (!top_screen_is_paused(top->screen) && top->period + 1 < (int)top->periods->len)
        show_period(top, top->period + 1);
    return G_SOURCE_CONTINUE;
}

static void watch(Top *top, guint source)
{
    g_array_append_val(top->watches, source);
}

// Signals are claimed first, so that ncurses leaves them alone.
static bool open_screen(Top *top)
{
    watch(top, g_unix_signal_add(SIGWINCH, on_resize, top));
    watch(top, g_unix_fd_add(STDIN_FILENO, G_IO_IN | G_IO_HUP | G_IO_ERR, on_keys, top));
    top->screen = top_screen_new(top->periods, &top->error);
    return top->screen;
}

static void replay_on_screen(Top *top, int64_t delay_ns)
{
    watch(top, g_unix_signal_add(SIGINT, on_stop_signal, top));
    watch(top, g_unix_signal_add(SIGTERM, on_stop_signal, top));
    watch(top, g_timeout_add(MIN(delay_ns / 1000000, G_MAXINT), on_playing, top));
    stall_guard_start();
    if (!open_screen(top))
        return;
    show_period(top, 0);
    while (!top->is_done)
        g_main_context_iteration(NULL, true);
}

static void replay(Top *top, const char *path, bool is_batch, int64_t delay_ns)
{
    top->recording = input_open_recording(path, &top->error);
    top->periods = top->recording ? periods_list(top->recording, &top->error) : NULL;
    if (!top->periods)
        return;
    if (top->periods->len == 0)
        g_set_error(&top->error, ANALYSIS_ERROR, 0,
                    "%s: it ended before its first interval" HINT "record for longer", path);
    else if (!is_batch)
        replay_on_screen(top, delay_ns);
    for (unsigned i = 0; is_batch && i < top->periods->len; i++)
        show_period(top, i);
}

static void show_tick(Top *top, const Tick *tick)
{
    Recording *recording = writer_sync(top->writer, &top->error)
                               ? recording_open(writer_location(top->writer), &top->error)
                               : NULL;
    if (!recording) {
        stop(top);
        return;
    }
    g_clear_pointer(&top->recording, recording_free);
    top->recording = recording;
    show(top, (Span){ tick->start_ns, tick->end_ns }, NULL);
}

static bool on_tick(const Tick *tick, void *data)
{
    Top *top = data;
    if (!top->screen || !top_screen_is_paused(top->screen))
        show_tick(top, tick);
    if (tick->end_ns - top->epoch.time_ns >= EPOCH_NS) {
        writer_forget(top->writer, top->last_epoch, top->epoch);
        top->last_epoch = top->epoch;
        top->epoch = writer_cut(top->writer, true);
    }
    return !top->is_done;
}

static void watch_live(Top *top, CollectSettings *settings, bool is_batch)
{
    settings->is_endless = settings->always_detail = true;
    settings->show_progress = NULL;
    top->writer = writer_new(NULL, NULL, &top->error);
    top->collector = top->writer ? collector_new(settings, top->writer, &top->error) : NULL;
    if (!top->collector)
        return;
    stall_guard_start();
    if (!is_batch && !open_screen(top))
        return;
    GError *fault = NULL;
    collector_start(top->collector);
    if (!collector_run(top->collector, 0, on_tick, top, &fault))
        g_propagate_error(top->error ? NULL : &top->error, fault);
}

static int run(const Command *command, int argc, char **argv)
{
    g_auto(CollectOptions) options = { 0 };
    g_autofree char *delay = NULL;
    gboolean is_batch = false;
    const char *live_option = NULL;
    Top top = { 0 };
    const GOptionEntry entries[] = {
        { "batch", 'b', 0, G_OPTION_ARG_NONE, &is_batch, "Print each refresh, for scripts" },
        { "iterations", 'n', 0, G_OPTION_ARG_INT, &top.most_frames, "Stop after so many refreshes",
          "COUNT" },
        { "delay", 'd', 0, G_OPTION_ARG_FILENAME, &delay, "Time between refreshes (1)", "SECS" },
        { NULL },
    };
    options_parse(command, &argc, argv, entries, print_options(&top.format),
                  option_group_watch(collect_options_group(&options), &live_option),
                  option_group_watch(guest_options_group(&options.guests), &live_option), NULL);
    g_autoptr(GError) error = NULL;
    if (delay &&
        !collect_options_parse_duration("-d", delay, &options.settings.interval_ns, &error))
        return cli_usage(command, "%s", error->message);
    if (top.most_frames < 0)
        return cli_usage(command, "-n %d: the count cannot be negative", top.most_frames);
    if (argc > 2)
        return cli_usage(command, "%s: top reads one file", argv[2]);
    if (argc > 1 && live_option)
        return cli_usage(command, "--%s is for a live top, and %s is already recorded", live_option,
                         argv[1]);

    is_batch |= top.format != FORMAT_TEXT || !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO);
    top.watches = g_array_new(false, false, sizeof(guint));
    if (argc > 1)
        replay(&top, argv[1], is_batch, options.settings.interval_ns);
    else
        watch_live(&top, &options.settings, is_batch);
    top_clear(&top);
    error = top.error;
    return error ? cli_fail(error) : EXIT_SUCCESS;
}

const Command top_command = {
    .name = "top",
    .arguments = "[FILE]",
    .summary = "Watch the tenants live, or step through a recording",
    .example = "sudo virtprof top",
    .run = run,
};
