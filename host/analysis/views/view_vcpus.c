#include "host/analysis/views/view.h"

// clang-format off
DEFINE_VIEW(vcpus, "where each vCPU's time went",
    ROWS(.sql = view_vcpus_sql, .when_empty = "no vCPU was seen"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "vcpu", "VCPU" },
        { "run_ns", "RUN", SHOW_SHARE, "wall_ns" },
        { "wait_ns", "WAIT", SHOW_SHARE, "wall_ns" },
        { "halted_ns", "HALTED", SHOW_SHARE, "wall_ns" },
        { "blocked_ns", "BLOCKED", SHOW_SHARE, "wall_ns" },
        { "guest_ns", "GUEST", SHOW_SHARE, "wall_ns", .is_minor = true },
        { "exit_ns", "EXIT", SHOW_SHARE, "wall_ns", .is_minor = true },
        { "vmm_ns", "VMM", SHOW_SHARE, "wall_ns", .is_minor = true },
        { "poll_ns", "POLL", SHOW_SHARE, "wall_ns", .is_minor = true },
        { "host_tid", "HOST_TID", .is_minor = true }),
    NO_DIFF,
    IN_TOP("vCPUs", 16),
    ON_PAGE,
    METRICS(
        { "virtprof_vcpu_seconds_total", "Time that a VM's vCPUs spent in each state.",
          { BY("tenant") }, "state",
          { { "run", "run_ns" }, { "wait", "wait_ns" }, { "halted", "halted_ns" },
            { "blocked", "blocked_ns" } } },
        { "virtprof_vcpu_run_seconds_total", "The parts of the time that a VM's vCPUs ran.",
          { BY("tenant") }, "part",
          { { "guest", "guest_ns" }, { "exit", "exit_ns" }, { "vmm", "vmm_ns" },
            { "poll", "poll_ns" } } }));
