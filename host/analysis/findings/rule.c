#include "host/analysis/findings/rule.h"

#include "host/analysis/findings/remedy.h"

#include <math.h>

static Figure optional_figure(const Finding *finding, const char *column, Figure otherwise)
{
    double value = table_column(finding->cases, column) < 0 ? NAN : finding_number(finding, column);
    return value >= 0 && value < 0x1p62 ? (Figure)value : otherwise;
}

Finding *finding_new(Analysis *analysis, const Rule *rule, Table *cases, size_t row)
{
    Span window = recording_window(analysis_recording(analysis));
    Finding *finding = g_new(Finding, 1);
    *finding = (Finding){
        .analysis = analysis,
        .rule = rule,
        .cases = cases,
        .row = row,
        .name = g_strdup(table_text(cases, row, "name") ?: "[unknown]"),
        .key = g_strdup(table_text(cases, row, "key")),
        .is_vm = tenant_row_has(cases, row, "kind", "vm"),
        .window_ns = recording_duration(analysis_recording(analysis)),
        .impact = table_real(cases, row, "impact"),
        .claim = g_string_new(NULL),
        .evidence = g_string_new(NULL),
        .advice = g_string_new(NULL),
        .explains = g_string_new(rule->explains),
        .excused = g_ptr_array_new_with_free_func(g_free),
        .covers = g_string_new(NULL),
    };
    finding->span = (Span){ optional_figure(finding, "start_ns", window.start_ns),
                            optional_figure(finding, "end_ns", window.end_ns) };
    finding->lost_ns = fmax(finding->impact, 0) * finding->window_ns;
    finding->is_critical =
        !rule->is_note &&
        optional_figure(finding, "is_critical", optional_figure(finding, "is_grave", 0));
    return finding;
}

void finding_free(Finding *finding)
{
    g_free(finding->name);
    g_free(finding->key);
    g_string_free(finding->claim, true);
    g_string_free(finding->evidence, true);
    g_string_free(finding->advice, true);
    g_free(finding->command);
    g_free(finding->culprit);
    g_free(finding->culprit_key);
    g_free(finding->rival_key);
    g_free(finding->waited_for);
    g_string_free(finding->explains, true);
    g_ptr_array_unref(finding->excused);
    g_string_free(finding->covers, true);
    g_free(finding);
}

bool codes_have(const char *codes, const char *code)
{
    g_auto(GStrv) each = g_strsplit(codes ?: "", " ", -1);
    return g_strv_contains((const char *const *)each, code);
}

double finding_number(const Finding *finding, const char *column)
{
    return table_real(finding->cases, finding->row, column);
}

const char *finding_text(const Finding *finding, const char *column)
{
    return table_text(finding->cases, finding->row, column);
}

Quantity finding_duration(const Finding *finding, const char *column)
{
    return units_duration(finding_number(finding, column));
}

Quantity finding_times(const Finding *finding, const char *column)
{
    double count = finding_number(finding, column);
    Quantity times = { "once" };
    if (count != 1)
        g_snprintf(times.text, sizeof times.text, "%.0f times", count);
    return times;
}

double finding_percent(const Finding *finding, const char *part, const char *whole)
{
    return 100 * finding_number(finding, part) /
           (whole ? finding_number(finding, whole) : finding->window_ns);
}

Quantity finding_rate(const Finding *finding, const char *column)
{
    return units_count(finding_number(finding, column) * NS_PER_S / finding->window_ns);
}

void finding_blame(Finding *finding, const char *name, const char *key)
{
    finding->culprit = g_strdup(name);
    finding->culprit_key = g_strdup(key);
}

void finding_explain(Finding *finding, const char *codes)
{
    g_string_append_printf(finding->explains, " %s", codes);
}

void finding_cover(Finding *finding, const char *codes)
{
    g_auto(GStrv) each = g_strsplit(codes, " ", -1);
    for (char **code = each; *code; code++)
        if (!g_str_equal(*code, finding->rule->code) && !codes_have(finding->covers->str, *code))
            g_string_append_printf(finding->covers, "%s%s", finding->covers->len ? " " : "", *code);
}

void finding_excuse(Finding *finding, const char *key)
{
    g_ptr_array_add(finding->excused, g_strdup(key));
}

bool tenant_row_has(const Table *tenants, size_t row, const char *column, const char *text)
{
    return g_strcmp0(table_text(tenants, row, column), text) == 0;
}

void finding_claim_tenant(Finding *finding, const Table *tenants, size_t row)
{
    const char *kind = table_text(tenants, row, "kind") ?: "tenant";
    if (g_str_equal(kind, "host"))
        finding_claim(finding, "the host");
    else if (tenant_row_has(tenants, row, "runtime", OWN_RUNTIME))
        finding_claim(finding, "virtprof itself");
    else
        finding_claim(finding, "%s %s", g_str_equal(kind, "vm") ? "VM" : kind,
                      table_text(tenants, row, "name") ?: "");
}

Table *finding_select(Finding *finding, const char *sql)
{
    if (finding->error)
        return NULL;
    unsigned count = table_width(finding->cases);
    g_autofree Field *fields = g_new(Field, count);
    for (unsigned column = 0; column < count; column++) {
        const char *name = table_column_name(finding->cases, column);
        Cell cell = table_cell(finding->cases, finding->row, column);
        fields[column] = cell.kind == CELL_TEXT
                             ? field_text(name, cell.text)
                             : field_id(name, cell.kind == CELL_INTEGER ? cell.integer : 0);
    }
    return analysis_select(finding->analysis, sql, fields, count, &finding->error);
}

char *finding_look(const Finding *finding, const char *view)
{
    const char *report = analysis_report_command(finding->analysis);
    // A command that records anew will not meet the same incident at the same time.
    if (!finding->is_incident || !g_str_has_prefix(report, "virtprof report"))
        return g_strconcat(report, " --view ", view, NULL);
    g_autofree char *options =
        wall_clock_options(wall_clock_of(analysis_recording(finding->analysis)), finding->span);
    return g_strdup_printf("%s %s --view %s", report, options, view);
}

char *finding_look_at_tenant(const Finding *finding, const char *view, const char *option,
                             const char *reason)
{
    g_autofree char *look = finding_look(finding, view);
    g_autofree char *filter = remedy_filter(finding->cases, finding->row, option, reason);
    return filter ? g_strconcat(look, " ", filter, NULL) : NULL;
}
