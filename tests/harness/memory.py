"""Stages swap and KSM on this machine, and reads what the kernel says of a process's memory."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness.cgroup import IS_V2

MIB = 2**20
KSM = Path("/sys/kernel/mm/ksm")
UNMERGE = "2"


def process_bytes(pid, key, file="status"):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    [kib] = [line.split()[1] for line in lines if line.startswith(f"{key}:")]
    return int(kib) * 1024


@contextmanager
def swap(path, size):
    """Gives the numbers of a new swap device, as in "7:0"."""
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)
    setup = ["losetup", "--find", "--show", "--direct-io=on", path]
    device = subprocess.run(setup, check=True, capture_output=True, text=True).stdout.strip()
    try:
        subprocess.run(["mkswap", "--quiet", device], check=True)
        subprocess.run(["swapon", "--priority=32767", device], check=True)
        try:
            number = os.stat(device).st_rdev
            yield f"{os.major(number)}:{os.minor(number)}"
        finally:
            subprocess.run(["swapoff", device], check=True)
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)
        path.unlink()


def limit_reads(cgroup, device, iops):
    if IS_V2:
        cgroup.file("io", "io.max").write_text(f"{device} riops={iops}")
    else:
        cgroup.file("blkio", "blkio.throttle.read_iops_device").write_text(f"{device} {iops}")


@contextmanager
def merging():
    """ksmd runs, and quickly. It merges the pages of all who have asked, as any QEMU has."""
    settings = {"pages_to_scan": "2000", "run": "1"}
    before = {name: (KSM / name).read_text() for name in settings}
    was_unused = int(before["run"]) == int((KSM / "pages_shared").read_text()) == 0
    try:
        for name, value in settings.items():
            (KSM / name).write_text(value)
        yield
    finally:
        if was_unused:
            (KSM / "run").write_text(UNMERGE)
        for name, value in before.items():
            (KSM / name).write_text(value)
