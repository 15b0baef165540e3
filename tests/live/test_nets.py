"""Traffic, drops and interrupts, against what the test itself sent and the kernel's counters."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from harness.network import bring_up, frame, listen, open_tap, read_counter, send_frames
from harness.network import start_vm_with
from harness.program import wait_for

NAME = f"vpt{os.getpid()}"


def test_vm_that_does_not_drain_its_tap_has_the_drops_and_their_reason(host):
    def traffic():
        for _ in range(300):
            tap.write(frame(1000))
        send_frames(NAME, 1500, 200)

    with open_tap(NAME) as tap, listen(NAME):
        vm = start_vm_with(host, tap, NAME, "idle")
        # With no queue in front of it, the tap itself drops what does not fit.
        subprocess.run(["tc", "qdisc", "replace", "dev", NAME, "root", "noqueue"], check=True)
        recording = host.record("-F", 0, seconds=None, during=traffic)
        dropped = read_counter(NAME, "tx_dropped")

    row = recording.row("nets", tenant=vm.name)
    assert (row["interface"], row["tx_packets"], row["tx_bytes"]) == (NAME, 300, 300_000)
    assert row["rx_dropped"] == dropped >= 500
    assert row["drop_reason"] == "FULL_RING"
    assert "FULL_RING" in recording.row("findings", code="packet-drops", tenant=NAME)["evidence"]


def test_container_made_midway_gets_its_veths_traffic_in_its_own_direction(host):
    def make_and_send():
        tenant = host.process(["unshare", "--net", "sleep", "600"], cgroup=f"lxc.payload.{NAME}")
        wait_for(lambda: Path(f"/proc/{tenant.pid}/comm").read_text() == "sleep\n", "unshare")
        peer = ["peer", "name", "eth0", "netns", str(tenant.pid)]
        subprocess.run(["ip", "link", "add", NAME + "v", "type", "veth", *peer], check=True)
        bring_up("eth0", prefix=["nsenter", "--net", "--target", str(tenant.pid)])
        bring_up(NAME + "v")
        send_frames(NAME + "v", 100, 500)

    recording = host.record("-F", 0, seconds=None, during=make_and_send)
    row = recording.row("nets", tenant=NAME)
    assert row["rx_bytes"] == read_counter(NAME + "v", "tx_bytes") >= 50_000
    assert row["tx_bytes"] == read_counter(NAME + "v", "rx_bytes") < 5000


def flood(tap, seconds):
    packet, end = frame(64), time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(1000):
            tap.write(packet)


def count_receive_softirqs(cpu):
    [line] = [x for x in Path("/proc/softirqs").read_text().splitlines() if "NET_RX" in x]
    return int(line.split()[1 + cpu])


@pytest.mark.slow
def test_interrupts_steered_at_a_vcpus_cpu_are_charged_to_its_vm(host):
    if len(host.cpus) < 2:
        pytest.skip("steering interrupts needs two CPUs")
    with open_tap(NAME + "i") as tap:
        steering = Path(f"/sys/class/net/{NAME}i/queues/rx-0/rps_cpus")
        if not steering.exists() or host.cpu >= 32:
            pytest.skip("this machine cannot steer packets to the test's CPU")
        steering.write_text(f"{1 << host.cpu:x}")
        vm = start_vm_with(host, tap, NAME, "spin", cpus=[host.cpu])
        quiet = host.record("-F", 0, seconds=0.5)
        before = count_receive_softirqs(host.cpu)
        loud = host.record("-F", 0, seconds=None, during=lambda: flood(tap, 1))
        softirqs = count_receive_softirqs(host.cpu) - before

    row = loud.row("interrupts", tenant=vm.name, cpu=host.cpu)
    run_ns = loud.row("cpus", tenant=vm.name, cpu=host.cpu)["run_ns"]
    # Reading the clock alone takes 10 ns.
    assert softirqs * 10 < row["soft_ns"] < run_ns - row["hard_ns"]
    assert row["hard_ns"] > 0
    quiet_ns = quiet.total("interrupts", "soft_ns", tenant=vm.name)
    assert loud.share(row["soft_ns"]) > 2 * quiet.share(quiet_ns)
