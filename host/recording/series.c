#include "host/recording/series.h"

#include <string.h>

// clang-format off
#define EACH_INTERVAL false, false
#define EACH_DETAIL_PERIOD true, false
#define AS_EVENTS false, true
#define ID(column) { #column, COLUMN_ID },
#define NAME(column) { #column, COLUMN_NAME },
#define NUMBER(column) { #column, COLUMN_NUMBER },
#define SUM(column) { #column, COLUMN_SUM },
#define PEAK(column) { #column, COLUMN_PEAK },
#define SERIES(number, id, Row, table, period, columns) [id] = { table, period, { columns } },
// clang-format on

static const Series all_series[SERIES_COUNT] = {
#include "host/recording/series_list.h"
};

const Series *series_get(SeriesId id)
{
    return &all_series[id];
}

unsigned series_width(const Series *series)
{
    unsigned width = 0;
    while (width < SERIES_MAX_COLUMNS && series->columns[width].name)
        width++;
    return width;
}

unsigned series_key_count(const Series *series)
{
    unsigned count = 0;
    while (series->columns[count].kind < COLUMN_SUM)
        count++;
    return count;
}

int series_column(const Series *series, const char *name)
{
    for (int column = (int)series_width(series); column-- > 0;)
        if (strcmp(series->columns[column].name, name) == 0)
            return column;
    return -1;
}
