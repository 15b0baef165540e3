"""A wait for quota blames nobody. cpu.stat books it a period at a time, hence the long windows."""

import os
import subprocess

import pytest
from pytest import approx

from harness.host import everywhere
from harness.program import wait_for
from harness.real_time import hold_real_time

pytestmark = pytest.mark.slow


def favour(tenant):
    """Whatever else this machine runs must not keep a tenant from reaching its limit."""
    tenant.cgroup.weigh(32)
    return tenant


def share(recording, **where):
    return recording.share(recording.total("steal", "wait_ns", victim="capped", **where))


def unexplained(recording):
    return sum(share(recording, cause=name) for name in ("wakeup", "forced-idle", "unattributed"))


def test_a_limited_vm_alone_waits_for_quota(host):
    vm = favour(host.vm("capped", cpus=[host.cpu], limit=0.25))
    recording = host.record(seconds=6, watch=[vm])
    assert share(recording) == approx(recording.truth.wait(vm), abs=0.02)
    assert share(recording) == approx(0.75, abs=0.03)
    assert share(recording, cause="quota") == approx(recording.truth.throttled(vm), abs=0.02)
    assert unexplained(recording) < 0.02


def test_a_limited_vm_beside_a_hog_waits_for_both(host):
    vm = favour(host.vm("capped", cpus=[host.cpu], limit=0.25))
    favour(host.container("hog", cpus=[host.cpu]))
    recording = host.record(seconds=6, watch=[vm])
    wait, throttled = recording.truth.wait(vm), recording.truth.throttled(vm)
    assert share(recording) == approx(wait, abs=0.02)
    assert share(recording, cause="quota") == approx(throttled, abs=0.02)
    # Whatever else this machine runs on that CPU takes its time from the throttled part.
    hog, others = share(recording, culprit="hog"), share(recording, cause="host")
    assert hog + others == approx(wait - throttled, abs=0.03)
    assert hog == approx(0.25, abs=0.06)
    assert share(recording, cause="quota") + others == approx(0.50, abs=0.06)


@everywhere
def test_a_wait_that_is_open_at_both_edges_is_quota(host):
    """Each spell of throttling is longer than the recording."""
    vm = favour(host.vm("capped", cpus=[host.cpu]))
    vm.cgroup.limit(0.01, period_us=1_000_000)
    wait_for(vm.cgroup.throttled_ns, "the limit to bite")
    for _ in range(2):
        recording = host.record(seconds=0.6, watch=[vm])
        assert share(recording) > 0.85
        assert unexplained(recording) < 0.1
        assert share(recording, cause="quota") > 0.75


@everywhere
def test_vcpus_under_one_limit_wait_for_each_other_and_never_for_an_idle_cpu(host):
    vm = favour(host.vm("capped", cpus=[host.cpu], limit=0.4, vcpus=3))
    recording = host.record(seconds=6, watch=[vm])
    run = recording.share(recording.row("tenants", tenant="capped")["cpu_ns"])
    # Whenever one of them runs, the two others wait.
    assert share(recording) == approx(3 - run, abs=0.03)
    assert share(recording, cause="self") == approx(2 * run, abs=0.15)
    assert share(recording, cause="wakeup") + share(recording, cause="forced-idle") < 0.06


def test_without_bpf_quota_comes_from_cpu_stat(host):
    vm = favour(host.vm("capped", cpus=[host.cpu]))
    vm.cgroup.limit(0.25, period_us=20_000)
    recording = host.record("--without", "bpf", seconds=2, watch=[vm])
    assert share(recording, cause="quota") == approx(recording.truth.throttled(vm), abs=0.03)
    assert share(recording, cause="quota") > 0.4


@pytest.mark.parametrize("has_hog", [False, True], ids=["alone", "beside_a_hog"])
def test_a_real_time_limit_is_quota(host, has_hog):
    capped = host.container("capped", cpus=[host.cpu])
    hold_real_time(capped, 0.3)
    if has_hog:
        host.container("hog", cpus=[host.cpu])
    recording = host.record(seconds=2, watch=[capped])
    assert share(recording, cause="quota") == approx(1 - recording.truth.run(capped), abs=0.03)
    assert share(recording, cause="quota") == approx(0.70, abs=0.03)
    assert share(recording) - share(recording, cause="quota") < 0.005


def test_threads_under_one_real_time_limit_wait_for_it_and_for_each_other(host):
    """The first vCPU never lets the second run, whose one wait spans every spell."""
    vm = host.vm("capped", cpus=[host.cpu], vcpus=2)
    hold_real_time(vm, 0.3)
    host.container("hog", cpus=[host.cpu])
    recording = host.record(seconds=2)
    assert share(recording, cause="quota") == approx(2 * 0.70, abs=0.06)
    assert share(recording, cause="self") == approx(0.30, abs=0.04)
    assert share(recording, culprit="hog") < 0.005


def test_a_real_time_neighbour_is_still_blamed(host):
    """It outranks the capped tenant, and takes a fifth of the CPU."""
    capped = host.container("capped", cpus=[host.cpu])
    hog = host.container("hog", ["spin", 2000, 8000], cpus=[host.cpu])
    hold_real_time(capped, 0.3)
    hold_real_time(hog, 0.35)
    os.sched_setscheduler(hog.pid, os.SCHED_FIFO, os.sched_param(20))
    recording = host.record(seconds=2, watch=[capped, hog])
    run, hog_run = recording.truth.run(capped), recording.truth.run(hog)
    assert share(recording, culprit="hog") == approx(run * hog_run / (1 - hog_run), abs=0.025)
    assert share(recording, cause="quota") == approx(1 - run / (1 - hog_run), abs=0.04)


@everywhere
def test_a_deadline_task_out_of_runtime_waits_for_quota(host):
    """The kernel admits such a task only if it may run on every CPU. Nothing outranks it, and its
    spells are too short for stalls, so a stall of another cause means that the CPU stood still."""
    capped = host.container("capped")
    times = ["--sched-runtime", 6_000_000, "--sched-deadline", 20_000_000]
    subprocess.run(["chrt", "--deadline", *map(str, times), "-p", "0", str(capped.pid)], check=True)
    recording = host.record(seconds=2, watch=[capped])
    stalls = [row for row in recording.rows("stalls", tenant="capped") if row["cause"] != "quota"]
    rest = 1 - recording.share(sum(row["duration_ns"] for row in stalls))
    assert share(recording, cause="quota") == approx(rest - recording.truth.run(capped), abs=0.03)
    assert share(recording, cause="quota") > 0.6 * rest > 0.3
