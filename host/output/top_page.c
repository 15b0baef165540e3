#include "host/output/top_page.h"

#include "host/analysis/findings.h"
#include "host/analysis/incident_list.h"
#include "host/analysis/overview.h"
#include "host/output/grid.h"

// A tenant stands out when it loses this much of a CPU, or has a long stall.
static const double TROUBLE_LOAD = 0.1;

static const char *const help[] = {
    "Up Down PgUp PgDn   choose a row, or scroll (also k and j)",
    "Enter               open it; there, a t f c v choose what to see, o its culprit",
    "Esc                 go back, or drop the filter",
    "i                   list the incidents",
    "Tab Shift-Tab       open the next or the previous incident (also ] and [)",
    "c  l  x  n          sort by CPU, lost time, longest stall or name",
    "m  d  N             sort by memory, disk or network, and show more of that",
    "w  t  e             the same for wait, throttling (quota) or exits",
    "s  r                sort by the next column; reverse the order",
    "/                   show only the names that contain some text",
    "Space               pause, or go on (also p)",
    "Left Right Home End in a recording, step through time, or go to an end",
    "g  +  -             in a recording, go to a time; take longer or shorter steps",
    "?  q                this help; quit",
    "",
    "100% is one CPU. LOST is time that its threads waited for a CPU or were blocked.",
    "WAIT is the part in which they waited, STEAL the part of that in vCPUs, and",
    "QUOTA the part due to a CPU limit. MEM is resident, and FAULT/S major faults.",
    "DISK/S and NET/S are bytes, in both directions. An unknown figure is a dash.",
    "STALL is its longest stall. CAUSE and CULPRIT are what and who cost it most.",
};

static void clear_line(void *line)
{
    g_free(((Line *)line)->text);
}

void top_page_reset(TopPage *page, unsigned width)
{
    top_page_clear(page);
    *page = (TopPage){ g_array_new(false, false, sizeof(Line)), .width = width };
    g_array_set_clear_func(page->lines, clear_line);
}

void top_page_clear(TopPage *page)
{
    g_clear_pointer(&page->lines, g_array_unref);
}

void top_page_add_line(TopPage *page, const char *escaped, Style style)
{
    Line line = { g_strdup(escaped), style };
    g_array_append_val(page->lines, line);
}

void top_page_add_text(TopPage *page, const char *text, Style style)
{
    g_auto(GStrv) parts = g_strsplit(text, HINT, 2);
    for (char **part = parts; *part; part++) {
        g_auto(GStrv) lines = grid_wrap(*part, page->width);
        for (char **line = lines; *line; line++)
            top_page_add_line(page, *line, part == parts ? style : STYLE_PLAIN);
    }
}

void top_page_fix(TopPage *page)
{
    page->fixed = page->lines->len;
}

static bool is_in_trouble(const Table *overview, size_t row)
{
    return table_real(overview, row, "lost_ns") >= TROUBLE_LOAD * table_duration(overview) ||
           table_figure(overview, row, "stall_ns") >= LONG_STALL_NS;
}

static void add_list(TopPage *page, const Table *table, const Display *layout,
                     bool (*stands_out)(const Table *table, size_t row))
{
    g_autoptr(Grid) grid = grid_new_with(table, layout, page->width);
    top_page_add_line(page, grid_heading(grid), STYLE_HEADING);
    top_page_fix(page);
    for (size_t row = 0; row < table_length(table); row++)
        top_page_add_line(page, grid_row(grid, row),
                          stands_out(table, row) ? STYLE_TROUBLE : STYLE_PLAIN);
}

void top_page_add_tenants(TopPage *page, const Table *overview, const char *sorted_by)
{
    g_autofree Display *layout = overview_layout(sorted_by, page->width);
    add_list(page, overview, layout, is_in_trouble);
}

void top_page_add_incidents(TopPage *page, const Table *incidents, size_t count)
{
    g_autofree char *heading = count > table_length(incidents)
                                   ? g_strdup_printf("WORST OF %zu", count)
                                   : g_strdup("INCIDENT AT");
    add_list(page, incidents,
             LAYOUT({ "start_ns", heading, SHOW_OFFSET }, { "duration_ns", "FOR", SHOW_PERIOD },
                    { "tenant", "VICTIM" }, { "lost_fraction", "LOST" },
                    { "code", "FINDING", .least_width = 1 }, { "culprit", "CULPRIT" }),
             incident_is_critical);
}

void top_page_add_help(TopPage *page, const GPtrArray *warnings)
{
    top_page_add_line(page, warnings->len ? "WARNINGS AND KEYS" : "KEYS", STYLE_HEADING);
    top_page_fix(page);
    for (unsigned i = 0; i < warnings->len; i++) {
        top_page_add_text(page, warnings->pdata[i], STYLE_TROUBLE);
        top_page_add_line(page, "", STYLE_PLAIN);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(help); i++)
        top_page_add_line(page, help[i], STYLE_PLAIN);
}
