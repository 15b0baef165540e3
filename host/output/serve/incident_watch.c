#include "host/output/serve/incident_watch.h"

#include "host/analysis/findings.h"
#include "host/analysis/incident_list.h"

bool incident_watch_is_due(const IncidentWatch *watch, int64_t end_ns, int64_t horizon_ns)
{
    return end_ns - watch->looked_ns >= CLAMP(watch->gap_ns, MIN_LOOK_NS, MAX_LOOK_GAP_NS) ||
           horizon_ns > watch->looked_ns;
}

static Table *list_incidents(const IncidentWatch *watch, Recording *recording, GError **error)
{
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, error);
    g_autoptr(Table) all = analysis ? findings_list_faults(analysis, error) : NULL;
    if (!all)
        return NULL;
    g_autoptr(Table) faults = table_new_like(all);
    Table *grave = table_new_like(all);
    for (size_t row = 0; row < table_length(all); row++) {
        if (incident_is_our_start(analysis, all, row, 0))
            continue;
        table_add_row(faults, all, row);
        if (findings_is_grave(all, row))
            table_add_row(grave, all, row);
    }
    if (watch->log)
        incident_log_add(watch->log, analysis, faults);
    return grave;
}

// A look that comes early reaches further back, since a moment's burst would pass for a lasting
// fault in a window of its own.
Table *incident_watch_look(IncidentWatch *watch, Recording *recording, int64_t start_ns,
                           GError **error)
{
    int64_t cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t end_ns = recording_extent(recording).end_ns;
    Span window = { MAX(MIN(watch->looked_ns, end_ns - MIN_LOOK_NS), start_ns), end_ns };
    watch->looked_ns = end_ns;
    Table *incidents = recording_set_periods(recording, window, error)
                           ? list_incidents(watch, recording, error)
                           : NULL;
    watch->gap_ns = (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * CPU_SHARE_DIVISOR;
    return incidents;
}
