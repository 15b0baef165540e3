#include "host/output/serve/housekeeping.h"

// A run that ends this soon shows little but its own start.
#define MIN_RUN_NS NS_PER_S

static void judge(Housekeeping *housekeeping, int64_t end_ns)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Recording) recording = live_recording_open(housekeeping->live, end_ns, &error);
    g_autoptr(Table) incidents =
        recording ? incident_watch_look(&housekeeping->watch, recording,
                                        rolling_start_ns(housekeeping->rolling), &error)
                  : NULL;
    if (!incidents) {
        housekeeping->on_fault(error->message);
        return;
    }
    metrics_page_add_incidents(housekeeping->page, incidents);
    if (housekeeping->recorder)
        flight_recorder_add(housekeeping->recorder, recording, incidents);
}

static void save(const Housekeeping *housekeeping, int64_t horizon_ns)
{
    g_autoptr(GError) error = NULL;
    if (housekeeping->recorder &&
        !flight_recorder_save(housekeeping->recorder, housekeeping->live, horizon_ns, &error))
        housekeeping->on_fault(error->message);
}

// A stalled disk can hide rows from us, and those have to wait. After a fault the cap comes first.
void housekeeping_run(Housekeeping *housekeeping)
{
    int64_t horizon_ns = rolling_horizon_ns(housekeeping->rolling);
    g_autoptr(GError) error = NULL;
    if (!metrics_page_catch_up(housekeeping->page, horizon_ns, &error))
        housekeeping->on_fault(error->message);
    int64_t end_ns = live_recording_end_ns(housekeeping->live, LIVE_RECORDING_ANY_AGE);
    if (incident_watch_is_due(&housekeeping->watch, end_ns, horizon_ns))
        judge(housekeeping, end_ns);
    save(housekeeping, horizon_ns);
    if (error || metrics_page_end_ns(housekeeping->page) >= horizon_ns)
        rolling_forget(housekeeping->rolling, horizon_ns);
}

void housekeeping_finish(Housekeeping *housekeeping)
{
    int64_t end_ns = live_recording_end_ns(housekeeping->live, LIVE_RECORDING_ANY_AGE);
    if (housekeeping->recorder && end_ns > MAX(housekeeping->watch.looked_ns, MIN_RUN_NS))
        judge(housekeeping, end_ns);
    save(housekeeping, INT64_MAX);
}
