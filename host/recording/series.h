// Describes each series of rows.h to the writer and the reader.
#pragma once

#include "host/recording/rows.h"

#include <stdbool.h>
#include <stddef.h>

// The numbers are stored in recordings: add at the end.
typedef enum {
    SERIES_USAGE,
    SERIES_BUDGET,
    SERIES_CPU_TIME,
    SERIES_BLAME,
    SERIES_PLACEMENT,
    SERIES_EXIT,
    SERIES_EXIT_BUCKET,
    SERIES_SAMPLE,
    SERIES_VICTIM_SAMPLE,
    SERIES_QUALITY,
    SERIES_GUEST,
    SERIES_COUNTER,
    SERIES_DISK,
    SERIES_DISK_BUCKET,
    SERIES_DISK_LIMIT,
    SERIES_NET,
    SERIES_NET_DROP,
    SERIES_INTERRUPT,
    SERIES_THROTTLE,
    SERIES_COUNT,
} SeriesId;

// clang-format off
#define SERIES_OF(...)                                                                             \
    _Generic(*(__VA_ARGS__),                                                                       \
        UsageRow: SERIES_USAGE,                                                                    \
        BudgetRow: SERIES_BUDGET,                                                                  \
        CpuTimeRow: SERIES_CPU_TIME,                                                               \
        BlameRow: SERIES_BLAME,                                                                    \
        PlacementRow: SERIES_PLACEMENT,                                                            \
        ExitRow: SERIES_EXIT,                                                                      \
        ExitBucketRow: SERIES_EXIT_BUCKET,                                                         \
        SampleRow: SERIES_SAMPLE,                                                                  \
        VictimSampleRow: SERIES_VICTIM_SAMPLE,                                                     \
        GuestRow: SERIES_GUEST,                                                                    \
        CounterRow: SERIES_COUNTER,                                                                \
        DiskRow: SERIES_DISK,                                                                      \
        DiskBucketRow: SERIES_DISK_BUCKET,                                                         \
        DiskLimitRow: SERIES_DISK_LIMIT,                                                           \
        NetRow: SERIES_NET,                                                                        \
        NetDropRow: SERIES_NET_DROP,                                                               \
        InterruptRow: SERIES_INTERRUPT,                                                            \
        ThrottleRow: SERIES_THROTTLE,                                                              \
        QualityRow: SERIES_QUALITY)
// clang-format on

enum {
    SERIES_MAX_COLUMNS = 24
};

typedef enum {
    COLUMN_ID,
    COLUMN_NAME,
    COLUMN_NUMBER,
    COLUMN_SUM,
} ColumnKind;

typedef struct {
    const char *name;
    ColumnKind kind;
    size_t offset;
} SeriesColumn;

typedef struct {
    const char *name;
    bool is_detail;                           // stored once a detail period, not each interval
    SeriesColumn columns[SERIES_MAX_COLUMNS]; // the keys come first
} Series;

const Series *series_get(SeriesId id);
unsigned series_width(const Series *series);
unsigned series_key_count(const Series *series);
