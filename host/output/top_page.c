#include "host/output/top_page.h"

#include "host/analysis/findings.h"
#include "host/analysis/views.h"
#include "host/output/grid.h"

// A tenant stands out when it loses this much of a CPU, or has a long stall.
static const double TROUBLE_LOAD = 0.1;

enum {
    PLAIN_WIDTH = 80, // of an overview without its minor columns
    MINOR_WIDTH = 8,
    MAX_FINDINGS = 2,
};

static const char *const help[] = {
    "Up Down PgUp PgDn   choose a tenant, or scroll (also k and j)",
    "Enter               open it: findings, stalls, culprits, memory, hot functions",
    "Esc                 go back, or drop the filter",
    "c  l  x  n          sort by CPU, lost time, longest stall or name",
    "w  t  e             sort by wait, throttling (quota) or exits, and show that",
    "s  r                sort by the next column; reverse the order",
    "/                   show only the names that contain some text",
    "Space               pause, or go on (also p)",
    "Left Right          in a recording, step back or forward in time",
    "Home End            in a recording, go to its start or its end",
    "?  q                this help; quit",
    "",
    "100% is one CPU. LOST is time that its threads waited for a CPU or were blocked.",
    "WAIT is the part in which they waited, STEAL the part of that in vCPUs, and",
    "QUOTA the part due to a CPU limit. These need a wide terminal, or their key.",
    "STALL is its longest stall. CAUSE and CULPRIT are what and who cost it most.",
};

static void clear_line(void *line)
{
    g_free(((Line *)line)->text);
}

GArray *top_page_new(void)
{
    GArray *page = g_array_new(false, false, sizeof(Line));
    g_array_set_clear_func(page, clear_line);
    return page;
}

static void add_line(GArray *page, const char *escaped, Style style)
{
    Line line = { g_strdup(escaped), style };
    g_array_append_val(page, line);
}

void top_page_add_text(GArray *page, const char *text, Style style, unsigned width)
{
    g_auto(GStrv) lines = grid_wrap(text, width);
    for (char **line = lines; *line; line++)
        add_line(page, *line, style);
}

// Minor columns go by the terminal's width and not by the names in the rows, or they would come and
// go from one refresh to the next. That by which the rows are sorted always stays.
static Grid *lay_out_overview(Table *overview, const char *sorted_by, unsigned width)
{
    const Display *whole = table_layout(overview);
    g_autoptr(GArray) layout = g_array_new(true, true, sizeof(Display));
    unsigned used = PLAIN_WIDTH;
    for (const Display *display = whole; display->column; display++) {
        if (!display->is_minor || !g_strcmp0(display->column, sorted_by) ||
            (used += MINOR_WIDTH) <= width)
            g_array_append_vals(layout,
                                &(Display){ display->column, display->heading, display->show }, 1);
    }
    table_set_layout(overview, (const Display *)layout->data);
    Grid *grid = grid_new(overview, width);
    table_set_layout(overview, whole);
    return grid;
}

static bool is_in_trouble(const Table *overview, size_t row)
{
    return table_real(overview, row, "lost_ns") >= TROUBLE_LOAD * table_duration(overview) ||
           table_figure(overview, row, "stall_ns") >= LONG_STALL_NS;
}

void top_page_add_tenants(GArray *page, Table *overview, const char *sorted_by, unsigned width)
{
    g_autoptr(Grid) grid = lay_out_overview(overview, sorted_by, width);
    add_line(page, grid_heading(grid), STYLE_HEADING);
    for (size_t row = 0; row < table_length(overview); row++)
        add_line(page, grid_row(grid, row),
                 is_in_trouble(overview, row) ? STYLE_TROUBLE : STYLE_PLAIN);
}

static void add_section(GArray *page, const char *title, Table *table, unsigned width)
{
    // The tenant's own name would only take up room.
    g_autoptr(GArray) layout = g_array_new(true, true, sizeof(Display));
    for (const Display *display = table_layout(table); display->column; display++)
        if (!g_strv_contains(COLUMNS("tenant", "victim"), display->column))
            g_array_append_val(layout, *display);
    table_set_layout(table, (const Display *)layout->data);

    g_autoptr(Grid) grid = grid_new(table, width);
    add_line(page, title, STYLE_TITLE);
    add_line(page, grid_heading(grid), STYLE_HEADING);
    for (size_t row = 0; row < table_length(table); row++)
        add_line(page, grid_row(grid, row), STYLE_PLAIN);
    table_set_layout(table, NULL);
}

// Adds what the analysis's filter lets through: the worst findings, and a section for each view.
static bool add_details(GArray *page, Analysis *analysis, unsigned width, GError **error)
{
    g_autoptr(Table) findings = view_table(analysis, "findings", error);
    if (!findings)
        return false;
    for (size_t row = 0; row < MIN(table_length(findings), MAX_FINDINGS); row++)
        if (!g_str_equal(table_text(findings, row, "severity"), "note"))
            top_page_add_text(page, table_text(findings, row, "finding"), STYLE_TROUBLE, width);
    for (const View *const *view = all_views; *view; view++) {
        const TopSection *section = (*view)->top;
        if (!section)
            continue;
        g_autoptr(Table) table = view_table(analysis, (*view)->name, error);
        if (!table)
            return false;
        table_truncate(table, section->most_rows);
        if (table_length(table) > 0)
            add_section(page, section->title, table, width);
    }
    return true;
}

bool top_page_add_tenant(GArray *page, Analysis *analysis, Table *overview, size_t row,
                         unsigned width, GError **error)
{
    g_autoptr(Grid) grid = lay_out_overview(overview, NULL, width);
    add_line(page, grid_heading(grid), STYLE_HEADING);
    add_line(page, grid_row(grid, row), STYLE_PLAIN);

    Filter all = *analysis_filter(analysis);
    Filter one = { .tenants = COLUMNS(table_text(overview, row, "tenant_key")) };
    bool is_added =
        analysis_refilter(analysis, &one, error) && add_details(page, analysis, width, error);
    return analysis_refilter(analysis, &all, is_added ? error : NULL) && is_added;
}

void top_page_add_help(GArray *page, const GPtrArray *warnings, unsigned width)
{
    add_line(page, "KEYS", STYLE_HEADING);
    for (size_t i = 0; i < G_N_ELEMENTS(help); i++)
        add_line(page, help[i], STYLE_PLAIN);
    for (unsigned i = 0; i < warnings->len; i++) {
        g_auto(GStrv) parts = g_strsplit(warnings->pdata[i], HINT, 2);
        add_line(page, "", STYLE_PLAIN);
        for (char **part = parts; *part; part++)
            top_page_add_text(page, *part, part == parts ? STYLE_TROUBLE : STYLE_PLAIN, width);
    }
}
