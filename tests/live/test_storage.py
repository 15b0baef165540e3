"""Disks as tenants feel them, on a slow device of the test's own."""

import os
import subprocess

import pytest

from harness.disk import paste, slow_disk
from harness.host import everywhere

pytestmark = pytest.mark.slow

BLOCK = 4096
COUNTS = {"read": 24, "write": 12, "flush": 6}


def start_reader(host, name, disk, depth):
    name = f"{name}-{os.getpid()}"
    tenant = host.process(["requests", "-depth", depth, disk.path], cgroup=f"lxc.payload.{name}")
    tenant.name = name
    return tenant


def start_vmm(host, engine, disk, *words):
    command = ["requests", "-vm", "-engine", engine, "-count", COUNTS["read"], disk.path, *words]
    vmm = host.process(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    vmm.read_ready_ids()
    return vmm


def rows_of(recording, vmm):
    return [row for row in recording.rows("storage") if str(vmm.pid) in row["tenant"]]


@pytest.fixture(scope="module")
def engines(module_host):
    """A VMM for each way of making requests, and one whose command line has a disk on RBD too."""

    def work():
        for vmm in vmms.values():
            vmm.process.stdin.write(b"\n")
            vmm.process.stdin.flush()
        for vmm in vmms.values():
            vmm.times_ns = dict(zip(COUNTS, map(int, vmm.process.stdout.readline().split())))

    with slow_disk(module_host, request_ms=7) as disk:
        vmms = {name: start_vmm(module_host, name, disk) for name in ("threads", "aio", "io_uring")}
        remote = start_vmm(module_host, "threads", disk, "file=rbd:pool/image")
        recording = module_host.record("-F", 0, seconds=None, during=work)
    recording.vmms, recording.remote, recording.disk = vmms, remote, disk
    return recording


@everywhere
@pytest.mark.parametrize("engine", ["threads", "aio", "io_uring"])
def test_a_vmms_requests_are_timed_as_it_times_them_or_not_at_all(engines, engine):
    vmm = engines.vmms[engine]
    rows = {row["op"]: row for row in rows_of(engines, vmm)}
    # Only io_uring has tracepoints. tests/lab/test_storage.py has a kernel that times the others.
    if engine != "io_uring" and None in rows:
        assert (rows[None]["requests"], rows[None]["not_measured"]) == (None, "kernel")
        return
    assert {op: row["requests"] for op, row in rows.items()} == COUNTS
    for op in "read", "write":
        row = rows[op]
        assert (row["disk"], row["bytes"]) == (engines.disk.name, COUNTS[op] * BLOCK)
        assert 7e6 * COUNTS[op] <= row["latency_ns"] <= vmm.times_ns[op]
        assert row["latency_p99_ns"] >= 0.8 * row["latency_ns"] / COUNTS[op]


def test_a_disk_that_is_no_file_is_null_and_listed_as_not_checked(virtprof, engines):
    [row] = rows_of(engines, engines.remote)
    assert (row["requests"], row["latency_ns"], row["not_measured"]) == (None, None, "rbd")
    summary = " ".join(virtprof("report", engines.path).stdout.split())
    assert "rbd needs libvirt" in summary.partition("Not checked:")[2]


def findings_on(recording, disk):
    return [row for row in recording.rows("findings") if disk.name in row["finding"]]


def test_a_flooder_with_under_three_quarters_is_named_and_its_cap_clears_that(host):
    with slow_disk(host, request_ms=5) as disk:
        flooder = start_reader(host, "flooder", disk, depth=8)
        victim = start_reader(host, "victim", disk, depth=3)
        recording = host.record("-F", 0, seconds=2)
        [finding] = findings_on(recording, disk)
        assert (finding["code"], finding["tenant"]) == ("disk-neighbour", victim.name)
        assert finding["culprit"] == flooder.name

        paste(finding["command"])
        after = host.record("-F", 0, seconds=2)
    assert after.rows("findings", code="disk-neighbour", tenant=victim.name) == []


def test_a_slow_device_is_named_and_a_containers_wait_for_it_is_given(host):
    with slow_disk(host, request_ms=200) as disk:
        reader = start_reader(host, "reader", disk, depth=1)
        recording = host.record("-F", 0, seconds=2)

    finding = recording.rows("findings", tenant=reader.name)[0]
    assert (finding["code"], finding["culprit"]) == ("slow-disk", None)
    assert f"the host's {disk.name} is slow" in finding["finding"]
    # Its one thread does nothing else.
    waited_ns = recording.row("storage", tenant=reader.name, op="read")["latency_ns"]
    assert recording.share(waited_ns) == pytest.approx(1, abs=0.2)
