#include "host/cli/summary.h"

#include "host/analysis/findings.h"
#include "host/analysis/overview.h"
#include "host/analysis/views.h"
#include "host/cli/print.h"
#include "host/output/grid.h"
#include "host/output/prose.h"

enum {
    PROSE_WIDTH = 100,
    MIN_TENANT_LINES = 7, // with the heading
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

bool summary_print_findings(Analysis *analysis, Table *findings, GError **error)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    for (size_t row = 0; row < table_length(findings); row++) {
        if (row > 0)
            g_ptr_array_add(lines, g_strdup(""));
        prose_add_finding(lines, findings, row, prose_width());
    }
    if (lines->len == 0)
        g_ptr_array_add(lines, g_strdup(findings_verdict(analysis)));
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

// One fault tends to give several findings, so no code and no command is shown twice. The worst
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

static void add_tenants(GPtrArray *lines, Table *tenants, unsigned limit)
{
    size_t count = table_length(tenants);
    size_t room = MAX((int)limit - (int)lines->len, MIN_TENANT_LINES) - 1;
    table_truncate(tenants, count > room ? room - 1 : room);
    g_autoptr(Grid) grid = grid_new(tenants, print_width());
    g_ptr_array_add(lines, g_strdup(grid_heading(grid)));
    for (size_t row = 0; row < table_length(tenants); row++)
        g_ptr_array_add(lines, g_strdup(grid_row(grid, row)));
    if (count > room)
        g_ptr_array_add(lines, g_strdup_printf("%zu more in report --view tenants",
                                               count - table_length(tenants)));
}

static bool print_screen(Analysis *analysis, const Table *findings, Table *tenants, GError **error)
{
    unsigned height = print_height() - 1; // the prompt follows
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    add_title(lines, analysis);
    g_autofree char *steal = findings_host_steal(analysis);
    if (steal)
        add_wrapped(lines, steal);
    if (table_length(findings) == 0)
        add_wrapped(lines, findings_verdict(analysis));
    unsigned gap_and_rest = 3;
    add_findings(lines, findings,
                 height - gap_and_rest - MIN(table_length(tenants) + 1, MIN_TENANT_LINES));
    g_ptr_array_add(lines, g_strdup(""));
    add_tenants(lines, tenants, height);
    return print_report(lines, findings, error);
}

bool summary_print(Analysis *analysis, Format format, GError **error)
{
    g_autoptr(Table) tenants = view_table(analysis, "tenants", error);
    if (!tenants)
        return false;
    if (format == FORMAT_CSV)
        return print_table(tenants, format, error);
    g_autoptr(Table) findings = view_table(analysis, "findings", error);
    if (!findings)
        return false;
    if (format == FORMAT_JSON)
        return print_table(findings, format, error) && print_table(tenants, format, error);
    return print_screen(analysis, findings, tenants, error);
}
