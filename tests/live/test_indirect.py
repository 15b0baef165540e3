"""The host's work for tenants, against workloads whose split is known."""

import os
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from pytest import approx

from harness.cgroup import Cgroup, entering
from harness.disk import Disk
from harness.memory import process_bytes, swap
from harness.network import add_bridge, add_veth, listen, open_tap, start_frames, start_isolated
from harness.network import bring_up, network_of, start_vm_with, steer
from harness.program import PATIENCE, wait_for

NAME = f"vpi{os.getpid()}"


def start_sender(host, name):
    tenant = start_isolated(host, name)
    add_veth(name, tenant)
    return tenant


def finish(*senders):
    for sender in senders:
        assert sender.process.wait(PATIENCE) == 0


def work_ns(recording, tenant, kind):
    return recording.total("indirect", "cpu_ns", tenant=tenant, kind=kind)


@pytest.mark.slow
def test_two_senders_split_the_softirqs_as_they_do_the_packets(host):
    """They take turns, so that a change in this machine's speed falls on both."""
    large, small = (start_sender(host, NAME + letter) for letter in "ab")

    def send():
        for _ in range(8):
            finish(start_frames(host, large, 6000, [host.cpu]))
            finish(start_frames(host, small, 2000, [host.cpu]))

    before_ns = large.cgroup.usage_ns()
    with listen(NAME + "a"), listen(NAME + "b"):
        recording = host.record("-F", 0, seconds=None, during=send)
    large_ns, small_ns = (work_ns(recording, NAME + letter, "softirq") for letter in "ab")
    assert large_ns / (large_ns + small_ns) == approx(0.75, abs=0.1)

    # A packet is received within the call that sends it, so that time must not be added again.
    usage_ns = large.cgroup.usage_ns() - before_ns
    assert 0.03 * usage_ns < large_ns < usage_ns
    assert recording.row("tenants", tenant=NAME + "a")["cpu_ns"] == approx(usage_ns, rel=0.05)


@pytest.mark.slow
def test_a_flood_counts_in_full_though_it_is_watched_for_half_of_the_time(host):
    """Softirqs take the same part of a sender's time, whether it floods or sends in bursts that are
    too short for the hooks to pause. Its weight keeps others from breaking up the flood."""
    if len(host.cpus) < 2:
        pytest.skip("the flood would leave virtprof no CPU")
    flooder, burster = (start_sender(host, NAME + letter) for letter in "fs")
    flooder.cgroup.weigh(100)

    def send():
        for _ in range(10):
            finish(start_frames(host, burster, 9000, [host.cpu]))
        finish(start_frames(host, flooder, 1_000_000, [host.cpu]))

    recording = host.record("-F", 0, seconds=None, during=send)
    flood_share, burst_share = (
        work_ns(recording, name, "softirq") / recording.row("tenants", tenant=name)["cpu_ns"]
        for name in (NAME + "f", NAME + "s")
    )
    assert recording.quality("softirqs_unwatched_ns") > 0
    assert 0.7 < flood_share / burst_share < 1.6


@pytest.mark.slow
def test_packets_from_outside_are_the_work_of_the_vm_that_they_are_for(host):
    """A veth with both ends on the host stands for its network card. Packets are followed from the
    second interval."""
    with ExitStack() as stack:
        vm = start_vm_with(host, stack.enter_context(open_tap(NAME + "t")), NAME, "idle")
        subprocess.run(f"ip link add {NAME}x type veth peer name {NAME}y".split(), check=True)
        stack.callback(subprocess.run, ["ip", "link", "delete", NAME + "x"])
        bring_up(NAME + "x")
        bring_up(NAME + "y")
        stack.callback(subprocess.run, ["ip", "link", "delete", NAME])
        add_bridge(NAME, NAME + "x", NAME + "t")

        subprocess.run(["tc", "qdisc", "replace", "dev", NAME + "t", "root", "noqueue"], check=True)
        host.process(["frames", NAME + "y", 20_000_000, 64], cpus=[host.cpu])
        recording = host.record("-F", 0, seconds=1.5)
        stack.callback(host.stop_all)
    assert work_ns(recording, vm.name, "softirq") > 0


@pytest.mark.slow
def test_a_container_whose_packets_take_a_guests_cpu_is_the_culprit_until_the_advice_is_run(host):
    if len(host.cpus) < 2:
        pytest.skip("steering packets needs two CPUs")
    vm = host.vm("kiln", cpus=[host.cpu])
    flooder = start_sender(host, NAME)
    steer(NAME, host.cpu)
    with ExitStack() as stack:
        # Each listener adds to what a packet costs.
        for _ in range(100):
            stack.enter_context(listen(NAME))
        start_frames(host, flooder, 20_000_000, host.other_cpus[:1])
        flooded = host.record("-F", 0, seconds=1.5)
        finding = flooded.row("findings", code="packet-flood")
        subprocess.run(finding["command"], shell=True, check=True)
        relieved = host.record("-F", 0, seconds=1)

    assert (finding["tenant"], finding["culprit"]) == (vm.name, NAME)
    assert not flooded.rows("findings", code="interrupts")
    assert not flooded.rows("findings", tenant=NAME, code="own-threads")
    assert not relieved.rows("findings", code="packet-flood")
    assert work_ns(relieved, NAME, "softirq") > 0


@pytest.mark.slow
def test_a_sender_is_no_victim_of_its_own_packets_on_anothers_link(virtprof, host):
    """One sends out of the owner's namespace, as in a pod, and one into it, as a proxy does."""
    owner = start_sender(host, NAME)

    def send():
        for pid, interface, name in (owner.pid, "eth0", "mate"), (os.getpid(), NAME, "proxy"):
            with network_of(pid):
                command = ["frames", interface, 20_000, 64]
                finish(host.process(command, cgroup=f"lxc.payload.{NAME}{name}"))

    with ExitStack() as stack:
        for pid, interface in (owner.pid, "eth0"), (os.getpid(), NAME):
            with network_of(pid):
                stack.enter_context(listen(interface))
        recording = host.record("-F", 0, seconds=None, during=send)
    assert work_ns(recording, NAME, "softirq") > 0
    losses = "SELECT * FROM packet_blame WHERE run_ns > 0"
    assert virtprof("sql", recording.path, losses, "--format=json").rows == []


def kworkers_ns():
    times = Counter()
    for comm in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if comm.read_text().startswith("kworker/"):
                times[comm] = int(comm.with_name("schedstat").read_text().split()[0])
    return times


@contextmanager
def writeback_on(cpu):
    mask = Path("/sys/bus/workqueue/devices/writeback/cpumask")
    before = mask.read_text()
    mask.write_text(f"{1 << cpu % 32:x}" + ",00000000" * (cpu // 32))
    try:
        yield
    finally:
        mask.write_text(before)


def start_writer(host, name, command):
    script = f"{command}; exec sleep 600"
    group = Cgroup(f"lxc.payload.{name}", memory=True)
    writer = host.process([*entering(group.folders), "sh", "-c", script], cpus=host.other_cpus)
    writer.cgroup = group
    wait_for(lambda: Path(f"/proc/{writer.pid}/comm").read_text() == "sleep\n", "the writes")


@pytest.mark.slow
def test_writeback_is_the_writers_and_so_are_the_waits_behind_it(host):
    """The writer keeps off the victim's CPU, so it can be a culprit only through the kernel's
    worker. It writes during the recording, since anybody may flush its pages at any time. The pages
    of a device that is held, as by a file system, are nobody's."""
    if subprocess.check_output(["stat", "-f", "-c", "%T", host.folder]).strip() == b"tmpfs":
        pytest.skip("the test's folder is not on a disk")
    if len(host.cpus) < 2:
        pytest.skip("the writer and its victim need a CPU each")
    os.sync()
    host.container("victim", cpus=[host.cpu])
    disk = Disk(host.new_path("image"))

    def write():
        files = (f"head -c 4M /dev/zero >{host.new_path('dirty')}" for _ in range(16))
        start_writer(host, "writer", "; ".join(files))
        start_writer(host, "bystander", f"head -c 8M /dev/zero >{disk.path}")
        os.sync()

    with writeback_on(host.cpu), open(disk.fd), open(os.open(disk.path, os.O_EXCL)):
        before = kworkers_ns()
        recording = host.record("-F", 0, seconds=None, during=write)
        most_ns = (kworkers_ns() - before).total()

    # No page is written back in less time than it takes to read the clock.
    assert 64 * 256 * 10 < work_ns(recording, "writer", "writeback") <= most_ns
    assert not recording.rows("indirect", tenant="bystander", kind="writeback")
    assert recording.total("steal", "wait_ns", victim="victim", culprit="writer") > 0
    assert not recording.rows("steal", victim="victim", culprit="bystander")


@pytest.mark.slow
def test_page_in_is_the_work_of_the_guest_that_faulted(host):
    with swap(host.new_path("swap"), 128 << 20), ExitStack() as stack:
        stack.callback(host.stop_all)
        options = ["-memory-mib", 48, "-irqchip"]
        vm = host.vm("kiln", mode="touch", options=options, memory=True)
        host.vm("oven", options=options)
        # Its pages go to swap while it stands still. Under the limit, its faults could fail.
        os.kill(vm.pid, signal.SIGSTOP)
        vm.cgroup.limit_memory(16 << 20)
        vm.cgroup.limit_memory(256 << 20)

        def page_in():
            os.kill(vm.pid, signal.SIGCONT)
            wait_for(lambda: process_bytes(vm.pid, "VmSwap") < 1 << 20, "the guest's pages")

        before = kworkers_ns()
        recording = host.record("-F", 0, seconds=None, during=page_in)
        most_ns = (kworkers_ns() - before).total()
    assert 0 < work_ns(recording, "kiln", "page-in") <= most_ns
    assert not recording.rows("indirect", tenant="oven")
