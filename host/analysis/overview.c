#include "host/analysis/overview.h"

#include "host/analysis/units.h"
#include "host/analysis/views.h"
#include "host/analysis/wall_clock.h"

#include <math.h>

extern const char overview_sql[];

static const Display layout[] = {
    { "tenant", "TENANT" },
    { "kind", "KIND" },
    { "cpu_ns", "CPU", SHOW_LOAD },
    { "wait_ns", "WAIT", SHOW_LOAD },
    { "steal_ns", "STEAL", SHOW_LOAD },
    { "quota_ns", "QUOTA", SHOW_LOAD },
    { "exits", "EXITS/S", SHOW_RATE },
    { "blame", "CULPRIT" },
    { NULL },
};

Table *overview_compute(Analysis *analysis, GError **error)
{
    if (!views_define(analysis, error))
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
    GString *title = g_string_new(
        units_duration(length_ns > 1e8 ? round(length_ns / 1e7) * 1e7 : length_ns).text);
    if (hostname)
        g_string_append_printf(title, " of %s", hostname);
    if (when)
        g_string_append_printf(title, ", from %s", when);
    if (note)
        g_string_append_printf(title, ": %s", note);
    return g_string_free(title, false);
}
