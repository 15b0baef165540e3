#include "host/cli/progress.h"

#include "host/cli/cli.h"

static bool show_tick(const Tick *tick, void *data)
{
    int64_t duration_ns = *(const int64_t *)data;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%.0f s", (double)tick->end_ns / 1e9);
    if (duration_ns)
        g_string_append_printf(line, " of %g s", (double)duration_ns / 1e9);
    cli_progress(g_string_append(line, " recorded; Ctrl-C ends it")->str);
    return true;
}

bool progress_run(Collector *collector, int64_t duration_ns, GError **error)
{
    show_tick(&(Tick){ 0 }, &duration_ns);
    bool is_done = collector_run(collector, duration_ns, show_tick, &duration_ns, error);
    cli_progress(NULL);
    return is_done;
}
