// A number and a struct for each series of series_list.h, such as SERIES_USAGE and UsageRow.
#pragma once

#include "base/clock.h"

#include <stdint.h>

typedef int64_t RowId;  // the id of a row in a table of schema.sql, from 1; 0 is none
typedef int64_t NameId; // from writer_name(), and text in SQL; 0 is none
typedef int64_t Figure; // never negative, or UNKNOWN

#define UNKNOWN ((Figure)-1) // null in SQL

typedef enum {
#define SERIES(number, id, ...) id = (number),
#include "host/recording/series_list.h"
    SERIES_COUNT,
} SeriesId;

// A row is also an array of int64_t. Its last member takes no room, and is there for SERIES_OF().
#define ID(column) RowId column;
#define NAME(column) NameId column;
#define NUMBER(column) Figure column;
#define SUM(column) Figure column;
#define PEAK(column) Figure column;
#define SERIES(number, id, Row, table, period, columns)                                            \
    typedef struct {                                                                               \
        columns char series[0][(number) + 1];                                                      \
    } Row;
#include "host/recording/series_list.h"
#undef ID
#undef NAME
#undef NUMBER
#undef SUM
#undef PEAK

// The series of the row that its argument points to, which is not evaluated.
#define SERIES_OF(...) ((SeriesId)(sizeof(*(__VA_ARGS__)->series) - 1))
