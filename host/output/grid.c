#include "host/output/grid.h"

#include "host/analysis/units.h"
#include "host/output/escape.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    GAP = 2,
    ROOMY_NAME = 24,   // minor columns go before names get shorter than this
    SHORT_NAME = 10,   // and any column before they get shorter than this
    SHORTEST_NAME = 6, // where no column may go
};

typedef struct {
    Display display;
    unsigned source;
    unsigned natural_width;
    unsigned width;
    bool is_text;
    bool is_flag;
} Column;

struct Grid {
    const Table *table;
    const Display *layout; // only while the columns are added
    bool has_limit;
    GArray *columns;
    GStringChunk *headings;
    GString *cell;
    GString *line;
};

static unsigned character_width(const char *text)
{
    gunichar character = g_utf8_get_char(text);
    if (character < 0x80)
        return 1;
    return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

unsigned grid_text_width(const char *text)
{
    unsigned width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += character_width(text);
    return width;
}

// The end of the longest start of TEXT that fits WIDTH.
static const char *skip_width(const char *text, unsigned width)
{
    for (; *text && character_width(text) <= width; text = g_utf8_next_char(text))
        width -= character_width(text);
    return text;
}

char **grid_wrap(const char *text, unsigned width)
{
    g_autofree char *escaped = escape_text(text);
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    for (const char *start = escaped; *start; start += strspn(start, " ")) {
        const char *end = skip_width(start, width ? MAX(width, 2) : G_MAXUINT);
        const char *space = *end ? memrchr(start, ' ', end - start + 1) : NULL;
        if (space && space > start)
            end = space;
        g_autofree char *line = g_strndup(start, end - start);
        g_strv_builder_add(lines, line);
        start = end;
    }
    return g_strv_builder_end(lines);
}

// Names in a fleet differ at either end, so it is the middle that goes.
static void shorten(GString *text, unsigned width)
{
    unsigned full = grid_text_width(text->str);
    if (full <= width)
        return;
    unsigned tail_width = (width - 2) / 3;
    const char *head_end = skip_width(text->str, width - 2 - tail_width);
    const char *tail = skip_width(text->str, full - tail_width);
    while (grid_text_width(tail) > tail_width)
        tail = g_utf8_next_char(tail);
    gssize at = head_end - text->str;
    g_string_erase(text, at, tail - head_end);
    g_string_insert(text, at, "..");
}

static Quantity in_unit(const char *name, double value)
{
    if (g_str_has_suffix(name, "_ns"))
        return units_duration(value);
    if (g_str_has_suffix(name, "bytes"))
        return units_bytes(value);
    if (g_str_has_suffix(name, "_fraction"))
        return units_percent(value);
    return units_count(value);
}

static bool has_unit(const char *name)
{
    return g_str_has_suffix(name, "_ns") || g_str_has_suffix(name, "bytes") ||
           g_str_has_suffix(name, "_fraction") || g_str_has_suffix(name, "_rate");
}

static double divisor(const Table *table, const Display *display, size_t row)
{
    switch (display->show) {
    case SHOW_LOAD:
        return table_duration(table);
    case SHOW_RATE:
    case SHOW_BRIEF_RATE:
        return table_duration(table) / 1e9;
    case SHOW_SHARE:
    case SHOW_MEAN:
        return table_real(table, row, display->of);
    default:
        return 1;
    }
}

static void format_number(GString *out, const Table *table, const Display *display, size_t row,
                          Cell cell)
{
    double whole = divisor(table, display, row);
    double value = (cell.kind == CELL_REAL ? cell.real : (double)cell.integer) / whole;
    const char *unit = display->column;
    if (display->show == SHOW_PLAIN && display->of && table_text(table, row, display->of))
        unit = table_text(table, row, display->of);

    if (!(whole > 0))
        g_string_assign(out, "-");
    else if (display->show == SHOW_LOAD || display->show == SHOW_SHARE)
        g_string_assign(out, units_percent(value).text);
    else if (display->show == SHOW_OFFSET)
        g_string_assign(out, wall_clock_spell(table_clock(table), cell.integer, 2).text);
    else if (display->show == SHOW_PERIOD)
        g_string_assign(out, units_period(value).text);
    else if (display->show == SHOW_BRIEF || display->show == SHOW_BRIEF_RATE)
        g_string_assign(out,
                        units_brief(value, g_str_has_suffix(unit, "bytes") ? 1024 : 1000).text);
    else if (display->show != SHOW_PLAIN || has_unit(unit))
        g_string_assign(out, in_unit(unit, value).text);
    else if (cell.kind == CELL_REAL)
        g_string_printf(out, "%g", value);
    else
        g_string_printf(out, "%" PRId64, cell.integer);
    if (display->show == SHOW_CHANGE && value > 0)
        g_string_prepend_c(out, '+');
}

// SQL has no flags, so a view's are known by their names.
static Cell read_cell(const Grid *grid, const Column *column, size_t row)
{
    Cell cell = table_cell(grid->table, row, column->source);
    if (cell.kind == CELL_INTEGER && column->is_flag)
        cell.kind = CELL_FLAG;
    return cell;
}

// Leaves the text in grid->cell.
static CellKind format_cell(Grid *grid, const Column *column, size_t row)
{
    Cell cell = read_cell(grid, column, row);
    g_string_truncate(grid->cell, 0);
    if (cell.kind == CELL_NULL)
        g_string_assign(grid->cell, "-");
    else if (cell.kind == CELL_FLAG)
        g_string_assign(grid->cell, cell.integer ? "yes" : "no");
    else if (cell.kind == CELL_TEXT)
        escape_append(grid->cell, cell.text);
    else
        format_number(grid->cell, grid->table, &column->display, row, cell);
    return cell.kind;
}

static void add_column(Grid *grid, Display display, unsigned source)
{
    Column column = { display, source, MAX(grid_text_width(display.heading), display.least_width),
                      .is_text = true };
    column.is_flag = grid->layout && g_str_has_prefix(display.column, "is_");
    bool is_blank = true;
    for (size_t row = 0; row < table_length(grid->table); row++) {
        CellKind kind = format_cell(grid, &column, row);
        column.natural_width = MAX(column.natural_width, grid_text_width(grid->cell->str));
        column.is_text &= kind != CELL_INTEGER && kind != CELL_REAL;
        is_blank &= kind == CELL_NULL ||
                    (kind == CELL_FLAG && !table_cell(grid->table, row, source).integer);
    }
    bool may_be_name = grid->layout && display.show == SHOW_PLAIN && !has_unit(display.column);
    column.is_text &= !is_blank || may_be_name;
    if (!(is_blank && display.is_minor))
        g_array_append_val(grid->columns, column);
}

// "latency_p50_ns" is headed "LATENCY_P50", since its cells show the unit.
static const char *default_heading(Grid *grid, const char *name)
{
    g_autofree char *upper =
        g_ascii_strup(name, g_str_has_suffix(name, "_ns") ? (gssize)strlen(name) - 3 : -1);
    g_autofree char *heading = escape_text(upper);
    return g_string_chunk_insert(grid->headings, heading);
}

static void add_columns(Grid *grid)
{
    const Display *layout = grid->layout;
    for (const Display *display = layout; display && display->column; display++)
        add_column(grid, *display, table_column(grid->table, display->column));
    for (unsigned source = 0; !layout && source < table_width(grid->table); source++) {
        const char *name = table_column_name(grid->table, source);
        add_column(grid, (Display){ name, default_heading(grid, name) }, source);
    }
}

static bool is_name(const Column *column)
{
    return column->is_text && !column->display.least_width;
}

// Gives each column of names at most CAP, and returns the width of a line.
static size_t cap_names(Grid *grid, unsigned cap)
{
    size_t total = 0;
    for (unsigned i = 0; i < grid->columns->len; i++) {
        Column *column = &g_array_index(grid->columns, Column, i);
        column->width = is_name(column) ? MIN(column->natural_width, cap) : column->natural_width;
        total += column->width + (i ? GAP : 0);
    }
    return total;
}

static void drop_columns(Grid *grid, unsigned width)
{
    for (unsigned i = grid->columns->len; i-- > 0 && cap_names(grid, ROOMY_NAME) > width;)
        if (g_array_index(grid->columns, Column, i).display.is_minor)
            g_array_remove_index(grid->columns, i);
    while (grid->columns->len > 1 && cap_names(grid, SHORT_NAME) > width)
        g_array_remove_index(grid->columns, grid->columns->len - 1);
}

static Grid *lay_out(const Table *table, const Display *layout, unsigned width, bool may_drop)
{
    Grid *grid = g_new(Grid, 1);
    *grid = (Grid){
        .table = table,
        .layout = layout,
        .has_limit = width > 0,
        .columns = g_array_new(false, false, sizeof(Column)),
        .headings = g_string_chunk_new(256),
        .cell = g_string_new(NULL),
        .line = g_string_new(NULL),
    };
    add_columns(grid);
    if (width > 0 && may_drop)
        drop_columns(grid, width);
    unsigned shortest = may_drop ? SHORT_NAME : SHORTEST_NAME;
    unsigned cap = width > 0 ? MAX(width, shortest) : 4 * ROOMY_NAME;
    while (cap_names(grid, cap) > width && width > 0 && cap > shortest)
        cap--;
    return grid;
}

Grid *grid_new(const Table *table, unsigned width)
{
    return lay_out(table, table_layout(table), width, true);
}

Grid *grid_new_with(const Table *table, const Display *layout, unsigned width)
{
    return lay_out(table, layout, width, false);
}

void grid_free(Grid *grid)
{
    if (!grid)
        return;
    g_array_unref(grid->columns);
    g_string_chunk_free(grid->headings);
    g_string_free(grid->cell, true);
    g_string_free(grid->line, true);
    g_free(grid);
}

// Moves grid->cell into the line. Where there is no limit, a long name overflows its column.
static void place_cell(Grid *grid, unsigned index)
{
    const Column *column = &g_array_index(grid->columns, Column, index);
    if (grid->has_limit && column->is_text)
        shorten(grid->cell, MAX(column->width, SHORTEST_NAME));
    int padding = MAX((int)column->width - (int)grid_text_width(grid->cell->str), 0);
    int before = (index ? GAP : 0) + (column->is_text ? 0 : padding);
    int after = column->is_text && index + 1 < grid->columns->len ? padding : 0;
    g_string_append_printf(grid->line, "%*s%s%*s", before, "", grid->cell->str, after, "");
}

const char *grid_heading(Grid *grid)
{
    g_string_truncate(grid->line, 0);
    for (unsigned i = 0; i < grid->columns->len; i++) {
        g_string_assign(grid->cell, g_array_index(grid->columns, Column, i).display.heading);
        place_cell(grid, i);
    }
    return grid->line->str;
}

const char *grid_row(Grid *grid, size_t row)
{
    g_string_truncate(grid->line, 0);
    for (unsigned i = 0; i < grid->columns->len; i++) {
        format_cell(grid, &g_array_index(grid->columns, Column, i), row);
        place_cell(grid, i);
    }
    return grid->line->str;
}
