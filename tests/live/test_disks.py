"""Block requests, on a loop device of the test's own, against the kernel's count for the cgroup."""

import ctypes
import fcntl
import mmap
import os
import struct
import subprocess
from contextlib import ExitStack

import pytest

from harness.cgroup import Cgroup, entering
from harness.disk import Disk, paste
from harness.host import everywhere
from harness.program import WORKLOADS

MIB = 1 << 20
BLOCK = 4096
BLKDISCARD = 0x1277
PREAD, PWRITE = 0, 1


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


def submit_at_once(fd, opcode, blocks, rounds):
    """Each round is one io_submit(), so that the kernel can merge its requests."""
    setup, destroy, get_events, submit = 206, 207, 208, 209

    def call(*arguments):
        return ctypes.CDLL(None).syscall(*map(ctypes.c_long, arguments))

    count, context, address = len(blocks), ctypes.c_long(), ctypes.addressof
    buffer = ctypes.c_char.from_buffer(mmap.mmap(-1, BLOCK))
    layout = "16xH2xIQQq16x"  # struct iocb
    packed = [struct.pack(layout, opcode, fd, address(buffer), BLOCK, n * BLOCK) for n in blocks]
    requests = [ctypes.create_string_buffer(request) for request in packed]
    pointers = (ctypes.c_long * count)(*map(address, requests))
    events = ctypes.create_string_buffer(32 * count)
    assert call(setup, count, address(context)) == 0
    for _ in range(rounds):
        assert call(submit, context.value, count, address(pointers)) == count
        assert call(get_events, context.value, count, count, address(events), 0) == count
    call(destroy, context.value)


@everywhere
@pytest.mark.slow
def test_merged_reads_count_once(host, disk):
    def work():
        # Backwards, reads are merged in front. With gaps, whole requests are merged.
        for blocks in range(15, -1, -1), [*range(0, 16, 2), *range(1, 16, 2)]:
            submit_at_once(disk.fd, PREAD, blocks, rounds=200)

    with ExitStack() as stack:
        disk.set_queue(stack, "nomerges", "0")
        disk.set_queue(stack, "scheduler", "mq-deadline")
        recorder = host.start_recording("-F", 0)
        before = disk.counters()
        work()
        rise = {name: count - before[name] for name, count in disk.counters().items()}
        recording = recorder.stop()

    assert rise["merges"] > rise["reads"] > 0
    assert recording.total("disks", "reads", device=disk.name) == rise["reads"]
    assert recording.total("disks", "read_bytes", device=disk.name) == rise["sectors"] * 512


def run_in_child(work):
    subprocess.run(["true"], preexec_fn=work, check=True)


@everywhere
def test_discard_that_reuses_a_merged_bio_moves_no_bytes(host, disk):
    """A file's writes take their bios from the same pool as discards."""
    path = host.new_path("file")
    path.write_bytes(bytes(16 * BLOCK))
    tenant = start_held(host, "trimmer", "true")

    def work():
        tenant.cgroup.add(0)
        file = os.open(path, os.O_RDWR | os.O_DIRECT)
        for cpu in host.cpus[:2] * 5:
            os.sched_setaffinity(0, [cpu])
            submit_at_once(file, PWRITE, range(15, -1, -1), rounds=10)
            fcntl.ioctl(disk.fd, BLKDISCARD, struct.pack("QQ", 0, 32 * MIB))

    before = disk.counters()["discards"]
    recording = host.record("-F", 0, seconds=None, during=lambda: run_in_child(work))
    assert disk.counters()["discards"] >= before + 10
    written = len(host.cpus[:2]) * 5 * 10 * 16 * BLOCK
    assert 0 <= recording.total("disks", "write_bytes", tenant=tenant.name) - written < MIB


@pytest.mark.slow
def test_requests_that_find_no_room_are_counted(host):
    """Each pair of a cgroup and a disk takes room, and makes one request."""
    room = max(4096, 32 * os.cpu_count())
    with ExitStack() as stack:
        disks = [Disk(host.new_path("image"), MIB) for _ in range(8)]
        for disk in disks:
            stack.callback(os.close, disk.fd)
        cgroups = [Cgroup(f"virtprof-test-{os.getpid()}/{i}") for i in range(room // 8 + 20)]
        for cgroup in cgroups:
            stack.callback(cgroup.remove)

        def read_all():
            buffer = mmap.mmap(-1, BLOCK)
            for cgroup in cgroups:
                cgroup.add(0)
                for disk in disks:
                    os.preadv(disk.fd, [buffer], 0)

        recording = host.record("-F", 0, seconds=None, during=lambda: run_in_child(read_all))

    counted = sum(recording.total("disks", "reads", device=disk.name) for disk in disks)
    assert recording.quality("disk_requests_lost") >= 8 * len(cgroups) - counted >= 8 * 20


@pytest.mark.slow
def test_tenant_at_its_own_limit_is_told_how_to_lift_it(host, disk):
    script = f"exec {WORKLOADS}/requests {disk.path}"
    reader = start_held(host, "slowed", script)
    disk.limit_reads(reader.cgroup, 200)
    reader.process.stdin.close()
    recording = host.record("-F", 0, seconds=2)

    finding = recording.row("findings", code="disk-limit", tenant=reader.name)
    assert disk.name in finding["finding"] and "riops=200" in finding["evidence"]

    paste(finding["command"])
    after = host.record("-F", 0, seconds=0.5)
    assert after.total("disks", "reads", tenant=reader.name) > 200
    assert after.rows("findings", code="disk-limit", tenant=reader.name) == []


@everywhere
def test_flushes_are_counted_apart_from_writes(host, disk):
    tenant = start_held(host, "syncer", "true")

    def work():
        tenant.cgroup.add(0)
        for _ in range(20):
            os.pwrite(disk.fd, mmap.mmap(-1, BLOCK), 0)
            os.fdatasync(disk.fd)

    recording = host.record("-F", 0, seconds=None, during=lambda: run_in_child(work))
    row = recording.row("disks", tenant=tenant.name, device=disk.name)
    assert row["writes"] <= 20 and row["flushes"] <= 20
    assert row["writes"] + row["flushes"] + recording.quality("disk_requests_lost") >= 40
    assert 0 < row["flush_ns"] < recording.duration_ns


def test_the_recordings_own_writes_are_not_those_of_the_service_that_started_it(host, disk):
    subprocess.run(["mke2fs", "-q", disk.path], check=True)
    shell = host.process(["sleep", "600"], cgroup=f"ssh-{os.getpid()}.service")
    folder = host.new_path("mount")
    folder.mkdir()
    subprocess.run(["mount", "-o", "sync", disk.path, folder], check=True)
    try:
        recorder = host.start_recording(
            "-d",
            1.5,
            path=folder / "own.data",
            prefix=entering(shell.cgroup.folders),
        )
        writers = {row["tenant"] for row in recorder.wait().rows("disks", device=disk.name)}
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
    assert "virtprof" in writers and shell.cgroup.path not in writers
