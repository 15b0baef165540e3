#include "host/analysis/overview.h"

#include "host/analysis/findings.h"
#include "host/analysis/lost.h"
#include "host/analysis/units.h"
#include "host/analysis/views.h"
#include "host/analysis/wall_clock.h"

#include <math.h>

extern const char overview_sql[], overview_stall_sql[];

enum {
    GAP = 2,
    CLASSIC_WIDTH = 80,
    SHORT_NAMES = 19, // a tenant's and a culprit's together, on a terminal of that width
    LONG_NAMES = 48,
};

#define FIGURE(column, heading, show, width)                                                       \
    {                                                                                              \
        column, heading, show, .least_width = (width)                                              \
    }

static const Display layout[] = {
    { "tenant", "TENANT" },
    FIGURE("kind_and_state", "KIND", SHOW_PLAIN, 9),
    FIGURE("cpu_ns", "CPU", SHOW_LOAD, 6),
    FIGURE("lost_ns", "LOST", SHOW_LOAD, 6),
    FIGURE("wait_ns", "WAIT", SHOW_LOAD, 6),
    FIGURE("steal_ns", "STEAL", SHOW_LOAD, 6),
    FIGURE("quota_ns", "QUOTA", SHOW_LOAD, 5),
    FIGURE("exits", "EXITS/S", SHOW_RATE, 7),
    FIGURE("resident_bytes", "MEM", SHOW_BRIEF, 4),
    FIGURE("swapped_bytes", "SWAP", SHOW_BRIEF, 4),
    FIGURE("major_faults_rate", "FAULT/S", SHOW_BRIEF, 7),
    FIGURE("disk_bytes", "DISK/S", SHOW_BRIEF_RATE, 6),
    FIGURE("disk_requests", "IOPS", SHOW_BRIEF_RATE, 4),
    FIGURE("disk_latency_mean_ns", "LATENCY", SHOW_PLAIN, 7),
    FIGURE("net_bytes", "NET/S", SHOW_BRIEF_RATE, 5),
    FIGURE("net_packets", "PKT/S", SHOW_BRIEF_RATE, 5),
    FIGURE("net_drops", "DROP/S", SHOW_BRIEF_RATE, 6),
    FIGURE("stall_ns", "STALL", SHOW_PLAIN, 7),
    FIGURE("cause", "CAUSE", SHOW_PLAIN, 9),
    { "culprit", "CULPRIT" },
    { NULL },
};

static const char *const *const essentials =
    COLUMNS("tenant", "cpu_ns", "lost_ns", "stall_ns", "cause", "culprit");
static const char *const *const headlines =
    COLUMNS("resident_bytes", "disk_bytes", "net_bytes", "kind_and_state");
static const char *const *const resources[] = {
    COLUMNS("wait_ns", "steal_ns", "quota_ns", "exits"),
    COLUMNS("resident_bytes", "swapped_bytes", "major_faults_rate"),
    COLUMNS("disk_bytes", "disk_requests", "disk_latency_mean_ns"),
    COLUMNS("net_bytes", "net_packets", "net_drops"),
};

typedef struct {
    bool is_chosen[G_N_ELEMENTS(layout)];
    int room;
} Choice;

// Once one has not fitted, none after it is taken unless it is needed.
static void choose_columns(Choice *choice, const char *const *columns, bool is_needed)
{
    for (; *columns; columns++) {
        for (size_t i = 0; layout[i].column; i++) {
            if (choice->is_chosen[i] || !g_str_equal(layout[i].column, *columns))
                continue;
            choice->room -= (int)layout[i].least_width + (i ? GAP : 0);
            choice->is_chosen[i] = is_needed || choice->room >= 0;
        }
    }
}

Display *overview_layout(const char *sorted_by, unsigned width)
{
    int names = CLAMP(SHORT_NAMES + ((int)width - CLASSIC_WIDTH) / 3, SHORT_NAMES, LONG_NAMES);
    Choice choice = { .room = width ? (int)width - names : G_MAXINT };
    choose_columns(&choice, essentials, true);
    choose_columns(&choice, COLUMNS(sorted_by), true);
    for (size_t i = 0; sorted_by && i < G_N_ELEMENTS(resources); i++)
        if (g_strv_contains(resources[i], sorted_by))
            choose_columns(&choice, resources[i], false);
    choose_columns(&choice, headlines, false);
    for (size_t i = 0; i < G_N_ELEMENTS(resources); i++)
        choose_columns(&choice, resources[i], false);

    Display *chosen = g_new0(Display, G_N_ELEMENTS(layout)), *end = chosen;
    for (size_t i = 0; layout[i].column; i++)
        if (choice.is_chosen[i])
            *end++ = layout[i];
    return chosen;
}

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
