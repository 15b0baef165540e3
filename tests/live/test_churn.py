"""Tenants and threads that come and go faster than readings, and a recorder that cannot keep up."""

import os
import signal
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from pytest import approx

from harness.cgroup import Cgroup
from harness.program import PATIENCE, wait_for
from harness.truth import machine_steal_ns

pytestmark = pytest.mark.slow


def sizes(default, extended):
    return [default, pytest.param(extended, marks=pytest.mark.extended)]


@contextmanager
def measuring_steal(host):
    """A thread is on its CPU while this machine's hypervisor has it, but no cgroup is charged."""
    steal = SimpleNamespace(ns=-machine_steal_ns(host.cpu))
    yield steal
    steal.ns += machine_steal_ns(host.cpu) + 10_000_000


def assert_cpu_matches(cpu_ns, usage_ns, steal):
    print(f"ours {cpu_ns}, the cgroups {usage_ns}, steal at most {steal.ns}")
    assert 0.97 * usage_ns <= cpu_ns <= 1.03 * usage_ns + steal.ns


def churn(host, *arguments, cgroup=None):
    tenant = host.process(["churn", *arguments], cpus=[host.cpu], cgroup=cgroup)
    assert tenant.process.wait(PATIENCE) == 0
    return tenant


@pytest.fixture
def parent(host):
    """A cgroup for churn to make its containers in."""
    cgroup = Cgroup(f"virtprof-churn-{os.getpid()}")
    host.process(["true"], cgroup=f"{cgroup.path}/first").stop()  # hands the controllers down
    yield cgroup
    host.stop_all()
    cgroup.remove()


def brief_containers(recording):
    return [row for row in recording.rows("tenants") if row["tenant"].startswith("brief-")]


@pytest.mark.parametrize("count", sizes(100, 2000))
def test_containers_that_live_50_ms_are_all_counted(host, parent, count):
    options = ["-count", count, "-parallel", 3, "-spin-us", 15_000, "-sleep-us", 20_000]
    before_ns = parent.usage_ns()
    with measuring_steal(host) as steal:
        recording = host.record(seconds=0, during=lambda: churn(host, *options, *parent.folders))
    rows = brief_containers(recording)
    assert {row["tenant"] for row in rows} == {f"brief-{number}" for number in range(count)}
    assert_cpu_matches(sum(row["cpu_ns"] for row in rows), parent.usage_ns() - before_ns, steal)
    assert recording.quality("tenant_news_lost") == 0


def test_a_reused_pid_is_a_new_thread(host, parent):
    options = ["-count", 2, "-same-pid", "-spin-us", 200_000]
    with measuring_steal(host) as steal:
        recording = host.record(seconds=0, during=lambda: churn(host, *options, *parent.folders))
    for name in ("brief-0", "brief-1"):
        assert_cpu_matches(recording.row("tenants", tenant=name)["cpu_ns"], 200_000_000, steal)


# The larger storm has more threads than the ledger has slots.
@pytest.mark.parametrize("count", sizes(4000, 80_000))
def test_a_fork_storm_is_counted_and_fills_nothing(host, count):
    storms = []

    def storm():
        storms.append(churn(host, "-count", count, "-spin-us", 150, cgroup="lxc.payload.storm"))

    with measuring_steal(host) as steal:
        recording = host.record(seconds=0, during=storm)
    cpu_ns = recording.row("tenants", tenant="storm")["cpu_ns"]
    assert_cpu_matches(cpu_ns, storms[0].cgroup.usage_ns(), steal)
    assert recording.quality("events_without_room") == 0


def test_vms_that_are_started_and_killed_keep_their_time(host):
    usage_ns = {}

    def start_and_kill():
        for name in ("first", "second", "third"):
            vm = host.vm(name, cpus=[host.cpu])
            wait_for(lambda: vm.cgroup.usage_ns() > 400_000_000, "the VM to run")
            vm.process.kill()
            vm.process.wait(PATIENCE)
            usage_ns[name] = vm.cgroup.usage_ns()
            vm.stop()

    with measuring_steal(host) as steal:
        recording = host.record(seconds=0, during=start_and_kill)
    cpu_ns = sum(recording.row("tenants", tenant=name, kind="vm")["cpu_ns"] for name in usage_ns)
    assert_cpu_matches(cpu_ns, sum(usage_ns.values()), steal)


@contextmanager
def stopped(recorder):
    os.kill(recorder.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(recorder.pid, signal.SIGCONT)


@pytest.mark.parametrize("seconds", sizes(2, 10))
def test_totals_outlast_a_stopped_recorder(host, seconds):
    for name in ("left", "right"):
        host.container(name, cpus=[host.cpu])
    recorder = host.start_recording()
    with stopped(recorder):
        time.sleep(seconds)
    recording = recorder.stop()
    assert recording.duration_ns > seconds * 1e9
    left, right = (recording.row("tenants", tenant=name) for name in ("left", "right"))
    assert recording.share(left["cpu_ns"] + left["wait_ns"]) == approx(1, abs=0.01)
    blamed_ns = recording.total("steal", "wait_ns", victim="left", culprit="right")
    assert recording.share(blamed_ns) == approx(recording.share(right["cpu_ns"]), abs=0.03)


@pytest.mark.extended
def test_overflow_is_counted_and_the_totals_stay_right(host):
    steady = host.container("steady", cpus=[host.cpu])
    recorder = host.start_recording()
    with stopped(recorder):
        churn(host, "-count", 60_000, "-parallel", 16, cgroup="lxc.payload.storm")
    recording = recorder.stop()
    assert recording.quality("events_without_room") > 0
    assert recording.quality("wait_samples_lost") > 0
    row = recording.row("tenants", tenant=steady.name)
    assert recording.share(row["cpu_ns"] + row["wait_ns"]) == approx(1, abs=0.01)
    # The CPU was never idle. What found no room is the host's.
    placed_ns = recording.total("cpus", "run_ns", cpu=host.cpu)
    assert recording.share(placed_ns) < 0.98
    assert recording.share(placed_ns + recording.quality("unknown_thread_ns")) > 0.98


@pytest.mark.extended
def test_lost_news_of_cgroups_is_counted_and_the_next_tenant_is_found(host, parent):
    recorder = host.start_recording()
    with stopped(recorder):
        churn(host, "-count", 3000, "-parallel", 16, *parent.folders)  # the ring holds 2000
        late = host.container("late", cpus=[host.cpu])
    wait_for(lambda: late.cgroup.usage_ns() > 2e9, "the container to run")
    recording = recorder.stop()
    assert recording.quality("tenant_news_lost") > 0
    assert recording.row("tenants", tenant="late")["cpu_ns"] > 1.9e9
