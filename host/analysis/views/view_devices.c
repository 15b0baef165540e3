#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(devices, "VM exits by port, MMIO address and MSR, with the device behind each",
    ROWS(.sql = view_devices_sql, .obeys_exit = true, .has_long_tail = true,
         .when_empty = "no guest's access to a device was traced"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "device", "DEVICE" },
        { "access", "ACCESS" },
        { "address", "ADDRESS" },
        { "count", "EXITS/S", SHOW_RATE },
        { "handling_ns", "HANDLING", SHOW_LOAD },
        { "count", "COUNT", .is_minor = true }),
    DIFF(
        "SELECT 1 FROM meta WHERE key = 'knows_devices'",
        { "tenant", "device", "access" },
        { { "handling_ns", "handling_fraction" }, { "count", "exits_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "device", "DEVICE" }, { "access", "ACCESS" },
               A_B_CHANGE("exits_rate", "EXITS/S"), A_B_CHANGE("handling_fraction", "CPU"))),
    IN_TOP("Devices", 4),
    ON_PAGE,
    METRICS(
        { "virtprof_device_exits_total", "Guests' accesses to ports, MMIO addresses and MSRs.",
          { BY("tenant"), BY("device") }, SUMS("count") },
        { "virtprof_device_handling_seconds_total",
          "Time that the host ran to handle guests' accesses to devices.",
          { BY("tenant"), BY("device") }, SUMS("handling_ns") }));
