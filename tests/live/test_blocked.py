"""Why threads slept, against what /proc showed of them meanwhile."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from harness.cgroup import IS_V2, MOUNT
from harness.disk import Disk
from harness.host import everywhere
from harness.sleeps import (
    LockVm,
    Sleep,
    await_all,
    is_on_futex,
    read,
    release_thread,
    state,
    stop_thread,
)

pytestmark = pytest.mark.slow

SECONDS = 1.2
BLOCK_CAUSES = {"memory", "disk", "vmm-lock", "paused", "migration", "other"}


def is_uninterruptible(tid):
    return state(tid) == "D"


def is_reading_input(tid):
    return is_uninterruptible(tid) and read(tid, "syscall").startswith("0 0x0 ")


def limit_bytes(disk, cgroup, direction, bps):
    """0 lifts the limit."""
    if IS_V2:
        cgroup.file("io", "io.max").write_text(f"{disk.number} {direction[0]}bps={bps or 'max'}")
    else:
        name = f"blkio.throttle.{direction}_bps_device"
        cgroup.file("blkio", name).write_text(f"{disk.number} {bps}")


# Each scene is a generator. It yields once its tenant is ready, and again once that is blocked.


def hold_lock(host, _):
    vm = LockVm(host, "held", ["-vcpus", 2], has_own_pids=True)
    yield vm
    vm.sleep = Sleep(vm.tids, is_on_futex)
    vm.begin("hold")
    with vm.sleep:
        yield
        vm.holders_wchan = read(vm.pid, "wchan")
    vm.release()
    vm.sleep.end()


def hold_up_vcpus(host, name, order):
    vm = LockVm(host, name)
    yield vm
    vm.sleep = Sleep(vm.tids, is_on_futex)
    vm.begin(order)
    with vm.sleep:
        yield
    vm.release()
    vm.sleep.end()


def spin_with_lock(host, _):
    return hold_up_vcpus(host, "busy", "spin")


def stop_holder(host, _):
    vm = LockVm(host, "debugged")
    yield vm
    vm.sleep = Sleep(vm.tids, is_on_futex)
    vm.begin("hold")
    stop_thread(vm.pid)
    with vm.sleep:
        yield
        vm.holders_wchan = read(vm.pid, "wchan")
    release_thread(vm.pid)
    vm.release()
    vm.sleep.end()


def flush_under_lock(host, disk):
    vm = LockVm(host, "flushing")
    limit_bytes(disk, vm.cgroup, "write", 2)
    try:
        yield vm
        vm.sleep = Sleep(vm.tids, is_on_futex)
        vm.begin(f"sync {disk.path}")
        await_all(is_uninterruptible, [vm.pid], "the write to wait")
        with vm.sleep:
            yield
            vm.holders_wchan = read(vm.pid, "wchan")
    finally:
        limit_bytes(disk, vm.cgroup, "write", 0)
    vm.await_end()
    vm.sleep.end()


def hang_for_good(host, _):
    vm = LockVm(host, "hung", has_own_pids=True)
    vm.begin("hold")
    with Sleep(vm.tids, is_on_futex):
        vm.holders_wchan = read(vm.pid, "wchan")
    yield vm
    yield


def park_vcpus(host, _):
    return hold_up_vcpus(host, "parked", "pause")


def stop_container(host, _):
    box = host.container("stopped", ["nap", 1000])
    yield box
    box.sleep = Sleep(box.tids, lambda tid: state(tid) == "T")
    os.kill(box.pid, signal.SIGSTOP)
    with box.sleep:
        yield
    os.kill(box.pid, signal.SIGCONT)
    box.sleep.end()


def freeze_container(host, _):
    box = host.container("frozen", ["nap", 1000])
    folder = (MOUNT if IS_V2 else MOUNT / "unified") / box.cgroup.path
    yield box
    box.sleep = Sleep(box.tids, lambda _: "frozen 1" in (folder / "cgroup.events").read_text())
    (folder / "cgroup.freeze").write_text("1")
    with box.sleep:
        yield
    (folder / "cgroup.freeze").write_text("0")
    box.sleep.end()


def await_vfork(host, _):
    """The child opens a FIFO before its exec."""
    os.mkfifo(fifo := host.new_path("fifo"))
    actions = f"[(os.POSIX_SPAWN_OPEN, 0, '{fifo}', os.O_RDONLY, 0)]"
    code = f"import os; os.posix_spawn('/bin/true', ['true'], {{}}, file_actions={actions})"
    box = host.process([sys.executable, "-c", code], cgroup="lxc.payload.parent")
    box.name = "parent"
    await_all(lambda tid: read(tid, f"task/{tid}/children"), [box.pid], "the child")
    try:
        await_all(is_uninterruptible, [box.pid], "the parent to wait")
        yield box
        yield
    finally:
        fifo.write_text("")


def throttle_reader(host, disk):
    dd = f"dd status=none if={disk.path} of=/dev/null bs=4k skip=1024 count=1 iflag=direct"
    script = f"read _; {dd}; read _"
    box = host.process(["sh", "-c", script], cgroup="lxc.payload.reader", stdin=subprocess.PIPE)
    box.name = "reader"
    subprocess.run(["dd", "--version"], capture_output=True, check=True)  # now it is in memory
    children = Path(f"/proc/{box.pid}/task/{box.pid}/children")
    limit_bytes(disk, box.cgroup, "read", 2)
    try:
        yield box
        start_ns = time.monotonic_ns()
        os.write(box.process.stdin.fileno(), b"\n")
        await_all(Path.read_text, [children], "dd to start")
        with Sleep([int(children.read_text())], is_reading_input) as box.sleep:
            yield
    finally:
        limit_bytes(disk, box.cgroup, "read", 0)
    await_all(lambda path: not path.read_text(), [children], "dd to end")
    box.sleep.most_ns = time.monotonic_ns() - start_ns


SCENES = [
    hold_lock,
    spin_with_lock,
    stop_holder,
    flush_under_lock,
    hang_for_good,
    park_vcpus,
    stop_container,
    freeze_container,
    await_vfork,
    throttle_reader,
]


@pytest.fixture(scope="module")
def staged(module_host):
    """All the scenes at once. Their sleeps span a reading."""
    with ExitStack() as stack:
        disk = Disk(module_host.new_path("image"))
        stack.callback(os.close, disk.fd)
        stack.callback(module_host.stop_all)
        scenes = [scene(module_host, disk) for scene in SCENES]
        for scene in scenes:
            stack.callback(scene.close)
        tenants = [next(scene) for scene in scenes]

        def play():
            for scene in scenes:
                next(scene)
            time.sleep(SECONDS)
            for scene in scenes:
                next(scene, None)

        recording = module_host.record(seconds=None, during=play)
    return SimpleNamespace(recording=recording, **{tenant.name: tenant for tenant in tenants})


def largest(recording, view, column, **where):
    return max(recording.rows(view, **where), key=lambda row: row[column])


def finding_of(recording, tenant):
    return recording.row("findings", tenant=tenant.name, code="vcpu-blocked")


@everywhere
@pytest.mark.parametrize(
    "name, holders_cause", [("held", None), ("debugged", "paused"), ("flushing", "disk")]
)
def test_a_vcpu_behind_the_lock_names_its_holder(staged, name, holders_cause):
    recording, vm = staged.recording, getattr(staged, name)
    where = dict(tenant=name, role="vcpu", cause="vmm-lock")
    assert vm.sleep.fits(recording.total("blocked", "blocked_ns", host_tid=vm.pid, **where))
    row = largest(recording, "blocked", "blocked_ns", **where)
    assert (row["culprit"], row["thread"], row["host_tid"]) == (name, "lockvm", vm.pid)
    assert (row["function"], row["thread_cause"]) == (vm.holders_wchan, holders_cause)

    for tid in vm.tids:
        stall = largest(recording, "stalls", "duration_ns", host_tid=tid, **where)
        assert vm.sleep.least_ns <= stall["duration_ns"] <= vm.sleep.most_ns
        assert (stall["process"], stall["function"]) == ("lockvm", vm.holders_wchan)

    finding = finding_of(recording, vm)
    assert finding["culprit"] == "lockvm"
    assert f"(TID {vm.pid})" in finding["evidence"] and vm.holders_wchan in finding["evidence"]


@everywhere
def test_a_holder_that_is_awake_is_named_and_has_no_function(staged):
    vm = staged.busy
    where = dict(tenant=vm.name, cause="vmm-lock", host_tid=vm.pid, function=None)
    assert vm.sleep.fits(staged.recording.total("blocked", "blocked_ns", **where))


@everywhere
def test_a_vm_that_hung_before_the_recording_is_blocked_throughout(staged):
    recording, vm = staged.recording, staged.hung
    where = dict(tenant=vm.name, role="vcpu", cause="vmm-lock")
    assert recording.share(recording.total("blocked", "blocked_ns", **where)) == approx(1, abs=0.01)
    row = largest(recording, "blocked", "blocked_ns", **where)
    assert (row["host_tid"], row["function"]) == (vm.pid, vm.holders_wchan)
    assert recording.share(recording.row("stalls", **where)["duration_ns"]) == approx(1, abs=0.01)
    assert finding_of(recording, vm)["severity"] == "critical"


@everywhere
@pytest.mark.parametrize("name", ["parked", "stopped", "frozen"])
def test_a_pause_lasts_as_long_as_proc_showed(staged, name):
    recording, tenant = staged.recording, getattr(staged, name)
    where = dict(tenant=name, cause="paused")
    assert tenant.sleep.fits(recording.total("blocked", "blocked_ns", **where))
    assert tenant.sleep.fits(recording.row("stalls", **where)["duration_ns"])
    row = largest(recording, "blocked", "blocked_ns", **where)
    assert row["function"] == tenant.sleep.wchan
    assert row["host_tid"] == (None if name == "parked" else os.getpid())


@everywhere
def test_a_wait_for_a_file_is_for_the_disk(staged):
    recording, box = staged.recording, staged.reader
    where = dict(tenant=box.name, cause="disk")
    assert box.sleep.fits(recording.total("blocked", "blocked_ns", **where))
    assert largest(recording, "blocked", "blocked_ns", **where)["function"] == box.sleep.wchan


@everywhere
def test_a_parent_that_waits_for_its_vfork_child_is_not_blocked(staged):
    assert staged.recording.total("blocked", "blocked_ns", tenant="parent") < SECONDS * 1e9


@everywhere
def test_a_vcpus_causes_add_up_to_its_blocked_time(staged):
    recording = staged.recording
    for vm in staged.held, staged.debugged, staged.flushing, staged.hung, staged.parked:
        causes_ns = recording.total("blocked", "blocked_ns", tenant=vm.name, role="vcpu")
        assert causes_ns == approx(recording.total("vcpus", "blocked_ns", tenant=vm.name), rel=0.01)


READ_FOR_EVER = """
import mmap, os, sys
fd, block = os.open(sys.argv[1], os.O_DIRECT), mmap.mmap(-1, 1 << 18)
print("ready", flush=True)
while os.preadv(fd, [block], 0):
    pass
"""


@everywhere
def test_short_sleeps_are_all_the_time_that_the_scheduler_leaves(host):
    disk = Disk(host.new_path("image"))
    try:
        command = [sys.executable, "-c", READ_FOR_EVER, disk.path]
        box = host.process(command, [host.cpu], "lxc.payload.quick", stdout=subprocess.PIPE)
        box.read_ready_ids()
        recording = host.record(seconds=2, watch=[box])
    finally:
        host.stop_all()
        os.close(disk.fd)
    asleep = 1 - recording.truth.run(box) - recording.truth.wait(box)
    blocked_ns = recording.total("blocked", "blocked_ns", tenant="quick", cause="disk")
    assert recording.share(blocked_ns) == approx(asleep, abs=0.05)
    assert largest(recording, "blocked", "blocked_ns", tenant="quick")["function"]


@everywhere
def test_sleep_by_design_raises_no_alarm(host):
    """Each kind of VMM is started both before the recording and during it."""

    def start(when):
        return [
            LockVm(host, f"halted-{when}", ["-halt"]),
            LockVm(host, f"unstarted-{when}", ["-unstarted"]),
            host.vm(f"napping-{when}", mode="idle"),
            host.vm(f"dozing-{when}", mode="idle", options=["-sleep-us", 200_000]),
            host.container(f"idle-{when}", ["nap", 200_000]),
        ]

    tenants = start("before")

    def start_more():
        tenants.extend(start("during"))
        time.sleep(1.5)

    recording = host.record(seconds=None, during=start_more)
    for tenant in tenants:
        codes = {row["code"] for row in recording.rows("findings", tenant=tenant.name)}
        assert not codes & {"vcpu-blocked", "vm-paused"}
        if tenant.name.endswith("before"):  # A start may really wait for the disk or a lock.
            causes = {row["cause"] for row in recording.rows("stalls", tenant=tenant.name)}
            assert not causes & BLOCK_CAUSES
        assert not recording.rows("blocked", tenant=tenant.name, cause="paused")
    # It sleeps for 1.5 s, and only a page fault can block it.
    assert recording.total("blocked", "blocked_ns", tenant="idle-before") < 0.1e9
    assert recording.row("vcpus", tenant="halted-during")["halted_ns"] > 1.4e9
