"""Waits, stalls and blocks in made-up traces, and what a switch that went unseen may not cause."""

import lzma

import pytest
from harness import program
from harness.recording import Recording
from harness.traces import VCPU, imported, line, switch

MS = 1_000_000
VM = 7  # as harness.traces names its threads


def wakeup(ms, tid, waker, flags="d..2."):
    names = {VM: VCPU}
    event = f"sched_wakeup: comm={names.get(tid, 'sh')} pid={tid} prio=120 target_cpu=000"
    return line(ms, waker, event, comm=names.get(waker, "sh")).replace("d..2.", flags)


def with_busy_cpu(trace, until_ms):
    """Beside it, CPU 1 switches often enough to show that the trace is whole."""
    for ms in range(0, until_ms + 1, 10):
        trace += switch(ms, 20 + ms // 10 % 2, "S", 21 - ms // 10 % 2, cpu=1)
    return "".join(sorted(trace.splitlines(True), key=lambda x: float(x.split(":")[0].split()[-1])))


def describe(row):
    return row["start_ns"] / MS, row["duration_ns"] / MS, row["cause"], row["process"]


def test_a_stall_is_one_row_however_many_intervals_it_spans(tmp_path):
    trace = switch(0, 9, "S", VM) + wakeup(500, 9, VM)
    trace += switch(500, VM, "R", 9) + wakeup(1900, 9, 9) + switch(3000, 9, "S", VM)
    recording = imported(tmp_path, with_busy_cpu(trace, 4000))
    row = recording.row("stalls")
    assert describe(row) == (500, 2500, "host", "sh")
    assert (row["tenant"], row["role"], row["vcpu"], row["host_tid"]) == ("vm-7", "vcpu", 0, VM)
    assert (row["culprit"], row["is_open"]) == ("host", False)
    assert recording.row("waits", tenant="vm-7")["wait_max_ns"] == 2500 * MS

    assert describe(recording.row("stalls", "--from", 2)) == (500, 2500, "host", "sh")
    assert recording.row("stalls", "--to", 2)["is_open"]
    assert recording.rows("stalls", "--tenant", "host") == []


def test_a_stall_that_outlasts_the_trace_is_open(tmp_path):
    row = imported(tmp_path, with_busy_cpu(switch(0, VM, "R", 9), 1500)).row("stalls")
    assert (*describe(row), row["is_open"]) == (0, 1500, "host", "sh", True)


def test_percentiles_are_within_a_quarter_octave(tmp_path):
    waits_ms = [1] * 180 + [4.2] * 19 + [9]
    trace = "".join(
        switch(10 * turn, VM, "R", 9) + switch(10 * turn + wait, 9, "R", VM)
        for turn, wait in enumerate(waits_ms)
    )
    row = imported(tmp_path, trace).row("waits", tenant="vm-7")
    assert (row["waits"], row["wait_max_ns"], row["stalls"]) == (200, 9 * MS, 0)
    assert 2**-0.25 < row["wait_p50_ns"] / MS < 2**0.25
    assert 2**-0.25 < row["wait_p99_ns"] / (4.2 * MS) < 2**0.25


@pytest.mark.parametrize(
    ("state", "flags", "expected"),
    [
        ("D", "d..2.", [("other", "host")]),
        ("D", "d.h2.", [("other", None)]),  # whoever the interrupt came upon did not wake it
        ("2", "d.s2.", [("other", None)]),
        ("T", "d..2.", [("paused", None)]),
        ("S", "d..2.", []),
        ("I", "d..2.", []),
        ("D|N", "d..2.", []),
    ],
)
def test_a_sleep_is_a_block_by_its_state(tmp_path, state, flags, expected):
    trace = switch(0, VM, state, 9) + wakeup(1200, VM, 9, flags) + switch(1201, 9, "S", VM)
    recording = imported(tmp_path, trace)
    stalls = recording.rows("stalls")
    assert [(row["cause"], row["culprit"]) for row in stalls] == expected
    assert [row["duration_ns"] for row in stalls] == [1200 * MS] * len(expected)
    query = "SELECT total(blocked_ns) AS ns FROM blocked_time"
    [row] = program.run("sql", recording.path, query, "--format", "json").json["rows"]
    assert row["ns"] == 1200 * MS * len(expected)


def test_a_trace_without_wakeups_shows_no_blocks(tmp_path):
    assert imported(tmp_path, switch(0, VM, "D", 9) + switch(90, 9, "S", VM)).rows("stalls") == []


def test_a_hidden_threads_gap_is_nobodys_time(tmp_path):
    """Thread 30 takes an idle CPU three times, and is never seen to leave it."""
    hidden = "".join(switch(ms, 0, "R", 30) for ms in (0, 700, 1900))
    recording = imported(tmp_path, with_busy_cpu(hidden, 3000))
    assert recording.total("cpus", "run_ns", cpu=0) == 0
    assert recording.quality("trace_unknown_ns") == 3000 * MS
    assert recording.quality("switches_missed") == 3


@pytest.mark.parametrize("until_ms", [500, 2500])
def test_a_thread_that_came_back_unseen_has_not_stalled(tmp_path, until_ms):
    trace = switch(0, 0, "R", 30) + switch(1, 0, "R", VM)
    trace += switch(10, VM, "R", 30) + switch(until_ms, VM, "S", 0)
    recording = imported(tmp_path, with_busy_cpu(trace, 3000))
    assert recording.rows("stalls") == []
    assert recording.total("waits", "wait_max_ns", tenant="vm-7") < MS


def test_a_hidden_thread_that_ran_unseen_has_not_stalled(tmp_path):
    trace = switch(0, 0, "R", 30) + switch(5, 0, "R", 9) + wakeup(10, 31, 9)
    trace += switch(10, 9, "S", 30) + switch(12, 0, "R", 9) + switch(900, 9, "S", 31)
    assert imported(tmp_path, with_busy_cpu(trace, 1500)).rows("stalls") == []


def test_lost_events_make_no_stall(tmp_path):
    trace = switch(0, VM, "R", 9) + wakeup(1, 9, 9) + line(1500, 20, "x: y", cpu=1, comm="sh")
    trace += "CPU:0 [LOST 500 EVENTS]\n" + switch(2500, 9, "R", VM)
    recording = imported(tmp_path, trace)
    assert recording.quality("events_lost") == 500
    assert recording.rows("stalls") == []


def test_the_first_format_has_not_measured_them(tmp_path):
    path = tmp_path / "old.data"
    path.write_bytes(lzma.decompress((program.DATA / "format-1.data.xz").read_bytes()))
    for view in "waits", "stalls":
        assert Recording(path).rows(view) == []
        result = program.run("report", path, "--view", view)
        assert "not measured" in result.stdout + result.stderr


def test_a_culprit_that_ended_in_the_interval_before_keeps_its_name(tmp_path):
    trace = switch(0, 0, "R", VM) + switch(982, VM, "R", 9) + switch(999, 9, "X", 11)
    recording = imported(tmp_path, with_busy_cpu(trace + switch(1004, 11, "S", VM), 1500))
    assert describe(recording.row("stalls")) == (982, 22, "host", "sh")
