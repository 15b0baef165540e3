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

// Returns whether the past may go. While the disk is full it stays, as far as the cap allows.
static bool archive(Housekeeping *housekeeping, int64_t horizon_ns)
{
    Span past = { rolling_start_ns(housekeeping->rolling), horizon_ns };
    if (!housekeeping->archive || span_length_ns(past) <= 0)
        return true;
    g_autoptr(GError) error = NULL;
    bool was_holding = housekeeping->is_holding;
    archive_keep(housekeeping->archive, housekeeping->live, past, &error);
    housekeeping->is_holding = g_error_matches(error, RECORDING_ERROR, RECORDING_ERROR_UNWRITTEN) &&
                               !rolling_is_overfull(housekeeping->rolling);
    if (error && !(was_holding && housekeeping->is_holding)) {
        if (!housekeeping->is_holding)
            g_prefix_error(&error, "some of the past is lost: ");
        housekeeping->on_fault(error->message);
    }
    return !housekeeping->is_holding;
}

void housekeeping_drop_past(Housekeeping *housekeeping, int64_t horizon_ns)
{
    if (archive(housekeeping, horizon_ns))
        rolling_forget(housekeeping->rolling, horizon_ns);
    g_autoptr(GError) error = NULL;
    if (housekeeping->archive &&
        !archive_tell_reach(housekeeping->archive, housekeeping->live, &error))
        housekeeping->on_fault(error->message);
}

void housekeeping_start(Housekeeping *housekeeping)
{
    g_autoptr(GError) error = NULL;
    if (housekeeping->archive && !archive_trim(housekeeping->archive, &error))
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
        housekeeping_drop_past(housekeeping, horizon_ns);
}

// The collector tells nobody of its last period, so only the recording knows where that ends.
static int64_t read_end_ns(LiveRecording *live)
{
    g_autoptr(Recording) recording = live_recording_open(live, 0, NULL);
    return recording ? recording_extent(recording).end_ns : 0;
}

void housekeeping_finish(Housekeeping *housekeeping)
{
    int64_t end_ns = read_end_ns(housekeeping->live);
    if (housekeeping->recorder && end_ns > MAX(housekeeping->watch.looked_ns, MIN_RUN_NS))
        judge(housekeeping, end_ns);
    save(housekeeping, INT64_MAX);
}

void housekeeping_clear(Housekeeping *housekeeping)
{
    g_clear_pointer(&housekeeping->archive, archive_free);
    g_clear_pointer(&housekeeping->watch.log, incident_log_free);
    g_clear_pointer(&housekeeping->recorder, flight_recorder_free);
    g_clear_pointer(&housekeeping->page, metrics_page_free);
    g_clear_pointer(&housekeeping->rolling, rolling_free);
    g_clear_pointer(&housekeeping->live, live_recording_free);
}
