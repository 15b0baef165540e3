#include "host/output/escape.h"
#include "host/output/output.h"

static void append_cell(GString *out, Cell cell)
{
    if (cell.kind == CELL_TEXT)
        escape_append_csv(out, cell.text);
    else if (cell.kind != CELL_NULL)
        cell_append_number(out, cell);
}

static void write_line(FILE *out, GString *line)
{
    fprintf(out, "%s\n", line->str);
    g_string_truncate(line, 0);
}

bool output_csv(FILE *out, Table *table, GError **error)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (unsigned column = 0; column < table_width(table); column++) {
        g_string_append(line, column ? "," : "");
        escape_append_csv(line, table_column_name(table, column));
    }
    write_line(out, line);
    return output_csv_rows(out, table, error);
}

bool output_csv_rows(FILE *out, Table *table, GError **error)
{
    g_autoptr(GString) line = g_string_new(NULL);
    GError *fault = NULL;
    do {
        for (size_t row = 0; row < table_length(table); row++) {
            for (unsigned column = 0; column < table_width(table); column++) {
                g_string_append(line, column ? "," : "");
                append_cell(line, table_cell(table, row, column));
            }
            write_line(out, line);
        }
    } while (table_turn_page(table, &fault));
    return ended_without(fault, error);
}
