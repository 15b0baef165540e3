#include "host/analysis/views.h"
#include "host/cli/input.h"
#include "host/cli/print.h"
#include "host/cli/summary.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    LINES_AROUND_ROWS = 3, // the heading, a remark and the prompt
};

static char *describe_views(void)
{
    GString *text = g_string_new("Show one view in place of the summary:");
    for (const View *const *view = all_views; *view; view++)
        options_append_value(text, (*view)->name, (*view)->summary);
    return g_string_free(text, false);
}

static bool print_view(Analysis *analysis, const View *view, Format format, GError **error)
{
    g_autoptr(Table) table = view_pages(analysis, view, error);
    if (!table)
        return false;
    if (format == FORMAT_TEXT && g_str_equal(view->name, "findings"))
        return summary_print_findings(analysis, table, error);
    size_t length = table_length(table);
    if (format == FORMAT_TEXT && view->has_long_tail && isatty(STDOUT_FILENO))
        table_truncate(table, print_height() - LINES_AROUND_ROWS);
    size_t cut = length - table_length(table);
    if (!print_table(table, format, error))
        return false;
    if (cut > 0)
        cli_say("(%zu more; pipe this into less to see them)", cut);
    if (length == 0 && format == FORMAT_TEXT && view->when_empty)
        cli_say("(%s)", view->when_empty);
    return true;
}

static bool report(const char *path, const View *view, const Filter *filter, Format format,
                   GError **error)
{
    g_auto(Input) input = { 0 };
    if (!input_open(&input, path, filter, error))
        return false;
    return view ? print_view(input.analysis, view, format, error)
                : summary_print(input.analysis, format, error);
}

static int run(const Command *command, int argc, char **argv)
{
    g_autofree char *view_name = NULL;
    g_autofree char *view_help = describe_views();
    const GOptionEntry entries[] = {
        { "view", 0, 0, G_OPTION_ARG_FILENAME, &view_name, view_help, "VIEW" },
        { NULL },
    };
    Filter filter;
    Format format;
    options_parse(command, &argc, argv, entries, input_filter_options(&filter),
                  print_options(&format), NULL);
    if (argc > 2)
        return cli_usage(command, "%s: report reads one file", argv[2]);
    const char *path = argc > 1 ? argv[1] : NULL;
    if (path && !view_name && view_find(path, NULL) && !g_file_test(path, G_FILE_TEST_EXISTS))
        return cli_usage(command, "%s: no such file" HINT "did you mean --view %s?", path, path);

    g_autoptr(GError) error = NULL;
    const View *view = view_name ? view_find(view_name, &error) : NULL;
    if (error)
        return cli_usage(command, "%s", error->message);
    return report(path, view, &filter, format, &error) ? EXIT_SUCCESS : input_fail(command, error);
}

const Command report_command = {
    .name = "report",
    .arguments = "[FILE]",
    .summary = "Show the findings in a recording, or one of its views",
    .example = "virtprof report --view functions --victim web-01",
    .run = run,
};
