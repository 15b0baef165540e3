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

Table *finding_select(Finding *finding, const char *sql)
{
    if (finding->error)
        return NULL;
    return analysis_select(finding->analysis, sql,
                           FIELDS(field_id("id", table_figure(finding->cases, finding->row, "id"))),
                           &finding->error);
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
