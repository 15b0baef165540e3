#include "host/analysis/diff.h"
#include "host/analysis/nearest.h"
#include "host/analysis/views.h"
#include "host/cli/input.h"
#include "host/cli/print.h"
#include "host/cli/row_choice.h"

#include <stdlib.h>

enum {
    SECTION_ROWS = 8
};

static bool open_side(Input *side, const char *path, const Filter *filter, GError **error)
{
    // What is wrong with a filter may be so in only one of the two.
    if (!input_open(side, path, filter, error) && side->recording)
        g_prefix_error(error, "%s: ", path);
    return side->analysis;
}

// As text, each view is cut to its largest changes.
static bool print_every_view(Analysis *a, Analysis *b, Format format, GError **error)
{
    g_autofree const char **views = views_names(true);
    for (const char **view = views; *view; view++) {
        g_autoptr(Table) table = diff_compute(a, b, *view, error);
        if (!table)
            return false;
        size_t length = table_length(table);
        if (format == FORMAT_TEXT && view != views) {
            if (length == 0)
                continue;
            table_clear_warnings(table);
            putchar('\n');
        }
        if (format == FORMAT_TEXT)
            table_truncate(table, SECTION_ROWS);
        if (!print_table(table, format, error))
            return false;
        if (length > table_length(table))
            printf("%zu more in --view %s\n", length - table_length(table), *view);
    }
    return print_flush(error);
}

static bool compare(char **paths, const char *view, const Filter *filters, const RowChoice *rows,
                    Format format, GError **error)
{
    g_auto(Input) a = { 0 };
    g_auto(Input) b = { 0 };
    if (!open_side(&a, paths[0], &filters[0], error) ||
        !open_side(&b, paths[1], &filters[1], error) ||
        !diff_check_filter(a.analysis, b.analysis, error))
        return false;
    if (!view && format != FORMAT_CSV && !row_choice_is_given(rows))
        return print_every_view(a.analysis, b.analysis, format, error);
    g_autoptr(Table) table = diff_compute(a.analysis, b.analysis, view ?: "tenants", error);
    return table && row_choice_apply(rows, table, error) && print_table(table, format, error);
}

static char *describe_views(const char *const *names)
{
    GString *text = g_string_new("Show all the rows of one view:");
    for (const char *const *name = names; *name; name++)
        options_append_value(text, *name, view_find(*name, NULL)->summary);
    return g_string_free(text, false);
}

static int run(const Command *command, int argc, char **argv)
{
    g_autofree char *view = NULL;
    g_autofree const char **views = views_names(true);
    g_autofree char *view_help = describe_views(views);
    g_autofree char *a_from = NULL;
    g_autofree char *a_to = NULL;
    const GOptionEntry entries[] = {
        { "view", 0, 0, G_OPTION_ARG_FILENAME, &view, view_help, "VIEW" },
        { "a-from", 0, 0, G_OPTION_ARG_FILENAME, &a_from,
          "Start A here, and leave --from and --to to B", "TIME" },
        { "a-to", 0, 0, G_OPTION_ARG_FILENAME, &a_to, "End A here, likewise", "TIME" },
        { NULL },
    };
    Filter filter;
    RowChoice rows;
    Format format;
    options_parse(command, &argc, argv, entries, input_filter_options(&filter),
                  row_choice_options(&rows), print_options(&format), NULL);
    filter.allows_absent = true;
    if (argc != 3)
        return cli_usage(command, "diff takes two recordings");
    if (view && !g_strv_contains(views, view)) {
        g_autofree char *hint = nearest_hint(view, views, "views that it compares");
        return cli_usage(command, "%s: diff has no such view" HINT "%s", view, hint);
    }
    Filter filters[] = { filter, filter };
    if (a_from || a_to) {
        filters[0].from = a_from;
        filters[0].to = a_to;
    }
    g_autoptr(GError) error = NULL;
    if (!compare(argv + 1, view, filters, &rows, format, &error))
        return input_fail(command, error);
    return EXIT_SUCCESS;
}

const Command diff_command = {
    .name = "diff",
    .arguments = "A B",
    .summary = "Compare two recordings or folders, as rates",
    .example = "virtprof diff before.data after.data --view steal",
    .run = run,
};
