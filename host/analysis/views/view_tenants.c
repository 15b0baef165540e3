#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(tenants, "CPU, wait, quota and state of each tenant",
    ROWS(.sql = view_tenants_sql),
    LAYOUT(
        { "tenant", "TENANT" },
        { "kind", "KIND" },
        { "cpu_ns", "CPU", SHOW_LOAD },
        { "wait_ns", "WAIT", SHOW_LOAD },
        { "quota_ns", "QUOTA", SHOW_LOAD },
        { "state", "STATE", .is_minor = true },
        { "switches", "SWITCH/S", SHOW_RATE, .is_minor = true },
        { "migrations", "MIGR/S", SHOW_RATE, .is_minor = true },
        { "samples", "SAMPLES", .is_minor = true },
        { "runtime", "RUNTIME", .is_minor = true }),
    DIFF(
        "SELECT max(cpu_ns) AS cpu_ns, max(wait_ns) AS wait_ns, max(quota_ns) AS quota_ns,"
        " max(switches) AS switches FROM usage",
        { "tenant", "kind" },
        { { "cpu_ns", "cpu_fraction" }, { "wait_ns", "wait_fraction" },
          { "quota_ns", "quota_fraction" }, { "switches", "switches_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, A_B_CHANGE("cpu_fraction", "CPU"),
               A_B_CHANGE("wait_fraction", "WAIT"),
               { "a_quota_fraction", "QUOTA A", .is_minor = true },
               { "b_quota_fraction", "QUOTA B", .is_minor = true })),
    NOT_IN_TOP,
    ON_PAGE,
    METRICS(
        { "virtprof_cpu_seconds_total", "Time that a tenant's threads ran.",
          { BY("tenant"), BY("kind") }, SUMS("cpu_ns"), .is_leading = true },
        { "virtprof_vm_state", "1 for a VM's state: running, paused, migrating or ballooning.",
          { BY("tenant"), BY("state") }, SUMS("1"), .where = "kind = 'vm'",
          .kind = FAMILY_STATE }));
