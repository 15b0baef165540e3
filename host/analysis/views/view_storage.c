#include "host/analysis/views/view.h"

// The view without its percentiles, and without the waits that `blocked` has metrics for.
#define VM_DISKS                                                                                   \
    "SELECT name AS tenant, key AS tenant_key, disk, op, requests, bytes, latency_ns"              \
    " FROM guest_disk CROSS JOIN shown ON shown.id = guest_disk.tenant"

#define PROOF META_HAS("knows_storage")

// clang-format off
DEFINE_VIEW(storage, "reads, writes and flushes as each tenant feels them",
    ROWS(.sql = view_storage_sql,
         .blind = UNLESS(PROOF, "storage was not measured"),
         .when_empty = "no tenant used a disk or waited for a file",
         .has_long_tail = true),
    LAYOUT(
        { "tenant", "TENANT" },
        { "disk", "DISK" },
        { "op", "OP" },
        { "requests", "IOPS", SHOW_RATE },
        { "bytes", "BYTES/S", SHOW_RATE },
        { "latency_ns", "MEAN", SHOW_MEAN, "requests" },
        { "latency_p99_ns", "P99", .is_minor = true },
        { "latency_ns", "WAITED", SHOW_LOAD },
        { "limit", "LIMIT", .is_minor = true },
        { "not_measured", "NOT MEASURED", .is_minor = true }),
    DIFF(
        PROOF,
        { "tenant", "disk", "op" },
        { { "latency_ns", "latency_fraction" },
          { "latency_ns", "latency_mean_ns", AS_MEAN, "requests" },
          { "requests", "requests_rate", PER_SECOND },
          { "bytes", "bytes_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, { "disk", "DISK" }, { "op", "OP" },
               A_B_CHANGE("latency_mean_ns", "MEAN"),
               A_B_CHANGE("latency_fraction", "WAITED"))),
    IN_TOP("Storage", 4),
    ON_PAGE,
    METRICS(
        { "virtprof_storage_requests_total", "Requests of a VM to one of its disks.",
          { BY("tenant"), BY("disk"), BY("op") }, SUMS("requests"), .sql = VM_DISKS },
        { "virtprof_storage_bytes_total", "Bytes that those requests moved.",
          { BY("tenant"), BY("disk"), BY("op") }, SUMS("bytes"), .sql = VM_DISKS,
          .where = "op != 'flush'" },
        { "virtprof_storage_latency_seconds_total", "Time that those requests took, as the guest feels it.",
          { BY("tenant"), BY("disk"), BY("op") }, SUMS("latency_ns"), .sql = VM_DISKS }));
