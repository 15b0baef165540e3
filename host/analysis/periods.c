#include "host/analysis/periods.h"

#include "host/recording/series.h"

extern const char periods_sql[];

GArray *periods_list(Recording *recording, GError **error)
{
    uint64_t detail = 0;
    for (SeriesId id = 0; id < SERIES_COUNT; id++)
        detail |= (uint64_t)series_get(id)->is_detail << id;
    g_autoptr(sqlite3_stmt) ends =
        recording_query(recording, periods_sql, FIELDS(field_bits("detail", detail)), error);
    if (!ends)
        return NULL;
    g_autoptr(GArray) periods = g_array_new(false, false, sizeof(Span));
    Span period = { .end_ns = recording_extent(recording).start_ns };
    GError *fault = NULL;
    while (recording_next(recording, ends, &fault)) {
        if (sqlite3_column_int64(ends, 0) <= period.end_ns)
            continue;
        period = (Span){ period.end_ns, sqlite3_column_int64(ends, 0) };
        g_array_append_val(periods, period);
    }
    if (!ended_without(fault, error))
        return NULL;
    return g_steal_pointer(&periods);
}
