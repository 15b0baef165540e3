// Lays a table out in lines of text that fit a width, for the text format and for `top`.
#pragma once

#include "host/analysis/table.h"

typedef struct Grid Grid;

// Measures the rows that TABLE has now. To fit WIDTH (0 is no limit) long names are shortened and
// columns left out, the minor ones first. TABLE must outlive the grid.
Grid *grid_new(const Table *table, unsigned width);
// The same with all the columns of LAYOUT, so that only names give way.
Grid *grid_new_with(const Table *table, const Display *layout, unsigned width);
void grid_free(Grid *grid);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grid, grid_free)

// Escaped lines with no newline, each valid until the next call.
const char *grid_heading(Grid *grid);
const char *grid_row(Grid *grid, size_t row);

// The columns that escaped TEXT takes on a terminal.
unsigned grid_text_width(const char *text);

// Breaks TEXT at spaces into escaped lines of WIDTH columns (0 is no limit). Free with
// g_strfreev().
char **grid_wrap(const char *text, unsigned width);
