#include "host/analysis/table.h"

#include <math.h>
#include <string.h>

struct Table {
    char *view;
    char **columns;
    unsigned width;
    GArray *cells;
    GStringChunk *texts;
    GPtrArray *warnings;
    Figure duration_ns;
    WallClock clock;
    const Display *layout;
    TableFillFunc *fill;
    void *fill_data;
    GDestroyNotify free_fill_data;
};

Table *table_new(const char *view, const char *const *columns)
{
    Table *table = g_new(Table, 1);
    *table = (Table){
        .view = g_strdup(view),
        .columns = g_strdupv((char **)columns),
        .width = g_strv_length((char **)columns),
        .cells = g_array_new(false, false, sizeof(Cell)),
        .texts = g_string_chunk_new(4096),
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .duration_ns = UNKNOWN,
        .clock = NO_WALL_CLOCK,
    };
    return table;
}

Table *table_new_like(const Table *model)
{
    Table *table = table_new(model->view, (const char *const *)model->columns);
    table->duration_ns = model->duration_ns;
    table->clock = model->clock;
    table->layout = model->layout;
    return table;
}

void table_free(Table *table)
{
    if (!table)
        return;
    if (table->free_fill_data)
        table->free_fill_data(table->fill_data);
    g_free(table->view);
    g_strfreev(table->columns);
    g_array_unref(table->cells);
    g_string_chunk_free(table->texts);
    g_ptr_array_unref(table->warnings);
    g_free(table);
}

void table_add(Table *table, Cell cell)
{
    if (cell.kind == CELL_TEXT)
        cell.text = g_string_chunk_insert_const(table->texts, cell.text);
    g_array_append_val(table->cells, cell);
}

void table_add_text(Table *table, const char *text)
{
    table_add(table, (Cell){ text ? CELL_TEXT : CELL_NULL, .text = text });
}

void table_add_figure(Table *table, Figure figure)
{
    table_add(table, (Cell){ figure >= 0 ? CELL_INTEGER : CELL_NULL, .integer = figure });
}

void table_add_real(Table *table, double real)
{
    table_add(table, (Cell){ isfinite(real) ? CELL_REAL : CELL_NULL, .real = real });
}

void table_add_flag(Table *table, bool flag)
{
    table_add(table, (Cell){ CELL_FLAG, .integer = flag });
}

void table_add_row(Table *table, const Table *from, size_t row)
{
    for (unsigned column = 0; column < table->width; column++)
        table_add(table, table_cell(from, row, column));
}

void table_warn(Table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!g_ptr_array_find_with_equal_func(table->warnings, text, g_str_equal, NULL))
        g_ptr_array_add(table->warnings, g_steal_pointer(&text));
}

void table_clear_warnings(Table *table)
{
    g_ptr_array_set_size(table->warnings, 0);
}

void table_remove_warning(Table *table, unsigned index)
{
    g_ptr_array_remove_index(table->warnings, index);
}

const GPtrArray *table_warnings(const Table *table)
{
    return table->warnings;
}

void table_set_duration(Table *table, Figure duration_ns)
{
    table->duration_ns = duration_ns;
}

Figure table_duration(const Table *table)
{
    return table->duration_ns;
}

void table_set_clock(Table *table, WallClock clock)
{
    table->clock = clock;
}

WallClock table_clock(const Table *table)
{
    return table->clock;
}

const char *table_view(const Table *table)
{
    return table->view;
}

unsigned table_width(const Table *table)
{
    return table->width;
}

size_t table_length(const Table *table)
{
    return table->width ? table->cells->len / table->width : 0;
}

const char *table_column_name(const Table *table, unsigned column)
{
    return table->columns[column];
}

int table_column(const Table *table, const char *name)
{
    for (unsigned column = 0; column < table->width; column++)
        if (g_str_equal(table->columns[column], name))
            return column;
    return -1;
}

Cell table_cell(const Table *table, size_t row, unsigned column)
{
    g_assert(row < table_length(table) && column < table->width);
    return g_array_index(table->cells, Cell, row * table->width + column);
}

const char *table_text(const Table *table, size_t row, const char *column)
{
    Cell cell = table_cell(table, row, table_column(table, column));
    return cell.kind == CELL_TEXT ? cell.text : NULL;
}

Figure table_figure(const Table *table, size_t row, const char *column)
{
    Cell cell = table_cell(table, row, table_column(table, column));
    bool is_whole = cell.kind == CELL_INTEGER || cell.kind == CELL_FLAG;
    return is_whole && cell.integer >= 0 ? cell.integer : UNKNOWN;
}

void cell_append_number(GString *out, Cell cell)
{
    char real[G_ASCII_DTOSTR_BUF_SIZE];
    if (cell.kind == CELL_REAL)
        g_string_append(out, g_ascii_formatd(real, sizeof real, "%.15g", cell.real));
    else
        g_string_append_printf(out, "%" G_GINT64_FORMAT, cell.integer);
}

static double cell_real(Cell cell)
{
    if (cell.kind == CELL_INTEGER || cell.kind == CELL_FLAG)
        return cell.integer;
    return cell.kind == CELL_REAL ? cell.real : NAN;
}

double table_real(const Table *table, size_t row, const char *column)
{
    return cell_real(table_cell(table, row, table_column(table, column)));
}

void table_set_figure(Table *table, size_t row, const char *column, Figure figure)
{
    int index = table_column(table, column);
    g_assert(row < table_length(table) && index >= 0);
    g_array_index(table->cells, Cell, row * table->width + index) =
        (Cell){ figure >= 0 ? CELL_INTEGER : CELL_NULL, .integer = figure };
}

typedef struct {
    unsigned column;
    int direction;
} Order;

static int compare_rows(const void *first, const void *second, void *data)
{
    const Order *order = data;
    Cell a = ((const Cell *)first)[order->column];
    Cell b = ((const Cell *)second)[order->column];
    if (a.kind == CELL_NULL || b.kind == CELL_NULL)
        return (a.kind == CELL_NULL) - (b.kind == CELL_NULL);
    if (a.kind == CELL_TEXT && b.kind == CELL_TEXT)
        return order->direction > 0 ? strcmp(a.text, b.text) : strcmp(b.text, a.text);
    return order->direction * ((cell_real(a) > cell_real(b)) - (cell_real(a) < cell_real(b)));
}

bool table_rises(const Table *table, const char *column)
{
    for (size_t row = 0; row < table_length(table); row++)
        if (table_text(table, row, column))
            return true;
    return g_strv_contains(
        COLUMNS("start_ns", "end_ns", "cpu", "vcpu", "vcpu_id", "pid", "host_pid", "host_tid"),
        column);
}

void table_sort(Table *table, const char *column, bool descending)
{
    Order order = { table_column(table, column), descending ? -1 : 1 };
    g_assert(order.column < table->width);
    if (table_length(table) > 1)
        g_qsort_with_data(table->cells->data, table_length(table), table->width * sizeof(Cell),
                          compare_rows, &order);
}

void table_truncate(Table *table, size_t length)
{
    g_array_set_size(table->cells, MIN(length, table_length(table)) * table->width);
}

void table_set_pager(Table *table, TableFillFunc *fill, void *data, GDestroyNotify free_data)
{
    table->fill = fill;
    table->fill_data = data;
    table->free_fill_data = free_data;
}

bool table_turn_page(Table *table, GError **error)
{
    if (!table->fill)
        return false;
    g_array_set_size(table->cells, 0);
    g_string_chunk_clear(table->texts);
    return table_add_page(table, error);
}

bool table_add_page(Table *table, GError **error)
{
    unsigned before = table->cells->len;
    return table->fill && table->fill(table, table->fill_data, error) && table->cells->len > before;
}

void table_drop_pager(Table *table)
{
    table->fill = NULL;
}

void table_set_layout(Table *table, const Display *layout)
{
    table->layout = layout;
}

const Display *table_layout(const Table *table)
{
    return table->layout;
}
