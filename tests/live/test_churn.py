"""Tenants and threads that come and go faster than readings, and a recorder that cannot keep up."""

import json
import os
import re
import signal
import subprocess
import time
from collections import ChainMap
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from harness.cgroup import Cgroup, entering, hierarchies
from harness.program import PATIENCE, WORKLOADS, wait_for
from harness.real_time import hold_real_time
from harness.recording import Recording
from harness.server import Server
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


def test_a_running_thread_changes_tenant_when_another_moves_it(host):
    """It is a real-time thread, so that nothing else on its CPU makes it switch."""
    tenants = [host.container(name, ["nap", 1_000_000]) for name in ("left", "right")]
    for tenant in tenants:
        hold_real_time(tenant, 0.45)
    before_ns = [tenant.cgroup.usage_ns() for tenant in tenants]

    def move():
        spinner = host.process(["spin"], cpus=[host.cpu])
        tenants[0].cgroup.add(spinner.pid)
        os.sched_setscheduler(spinner.pid, os.SCHED_FIFO, os.sched_param(10))
        # On v1 a move is one write for each controller, and the truth is in another than the
        # tenant is. So nothing may come between the writes.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(20))
        try:
            for _ in range(8):
                for tenant, seconds in zip(tenants, (0.04, 0.12)):
                    tenant.cgroup.add(spinner.pid)
                    time.sleep(seconds)
        finally:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        spinner.stop()

    with measuring_steal(host) as steal:
        recording = host.record(seconds=0, during=move)
    for tenant, old_ns in zip(tenants, before_ns):
        cpu_ns = recording.row("tenants", tenant=tenant.name)["cpu_ns"]
        assert_cpu_matches(cpu_ns, tenant.cgroup.usage_ns() - old_ns, steal)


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


def make_threads(host, count, per_second, cgroup="lxc.payload.maker"):
    maker = host.process(["threads", count, per_second, 35], cpus=[host.cpu], cgroup=cgroup)
    maker.cgroup.weigh(32)
    return maker


def finish(*tenants):
    for tenant in tenants:
        assert tenant.process.wait(PATIENCE) == 0


def start_worker(host, count):
    """A tenant whose work is done by new processes, each of which needs a slot."""
    command = ["churn", "-count", count, "-spin-us", 5000, "-sleep-us", 15_000]
    return host.process(command, cpus=[host.cpu], cgroup="lxc.payload.worker")


def blame_period_ns(recorder):
    """From the ledger's own memory, since no view shows it."""
    texts = []
    for path in Path(f"/proc/{recorder.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            texts.append(path.read_text())
    for number in re.findall(r"map_id:\t(\d+)", "".join(texts)):
        if bpftool("map", "show", "id", number)["name"] == "ledger_b.bss":
            [entry] = bpftool("map", "dump", "id", number)
            variables = ChainMap(*entry["formatted"]["value"][".bss"])
            return variables["sampling"]["period_ns"]
    raise AssertionError("the recorder has no ledger")


def bpftool(*arguments):
    return json.loads(subprocess.check_output(["/usr/sbin/bpftool", "-j", *arguments]))


@pytest.fixture(scope="module")
def thread_storm(module_host):
    """More threads in one interval than the ledger has slots, beside a tenant that makes a few."""
    host = module_host
    # The kernel charges a thread for the time that an idle CPU takes to wake for it.
    host.process(["chrt", "--idle", 0, WORKLOADS / "spin"], cpus=[host.cpu])
    folder = host.new_path("dir")
    server = Server(host, "--dir", folder, "--interval", 60, "-F", 499, "-e", "cpu-clock")
    with measuring_steal(host) as steal:
        tenants = {"maker": make_threads(host, 50_000, 10_000), "worker": start_worker(host, 250)}
        finish(*tenants.values())
    server.stop()
    recording = Recording(folder / "live.data")
    recording.steal = steal
    recording.usage_ns = {name: tenant.cgroup.usage_ns() for name, tenant in tenants.items()}
    host.stop_all()
    return recording


@pytest.mark.parametrize("name", ["maker", "worker"])
def test_ten_thousand_threads_a_second_are_all_counted(thread_storm, name):
    cpu_ns = thread_storm.row("tenants", tenant=name)["cpu_ns"]
    assert_cpu_matches(cpu_ns, thread_storm.usage_ns[name], thread_storm.steal)
    assert thread_storm.quality("events_without_room") == 0


def test_samples_keep_their_tenant_when_slots_are_reused(thread_storm):
    for name, process in ("maker", "threads"), ("worker", "churn"):
        assert {row["tenant"] for row in thread_storm.rows("processes", process=process)} == {name}


@pytest.mark.parametrize("name", ["maker", "worker"])
def test_counters_keep_their_tenant_when_slots_are_reused(thread_storm, name):
    counted_ns = thread_storm.row("counters", tenant=name, event="cpu-clock")["count"]
    assert_cpu_matches(counted_ns, thread_storm.usage_ns[name], thread_storm.steal)


def test_first_waits_of_new_threads_leave_the_blame_period_alone(host):
    recorder = host.start_recording()
    first_ns = blame_period_ns(recorder)
    finish(make_threads(host, 20_000, 10_000))
    assert blame_period_ns(recorder) == first_ns


def test_past_the_limit_only_the_maker_of_threads_suffers(host):
    """The recorder is stopped, so no slot is freed. The maker spreads over cgroups of its own."""
    steady = host.container("steady", ["spin", 1000, 9000], cpus=[host.cpu])
    maker = host.container("maker", ["nap", 1_000_000], cpus=[host.cpu])
    recorder = host.start_recording()
    before_ns = maker.cgroup.usage_ns()
    with measuring_steal(host) as steal, stopped(recorder):
        for number, count in enumerate([30_000] + 8 * [3000]):
            finish(make_threads(host, count, 100_000, f"{maker.cgroup.path}/{number}"))
        worker = start_worker(host, 50)
        finish(make_threads(host, 10_000, 100_000, f"{maker.cgroup.path}/last"), worker)
    recording = recorder.stop()
    assert recording.quality("events_without_room") > 0

    for name, usage_ns in (
        ("maker", maker.cgroup.usage_ns() - before_ns),
        ("worker", worker.cgroup.usage_ns()),
    ):
        assert_cpu_matches(recording.row("tenants", tenant=name)["cpu_ns"], usage_ns, steal)
    # Only threads with slots of their own are placed on a CPU, and have culprits.
    placed_ns = recording.total("cpus", "run_ns", tenant="worker")
    assert placed_ns == recording.row("tenants", tenant="worker")["cpu_ns"]
    for victim in steady.name, "worker":
        assert recording.total("steal", "wait_ns", victim=victim, culprit="maker") > 0


def test_the_hosts_threads_leave_a_new_vm_its_room(host):
    """virtprof is in the root cgroup here, as they are."""
    recorder = host.start_recording(prefix=entering(hierarchies()))
    with stopped(recorder):
        finish(host.process([*entering(hierarchies()), WORKLOADS / "threads", 40_000, 100_000, 0]))
        vm = host.vm("late", cpus=[host.cpu])
        wait_for(lambda: vm.cgroup.usage_ns() > 0.3e9, "the VM to run")
    recording = recorder.stop()
    assert recording.quality("events_without_room") > 0
    assert recording.row("vcpus", tenant="late")["run_ns"] > 0.25e9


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
