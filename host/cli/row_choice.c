#include "host/cli/row_choice.h"

#include "host/analysis/nearest.h"
#include "host/cli/perf_habits.h"

static gboolean take_limit(const char *option, const char *text, void *data, GError **error)
{
    guint64 limit;
    if (!g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT, &limit, NULL))
        return options_refuse(error, "%s takes a number of rows from 1, not '%s'", option, text);
    ((RowChoice *)data)->limit = limit;
    return true;
}

OptionGroup *row_choice_options(RowChoice *choice)
{
    const GOptionEntry entries[] = {
        { "sort", 0, 0, G_OPTION_ARG_FILENAME, &choice->sort,
          "Order the rows by a column: the largest amounts first", "COLUMN" },
        { "limit", 0, 0, G_OPTION_ARG_CALLBACK, take_limit, "Show only the first so many rows",
          "N" },
        { NULL },
    };
    *choice = (RowChoice){ 0 };
    return option_group_new("Rows:", entries, choice);
}

bool row_choice_is_given(const RowChoice *choice)
{
    return choice->sort || choice->limit;
}

static const char *find_column(const Table *table, const char *typed)
{
    for (const char *const *unit = COLUMNS("", "_ns", "_bytes", "_samples"); *unit; unit++) {
        g_autofree char *name = g_strconcat(typed, *unit, NULL);
        if (table_column(table, name) >= 0)
            return table_column_name(table, table_column(table, name));
    }
    // A mean or a share is not in the order of the column that it is made from.
    for (const Display *display = table_layout(table); display && display->column; display++)
        if (g_ascii_strcasecmp(display->heading, typed) == 0 && display->show != SHOW_MEAN &&
            display->show != SHOW_SHARE)
            return display->column;
    const char *ours = perf_habit_column(typed);
    return ours && table_column(table, ours) >= 0 ? ours : NULL;
}

const char *row_choice_find_column(const Table *table, const char *typed, GError **error)
{
    const char *column = find_column(table, typed);
    if (column)
        return column;
    g_autofree const char **names = g_new0(const char *, table_width(table) + 1);
    for (unsigned i = 0; i < table_width(table); i++)
        names[i] = table_column_name(table, i);
    g_autofree char *listed = g_strjoinv(", ", (char **)names);
    g_autofree char *hint =
        perf_habit_column(typed)
            ? g_strdup("perf's keys are the views functions, processes, threads and tenants")
            : nearest_guess(typed, names) ?: g_strconcat("the columns are ", listed, NULL);
    options_refuse(error, "--sort %s: %s has no such column" HINT "%s", typed, table_view(table),
                   hint);
    return NULL;
}

static bool sort(Table *table, const char *keys, GError **error)
{
    g_auto(GStrv) typed = g_strsplit(keys, ",", -1);
    for (unsigned i = g_strv_length(typed); i-- > 0;) {
        const char *column = row_choice_find_column(table, typed[i], error);
        if (!column)
            return false;
        table_sort(table, column, !table_rises(table, column));
    }
    return true;
}

// With a limit, no more than that and one page are ever held.
bool row_choice_apply(const RowChoice *choice, Table *table, GError **error)
{
    if (!row_choice_is_given(choice))
        return true;
    size_t limit = choice->limit ?: SIZE_MAX;
    GError *fault = NULL;
    for (bool has_more = true; has_more;) {
        has_more = (choice->sort || table_length(table) < limit) && table_add_page(table, &fault);
        if (fault || (has_more && !choice->limit))
            continue;
        if (choice->sort && !sort(table, choice->sort, error))
            return false;
        table_truncate(table, limit);
    }
    table_drop_pager(table);
    return ended_without(fault, error);
}
