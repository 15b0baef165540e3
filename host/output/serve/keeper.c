#include "host/output/serve/keeper.h"

static void watch(const Keeper *keeper, int64_t horizon_ns)
{
    g_autoptr(GError) error = NULL;
    if (keeper->recorder &&
        !flight_recorder_watch(keeper->recorder, keeper->feed, horizon_ns, &error))
        keeper->on_fault(error->message);
}

// A stalled disk can hide rows from us, and those have to wait. After a fault the cap comes first.
void keeper_tend(const Keeper *keeper)
{
    int64_t horizon_ns = rolling_horizon_ns(keeper->rolling);
    g_autoptr(GError) error = NULL;
    if (!metrics_page_catch_up(keeper->page, horizon_ns, &error))
        keeper->on_fault(error->message);
    watch(keeper, horizon_ns);
    if (error || metrics_page_end_ns(keeper->page) >= horizon_ns)
        rolling_forget(keeper->rolling, horizon_ns);
}

void keeper_finish(const Keeper *keeper)
{
    g_autoptr(GError) error = NULL;
    if (keeper->recorder && !flight_recorder_finish(keeper->recorder, keeper->feed, &error))
        keeper->on_fault(error->message);
}
