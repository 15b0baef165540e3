// `top` shows a recording a step at a time: one that is made in memory meanwhile, or a file.

#include "host/analysis/incident_list.h"
#include "host/analysis/overview.h"
#include "host/analysis/recent_memory.h"
#include "host/analysis/steps.h"
#include "host/analysis/time_option.h"
#include "host/cli/collect_options.h"
#include "host/cli/input.h"
#include "host/cli/print.h"
#include "host/cli/row_choice.h"
#include "host/cli/stall_guard.h"
#include "host/collect/collector.h"
#include "host/output/escape.h"
#include "host/output/grid.h"
#include "host/output/serve/incident_watch.h"
#include "host/output/top_screen.h"

#include <glib-unix.h>
#include <stdlib.h>

// Each refresh copies the recording, so it is kept to two short epochs.
#define EPOCH_NS (15 * NS_PER_S)

enum {
    MOST_PAST_INCIDENTS = 500, // that a live top keeps, once their time has left the recording
};

typedef struct {
    Filter filter;
    RowChoice rows;
    Format format;
    int most_frames; // 0 for no limit
    int frames;
    GHashTable *warnings; // of the last frame that was printed
    TopScreen *screen;    // NULL in batch mode
    GArray *watches;
    Recording *recording;
    Analysis *analysis;
    RecentMemory *memory;
    bool is_done;
    GError *error;

    Steps steps; // of a file

    Writer *writer; // when live
    Collector *collector;
    IncidentWatch incidents;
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
    g_clear_pointer(&top->memory, recent_memory_free);
    g_clear_pointer(&top->steps.periods, g_array_unref);
    g_clear_pointer(&top->incidents.log, incident_log_free);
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

static bool print_text_frame(const Top *top, const Table *table, const char *sorted_by,
                             GError **error)
{
    g_autofree char *title = overview_title(top->analysis);
    g_autofree char *escaped = escape_text(title);
    g_autofree Display *layout = overview_layout(sorted_by, print_width());
    g_autoptr(Grid) grid = grid_new_with(table, layout, print_width());
    printf("%s%s\n%s\n", top->frames ? "\n" : "", escaped, grid_heading(grid));
    for (size_t row = 0; row < table_length(table); row++)
        puts(grid_row(grid, row));
    bool is_printed = print_flush(error);
    print_warnings(table);
    return is_printed;
}

static bool print_frame(Top *top, Table *table, const char *sorted_by, GError **error)
{
    if (!row_choice_apply(&top->rows, table, error))
        return false;
    if (top->format != FORMAT_JSON)
        keep_new_warnings(top, table);
    if (top->format == FORMAT_TEXT)
        return print_text_frame(top, table, sorted_by, error);
    if (top->format != FORMAT_CSV || top->frames == 0)
        return print_table(table, top->format, error);
    print_warnings(table);
    return output_csv_rows(stdout, table, error) && print_flush(error);
}

static bool show_frame(Top *top, Span span, const char *place, GError **error)
{
    g_clear_pointer(&top->analysis, analysis_free);
    recent_memory_read(top->memory, top->recording, span.end_ns);
    if (recording_set_window(top->recording, span, error))
        top->analysis = analysis_new(top->recording, &top->filter, error);
    g_autoptr(Table) table = top->analysis ? overview_compute(top->analysis, error) : NULL;
    if (!table)
        return false;
    recent_memory_fill(top->memory, table);

    g_autofree char *first_key =
        top->rows.sort ? g_strndup(top->rows.sort, strcspn(top->rows.sort, ",")) : NULL;
    const char *sorted_by = first_key ? row_choice_find_column(table, first_key, error) : NULL;
    if (first_key && !sorted_by)
        return false;
    if (!top->screen)
        return print_frame(top, table, sorted_by, error);
    if (top->frames == 0 && sorted_by)
        top_screen_sort(top->screen, sorted_by);
    top_screen_show(top->screen, top->analysis, g_steal_pointer(&table), place);
    return true;
}

static void show(Top *top, Span span, const char *place)
{
    if (!show_frame(top, span, place, &top->error) || ++top->frames == top->most_frames)
        stop(top);
}

// A recording

static void show_step(Top *top)
{
    const Steps *steps = &top->steps;
    Span span = steps_span(steps);
    g_autoptr(GString) place = g_string_new(NULL);
    g_string_printf(place, "%u/%u", steps->first + 1, steps->periods->len);
    if (wall_clock_of(top->recording).has_seconds)
        g_string_append_printf(place, " at %.0f s", (double)span.start_ns / NS_PER_S);
    show(top, span, place->str);
}

static bool go_to_time(Top *top, const char *typed, GError **error)
{
    const GArray *periods = top->steps.periods;
    Span whole = { g_array_index(periods, Span, 0).start_ns,
                   g_array_index(periods, Span, periods->len - 1).end_ns };
    WallClock clock = wall_clock_of(top->recording);
    int64_t time_ns;
    if (!time_option_parse(typed, whole, clock.started_ns, &time_ns, error))
        return false;
    Steps there = top->steps;
    steps_cover(&there, (Span){ time_ns, time_ns });
    // 03:12 is near enough to a run that begins at 03:12:40.
    if (time_ns <= steps_span(&there).start_ns - 60 * NS_PER_S || time_ns > whole.end_ns) {
        bool is_in_gap = span_contains(whole, (Span){ time_ns, time_ns });
        g_autofree char *times = is_in_gap ? wall_clock_tell(clock, steps_span(&there).start_ns, 0)
                                           : wall_clock_tell_span(clock, whole);
        g_set_error(error, ANALYSIS_ERROR, 0, "%s: there is %s %s", typed,
                    is_in_gap ? "nothing from then until" : "only", times);
        return false;
    }
    steps_begin_at(&top->steps, there.first);
    return true;
}

static void move(Top *top, const TopRequest *request)
{
    Steps *steps = &top->steps;
    g_autoptr(GError) refusal = NULL;
    if (request->kind == TOP_BACK && steps->first > 0)
        steps_end_at(steps, steps->first - 1);
    else if (request->kind == TOP_FORWARD && steps->last + 1 < steps->periods->len)
        steps_begin_at(steps, steps->last + 1);
    else if (request->kind == TOP_FIRST)
        steps_begin_at(steps, 0);
    else if (request->kind == TOP_LAST)
        steps_end_at(steps, G_MAXUINT);
    else if (request->kind == TOP_LONGER || request->kind == TOP_SHORTER)
        steps_rescale(steps, request->kind == TOP_LONGER ? 1 : -1);
    else if (request->kind == TOP_GO_TO_SPAN)
        steps_cover(steps, request->span);
    else if (request->kind == TOP_GO_TO_TIME)
        go_to_time(top, request->time, &refusal);

    if (refusal)
        top_screen_tell(top->screen, refusal->message);
    else
        show_step(top);
}

static gboolean on_keys(G_GNUC_UNUSED int fd, GIOCondition condition, void *data)
{
    Top *top = data;
    if (condition & (G_IO_HUP | G_IO_ERR | G_IO_NVAL))
        stop(top);
    for (TopRequest request; !top->is_done && (request = top_screen_read_keys(top->screen)).kind;) {
        if (request.kind == TOP_QUIT)
            stop(top);
        else
            move(top, &request);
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
    if (!top->is_done && !top_screen_is_paused(top->screen) &&
        top->steps.last + 1 < top->steps.periods->len)
        move(top, &(TopRequest){ TOP_FORWARD });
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
    top->screen = top_screen_new(top->steps.periods, top->rows.limit, &top->error);
    return top->screen;
}

static void replay_on_screen(Top *top, int64_t delay_ns, bool starts_at_end)
{
    watch(top, g_unix_signal_add(SIGINT, on_stop_signal, top));
    watch(top, g_unix_signal_add(SIGTERM, on_stop_signal, top));
    watch(top, g_timeout_add(MIN(delay_ns / 1000000, G_MAXINT), on_playing, top));
    stall_guard_start();
    if (!open_screen(top))
        return;
    g_autoptr(GError) fault = NULL;
    Table *incidents = incident_list(top->analysis, &fault);
    if (incidents)
        top_screen_take_incidents(top->screen, incidents);
    else
        top_screen_tell(top->screen, fault->message);
    move(top, &(TopRequest){ starts_at_end ? TOP_LAST : TOP_FIRST });
    while (!top->is_done)
        g_main_context_iteration(NULL, true);
}

// The filters are checked against all of the window. A single step need not have their names.
static void replay(Top *top, const char *path, bool is_batch, int64_t delay_ns)
{
    Input input = { 0 };
    bool is_open = input_open(&input, path, &top->filter, &top->error);
    top->recording = input.recording;
    top->analysis = input.analysis;
    Steps *steps = &top->steps;
    if (is_open)
        steps->periods =
            recording_list_periods(top->recording, recording_window(top->recording), &top->error);
    if (!steps->periods)
        return;
    // The start of a folder is only where its history runs out.
    bool starts_at_end = recording_is_joined(top->recording) && !top->filter.from;
    top->filter.from = top->filter.to = NULL;
    top->filter.allows_absent = true;
    if (steps->periods->len == 0)
        g_set_error(&top->error, ANALYSIS_ERROR, 0,
                    "%s: it ended before its first interval" HINT "record for longer", path);
    else if (!is_batch)
        replay_on_screen(top, delay_ns, starts_at_end);
    for (unsigned i = 0; is_batch && !top->is_done && i < steps->periods->len; i++)
        show(top, g_array_index(steps->periods, Span, i), NULL);
}

// The host, live

static Recording *open_live(Top *top)
{
    Recording *recording = writer_sync(top->writer, &top->error)
                               ? recording_open(writer_location(top->writer), &top->error)
                               : NULL;
    if (!recording)
        stop(top);
    return recording;
}

static void show_tick(Top *top, const Tick *tick)
{
    Recording *recording = open_live(top);
    if (!recording)
        return;
    g_clear_pointer(&top->analysis, analysis_free);
    g_clear_pointer(&top->recording, recording_free);
    top->recording = recording;
    show(top, (Span){ tick->start_ns, tick->end_ns }, NULL);
}

// The log has only the incidents that reach into what is left of the recording.
static void renew_incidents(Top *top, Recording *recording)
{
    g_autoptr(Analysis) analysis = analysis_new(recording, &top->filter, NULL);
    Table *incidents = analysis ? incident_list(analysis, NULL) : NULL;
    if (!incidents)
        return;
    const Table *past = top_screen_incidents(top->screen);
    size_t count = past ? table_length(past) : 0;
    for (size_t row = count - MIN(count, MOST_PAST_INCIDENTS); row < count; row++)
        if (table_figure(past, row, "end_ns") <= recording_window(recording).start_ns)
            table_add_row(incidents, past, row);
    table_sort(incidents, "start_ns", false);
    top_screen_take_incidents(top->screen, incidents);
}

static void look_for_incidents(Top *top)
{
    g_autoptr(Recording) judged = open_live(top);
    g_autoptr(GError) fault = NULL;
    if (judged)
        table_free(incident_watch_look(&top->incidents, judged, 0, &fault));
    if (fault)
        top_screen_tell(top->screen, fault->message);
    g_autoptr(Recording) logged = judged && !fault ? open_live(top) : NULL;
    if (logged)
        renew_incidents(top, logged);
}

static bool on_tick(const Tick *tick, void *data)
{
    Top *top = data;
    if (top->screen && incident_watch_is_due(&top->incidents, tick->end_ns, top->epoch.time_ns))
        look_for_incidents(top);
    if (top->is_done)
        return false;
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
    top->filter.allows_absent = true; // a tenant may yet come
    top->writer = writer_new(NULL, NULL, &top->error);
    top->collector = top->writer ? collector_new(settings, top->writer, &top->error) : NULL;
    if (!top->collector)
        return;
    stall_guard_start();
    if (!is_batch && !open_screen(top))
        return;
    top->incidents.log = incident_log_new(top->writer);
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
    options_parse(command, &argc, argv, entries, input_filter_options(&top.filter),
                  row_choice_options(&top.rows), print_options(&top.format),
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
    if (argc == 1 && (top.filter.from || top.filter.to))
        return cli_usage(command, "--from and --to are for a recording" HINT "name a file");

    is_batch |= top.format != FORMAT_TEXT || !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO);
    top.watches = g_array_new(false, false, sizeof(guint));
    top.memory = recent_memory_new();
    if (argc > 1)
        replay(&top, argv[1], is_batch, options.settings.interval_ns);
    else
        watch_live(&top, &options.settings, is_batch);
    top_clear(&top);
    error = top.error;
    return error ? input_fail(command, error) : EXIT_SUCCESS;
}

const Command top_command = {
    .name = "top",
    .arguments = "[FILE|DIR]",
    .summary = "Watch the tenants live, or step through a recording",
    .example = "sudo virtprof top",
    .run = run,
};
