#include "host/output/prose.h"

#include "host/output/escape.h"
#include "host/output/grid.h"

#include <string.h>

enum {
    INDENT = 2,
    MIN_WIDTH = 20
};

static void add_paragraph(GPtrArray *lines, const char *text, bool hangs, unsigned width)
{
    g_auto(GStrv) wrapped = grid_wrap(text, width ? MAX(width, MIN_WIDTH) - INDENT : 0);
    for (char **line = wrapped; *line; line++)
        g_ptr_array_add(lines,
                        g_strdup_printf("%*s%s", hangs && line == wrapped ? 0 : INDENT, "", *line));
}

void prose_add_finding(GPtrArray *lines, const Table *findings, size_t row, unsigned width)
{
    const char *advice = table_text(findings, row, "advice");
    const char *command = table_text(findings, row, "command");
    g_autofree char *severity = g_ascii_strup(table_text(findings, row, "severity"), -1);
    g_autofree char *claim =
        g_strdup_printf("%s %s: %s", severity, table_text(findings, row, "code"),
                        table_text(findings, row, "finding"));
    g_autofree char *rest =
        g_strdup_printf("%s %.*s", table_text(findings, row, "evidence"),
                        (int)(strlen(advice) - (command ? strlen(command) + 1 : 0)), advice);
    add_paragraph(lines, claim, true, width);
    add_paragraph(lines, rest, false, width);
    if (command) {
        g_autofree char *escaped = escape_text(command);
        g_ptr_array_add(lines, g_strdup_printf("%*s%s", 2 * INDENT, "", escaped));
    }
}
