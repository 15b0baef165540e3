#include "host/output/escape.h"
#include "host/output/output.h"

static void append_cell(GString *out, Cell cell)
{
    if (cell.kind == CELL_NULL)
        g_string_append(out, "null");
    else if (cell.kind == CELL_FLAG)
        g_string_append(out, cell.integer ? "true" : "false");
    else if (cell.kind == CELL_TEXT)
        escape_append_json(out, cell.text);
    else
        cell_append_number(out, cell);
}

static void append_head(GString *out, const Table *table)
{
    g_string_append(out, "{\"version\": 1, \"view\": ");
    escape_append_json(out, table_view(table));
    g_string_append(out, ", \"duration_ns\": ");
    Figure duration_ns = table_duration(table);
    append_cell(out, (Cell){ duration_ns >= 0 ? CELL_INTEGER : CELL_NULL, .integer = duration_ns });
    g_string_append(out, ", \"warnings\": [");
    const GPtrArray *warnings = table_warnings(table);
    for (unsigned i = 0; i < warnings->len; i++) {
        g_string_append(out, i ? ", " : "");
        escape_append_json(out, warnings->pdata[i]);
    }
    g_string_append(out, "], \"rows\": [");
}

static void append_row(GString *out, const Table *table, size_t row)
{
    g_string_append_c(out, '{');
    for (unsigned column = 0; column < table_width(table); column++) {
        g_string_append(out, column ? ", " : "");
        escape_append_json(out, table_column_name(table, column));
        g_string_append(out, ": ");
        append_cell(out, table_cell(table, row, column));
    }
    g_string_append_c(out, '}');
}

bool output_json(FILE *out, Table *table, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_head(text, table);
    fputs(text->str, out);

    GError *fault = NULL;
    const char *separator = "";
    do {
        for (size_t row = 0; row < table_length(table); row++) {
            g_string_assign(text, separator);
            append_row(text, table, row);
            fputs(text->str, out);
            separator = ", ";
        }
    } while (table_turn_page(table, &fault));
    // The object stays open after a fault, so that no script takes some of the rows for all.
    if (!ended_without(fault, error))
        return false;
    fputs("]}\n", out);
    return true;
}
