#include "host/analysis/views/view.h"

#define PROOF META_HAS("knows_devices")

// clang-format off
DEFINE_VIEW(devices, "VM exits by port, MMIO address and MSR, with the device behind each",
    ROWS(.sql = view_devices_sql, .obeys_exit = true, .has_long_tail = true,
         .blind = UNLESS(PROOF, "accesses to devices were not measured"),
         .when_empty = "no guest accessed a device"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "device", "DEVICE" },
        { "access", "ACCESS" },
        { "address", "ADDRESS" },
        { "count", "EXITS/S", SHOW_RATE },
        { "handling_ns", "HANDLING", SHOW_LOAD },
        { "count", "COUNT", .is_minor = true }),
    DIFF(
        PROOF,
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
