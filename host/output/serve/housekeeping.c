#include "host/output/serve/housekeeping.h"

static void watch(const Housekeeping *housekeeping, int64_t horizon_ns)
{
    g_autoptr(GError) error = NULL;
    if (housekeeping->recorder &&
        !flight_recorder_watch(housekeeping->recorder, housekeeping->live, horizon_ns, &error))
        housekeeping->on_fault(error->message);
}

// A stalled disk can hide rows from us, and those have to wait. After a fault the cap comes first.
void housekeeping_run(const Housekeeping *housekeeping)
{
    int64_t horizon_ns = rolling_horizon_ns(housekeeping->rolling);
    g_autoptr(GError) error = NULL;
    if (!metrics_page_catch_up(housekeeping->page, horizon_ns, &error))
        housekeeping->on_fault(error->message);
    watch(housekeeping, horizon_ns);
    if (error || metrics_page_end_ns(housekeeping->page) >= horizon_ns)
        rolling_forget(housekeeping->rolling, horizon_ns);
}

void housekeeping_finish(const Housekeeping *housekeeping)
{
    g_autoptr(GError) error = NULL;
    if (housekeeping->recorder &&
        !flight_recorder_finish(housekeeping->recorder, housekeeping->live, &error))
        housekeeping->on_fault(error->message);
}
