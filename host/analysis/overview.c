#include "host/analysis/overview.h"

#include "host/analysis/findings.h"
#include "host/analysis/lost.h"
#include "host/analysis/units.h"
#include "host/analysis/views.h"
#include "host/analysis/wall_clock.h"

#include <math.h>

extern const char overview_sql[], overview_stall_sql[];

static const Display layout[] = {
    { "tenant", "TENANT" },
    { "kind_and_state", "KIND" },
    { "cpu_ns", "CPU", SHOW_LOAD },
    { "lost_ns", "LOST", SHOW_LOAD },
    { "wait_ns", "WAIT", SHOW_LOAD, .is_minor = true },
    { "steal_ns", "STEAL", SHOW_LOAD, .is_minor = true },
    { "quota_ns", "QUOTA", SHOW_LOAD, .is_minor = true },
    { "exits", "EXITS/S", SHOW_RATE, .is_minor = true },
    { "stall_ns", "STALL" },
    { "cause", "CAUSE" },
    { "culprit", "CULPRIT" },
    { NULL },
};

Table *overview_compute(Analysis *analysis, GError **error)
{
    if (!views_define(analysis, error) || !lost_define(analysis, error))
        return NULL;
    sqlite3_stmt *query =
        recording_query(analysis_recording(analysis), overview_sql, NULL, 0, error);
    Table *table = query ? analysis_rows(analysis, "top", query, error) : NULL;
    if (table)
        table_set_layout(table, layout);
    return table;
}

char *overview_title(Analysis *analysis)
{
    Recording *recording = analysis_recording(analysis);
    Span window = recording_window(recording);
    g_autofree char *hostname = recording_meta_text(recording, "hostname");
    g_autofree char *note = recording_meta_text(recording, "note");
    g_autofree char *when = wall_clock_format(recording, window.start_ns, "%F %T %Z");

    // Rounded, or the title of `top` would jump between 999 ms and 1.00 s.
    double length_ns = window.end_ns - window.start_ns;
    GString *title =
        g_string_new(units_period(length_ns > 1e8 ? round(length_ns / 1e7) * 1e7 : length_ns).text);
    if (hostname)
        g_string_append_printf(title, " of %s", hostname);
    if (when)
        g_string_append_printf(title, ", from %s", when);
    if (note)
        g_string_append_printf(title, ": %s", note);
    return g_string_free(title, false);
}

static void append_blame(GString *text, const Table *stall)
{
    const char *culprit = table_text(stall, 0, "culprit");
    const char *process = table_text(stall, 0, "process");
    g_string_append_printf(text, " (%s", table_text(stall, 0, "cause") ?: "unattributed");
    if (culprit || process)
        g_string_append_printf(text, ": %s", process ?: culprit);
    if (culprit && process)
        g_string_append_printf(text, " in %s", culprit);
    g_string_append_c(text, ')');
}

char *overview_stall(Analysis *analysis)
{
    g_autoptr(Table) stall =
        views_define(analysis, NULL)
            ? analysis_select(analysis, overview_stall_sql,
                              FIELDS(field_figure("long_ns", LONG_STALL_NS)), NULL)
            : NULL;
    if (!stall || table_length(stall) == 0)
        return NULL;
    Figure start_ns = table_figure(stall, 0, "start_ns");
    Quantity when = wall_clock_spell(wall_clock_of(analysis_recording(analysis)), start_ns, 0);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "At %s %s stalled for %s%s", when.text,
                    table_text(stall, 0, "tenant") ?: "[unknown]",
                    units_duration(table_real(stall, 0, "duration_ns")).text,
                    table_figure(stall, 0, "is_open") == 1 ? " so far" : "");
    append_blame(text, stall);
    return g_string_free(text, false);
}
