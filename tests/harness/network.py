"""Interfaces of a test's own, with no addresses, that lead nowhere but to the test."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.cgroup import entering
from harness.program import WORKLOADS, wait_for

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
EXPERIMENTAL_ETHERTYPE = b"\x88\xb5"


def frame(size):
    return (b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02" + EXPERIMENTAL_ETHERTYPE).ljust(size, b"\0")


def bring_up(name):
    """Without IPv6 addresses, so that the kernel sends nothing of its own."""
    for setting in (["addrgenmode", "none"], ["up"]):
        subprocess.run(["ip", "link", "set", name, *setting], check=True)


def send_frames(name, count, size):
    """From the host into an interface."""
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.bind((name, 0))
        for _ in range(count):
            try:
                sender.send(frame(size))
            except OSError:  # a drop
                pass


def listen(name):
    """While it is open, the host takes our frames in place of dropping them."""
    listener = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    listener.bind((name, int.from_bytes(EXPERIMENTAL_ETHERTYPE, "big")))
    return listener


def read_counter(name, counter):
    return int(Path(f"/sys/class/net/{name}/statistics/{counter}").read_text())


def open_tap(name):
    """It lasts as long as the file, or a copy of its descriptor, is open."""
    if not os.access("/dev/net/tun", os.W_OK):
        pytest.skip("this machine has no /dev/net/tun")
    tap = open("/dev/net/tun", "r+b", buffering=0)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TAP | IFF_NO_PI))
    bring_up(name)
    return tap


@contextmanager
def network_of(pid):
    """This thread, and what it starts, are in the network namespace of PID meanwhile."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as ours:
        with open(f"/proc/{pid}/ns/net") as theirs:
            assert setns(theirs.fileno(), 0) == 0
        try:
            yield
        finally:
            assert setns(ours.fileno(), 0) == 0


def start_isolated(host, name):
    """A container with a network namespace of its own."""
    tenant = host.process(["unshare", "--net", "sleep", "600"], cgroup=f"lxc.payload.{name}")
    wait_for(lambda: Path(f"/proc/{tenant.pid}/comm").read_text() == "sleep\n", "unshare")
    return tenant


def add_veth(name, tenant):
    """Its other end is the tenant's eth0."""
    peer = ["peer", "name", "eth0", "netns", str(tenant.pid)]
    subprocess.run(["ip", "link", "add", name, "type", "veth", *peer], check=True)
    with network_of(tenant.pid):
        bring_up("eth0")
    bring_up(name)
    # Until the kernel has seen the carrier, an end drops what it is given.
    for pid, end in (os.getpid(), name), (tenant.pid, "eth0"):
        with network_of(pid):
            show = ["ip", "link", "show", end]
            wait_for(lambda: b"state UP" in subprocess.check_output(show), "a carrier")


def await_removal(name):
    wait_for(lambda: not Path(f"/sys/class/net/{name}").exists(), f"{name} to go")


def start_vm_with(host, tap, name, mode, cpus=None):
    """A tinyvm that holds the tap open, and never reads it."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        pytest.skip("this machine has no /dev/kvm")
    command = ["tinyvm", "-name", name, "-mode", mode]
    vm = host.process(command, cpus=cpus, stdout=subprocess.PIPE, pass_fds=[tap.fileno()])
    vm.name, vm.tids = name, vm.read_ready_ids()
    return vm


def add_bridge(name, *interfaces):
    subprocess.run(["ip", "link", "add", name, "type", "bridge"], check=True)
    for interface in interfaces:
        subprocess.run(["ip", "link", "set", interface, "master", name], check=True)
    bring_up(name)


def steer(name, cpu):
    """What the host receives on an interface is then handled on that CPU."""
    path = Path(f"/sys/class/net/{name}/queues/rx-0/rps_cpus")
    if not path.exists() or cpu >= 32:
        pytest.skip("this machine cannot steer packets to the test's CPU")
    path.write_text(f"{1 << cpu:x}")


def start_frames(host, tenant, count, cpus):
    """An isolated container sends them through its veth."""
    with network_of(tenant.pid):
        command = [*entering(tenant.cgroup.folders), WORKLOADS / "frames", "eth0", count, 64]
        return host.process(command, cpus=cpus)
