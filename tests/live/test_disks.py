"""Block requests, on a loop device of the test's own, against the kernel's count for the cgroup."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.cgroup import IS_V2
from harness.host import everywhere

MIB = 1 << 20


class Disk:
    def __init__(self, image):
        with image.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, 32 * MIB)
        losetup = ["losetup", "--find", "--show", "--direct-io=on", image]
        made = subprocess.run(losetup, capture_output=True, text=True)
        if made.returncode:
            pytest.skip(f"no loop device: {made.stderr}")
        self.path = made.stdout.strip()
        self.name = Path(self.path).name
        self.number = Path(f"/sys/block/{self.name}/dev").read_text().strip()
        # From now on the device goes when this descriptor does, however the test ends.
        self.fd = os.open(self.path, os.O_RDONLY)
        subprocess.run(["losetup", "--detach", self.path], check=True)

    def limit_reads(self, cgroup, iops):
        if IS_V2:
            cgroup.file("io", "io.max").write_text(f"{self.number} riops={iops}")
        else:
            name = "blkio.throttle.read_iops_device"
            cgroup.file("blkio", name).write_text(f"{self.number} {iops}")


@pytest.fixture
def disk(host):
    disk = Disk(host.new_path("image"))
    yield disk
    host.stop_all()
    os.close(disk.fd)


def start_held(host, name, script):
    """A container that runs SCRIPT once it is given a line."""
    cgroup = f"lxc.payload.{name}-{os.getpid()}"
    tenant = host.process(["sh", "-c", f"read _; {script}"], cgroup=cgroup, stdin=subprocess.PIPE)
    tenant.name = f"{name}-{os.getpid()}"
    return tenant


def run(tenant):
    tenant.process.communicate(b"\n")
    assert tenant.process.returncode == 0


@everywhere
def test_each_tenant_is_charged_once_for_what_it_moved(host, disk):
    dd = "exec dd status=none bs=64k"
    reader = start_held(host, "reader", f"{dd} if={disk.path} of=/dev/null count=128 iflag=direct")
    writer = start_held(host, "writer", f"{dd} if=/dev/zero of={disk.path} count=64 oflag=direct")
    idler = start_held(host, "idler", "true")
    # Loading dd must not read from any disk.
    subprocess.run(["dd", "--version"], capture_output=True, check=True)
    recording = host.record("-F", 0, seconds=None, during=lambda: (run(reader), run(writer)))

    read = recording.row("disks", tenant=reader.name, device=disk.name)
    assert (read["reads"], read["read_bytes"], read["write_bytes"]) == (128, 8 * MIB, 0)
    written = recording.row("disks", tenant=writer.name, device=disk.name)
    assert (written["writes"], written["write_bytes"], written["reads"]) == (64, 4 * MIB, 0)
    assert recording.rows("disks", tenant=idler.name) == []

    # The loop device passes each request on to the disk under it.
    assert recording.total("disks", "write_bytes", tenant=writer.name) < 5 * MIB
    # dd makes one request at a time.
    assert 0 < read["queue_ns"] + read["device_ns"] < recording.duration_ns
    # No more than half of any figures exceed twice their mean; a bucket is a quarter wide.
    mean_ns = (read["queue_ns"] + read["device_ns"]) / 128
    assert 0 < read["latency_p50_ns"] <= min(2.5 * mean_ns, read["latency_p99_ns"])


@pytest.mark.slow
def test_tenant_at_its_own_limit_is_told_so(host, disk):
    script = f"exec dd status=none if={disk.path} of=/dev/null bs=512 iflag=direct"
    reader = start_held(host, "slowed", script)
    disk.limit_reads(reader.cgroup, 200)
    reader.process.stdin.close()
    recording = host.record("-F", 0, seconds=3)

    finding = recording.row("findings", code="disk-limit", tenant=reader.name)
    assert disk.name in finding["finding"] and "riops=200" in finding["evidence"]
