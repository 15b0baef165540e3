"""Traffic, drops and interrupts, against what the test itself sent and the kernel's counters."""

import os
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness.network import add_veth, await_removal, bring_up, frame, listen, network_of, open_tap
from harness.network import read_counter, send_frames, start_isolated, start_vm_with, steer
from harness.program import run, wait_for
from harness.server import Server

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
        add_veth(NAME + "v", start_isolated(host, NAME))
        send_frames(NAME + "v", 100, 500)

    recording = host.record("-F", 0, seconds=None, during=make_and_send)
    row = recording.row("nets", tenant=NAME)
    assert row["rx_bytes"] == read_counter(NAME + "v", "tx_bytes") >= 50_000
    assert row["tx_bytes"] == read_counter(NAME + "v", "rx_bytes") < 5000


def exchange(veth, tenant, count):
    """Gives the bytes that the tenant has received and sent, by the veth's own counters."""
    send_frames(veth, count, 500)
    with network_of(tenant.pid):
        send_frames("eth0", count, 700)
    received, sent = read_counter(veth, "tx_bytes"), read_counter(veth, "rx_bytes")
    assert received >= 500 * count and sent >= 700 * count
    return received, sent


def read_bytes(server, tenant, veth):
    metrics = server.metrics()
    series = 'virtprof_network_bytes_total{tenant="%s",interface="%s",direction="%s"}'
    return tuple(metrics.get(series % (tenant, veth, way)) for way in ("receive", "transmit"))


def await_bytes(server, tenant, veth, truth):
    what = f"{truth} bytes on {veth} of {tenant}"
    wait_for(lambda: read_bytes(server, tenant, veth) == truth, what, patience=30)


def test_veth_whose_last_traffic_cannot_be_known_is_counted(host):
    veth, tenant = NAME + "r", start_isolated(host, NAME)
    add_veth(veth, tenant)
    server = Server(host, "-F", 0, "--interval", 0.1, "--without", "bpf")
    await_bytes(server, NAME, veth, exchange(veth, tenant, 10))
    tenant.stop()
    losses = 'virtprof_quality_total{what="interfaces_cut_short"}'
    wait_for(lambda: server.metrics().get(losses), "the loss to show", patience=30)


@pytest.mark.slow
def test_container_that_keeps_restarting_is_still_counted_and_its_series_do_not_pile_up(host):
    folder = host.new_path("dir")
    server = Server(host, "-F", 0, "--interval", 0.1, "--dir", folder)
    series_counts = []
    for restart in range(40):
        veth, tenant = f"{NAME}n{restart}", start_isolated(host, NAME)
        add_veth(veth, tenant)
        await_bytes(server, NAME, veth, exchange(veth, tenant, 10 + restart))
        tenant.stop()
        series_counts.append(server.page().count(f'network_bytes_total{{tenant="{NAME}"'))
    assert series_counts[-1] <= series_counts[-6]

    # Names with lower ids are kept for ever. The others go when their part of the past does.
    query = f"SELECT min(id) AS id FROM name WHERE text LIKE '{NAME}n%'"
    assert run("sql", folder / "live.data", query, "--format=json").rows[0]["id"] >= 1 << 32


@pytest.mark.slow
def test_container_that_restarts_in_its_cgroup_does_not_get_anothers_traffic(host):
    """The kernel gives the id of its old network namespace to the newcomer's."""
    server = Server(host, "-F", 0, "--interval", 0.1)
    first = start_isolated(host, NAME)
    add_veth(NAME + "a", first)
    await_bytes(server, NAME, NAME + "a", exchange(NAME + "a", first, 10))
    first.process.kill()
    await_removal(NAME + "a")

    again, newcomer = start_isolated(host, NAME), start_isolated(host, NAME + "-new")
    again.cgroup = None  # `first` removes it.
    add_veth(NAME + "b", newcomer)
    add_veth(NAME + "c", again)
    await_bytes(server, NAME + "-new", NAME + "b", exchange(NAME + "b", newcomer, 20))
    await_bytes(server, NAME, NAME + "c", exchange(NAME + "c", again, 30))


@pytest.mark.slow
def test_interrupts_that_find_no_room_are_counted(host):
    """Each of many threads raises a soft interrupt, while virtprof is kept from making room."""
    room = 1024 * os.cpu_count()
    recorder = host.start_recording("-F", 0)
    with network_of(start_isolated(host, NAME).pid):
        bring_up("lo")
        own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    with own:
        own.bind(("127.0.0.1", 0))
        recorder.process.send_signal(signal.SIGSTOP)
        for _ in range(room + 500):
            sender = threading.Thread(target=own.sendto, args=(b"", own.getsockname()))
            sender.start()
            sender.join()
            time.sleep(0.0005)  # Of softirqs that come faster, only some are timed.
        recorder.process.send_signal(signal.SIGCONT)
    assert recorder.stop().quality("interrupts_lost") >= 500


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
        steer(NAME + "i", host.cpu)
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
