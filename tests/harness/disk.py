"""Block devices of a test's own, on the machine that runs it."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.cgroup import IS_V2

MIB = 1 << 20


class Disk:
    def __init__(self, image, size=32 * MIB):
        if not image.exists():
            with image.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, size)
        losetup = ["losetup", "--find", "--show", "--direct-io=on", image]
        made = subprocess.run(losetup, capture_output=True, text=True)
        if made.returncode:
            pytest.skip(f"no loop device: {made.stderr}")
        self.path = made.stdout.strip()
        self.name = Path(self.path).name
        self.number = Path(f"/sys/block/{self.name}/dev").read_text().strip()
        # From now on the device goes when this descriptor does, however the test ends.
        self.fd = os.open(self.path, os.O_RDWR | os.O_DIRECT)
        subprocess.run(["losetup", "--detach", self.path], check=True)

    def counters(self):
        names = "reads merges sectors _ writes _ _ _ _ _ _ discards".split()
        return dict(zip(names, map(int, Path(f"/sys/block/{self.name}/stat").read_text().split())))

    def set_queue(self, stack, name, value):
        """Until STACK is closed."""
        file = Path(f"/sys/block/{self.name}/queue/{name}")
        stack.callback(file.write_text, file.read_text().split("[")[-1].split("]")[0])
        file.write_text(value)

    def limit_reads(self, cgroup, iops):
        if IS_V2:
            cgroup.file("io", "io.max").write_text(f"{self.number} riops={iops}")
        else:
            name = "blkio.throttle.read_iops_device"
            cgroup.file("blkio", name).write_text(f"{self.number} {iops}")


@contextmanager
def slow_disk(host, request_ms):
    """A device that serves one request at a time. Its users are stopped when it goes."""
    image = host.new_path("image")
    image.touch()
    server = host.process(["slow_file", image, request_ms], stdout=subprocess.PIPE)
    server.read_ready_ids()
    try:
        disk = Disk(image)
        try:
            yield disk
        finally:
            host.stop_all()
            os.close(disk.fd)
    finally:
        subprocess.run(["umount", "--lazy", image], check=True)


def paste(command):
    subprocess.run(command, shell=True, check=True)
