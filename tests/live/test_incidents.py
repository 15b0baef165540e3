"""Trouble that is brief, or small on average, is found; and a host without any raises no alarm."""

import os
import signal
import subprocess
import time

import pytest
from pytest import approx

from harness.cgroup import Cgroup
from harness.skips import skip_even_in_ci

pytestmark = pytest.mark.slow

S = 1_000_000_000


def faults(recording, *tenants):
    """Of these tenants, from a report that judges all."""
    names = {tenant.name for tenant in tenants}
    rows = recording.rows("findings")
    return [row for row in rows if row["tenant"] in names and row["severity"] != "note"]


def steady_vm(host):
    """Whatever else this machine is doing gives way to it."""
    vm = host.vm("steady", cpus=[host.cpu])
    vm.cgroup.weigh(32)
    return vm


def stopped_spinner(host, **options):
    job = host.process(["spin"], cpus=[host.cpu], **options)
    os.kill(job.pid, signal.SIGSTOP)
    os.waitpid(job.pid, os.WUNTRACED)
    return job


def let_run(job, seconds):
    """Gives when it began and ended."""
    began = time.monotonic_ns()
    os.kill(job.pid, signal.SIGCONT)
    time.sleep(seconds)
    os.kill(job.pid, signal.SIGSTOP)
    return began, time.monotonic_ns()


def test_a_job_that_halves_a_vms_speed_for_two_seconds_is_its_culprit(host):
    vm = steady_vm(host)
    job = stopped_spinner(host, cgroup="virtprof-cron.service")
    job.cgroup.weigh(32)
    job.name, times = "virtprof-cron.service", []

    def run_the_job():
        time.sleep(2)
        times.extend(let_run(job, 2))
        time.sleep(1.2)

    recording = host.record(seconds=None, during=run_the_job)
    [finding] = faults(recording, vm, job)
    assert (finding["code"], finding["tenant"]) == ("host-work", "steady")
    assert finding["culprit"] == "virtprof-cron.service" and "(spin, in hot_" in finding["finding"]
    assert "virtprof-cron.service went from 0." in finding["evidence"]
    began, ended = (at - recording.window()[0] for at in times)
    assert (finding["start_ns"], finding["end_ns"]) == approx((began, ended), abs=S)


@pytest.mark.parametrize("gap", [0.9, pytest.param(4.7, marks=pytest.mark.extended)])
def test_three_freezes_are_one_finding_that_names_the_process(host, gap):
    vm = steady_vm(host)
    job = stopped_spinner(host)
    os.sched_setscheduler(job.pid, os.SCHED_FIFO, os.sched_param(10))
    spans = []

    def freeze():
        for _ in range(3):
            time.sleep(gap)
            spans.append(let_run(job, 0.4))
        time.sleep(gap)

    recording = host.record(seconds=None, during=freeze)
    [finding] = faults(recording, vm)
    assert finding["code"] == "stall" and "stood still 3 times" in finding["finding"]
    assert "spin" in finding["finding"] and finding["culprit"]
    first, last = (at - recording.window()[0] for at in (spans[0][0], spans[-1][1]))
    assert (finding["start_ns"], finding["end_ns"]) == approx((first, last), abs=S / 10)


def test_bursts_that_a_limit_stretches_are_a_finding_whose_advice_clears_it(host):
    """The limit is on a parent, for which the advice is a write to the cgroup's file."""
    pool = Cgroup(f"virtprof-bursts-{os.getpid()}")
    try:
        pool.weigh(32)
        pool.limit(0.25)
        cgroup = f"{pool.path}/lxc.payload.bursty"
        command = ["burst", 1, 60_000, 700_000]
        bursty = host.container("bursty", command, cpus=[host.cpu], cgroup=cgroup)
        recording = host.record("-F", 0, seconds=2)
        [finding] = faults(recording, bursty)
        assert finding["code"] == "own-quota" and "That stalled it" in finding["evidence"]

        subprocess.run(finding["command"], shell=True, check=True)
        time.sleep(0.3)  # for the burst that may be under way
        throttled_ns = pool.throttled_ns()
        recording = host.record("-F", 0, seconds=1.5)
        assert pool.throttled_ns() == throttled_ns > 0
        assert not [row for row in faults(recording, bursty) if "quota" in row["code"]]
    finally:
        host.stop_all()
        pool.remove()


@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize(
    "run", [0, *(pytest.param(n, marks=pytest.mark.extended) for n in range(1, 10))]
)
def test_a_host_without_contention_raises_no_alarm(host, virtprof, is_busy, run):
    tenants = [
        host.vm("calm-vm", cpus=[host.cpu], mode="spin" if is_busy else "idle"),
        host.vm("calm-halted", mode="halt"),
        host.container(
            "calm-box", ["spin", 2000, 8000] if is_busy else ["nap", 100_000], host.other_cpus
        ),
    ]
    for tenant in tenants:
        tenant.cgroup.weigh(32)
    recording = host.record(seconds=5 if run else 2, watch=tenants)
    alarmed = {row["tenant"] for row in faults(recording, *tenants)}
    waited_ns = {each.name: recording.truth.wait(each) * recording.duration_ns for each in tenants}
    if alarmed and all(waited_ns[name] > 0.09 * S for name in alarmed):
        skip_even_in_ci("by schedstat, something else on this machine did keep them waiting")
    assert faults(recording, *tenants) == []
    assert not recording.rows("findings", code="overcommitted")
    assert "\nHealthy" in virtprof("report", recording.path, "--tenant", "calm-*").stdout
