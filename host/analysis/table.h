// Typed rows: what every view returns and every renderer takes.
//
// A column's name gives its unit: `_ns` is a duration, `_bytes` a size, `_fraction` a part of one,
// `_rate` a count for each second, and `_key` is for scripts only. Cells are added in order, row
// after row.
#pragma once

#include "host/analysis/wall_clock.h"

#include <stdbool.h>

#define ANALYSIS_ERROR (g_quark_from_static_string("virtprof-analysis"))

typedef struct Table Table;

typedef enum {
    CELL_NULL,
    CELL_INTEGER,
    CELL_REAL,
    CELL_FLAG,
    CELL_TEXT,
} CellKind;

typedef struct {
    CellKind kind;
    union {
        int64_t integer; // of a flag too
        double real;
        const char *text; // any bytes
    };
} Cell;

// An integer, a real or a flag, as scripts get it.
void cell_append_number(GString *out, Cell cell);

// table_new("list", COLUMNS("tenant", "tenant_key", "kind")). The names are copied.
#define COLUMNS(...) ((const char *const[]){ __VA_ARGS__, NULL })
Table *table_new(const char *view, const char *const *columns);

// An empty table with the columns, duration, clock and layout of MODEL.
Table *table_new_like(const Table *model);

void table_free(Table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

void table_add(Table *table, Cell cell);             // copies the text
void table_add_text(Table *table, const char *text); // NULL is null
void table_add_figure(Table *table, Figure figure);  // anything negative is null
void table_add_real(Table *table, double real);      // NAN is null
void table_add_flag(Table *table, bool flag);
void table_add_row(Table *table, const Table *from, size_t row); // FROM has the same columns

// Adds a warning, once however often it is given.
void table_warn(Table *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void table_clear_warnings(Table *table);
void table_remove_warning(Table *table, unsigned index);
const GPtrArray *table_warnings(const Table *table);

// The time that the rows cover. It starts as UNKNOWN.
void table_set_duration(Table *table, Figure duration_ns);
Figure table_duration(const Table *table);

// By which its times are shown to people. It starts as NO_WALL_CLOCK.
void table_set_clock(Table *table, WallClock clock);
WallClock table_clock(const Table *table);

const char *table_view(const Table *table);
unsigned table_width(const Table *table);
size_t table_length(const Table *table);
const char *table_column_name(const Table *table, unsigned column);
int table_column(const Table *table, const char *name); // -1 if there is none
Cell table_cell(const Table *table, size_t row, unsigned column);

// A cell by its column's name, which must exist. A null is NULL, UNKNOWN or NAN.
const char *table_text(const Table *table, size_t row, const char *column);
Figure table_figure(const Table *table, size_t row, const char *column);
double table_real(const Table *table, size_t row, const char *column);

// Anything negative makes the cell null.
void table_set_figure(Table *table, size_t row, const char *column, Figure figure);

// Whether people expect a column in rising order, as with names, times and ids, but not amounts.
bool table_rises(const Table *table, const char *column);

// A stable sort, with nulls last.
void table_sort(Table *table, const char *column, bool descending);
void table_truncate(Table *table, size_t length);

// A table too long to hold comes a page at a time. FILL adds the next rows, or none at the end.
typedef bool TableFillFunc(Table *table, void *data, GError **error);
void table_set_pager(Table *table, TableFillFunc *fill, void *data, GDestroyNotify free_data);

// Replaces the rows with the next page. At the end it returns false; at a fault it sets ERROR too.
bool table_turn_page(Table *table, GError **error);

// The same, but it keeps the rows that it has.
bool table_add_page(Table *table, GError **error);

// Makes the rows that it has the last.
void table_drop_pager(Table *table);

// How a column is best shown to people. JSON and CSV ignore this.
typedef enum {
    SHOW_PLAIN,      // in its unit, or in that of the name that the column `of` holds
    SHOW_LOAD,       // a percentage of the table's duration, so 100% is one CPU
    SHOW_RATE,       // for each second of the table's duration
    SHOW_SHARE,      // a percentage of the column `of`
    SHOW_MEAN,       // divided by the column `of`
    SHOW_OFFSET,     // a time of the recording, by the table's clock
    SHOW_PERIOD,     // a length of time by the clock, which may be hours or days
    SHOW_CHANGE,     // in its unit, with a sign
    SHOW_BRIEF,      // in its unit, within 5 characters: "1.5G"
    SHOW_BRIEF_RATE, // the same, for each second of the table's duration
} Show;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): layouts read best in this order.
typedef struct {
    const char *column;
    const char *heading;
    Show show;
    const char *of;
    bool is_minor;        // left out if it says nothing, and the first to go on a narrow terminal
    unsigned least_width; // so that it stays put between refreshes; it is never shortened
} Display;

#define LAYOUT(...) ((const Display[]){ __VA_ARGS__, { NULL } })

// LAYOUT ends with an empty entry and must outlive the table. Without one, text shows every column.
void table_set_layout(Table *table, const Display *layout);
const Display *table_layout(const Table *table);
