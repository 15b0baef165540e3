"""Stages a real-time tenant under its cgroup's limit."""

import os
from contextlib import suppress

from harness.program import wait_for
from harness.skips import skip_even_in_ci


def hold_real_time(tenant, fraction):
    runtime = tenant.cgroup.file("cpu", "cpu.rt_runtime_us")
    if not runtime.exists():
        skip_even_in_ci("real-time limits need cgroup v1 and CONFIG_RT_GROUP_SCHED")
    tenant.cgroup.file("cpu", "cpu.rt_period_us").write_text("100000")

    def is_admitted():
        """A cgroup that has been removed keeps its part of the CPU for a moment."""
        with suppress(OSError):
            return runtime.write_text(str(round(fraction * 100_000)))

    wait_for(is_admitted, "the kernel to admit the limit")
    for tid in tenant.tids:
        os.sched_setscheduler(tid, os.SCHED_FIFO, os.sched_param(10))
