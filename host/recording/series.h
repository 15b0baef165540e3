// Describes each series of series_list.h to the writer and the reader.
#pragma once

#include "host/recording/rows.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    SERIES_MAX_COLUMNS = 24
};

typedef enum {
    COLUMN_ID,
    COLUMN_NAME,
    COLUMN_NUMBER,
    COLUMN_SUM, // this and the next are figures, and the others keys
    COLUMN_PEAK,
} ColumnKind;

typedef struct {
    const char *name;
    ColumnKind kind;
} SeriesColumn;

typedef struct {
    const char *name;
    bool is_detail;                           // stored once a detail period, not each interval
    bool is_events;                           // its keys never repeat, so it has no roll-ups
    SeriesColumn columns[SERIES_MAX_COLUMNS]; // the keys come first
} Series;

const Series *series_get(SeriesId id);
unsigned series_width(const Series *series);
unsigned series_key_count(const Series *series);
int series_column(const Series *series, const char *name); // -1 if there is none
