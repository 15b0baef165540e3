#include "host/cli/summary.h"

#include "host/analysis/findings.h"
#include "host/analysis/incident_list.h"
#include "host/analysis/lost_shares.h"
#include "host/analysis/overview.h"
#include "host/analysis/views.h"
#include "host/cli/print.h"
#include "host/output/escape.h"
#include "host/output/grid.h"
#include "host/output/prose.h"

enum {
    PROSE_WIDTH = 100,
    MIN_TENANTS = 4,        // that the findings leave room for
    LINES_PER_INCIDENT = 6, // of the screen, for each that is listed
};

static unsigned prose_width(void)
{
    unsigned width = print_width();
    return width ? MIN(width, PROSE_WIDTH) : PROSE_WIDTH;
}

// The report comes first, and its warnings after it.
static bool print_report(const GPtrArray *lines, const Table *findings, GError **error)
{
    for (unsigned i = 0; i < lines->len; i++)
        puts(lines->pdata[i]);
    bool is_printed = print_flush(error);
    print_warnings(findings);
    return is_printed;
}

// Notes are no faults, so a host that has only those gets the whole verdict.
static char *spell_verdict(Analysis *analysis, const Table *findings)
{
    bool has_faults =
        table_length(findings) > 0 && !g_str_equal(table_text(findings, 0, "severity"), "note");
    return has_faults ? verdict_gaps(analysis) : findings_verdict(analysis);
}

bool summary_print_findings(Analysis *analysis, Table *findings, GError **error)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    for (size_t row = 0; row < table_length(findings); row++) {
        if (row > 0)
            g_ptr_array_add(lines, g_strdup(""));
        prose_add_finding(lines, findings, row, prose_width());
    }
    g_autofree char *verdict = spell_verdict(analysis, findings);
    if (verdict && lines->len > 0)
        g_ptr_array_add(lines, g_strdup(""));
    if (verdict)
        g_ptr_array_add(lines, escape_text(verdict));
    return print_report(lines, findings, error);
}

static void add_wrapped(GPtrArray *lines, const char *text)
{
    g_autofree char **wrapped = grid_wrap(text, prose_width());
    for (char **line = wrapped; *line; line++)
        g_ptr_array_add(lines, *line);
}

static void add_title(GPtrArray *lines, Analysis *analysis)
{
    g_autofree char *title = overview_title(analysis);
    g_auto(GStrv) wrapped = grid_wrap(title, prose_width() - MIN(prose_width() - 1, 3));
    g_ptr_array_add(lines, g_strconcat(wrapped[0], wrapped[1] ? "..." : "", NULL));
}

static void add_the_rest(GPtrArray *lines, GPtrArray *codes, size_t count)
{
    g_ptr_array_add(codes, NULL);
    g_autofree char *listed = g_strjoinv(", ", (char **)codes->pdata);
    g_autofree char *text =
        g_strdup_printf("%zu more in report --view findings: %s", count, listed);
    add_wrapped(lines, text);
}

static bool has_text(GPtrArray *texts, const char *text)
{
    return text && g_ptr_array_find_with_equal_func(texts, text, g_str_equal, NULL);
}

// Takes the finding back if it carries LINES past the LIMIT.
static bool try_finding(GPtrArray *lines, const Table *findings, size_t row, unsigned limit)
{
    unsigned before = lines->len;
    prose_add_finding(lines, findings, row, prose_width());
    if (lines->len > limit)
        g_ptr_array_set_size(lines, before);
    return lines->len > before;
}

// One fault may have many victims, so no code and no command is shown twice. The worst
// finding is shown whatever the limit.
static void add_findings(GPtrArray *lines, const Table *findings, unsigned limit)
{
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    g_autoptr(GPtrArray) codes_left = g_ptr_array_new();
    size_t left = 0;
    bool has_room = true;
    for (size_t row = 0; row < table_length(findings); row++) {
        const char *code = table_text(findings, row, "code");
        const char *command = table_text(findings, row, "command");
        bool is_new = !has_text(shown, code) && !has_text(shown, command);
        if (is_new && has_room)
            has_room = try_finding(lines, findings, row, row ? limit : G_MAXUINT);
        if (is_new && has_room) {
            g_ptr_array_add(shown, (char *)code);
            g_ptr_array_add(shown, (char *)(command ?: code));
            continue;
        }
        if (!has_text(codes_left, code))
            g_ptr_array_add(codes_left, (char *)code);
        left++;
    }
    if (left > 0)
        add_the_rest(lines, codes_left, left);
}

static void add_grid(GPtrArray *lines, const Table *table)
{
    g_autoptr(Grid) grid = grid_new(table, print_width());
    g_ptr_array_add(lines, g_strdup(grid_heading(grid)));
    for (size_t row = 0; row < table_length(table); row++)
        g_ptr_array_add(lines, g_strdup(grid_row(grid, row)));
}

// Only the whole of a folder is told how far it reaches.
static void add_reach(GPtrArray *lines, Recording *recording)
{
    Figure reach_ns = recording_meta_figure(recording, "reach_ns");
    if (reach_ns <= 0 || !span_contains(recording_window(recording), recording_extent(recording)))
        return;
    g_autofree char *text =
        g_strdup_printf("That is all its history, which at this rate will reach back about %s.",
                        units_period(reach_ns).text);
    add_wrapped(lines, text);
}

static bool add_incidents(GPtrArray *lines, Analysis *analysis, size_t most, GError **error)
{
    g_autoptr(Table) all = incident_list(analysis, error);
    if (!all || table_length(all) == 0)
        return all;
    g_autoptr(Table) worst = incident_list_worst(all, most);
    g_ptr_array_add(lines, table_length(worst) == table_length(all)
                               ? g_strdup("Incidents:")
                               : g_strdup_printf("The worst of %zu incidents, which report --view "
                                                 "incidents lists:",
                                                 table_length(all)));
    add_grid(lines, worst);
    g_ptr_array_add(lines, g_strdup(""));
    return true;
}

// They take ROOM lines at most, beside their headings.
static void add_tenants(GPtrArray *lines, Table *tenants, size_t room)
{
    size_t count = table_length(tenants);
    if (count == 0)
        return;
    if (table_column(tenants, "lost_ns") >= 0) {
        count = table_figure(tenants, 0, "tenants");
        add_wrapped(lines, "Time lost, as a share of the time that each tenant wanted to run:");
    }
    table_truncate(tenants, count > room ? room - 1 : room);
    add_grid(lines, tenants);
    if (count > room)
        g_ptr_array_add(lines, g_strdup_printf("%zu more in report --view tenants",
                                               count - table_length(tenants)));
}

static bool print_screen(Analysis *analysis, GError **error)
{
    int height = (int)print_height() - 1; // the prompt follows
    // The findings may move the window, after which all its sums would be made again.
    g_autoptr(Table) tenants = verdict_has_waits(analysis)
                                   ? lost_shares_compute(analysis, MAX(height, MIN_TENANTS), error)
                                   : view_table(analysis, "tenants", error);
    g_autoptr(Table) findings = tenants ? view_table(analysis, "findings", error) : NULL;
    if (!findings)
        return false;

    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    add_title(lines, analysis);
    if (recording_is_joined(analysis_recording(analysis))) {
        add_reach(lines, analysis_recording(analysis));
        if (!add_incidents(lines, analysis, (height + 1) / LINES_PER_INCIDENT, error))
            return false;
    }
    g_autoptr(GPtrArray) verdict = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *steal = verdict_host_steal(analysis);
    g_autofree char *text = spell_verdict(analysis, findings);
    if (text)
        add_wrapped(verdict, text);
    if (steal)
        add_wrapped(verdict, steal);

    int headings_and_gap = 3;
    int room = height - (int)lines->len - headings_and_gap - (int)verdict->len;
    g_autoptr(GPtrArray) prose = g_ptr_array_new_with_free_func(g_free);
    add_findings(prose, findings, MAX(room - 2 - (int)MIN(table_length(tenants), MIN_TENANTS), 0));
    add_tenants(lines, tenants, MAX(room - (int)prose->len, 2));
    g_ptr_array_add(lines, g_strdup(""));
    g_ptr_array_extend_and_steal(lines, g_steal_pointer(&prose));
    g_ptr_array_extend_and_steal(lines, g_steal_pointer(&verdict));
    return print_report(lines, findings, error);
}

bool summary_print(Analysis *analysis, Format format, GError **error)
{
    if (format == FORMAT_TEXT)
        return print_screen(analysis, error);
    g_autoptr(Table) tenants = view_table(analysis, "tenants", error);
    if (!tenants)
        return false;
    if (format == FORMAT_CSV)
        return print_table(tenants, format, error);
    g_autoptr(Table) findings = view_table(analysis, "findings", error);
    return findings && print_table(findings, format, error) && print_table(tenants, format, error);
}
