#include "host/output/export/page_steps.h"

#include "host/analysis/periods.h"

extern const char page_intervals_sql[];

enum {
    STEPS = 120,
    MAX_FINDINGS = 150,
};

// Steps of this length or more end with a detail period, or with a roll-up, which is far quicker to
// read than the intervals in it.
#define PERIOD_STEP_NS (4 * NS_PER_S)
#define ROLLUP_STEP_NS (20 * NS_PER_S)
#define ROLLUP_WAIT_NS (61 * NS_PER_S) // after which none is to be expected

typedef struct {
    Span span;
    bool ends_period;
    bool ends_rollup;
    bool must_end_step;
} Interval;

static GArray *read_intervals(Recording *recording, GError **error)
{
    g_autoptr(GArray) periods = periods_list(recording, error);
    g_autoptr(sqlite3_stmt) query =
        periods ? recording_query(recording, page_intervals_sql,
                                  FIELDS(field_figure("long_ns", ROLLUP_STEP_NS)), error)
                : NULL;
    if (!query)
        return NULL;
    g_autoptr(GArray) intervals = g_array_new(false, false, sizeof(Interval));
    GError *fault = NULL;
    int64_t end_ns = 0;
    for (unsigned period = 0; recording_next(recording, query, &fault);) {
        Interval interval = { { sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1) },
                              .ends_rollup = sqlite3_column_int(query, 2) };
        if (interval.span.start_ns < end_ns) // only in a damaged recording
            continue;
        end_ns = interval.span.end_ns;
        for (; period < periods->len && g_array_index(periods, Span, period).end_ns <= end_ns;
             period++)
            interval.ends_period = true;
        g_array_append_val(intervals, interval);
    }
    return ended_without(fault, error) ? g_steal_pointer(&intervals) : NULL;
}

// Cuts at the end of an interval that is nearest to TIME_NS, and around that detail period.
static void cut_at(GArray *intervals, int64_t time_ns)
{
    Interval *all = (Interval *)intervals->data;
    int last = (int)intervals->len - 1;
    while (last >= 0 && span_middle_ns(all[last].span) > time_ns)
        last--;
    if (last < 0)
        return;
    int before = last, after = last;
    while (before >= 0 && !all[before].ends_period)
        before--;
    while (after < (int)intervals->len - 1 && !all[after].ends_period)
        after++;
    all[last].must_end_step = all[after].must_end_step = true;
    all[before < 0 ? last : before].must_end_step = true;
}

static bool is_due(const Interval *interval, int64_t step_ns, int64_t period_ns, int64_t least_ns)
{
    if (least_ns >= ROLLUP_STEP_NS && !interval->ends_rollup)
        least_ns += ROLLUP_WAIT_NS;
    return interval->ends_period ? period_ns >= least_ns
                                 : step_ns >= least_ns && least_ns < PERIOD_STEP_NS;
}

static GArray *join_intervals(const GArray *intervals, Span window)
{
    GArray *steps = g_array_new(false, false, sizeof(PageStep));
    int64_t least_ns = (window.end_ns - window.start_ns) / STEPS;
    int64_t start_ns = window.start_ns, period_start_ns = window.start_ns, duration_ns = 0;
    for (unsigned i = 0; i < intervals->len; i++) {
        const Interval *interval = &g_array_index(intervals, Interval, i);
        int64_t end_ns = interval->span.end_ns;
        duration_ns += end_ns - interval->span.start_ns;
        bool is_last = i + 1 == intervals->len;
        int64_t next_ns = is_last ? end_ns : interval[1].span.start_ns; // after any gap
        if (!is_last && next_ns - end_ns <= least_ns && !interval->must_end_step &&
            !is_due(interval, end_ns - start_ns, end_ns - period_start_ns, least_ns))
            continue;
        PageStep step = { { start_ns, end_ns }, duration_ns, interval->ends_period || is_last };
        g_array_append_val(steps, step);
        start_ns = next_ns;
        duration_ns = 0;
        if (step.ends_period)
            period_start_ns = next_ns;
    }
    return steps;
}

GArray *page_steps_list(Analysis *analysis, const Table *findings, GError **error)
{
    Recording *recording = analysis_recording(analysis);
    g_autoptr(GArray) intervals = read_intervals(recording, error);
    if (!intervals)
        return NULL;
    for (size_t row = 0; row < MIN(table_length(findings), MAX_FINDINGS); row++) {
        cut_at(intervals, table_figure(findings, row, "start_ns"));
        cut_at(intervals, table_figure(findings, row, "end_ns"));
    }
    return join_intervals(intervals, recording_window(recording));
}
