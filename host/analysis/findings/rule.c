#include "host/analysis/findings/rule.h"

#include "host/analysis/findings/remedy.h"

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
    return g_strconcat(analysis_report_command(finding->analysis), " --view ", view, NULL);
}

char *finding_look_at_tenant(const Finding *finding, const char *view, const char *option,
                             const char *reason)
{
    g_autofree char *look = finding_look(finding, view);
    g_autofree char *filter = remedy_filter(finding->cases, finding->row, option, reason);
    return filter ? g_strconcat(look, " ", filter, NULL) : NULL;
}
