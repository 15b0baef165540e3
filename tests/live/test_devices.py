"""Accesses of real KVM guests, against what they were told to do and against perf."""

import os
import re
import subprocess

import pytest

from harness.guest import make_root
from harness.program import PATIENCE, WORKLOADS
from harness.traces import perf

PAST_MEMORY = "0x200000"  # where tinyvm stores


@pytest.fixture(autouse=True)
def needs_kvm():
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        pytest.skip("this machine has no /dev/kvm")


def run_under_perf(host, event, mode):
    """Gives the count of the event, over the whole life of a VM called kiln."""
    counts = host.new_path("counts")
    vm = f"timeout 0.3 {WORKLOADS / 'tinyvm'} -name kiln -mode {mode}; true"
    perf("stat", "-x,", "-o", counts, "-e", event, "sh", "-c", vm)
    return int(re.search(r"^(\d+),", counts.read_text(), re.M)[1])


def test_a_ports_count_is_perfs(host):
    counts = []
    recording = host.record(
        "-F",
        0,
        seconds=None,
        during=lambda: counts.append(run_under_perf(host, "kvm:kvm_pio", "pio")),
    )
    row = recording.row("devices", tenant="kiln")
    assert (row["device"], row["access"], row["address"]) == ("io-delay", "port", "0x80")
    assert row["count"] == pytest.approx(counts[0], rel=0.02) and counts[0] > 10
    assert (row["handling_ns"] is None) == (not recording.rows("exits", tenant="kiln"))


def test_an_address_gets_the_name_that_the_guests_root_gives_it(host):
    iomem = """00100000-002fffff : PCI Bus 0000:00
  00200000-0021ffff : 0000:00:03.0
    00200000-0021ffff : e1000
"""
    root = make_root(host.new_path("root"), {"proc/iomem": iomem})

    def store():
        for name in "kiln", "oven":
            command = ["tinyvm", "-name", name, "-mode", "timed", "-count", 1, "-batches", 500]
            assert host.process(command, stdout=subprocess.DEVNULL).process.wait(PATIENCE) == 0

    recording = host.record("-F", 0, "--guest-root", f"kiln={root}", seconds=None, during=store)
    for name, device in ("kiln", "e1000"), ("oven", "[unknown]"):
        row = recording.row("devices", tenant=name, access="mmio", address=PAST_MEMORY)
        assert row["device"] == device
        assert row["count"] == pytest.approx(500, rel=0.02)


def test_a_guest_that_sweeps_the_ports_adds_few_rows_and_hides_no_neighbour(host):
    counts = []
    host.vm("oven", mode="mmio")
    recording = host.record(
        "-F",
        0,
        seconds=None,
        during=lambda: counts.append(run_under_perf(host, "kvm:kvm_pio", "sweep")),
    )
    rows = recording.rows("devices", tenant="kiln")
    assert len(rows) <= 33 and counts[0] > 100
    assert sum(row["count"] for row in rows) == pytest.approx(counts[0], rel=0.02)
    assert recording.row("devices", tenant="kiln", address=None)["device"] == "[unknown]"
    assert recording.row("devices", tenant="oven")["address"] == PAST_MEMORY
    assert recording.quality("device_accesses_lost") == 0
