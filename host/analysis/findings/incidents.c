#include "host/analysis/findings/incidents.h"

#include "host/analysis/periods.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define EDGE_NS (NS_PER_S / 2) // an interval at either end of a recording may be this short

typedef struct {
    Span window;
    double least_ns;
    double gap_ns;
    GArray *incidents;
} Search;

static double lost_rate(const Incident *incident)
{
    return incident->lost_ns / (incident->span.end_ns - incident->span.start_ns);
}

static int by_tenant_and_time(const void *first, const void *second)
{
    const Incident *a = first, *b = second;
    return COMPARE(a->tenant, b->tenant) ?: COMPARE(a->span.start_ns, b->span.start_ns);
}

static int by_tenant_and_loss(const void *first, const void *second)
{
    const Incident *a = first, *b = second;
    return COMPARE(a->tenant, b->tenant) ?: COMPARE(b->lost_ns, a->lost_ns);
}

static int by_rank_and_loss(const void *first, const void *second)
{
    const Incident *a = first, *b = second;
    return COMPARE(a->rank, b->rank) ?: COMPARE(b->lost_ns, a->lost_ns);
}

// Gives one element for each tenant and interval, in that order.
static GArray *read_intervals(Recording *recording, const char *when, GError **error)
{
    g_autoptr(sqlite3_stmt) query = recording_query(recording, when, NULL, 0, error);
    if (!query)
        return NULL;
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(Incident));
    GError *fault = NULL;
    while (recording_next(recording, query, &fault)) {
        Incident row = { when,
                         sqlite3_column_int64(query, 0),
                         { sqlite3_column_int64(query, 1), sqlite3_column_int64(query, 2) },
                         sqlite3_column_double(query, 3) };
        if (row.span.start_ns >= 0 && row.span.end_ns > row.span.start_ns)
            g_array_append_val(rows, row);
    }
    g_array_sort(rows, by_tenant_and_time);
    Incident *all = (Incident *)rows->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < rows->len; i++) {
        if (kept > 0 && by_tenant_and_time(&all[kept - 1], &all[i]) == 0)
            all[kept - 1].lost_ns += all[i].lost_ns;
        else
            all[kept++] = all[i];
    }
    g_array_set_size(rows, kept);
    return ended_without(fault, error) ? g_steal_pointer(&rows) : NULL;
}

// Joins into RUN the intervals from FIRST on that follow closely and lose at LEAST_RATE. It returns
// the interval after the last of them.
static const Incident *join(const Search *search, const Incident *first, const Incident *end,
                            double least_rate, Incident *run)
{
    const Incident *last = first;
    *run = *first;
    for (const Incident *next = first + 1; next < end && next->tenant == run->tenant &&
                                           next->span.start_ns - run->span.end_ns < search->gap_ns;
         next++) {
        if (lost_rate(next) < least_rate)
            continue;
        run->span.end_ns = MAX(run->span.end_ns, next->span.end_ns);
        run->lost_ns += next->lost_ns;
        last = next;
    }
    return last + 1;
}

static void add_run(const Search *search, const Incident *run)
{
    if (run->lost_ns >= search->least_ns &&
        (run->span.start_ns - search->window.start_ns > EDGE_NS ||
         search->window.end_ns - run->span.end_ns > EDGE_NS))
        g_array_append_val(search->incidents, *run);
}

static void add_peaks(const Search *search, const Incident *next, const Incident *end)
{
    double least_rate = 0;
    for (const Incident *each = next; each < end; each++)
        least_rate += PEAK_FACTOR * lost_rate(each) / (end - next);
    while (next < end) {
        if (lost_rate(next) < least_rate) {
            next++;
            continue;
        }
        Incident peak;
        next = join(search, next, end, least_rate, &peak);
        add_run(search, &peak);
    }
}

// Without a list of heavy waits, only whole detail periods have culprits.
static bool widen_to_periods(Recording *recording, GArray *incidents, GError **error)
{
    if (incidents->len == 0 || recording_meta_figure(recording, "stalls") == 1)
        return true;
    g_autoptr(GArray) periods = periods_list(recording, error);
    Span window = recording_window(recording);
    for (unsigned i = 0; periods && i < incidents->len; i++) {
        Span *span = &g_array_index(incidents, Incident, i).span;
        for (unsigned j = 0; j < periods->len; j++) {
            Span period = g_array_index(periods, Span, j);
            if (period.start_ns < span->end_ns && period.end_ns > span->start_ns)
                *span = (Span){ MAX(window.start_ns, MIN(span->start_ns, period.start_ns)),
                                MIN(window.end_ns, MAX(span->end_ns, period.end_ns)) };
        }
    }
    return periods;
}

bool incidents_find(Analysis *analysis, const char *when, GArray *incidents, GError **error)
{
    Recording *recording = analysis_recording(analysis);
    g_autoptr(Table) limits = analysis_select(analysis, "SELECT * FROM threshold", NULL, 0, error);
    g_autoptr(GArray) rows = limits ? read_intervals(recording, when, error) : NULL;
    if (!rows)
        return false;
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(Incident));
    Search search = { recording_window(recording), table_real(limits, 0, "incident_ms") * 1e6,
                      table_real(limits, 0, "incident_gap_s") * NS_PER_S, found };
    for (unsigned i = 0; i < rows->len;) {
        Incident run;
        const Incident *first = &g_array_index(rows, Incident, i);
        const Incident *end = join(&search, first, first + (rows->len - i), 0, &run);
        add_run(&search, &run);
        add_peaks(&search, first, end);
        i += end - first;
    }
    if (!widen_to_periods(recording, found, error))
        return false;
    g_array_sort(found, by_tenant_and_loss);
    for (unsigned i = 1; i < found->len; i++) {
        Incident *incident = &g_array_index(found, Incident, i);
        incident->rank = incident[-1].tenant == incident->tenant ? incident[-1].rank + 1 : 0;
    }
    g_array_append_vals(incidents, found->data, found->len);
    return true;
}

void incidents_sort(GArray *incidents)
{
    g_array_sort(incidents, by_rank_and_loss);
}
