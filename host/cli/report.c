#include "host/analysis/views.h"
#include "host/cli/input.h"
#include "host/cli/print.h"
#include "host/cli/row_choice.h"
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

typedef struct {
    const View *view; // NULL for the summary
    Filter filter;
    RowChoice rows;
    Format format;
} Request;

// Scripts, too, have to tell that nothing was measured from that nothing happened.
static void warn_if_blind(Analysis *analysis, const View *view, Table *table)
{
    g_autofree char *blindness = view_explain_blindness(analysis, view);
    if (blindness)
        table_warn(table, "%s", blindness);
}

static bool print_view(Analysis *analysis, const Request *request, GError **error)
{
    const View *view = request->view;
    bool is_text = request->format == FORMAT_TEXT;
    g_autoptr(Table) table = view_pages(analysis, view, error);
    if (!table || !row_choice_apply(&request->rows, table, error))
        return false;
    if (is_text && g_str_equal(view->name, "findings"))
        return summary_print_findings(analysis, table, error);
    size_t length = table_length(table);
    if (length == 0 && !is_text)
        warn_if_blind(analysis, view, table);
    if (is_text && view->has_long_tail && !request->rows.limit && isatty(STDOUT_FILENO))
        table_truncate(table, print_height() - LINES_AROUND_ROWS);
    size_t cut = length - table_length(table);
    if (!print_table(table, request->format, error))
        return false;
    if (cut > 0)
        cli_say("(%zu more; pipe this into less to see them)", cut);
    g_autofree char *why = length == 0 && is_text ? view_explain_empty(analysis, view) : NULL;
    if (why)
        cli_say("(%s)", why);
    return true;
}

static bool report(const char *path, const Request *request, GError **error)
{
    g_auto(Input) input = { 0 };
    if (!input_open(&input, path, &request->filter, error))
        return false;
    return request->view ? print_view(input.analysis, request, error)
                         : summary_print(input.analysis, request->format, error);
}

// An option that the summary has no use for chooses the view that it was meant for.
static const char *imply_view(const Request *request)
{
    if (request->filter.function)
        return "callers";
    if (request->filter.process || request->filter.includes_idle)
        return "functions";
    return row_choice_is_given(&request->rows) ? "tenants" : NULL;
}

static int run(const Command *command, int argc, char **argv)
{
    Request request = { 0 };
    g_autofree char *view_name = NULL;
    g_autofree char *function = NULL;
    g_autofree char *view_help = describe_views();
    const GOptionEntry entries[] = {
        { "view", 0, 0, G_OPTION_ARG_FILENAME, &view_name, view_help, "VIEW" },
        { "function", 0, 0, G_OPTION_ARG_FILENAME, &function,
          "Show the callers and callees of this function", "NAME" },
        { NULL },
    };
    options_parse(command, &argc, argv, entries, input_filter_options(&request.filter),
                  row_choice_options(&request.rows), print_options(&request.format), NULL);
    request.filter.function = function;
    if (argc > 2)
        return cli_usage(command, "%s: report reads one file", argv[2]);
    const char *path = argc > 1 ? argv[1] : NULL;
    if (path && !view_name && view_find(path, NULL) && !g_file_test(path, G_FILE_TEST_EXISTS))
        return cli_usage(command, "%s: no such file" HINT "did you mean --view %s?", path, path);

    g_autoptr(GError) error = NULL;
    const char *name = view_name ?: imply_view(&request);
    request.view = name ? view_find(name, &error) : NULL;
    if (error)
        return cli_usage(command, "%s", error->message);
    bool is_tree = g_strcmp0(name, "callers") == 0;
    if (function && !is_tree)
        return cli_usage(command, "--function is for --view callers");
    // The verdict below the findings goes by the first of them.
    bool has_order = is_tree || g_strcmp0(name, "findings") == 0;
    if (has_order && request.rows.sort && request.format == FORMAT_TEXT)
        return cli_usage(command,
                         "--sort: as text, %s has an order of its own" HINT
                         "add --format csv, or choose another view",
                         name);
    return report(path, &request, &error) ? EXIT_SUCCESS : input_fail(command, error);
}

const Command report_command = {
    .name = "report",
    .arguments = "[FILE|DIR]",
    .summary = "Show the findings in a recording, or one of its views",
    .example = "virtprof report --view functions --victim web-01",
    .run = run,
};
