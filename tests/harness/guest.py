"""Stand-ins for a guest, on this machine: a root, a recording of it, and a way to log in."""

import bisect
import os
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from harness.host import fill_root
from harness.program import WORKLOADS
from harness.stage import stage

BOOT_ID = "proc/sys/kernel/random/boot_id"
TEXT = 0xFFFFFFFF9A000000


def boot_id(number):
    return f"{number:08x}-0000-4000-8000-000000000000"


def kallsyms(*names, text=TEXT):
    """Functions of 0x1000 bytes each, the first of them at text + 0x1000."""
    names = ["_text", *names, "_etext"]
    return "".join(f"{text + i * 0x1000:016x} T {name}\n" for i, name in enumerate(names))


def make_root(path, files):
    fill_root(path, files)
    return path


def stage_samples(path, guests, started_ns=None, boot=None):
    """Stages a recording with no names. GUESTS maps a VM's name to its sampled addresses.

    The first VM has the PID 4001, the second 4002.
    """
    lines = [f"meta started_ns={started_ns}"] if started_ns else []
    rows = iter(range(100, 100_000))
    for number, (name, addresses) in enumerate(guests.items(), 1):
        tenant = number + 1
        lines.append(
            f"tenant id={tenant} name={name} key=vm/{name} kind=vm host_pid={4000 + number}"
        )
        for address in addresses:
            row, space = next(rows), "guest-kernel" if address >> 63 else "guest-user"
            lines += [
                f"module id={row} tenant={tenant}" + (f" boot_id={boot}" if boot else ""),
                f"frame id={row} space={space} module={row} address={signed(address)}",
                f"stack id={row} frame={row}",
                f"sample tenant={tenant} space={space} stack={row} count=1",
            ]
    return stage(path, "\n".join([*lines, "seconds 1"])).path


def signed(address):
    return address - (address >> 63 << 64)


def frames(path, tenant):
    """Maps the address of each of a guest's frames to (module, function, inferred)."""
    query = """SELECT address, module.name, function, coalesce(inferred, 0) FROM frame
        JOIN module ON module.id = frame.module JOIN tenant ON tenant.id = module.tenant
        WHERE tenant.name = ? AND space LIKE 'guest-%'"""
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        return {row[0] % 2**64: row[1:] for row in database.execute(query, [tenant])}


def assert_named_by_own_kallsyms(recording, guest):
    names = {}
    for line in guest.read("/proc/kallsyms").splitlines():
        address, _, name = line.split()[:3]
        names.setdefault(int(address, 16), []).append(name)
    starts = sorted(names)
    named = {a: f[1] for a, f in frames(recording.path, guest.name).items() if a >> 63 and f[1]}
    assert len(named) >= 10
    for address, function in named.items():
        assert function in names[starts[bisect.bisect_right(starts, address) - 1]]


def descendants(pid):
    children = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                children += map(
                    int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
                )
    return children + [each for child in children for each in descendants(child)]


def descendants_named(pid, name):
    found = []
    for each in descendants(pid):
        with suppress(OSError):
            if Path(f"/proc/{each}/comm").read_text() == f"{name}\n":
                found.append(each)
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


class NamespaceGuest:
    """`split` as PID 1 of namespaces of its own, and an `ssh` that leads to a real SFTP server there."""

    def __init__(self, host, program=WORKLOADS / "split"):
        command = ["unshare", "--pid", "--mount-proc", "--kill-child", "--fork", program]
        self.unshare = host.process(command, cpus=[host.cpu], stdout=subprocess.PIPE)
        self.in_program, self.in_library = self.unshare.read_ready_ids()
        [self.pid] = descendants(self.unshare.pid)
        subprocess.run(["kill", "-STOP", str(self.pid)], check=True)
        self._folder = host.new_path("bin")
        self._folder.mkdir()
        self.prefix = ["env", "-u", "SUDO_USER", f"PATH={self._folder}:{os.environ['PATH']}"]
        self.set_ssh(f"exec nsenter -t {self.pid} --pid --mount /usr/lib/openssh/sftp-server")

    def set_ssh(self, script):
        (self._folder / "ssh").write_text(f"#!/bin/sh\n{script}\n")
        (self._folder / "ssh").chmod(0o755)
