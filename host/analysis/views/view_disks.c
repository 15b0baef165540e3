#include "host/analysis/views/view.h"

#define PROOF                                                                                      \
    "SELECT 1 FROM meta WHERE key = 'times_io_limits' UNION ALL SELECT 1 FROM disk LIMIT 1"

// clang-format off
DEFINE_VIEW(disks, "block requests by tenant and device",
    ROWS(.sql = view_disks_sql,
         .blind = UNLESS(PROOF, "disks were not measured"),
         .when_empty = "no block request completed"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "device", "DEVICE" },
        { "requests", "IOPS", SHOW_RATE },
        { "read_bytes", "READ/S", SHOW_RATE },
        { "write_bytes", "WRITE/S", SHOW_RATE },
        { "queue_ns", "QUEUED", SHOW_MEAN, "requests" },
        { "device_ns", "SERVED", SHOW_MEAN, "requests" },
        { "flushes", "FLUSH/S", SHOW_RATE, .is_minor = true },
        { "flush_ns", "FLUSH", SHOW_MEAN, "flushes", .is_minor = true },
        { "limit_ns", "LIMITED", SHOW_MEAN, "requests", .is_minor = true },
        { "latency_p50_ns", "P50", .is_minor = true },
        { "latency_p99_ns", "P99", .is_minor = true }),
    DIFF(
        PROOF,
        { "tenant", "device" },
        { { "device_ns", "device_fraction" }, { "queue_ns", "queue_fraction" },
          { "requests", "requests_rate", PER_SECOND },
          { "read_bytes", "read_bytes_rate", PER_SECOND },
          { "write_bytes", "write_bytes_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "device", "DEVICE" },
               A_B_CHANGE("requests_rate", "REQ/S"),
               A_B_CHANGE("device_fraction", "BUSY"))),
    IN_TOP("Disks", 4),
    ON_PAGE,
    METRICS(
        { "virtprof_disk_requests_total", "Requests to a block device.",
          { BY("tenant"), BY("device") }, "direction",
          { { "read", "reads" }, { "write", "writes" }, { "flush", "flushes" } } },
        { "virtprof_disk_bytes_total", "Bytes read from and written to a block device.",
          { BY("tenant"), BY("device") }, "direction",
          { { "read", "read_bytes" }, { "write", "write_bytes" } } },
        { "virtprof_disk_seconds_total", "Time that requests spent in the queue and in the device.",
          { BY("tenant"), BY("device") }, "stage",
          { { "queue", "queue_ns" }, { "device", "device_ns" } } }));
