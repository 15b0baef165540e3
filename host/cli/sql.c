#include "host/analysis/query.h"
#include "host/cli/input.h"
#include "host/cli/print.h"
#include "host/cli/row_choice.h"

#include <stdlib.h>

static bool print_query(const char *path, const char *sql, const Filter *filter,
                        const RowChoice *rows, Format format, GError **error)
{
    g_auto(Input) input = { 0 };
    if (!input_open(&input, path, filter, error))
        return false;
    g_autoptr(Table) table = query_run(input.analysis, sql, error);
    return table && row_choice_apply(rows, table, error) && print_table(table, format, error);
}

static int run(const Command *command, int argc, char **argv)
{
    Filter filter;
    RowChoice rows;
    Format format;
    options_parse(command, &argc, argv, NULL, input_filter_options(&filter),
                  row_choice_options(&rows), print_options(&format), NULL);
    if (argc < 2 || (argc == 2 && g_file_test(argv[1], G_FILE_TEST_EXISTS)))
        return cli_usage(command, "the query is missing");
    if (argc > 3)
        return cli_usage(command, "%s: too many arguments" HINT "put the query in quotes", argv[3]);

    g_autoptr(GError) error = NULL;
    if (!print_query(argc == 3 ? argv[1] : NULL, argv[argc - 1], &filter, &rows, format, &error))
        return input_fail(command, error);
    return EXIT_SUCCESS;
}

const Command sql_command = {
    .name = "sql",
    .arguments = "[FILE|DIR] QUERY",
    .summary = "Query the views of a recording with SQLite's SELECT",
    .example = "virtprof sql virtprof.data 'SELECT culprit, sum(wait_ns) AS wait_ns FROM steal "
               "GROUP BY 1 ORDER BY 2 DESC'",
    .run = run,
};
