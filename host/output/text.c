#include "host/output/grid.h"
#include "host/output/output.h"

bool output_text(FILE *out, Table *table, unsigned width, GError **error)
{
    g_autoptr(Grid) grid = grid_new(table, width);
    fprintf(out, "%s\n", grid_heading(grid));

    GError *fault = NULL;
    do {
        for (size_t row = 0; row < table_length(table); row++)
            fprintf(out, "%s\n", grid_row(grid, row));
    } while (table_turn_page(table, &fault));
    return ended_without(fault, error);
}
