"""diff of the figures that are no rates: levels, peaks, percentiles and means."""

import json

import pytest

from harness.scenes import calm, frozen, scene
from harness.stage import stage

MIB = 1 << 20
COMPARED = """tenants steal waits stalls blocked exits devices threads functions callers findings
    memory unmaps disks storage nets interrupts indirect counters"""


@pytest.fixture
def compare(virtprof, tmp_path):
    def compare(a, b):
        paths = [stage(tmp_path / name, scene() + rows).path for name, rows in zip("ab", (a, b))]
        lines = virtprof("diff", *paths, "--format", "json").stdout.splitlines()
        return {report["view"]: report["rows"] for report in map(json.loads, lines)}

    return compare


def sides(row, name):
    return [row[f"{side}_{name}"] for side in ("a", "b", "change")]


def test_every_view_of_tenants_is_compared(compare):
    assert set(compare(calm(1), calm(1))) == set(COMPARED.split())


def test_a_level_does_not_depend_on_the_length(compare):
    level = "footprint tenant=2 readings=1 resident_bytes={}\nseconds {}\n".format
    [row] = compare(level(300 * MIB, 2), level(100 * MIB, 20))["memory"]
    assert sides(row, "resident_bytes") == [300 * MIB, 100 * MIB, -200 * MIB]


def test_stalls_are_counted_and_the_longest_is_kept(compare):
    no_stall = "wait tenant=2 role=vcpu waits=1 stalls=0 wait_max_ns=0\n" + calm(5)
    views = compare(frozen(300) + frozen(1300) + calm(8), no_stall)
    [row] = views["stalls"]
    assert sides(row, "stalls_rate") == pytest.approx([0.2, 0, -0.2])
    assert sides(row, "longest_ns") == [4e8, 0, -4e8]
    [row] = [row for row in views["findings"] if row["code"] == "stall"]
    assert (row["tenant"], row["culprit"], row["b_impact_fraction"]) == ("web-01", "batch", 0)


def test_stalls_that_were_not_measured_are_not_taken_for_none(compare):
    [row] = compare(frozen(300), calm(1))["stalls"]
    assert sides(row, "longest_ns") == [4e8, None, None]


def test_a_percentile_of_nothing_is_unknown(compare):
    waits = """
        wait tenant={0} role=task waits=100 stalls=0 wait_max_ns=2ms
        wait_bucket tenant={0} role=task low_ns=1ms high_ns=2ms count=100
        seconds 1
    """.format
    row = next(row for row in compare(waits(3), waits(4))["waits"] if row["tenant"] == "batch")
    assert sides(row, "wait_p50_ns") == [1.5e6, None, None]
    assert sides(row, "waits_rate") == [100, 0, -100]


def test_a_mean_is_of_all_the_requests(compare):
    reads = (
        "guest_disk tenant=2 disk=vda op=read requests={} latency_ns={}ms span_ns=1s\nseconds 1\n"
    )
    views = compare(reads.format(10, 10) + reads.format(30, 150), reads.format(10, 500))
    [row] = views["storage"]
    assert sides(row, "latency_mean_ns") == pytest.approx([4e6, 50e6, 46e6])
