#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(guests, "each guest's own steal and load, beside the host's wait",
    ROWS(.sql = view_guests_sql,
         .when_empty = "no guest was heard: that takes --guest-ssh, --guest-root or virtprof-guest"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "guest_steal_ns", "STEAL", SHOW_SHARE, "span_ns" },
        { "host_wait_ns", "HOST_WAIT", SHOW_SHARE, "span_ns" },
        { "guest_busy_ns", "BUSY", SHOW_SHARE, "span_ns", .is_minor = true },
        { "load1", "LOAD" },
        { "runnable", "RUNNABLE" },
        { "cpu_pressure_ns", "PSI_CPU", SHOW_SHARE, "span_ns", .is_minor = true },
        { "memory_pressure_ns", "PSI_MEM", SHOW_SHARE, "span_ns", .is_minor = true },
        { "io_pressure_ns", "PSI_IO", SHOW_SHARE, "span_ns", .is_minor = true },
        { "span_ns", "SPAN", .is_minor = true }),
    NO_DIFF,
    NOT_IN_TOP,
    ON_PAGE,
    METRICS(
        { "virtprof_guest_steal_seconds_total", "Steal, as the guest's helper reports it.",
          { BY("tenant") }, SUMS("guest_steal_ns") }));
