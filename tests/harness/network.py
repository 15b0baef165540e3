"""Interfaces of a test's own, with no addresses, that lead nowhere but to the test."""

import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
EXPERIMENTAL_ETHERTYPE = b"\x88\xb5"


def frame(size):
    return (b"\x02\0\0\0\0\x01\x02\0\0\0\0\x02" + EXPERIMENTAL_ETHERTYPE).ljust(size, b"\0")


def bring_up(name, prefix=()):
    """Without IPv6 addresses, so that the kernel sends nothing of its own."""
    for setting in (["addrgenmode", "none"], ["up"]):
        subprocess.run([*prefix, "ip", "link", "set", name, *setting], check=True)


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


def start_vm_with(host, tap, name, mode, cpus=None):
    """A tinyvm that holds the tap open, and never reads it."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        pytest.skip("this machine has no /dev/kvm")
    command = ["tinyvm", "-name", name, "-mode", mode]
    vm = host.process(command, cpus=cpus, stdout=subprocess.PIPE, pass_fds=[tap.fileno()])
    vm.name, vm.tids = name, vm.read_ready_ids()
    return vm
