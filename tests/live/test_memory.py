"""What tenants have in memory, and who takes it away. Only limits make memory short here."""

import os
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from pytest import approx

from harness.cgroup import Cgroup
from harness.memory import MIB, limit_reads, merging, process_bytes, swap
from harness.program import wait_for

pytestmark = pytest.mark.slow

QUIET = ["-F", 0]


def guest(host, name, mib, *options, mode="idle", **settings):
    return host.vm(name, mode=mode, options=["-memory-mib", mib, *options], **settings)


def hoarder(host, name, mib, **settings):
    container = host.container(name, ["hoard", mib, "lock"], memory=True, **settings)
    wait_for(lambda: process_bytes(container.pid, "RssAnon") >= mib * MIB, f"{name} to fill")
    return container


def merged_bytes(vm):
    return int(Path(f"/proc/{vm.pid}/ksm_merging_pages").read_text()) * 4096


@pytest.mark.parametrize("without", [[], ["--without", "bpf"]], ids=["bpf", "no-bpf"])
def test_levels_are_the_kernels_own(host, without):
    vms = [
        guest(host, "charged", 64, "-pages", "huge", memory=True),
        guest(host, "uncharged", 96, "-pages", "huge"),
    ]
    hoarder(host, "box", 48)
    recording = host.record(*QUIET, *without, seconds=0.5)
    for vm in vms:
        row = recording.row("memory", tenant=vm.name)
        assert row["resident_bytes"] == approx(process_bytes(vm.pid, "VmRSS"), abs=MIB)
        huge_bytes = process_bytes(vm.pid, "AnonHugePages", "smaps_rollup")
        assert row["huge_bytes"] == approx(huge_bytes, abs=2 * MIB)
        assert row["swapped_bytes"] == row["major_faults"] == 0
        assert row["balloon_bytes"] is None
    assert recording.row("memory", tenant="box")["resident_bytes"] == approx(48 * MIB, abs=3 * MIB)


def test_ksmd_and_a_balloon_are_told_apart(host):
    merged = guest(host, "merged", 2, "-pages", "mergeable")
    ballooned = guest(host, "ballooned", 64)
    guest(host, "bystander", 32)

    def take_pages():
        stack.enter_context(merging())
        os.kill(ballooned.pid, signal.SIGUSR1)
        wait_for(lambda: merged_bytes(merged) == 2 * MIB, "ksmd")
        wait_for(lambda: process_bytes(ballooned.pid, "RssAnon") < 8 * MIB, "the balloon")

    with ExitStack() as stack:
        recording = host.record(*QUIET, seconds=0, during=take_pages)
        after = host.record(*QUIET, seconds=0.2)

    ksm = recording.row("unmaps", cause="ksm", tenant="merged")
    assert ksm["process"] == "ksmd"
    assert ksm["bytes"] >= 2 * MIB
    balloon = recording.row("unmaps", cause="balloon", tenant="ballooned")
    assert (balloon["count"], balloon["bytes"], balloon["culprit"]) == (1, 64 * MIB, None)
    # The host may compact anybody's pages at any time.
    assert {row["cause"] for row in recording.rows("unmaps", tenant="bystander")} <= {"compaction"}
    assert after.row("memory", tenant="merged")["merged_bytes"] == 2 * MIB
    assert after.row("memory", tenant="bystander")["merged_bytes"] == 0


@pytest.fixture
def pool(host):
    """A cgroup with a limit of 96 MiB, on a host with swap."""
    group = Cgroup(f"virtprof-test-{os.getpid()}-pool", memory=True)
    with ExitStack() as stack:
        stack.callback(group.remove)
        group.swap_device = stack.enter_context(swap(host.new_path("swap"), 256 * MIB))
        stack.callback(host.stop_all)
        group.limit_memory(96 * MIB)
        yield group


def busy_guest(host, pool):
    """It writes to all of its 64 MiB, and reads from swap slowly."""
    vm = guest(host, "guest", 64, "-irqchip", mode="touch", cgroup=f"{pool.path}/vm", memory=True)
    limit_reads(vm.cgroup, pool.swap_device, 500)
    return vm


def assert_advice_clears_it(host, vm, finding):
    subprocess.run(finding["command"], shell=True, check=True)
    wait_for(lambda: process_bytes(vm.pid, "VmSwap") < MIB, "the guest to come back from swap")
    assert not host.record(*QUIET, seconds=1).rows("findings", code="host-memory")


def test_the_container_that_pushes_a_guest_into_swap_is_the_culprit(host, pool):
    vm = busy_guest(host, pool)
    # On a CPU of its own, the guest would use each page again before reclaim came back for it.
    for tid in vm.tids:
        os.sched_setaffinity(tid, [host.cpu])
    hoarder(host, "steady", 12, cgroup=f"{pool.path}/lxc.payload.steady")

    def push():
        hoarder(host, "hog", 48, cgroup=f"{pool.path}/lxc.payload.hog", cpus=[host.cpu])
        time.sleep(1.5)

    recording = host.record(*QUIET, seconds=0, during=push)
    for view, column, cause in ("unmaps", "bytes", "reclaim"), ("blocked", "blocked_ns", "memory"):
        whole = recording.total(view, column, tenant="guest", cause=cause)
        assert recording.total(view, column, tenant="guest", culprit="hog") >= 0.9 * whole > 0
    assert recording.row("memory", tenant="hog")["reclaim_bytes"] >= 16 * MIB
    finding = recording.row("findings", code="host-memory", tenant="guest")
    assert finding["culprit"] == "hog"
    assert "under a shared limit of 96.0 MiB, because container hog " in finding["finding"]

    # To a recording that begins now, the hog only holds its memory.
    later = host.record(*QUIET, seconds=1).row("findings", code="host-memory", tenant="guest")
    assert later["culprit"] == "hog" and " holds " in later["finding"]
    assert_advice_clears_it(host, vm, finding)


def test_under_its_own_limit_nobody_is_to_blame(host, pool):
    hoarder(host, "steady", 24, cgroup=f"{pool.path}/lxc.payload.steady")
    pool.limit_memory(256 * MIB)
    vm = busy_guest(host, pool)
    os.kill(vm.pid, signal.SIGSTOP)
    vm.cgroup.limit_memory(48 * MIB)
    row = host.record(*QUIET, seconds=0.2).row("memory", tenant="guest")
    assert row["swapped_bytes"] == approx(process_bytes(vm.pid, "VmSwap"), abs=MIB)
    assert row["swapped_bytes"] > 12 * MIB

    os.kill(vm.pid, signal.SIGCONT)
    recording = host.record(*QUIET, seconds=1.5)
    assert recording.row("memory", tenant="guest")["major_faults"] > 0
    assert recording.row("unmaps", tenant="guest", cause="reclaim")["culprit"] is None
    finding = recording.row("findings", code="host-memory", tenant="guest")
    assert finding["culprit"] is None and "under its own limit of 48.0 MiB" in finding["finding"]
    assert_advice_clears_it(host, vm, finding)
