"""The time that recording adds to a small datagram, from one socket to another on one CPU."""

import os
import re
import socket
import subprocess
import time
from statistics import mean, median

from bench.hooks import SETTLE_SECONDS, undisturbed
from bench.measure import Figure, interleave
from harness.network import add_bridge, add_veth, bring_up, network_of, start_isolated
from harness.program import WORKLOADS

NAME = f"vpb{os.getpid()}"
BATCHES, BATCH_PACKETS = 100, 1000


def bind_in(tenant, address, interface):
    """The addresses exist only inside the two containers."""
    with network_of(tenant.pid):
        bring_up(interface)
        subprocess.run(["ip", "address", "replace", f"{address}/24", "dev", interface], check=True)
        own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    own.bind((address, 0))
    return own


def added_figures(host, path, sender, receiver, is_brief):
    sender.connect(receiver.getsockname())
    fds = sender.fileno(), receiver.fileno()

    def packet_ns():
        time.sleep(0 if is_brief else SETTLE_SECONDS)
        command = ["taskset", "-c", host.cpu, WORKLOADS / "datagrams", *fds, BATCH_PACKETS, BATCHES]
        output = subprocess.check_output(
            list(map(str, command)), pass_fds=fds, text=True, timeout=30
        )
        return list(map(float, re.findall(r"(\d+) ns each", output)))

    def recorded_ns():
        recorder = host.start_recording()
        result = packet_ns()
        recorder.stop()
        return result

    with sender, receiver:
        times = interleave(1 if is_brief else 15, bare=packet_ns, virtprof=recorded_ns)
    # In a flood the hooks are off for half of the time, so only the mean shows all of their cost.
    for name, summarise in ("lower quartile", undisturbed), ("mean", mean):
        bares, ours = ([summarise(trial) for trial in times[tool]] for tool in ("bare", "virtprof"))
        added = median(our - bare for our, bare in zip(ours, bares))
        yield Figure(f"a packet {path}, with no tool: {name}", median(bares), "ns")
        yield Figure("added by virtprof", added, "ns")
        yield Figure("added / with no tool", added / median(bares), most=0.05)


def delivered(host, crowd, is_brief):
    """The bridge is in a third container, so that no packet meets the host's own network."""
    crowd.disperse()
    tenants = first, second, switch = [start_isolated(host, NAME + letter) for letter in "abc"]
    add_veth(NAME, switch)  # as on any host that has containers
    with network_of(switch.pid):
        for name, tenant in ("a", first), ("b", second):
            peer = f"peer name eth0 netns {tenant.pid}"
            subprocess.run(f"ip link add name port-{name} type veth {peer}".split(), check=True)
            bring_up(f"port-{name}")
        add_bridge("switch", "port-a", "port-b")
    ends = bind_in(first, "192.0.2.1", "eth0"), bind_in(second, "192.0.2.2", "eth0")
    yield from added_figures(host, "between containers", *ends, is_brief)
    ends = (bind_in(first, "127.0.0.1", "lo") for _ in range(2))
    yield from added_figures(host, "within a container", *ends, is_brief)
    for tenant in tenants:
        tenant.stop()
