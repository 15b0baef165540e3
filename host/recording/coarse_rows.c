#include "host/recording/coarse_rows.h"

#include <string.h>

// How many rows of a series keep their detail. One with a stack brings its frames and names too.
enum {
    MAX_STACKS = 256,
    MAX_CULPRITS = 2048,
    MAX_THREADS = 256,
    MAX_STALLS = 64,
    HEAVY_STEP_DIVISOR = 20, // a wait is heavy from this part of its interval on
};

typedef struct {
    int64_t host_tid;
    int64_t began_ns;
} StallKey;

struct CoarseRows {
    int64_t step_ns;
    StallKey stalls[MAX_STALLS]; // those that stay
    unsigned stall_count;
};

typedef struct {
    int64_t values[SERIES_MAX_COLUMNS];
} Row;

CoarseRows *coarse_rows_new(int64_t step_ns)
{
    CoarseRows *coarse = g_new0(CoarseRows, 1);
    coarse->step_ns = step_ns;
    return coarse;
}

void coarse_rows_free(CoarseRows *coarse)
{
    g_free(coarse);
}

static bool has(const Series *series, const char *column)
{
    return series_column(series, column) >= 0;
}

static Row copy_row(const Tally *rows, size_t index)
{
    Row row;
    memcpy(row.values, tally_row(rows, index), tally_width(rows) * sizeof(int64_t));
    return row;
}

// A bit for each key that says who or what, within a total.
static uint32_t find_detail_keys(const Series *series)
{
    static const char *const names[] = { "culprit", "process", "thread", "host_tid", "stack" };
    uint32_t keys = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (has(series, names[i]))
            keys |= 1u << series_column(series, names[i]);
    return keys;
}

static void clear_keys(Row *row, uint32_t keys)
{
    for (unsigned column = 0; keys >> column; column++)
        if (keys >> column & 1)
            row->values[column] = 0;
}

static int compare_largest_first(const void *first, const void *second, void *column)
{
    int64_t a = (*(const int64_t *const *)first)[*(int *)column];
    int64_t b = (*(const int64_t *const *)second)[*(int *)column];
    return (a < b) - (a > b);
}

static GPtrArray *rank(const Tally *rows, int column)
{
    GPtrArray *ranking = g_ptr_array_sized_new(tally_count(rows));
    for (size_t i = 0; i < tally_count(rows); i++)
        g_ptr_array_add(ranking, (void *)tally_row(rows, i));
    g_ptr_array_sort_with_data(ranking, compare_largest_first, &column);
    return ranking;
}

// Without SUMS_REST, the other rows are dropped.
static void keep_largest(const Series *series, const Tally *rows, unsigned count, bool sums_rest,
                         Tally *kept)
{
    g_autoptr(GPtrArray) ranking = rank(rows, (int)series_key_count(series));
    uint32_t detail_keys = find_detail_keys(series);
    for (unsigned i = 0; i < ranking->len && (sums_rest || i < count); i++) {
        Row row;
        memcpy(row.values, ranking->pdata[i], tally_width(rows) * sizeof(int64_t));
        if (i >= count)
            clear_keys(&row, detail_keys);
        tally_add(kept, row.values);
    }
}

// The rows from FIRST on that have its first key. Returns their end.
static size_t sum_group(const Tally *rows, size_t first, int column, int64_t *sum)
{
    size_t end = first;
    for (*sum = 0; end < tally_count(rows) && tally_row(rows, end)[0] == tally_row(rows, first)[0];
         end++)
        *sum += CLAMP(tally_row(rows, end)[column], 0, INT64_MAX / 2 - *sum);
    return end;
}

// Keeping only the largest stacks would favour code with few callers. So samples are drawn at even
// distances, and each stands for those around it. The sum of each tenant, or victim, stays exact.
static void resample(const Series *series, Tally *rows, Tally *kept)
{
    int count = series_column(series, "count");
    uint32_t detail_keys = find_detail_keys(series);
    double total = 1;
    for (size_t i = 0; i < tally_count(rows); i++)
        total += (double)MAX(tally_row(rows, i)[count], 0);
    tally_sort(rows);

    for (size_t first = 0, end; first < tally_count(rows); first = end) {
        int64_t sum, seen = 0, given = 0;
        end = sum_group(rows, first, count, &sum);
        // A group gets its share of the draws on average. One that gets none keeps no stack.
        int64_t draws = (int64_t)((double)sum / total * MAX_STACKS + g_random_double());
        int64_t most = MAX(draws, 1), phase = (int64_t)(g_random_double() * (double)sum);
        for (size_t i = first; i < end && sum > 0; i++) {
            Row row = copy_row(rows, i);
            seen += CLAMP(row.values[count], 0, sum - seen);
            int64_t drawn = (int64_t)(((__int128)seen * most + MIN(phase, sum - 1)) / sum);
            row.values[count] = (int64_t)((__int128)sum * drawn / most) - given;
            given += row.values[count];
            if (!draws)
                clear_keys(&row, detail_keys);
            if (row.values[count] > 0)
                tally_add(kept, row.values);
        }
    }
}

static bool keeps_stall(const CoarseRows *coarse, StallKey key)
{
    for (unsigned i = 0; i < coarse->stall_count; i++)
        if (coarse->stalls[i].host_tid == key.host_tid &&
            coarse->stalls[i].began_ns == key.began_ns)
            return true;
    return false;
}

static void choose_stalls(CoarseRows *coarse, const Tally *rows)
{
    g_autoptr(GPtrArray) ranking =
        rank(rows, series_column(series_get(SERIES_STALL), "duration_ns"));
    for (unsigned i = 0; i < ranking->len && coarse->stall_count < MAX_STALLS; i++) {
        const StallRow *stall = ranking->pdata[i];
        StallKey key = { stall->host_tid, stall->began_ns };
        if (!keeps_stall(coarse, key))
            coarse->stalls[coarse->stall_count++] = key;
    }
}

static void keep_stalls(const CoarseRows *coarse, const Series *series, const Tally *rows,
                        Tally *kept)
{
    int host_tid = series_column(series, "host_tid"), began_ns = series_column(series, "began_ns");
    for (size_t i = 0; i < tally_count(rows); i++) {
        const int64_t *row = tally_row(rows, i);
        if (keeps_stall(coarse, (StallKey){ row[host_tid], row[began_ns] }))
            tally_add(kept, row);
    }
}

// The series is an index of troubled intervals, and a moment's trouble does not make a step one.
static void keep_heavy_waits(const CoarseRows *coarse, Tally *rows, Tally *kept)
{
    int wait_ns = series_column(series_get(SERIES_HEAVY_WAIT), "wait_ns");
    tally_sort(rows);
    for (size_t first = 0, end; first < tally_count(rows); first = end) {
        int64_t sum_ns;
        end = sum_group(rows, first, wait_ns, &sum_ns);
        for (size_t i = first; i < end && sum_ns >= coarse->step_ns / HEAVY_STEP_DIVISOR; i++)
            tally_add(kept, tally_row(rows, i));
    }
}

static void thin_others(const CoarseRows *coarse, const Series *series, Tally *rows, Tally *kept)
{
    if (has(series, "host_tid") && has(series, "began_ns"))
        keep_stalls(coarse, series, rows, kept);
    else if (has(series, "culprit"))
        keep_largest(series, rows, has(series, "stack") ? MAX_STACKS : MAX_CULPRITS, true, kept);
    else if (has(series, "stack") && has(series, "count") && tally_count(rows) > MAX_STACKS)
        resample(series, rows, kept);
    else if (has(series, "host_tid"))
        keep_largest(series, rows, MAX_THREADS, false, kept);
    else
        tally_add_all(kept, rows);
}

void coarse_rows_thin(CoarseRows *coarse, SeriesId series, Tally *rows, Tally *kept)
{
    if (series_get(series)->is_events)
        return;
    if (series == SERIES_STALL)
        choose_stalls(coarse, rows);
    if (series != SERIES_HEAVY_WAIT) {
        thin_others(coarse, series_get(series), rows, kept);
        return;
    }
    g_autoptr(Tally) heavy = tally_new(series_get(series));
    keep_heavy_waits(coarse, rows, heavy);
    thin_others(coarse, series_get(series), heavy, kept);
}
