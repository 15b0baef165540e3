"""The timeline of an imported trace, against the trace's own lines and the views' totals."""

import re
from collections import Counter

import pytest

from harness.recording import Recording
from harness.timeline import on_cpus, timeline
from harness.traces import CAPTURES, CASES, capture, imported, line, switch, wakeup

MS = 1_000_000


def entry(ms):
    return line(ms, 7, "kvm_entry: vcpu 0, rip 0xffffffff81000000")


def exit(ms, reason):
    return line(ms, 7, f"kvm_exit: vcpu 0 reason {reason} rip 0xffffffff81000000 info1 0 info2 0")


# The vCPU halts, is woken, and waits behind a shell from one interval into the next.
STORY = "".join(
    [
        switch(0, 0, "R", 7),
        entry(1),
        exit(5, "HLT"),
        switch(6, 7, "S", 9),
        wakeup(900, 7, waker=9),
        switch(1100, 9, "S", 7),
        entry(1101),
        exit(1103, "EXTERNAL_INTERRUPT"),
        entry(1104),
        switch(1110, 7, "R", 0),
    ]
)


def in_ms(slices):
    return [(each.name, each.start_ns / MS, each.duration_ns / MS) for each in slices]


def test_a_story_is_told_moment_by_moment(tmp_path):
    recording = imported(tmp_path, STORY)
    vm = recording.row("tenants", kind="vm")["tenant"]
    vcpu = f"{vm}: vCPU 0"
    assert {track: in_ms(slices) for track, slices in timeline(recording.path).items()} == {
        ("CPUs", "CPU 0"): [(vcpu, 0, 6), ("host: sh", 6, 1094), (vcpu, 1100, 10)],
        (vm, "vCPU 0"): [
            ("running", 0, 6),
            ("halted", 6, 894),
            ("waiting", 900, 200),
            ("running", 1100, 10),
        ],
        (vm, "vCPU 0 exits"): [("HLT", 5, 1096), ("EXTERNAL_INTERRUPT", 1103, 1)],
        (vm, "vCPU 0 stalls"): [("host: sh", 900, 200)],
    }


@pytest.mark.parametrize(
    "path, window",
    [
        (CAPTURES / "trace.txt.gz", []),
        (CAPTURES / "trace-v7.dat.gz", []),
        (CAPTURES / "trace-wrap.txt.gz", []),
        (CASES / "wrapped-ring.txt", []),
        (CASES / "sample-after-switch.txt", []),
        (CAPTURES / "trace.txt.gz", ["--from", "1"]),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_slices_sum_to_the_views_totals(path, window):
    tracks, recording = timeline(path, *window), Recording(path)
    cpu_ns = Counter()
    for each in on_cpus(tracks):
        cpu_ns[each.details["tenant_key"]] += each.duration_ns
    assert cpu_ns
    assert cpu_ns == {
        row["tenant_key"]: row["cpu_ns"]
        for row in recording.rows("tenants", *window)
        if row["cpu_ns"]
    }
    for row in recording.rows("vcpus", *window):
        slices = tracks[row["tenant"], f"vCPU {row['vcpu']}"]
        for state, column in ("running", "run_ns"), ("waiting", "wait_ns"):
            assert sum(each.duration_ns for each in slices if each.name == state) == row[column]


def test_each_exit_of_a_trace_is_a_slice():
    tracks = timeline(CAPTURES / "trace.txt.gz")
    exits = [each for (_, name), slices in tracks.items() if "exits" in name for each in slices]
    assert len(exits) == len(re.findall(rb" kvm_exit: ", capture("trace.txt")))


def test_filters_choose_the_tracks(tmp_path):
    recording = imported(tmp_path, STORY)
    vm = recording.row("tenants", kind="vm")["tenant"]
    assert {each.name for each in on_cpus(timeline(recording.path, "--victim", vm))} == {
        f"{vm}: vCPU 0",
        "host: sh",
    }
    of_host = timeline(recording.path, "--tenant", "host")
    assert {track: len(slices) for track, slices in of_host.items()} == {("CPUs", "CPU 0"): 1}
    exits = timeline(recording.path, "--exit", "hlt")[vm, "vCPU 0 exits"]
    assert [each.name for each in exits] == ["HLT"]


def test_a_threads_name_stays_text(tmp_path):
    name = 'a"},{\\'
    tracks = timeline(imported(tmp_path, STORY.replace("=sh ", f"={name} ")).path)
    assert f"host: {name}" in {each.name for each in on_cpus(tracks)}


def test_without_switches_it_says_so_and_leaves_no_file(virtprof, tmp_path):
    out = tmp_path / "out.json"
    result = virtprof("export", CAPTURES / "kvmstat.perf.data.gz", "-o", out, status=1)
    assert "no timeline of switches" in result.stderr and not out.exists()
