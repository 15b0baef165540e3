"""The threads view, on made-up traces and recordings."""

from harness.scenes import contended, scene
from harness.stage import stage
from harness.traces import VCPU, imported, switch

MS = 1_000_000


def in_turn(slices):
    """A trace in which each thread runs for so many ms, and then sleeps or ends."""
    trace, now, last, state = "", 0, 0, "R"
    for tid, ms, leaves in [*slices, (0, 0, "R")]:
        trace += switch(now, last, state, tid)
        now, last, state = now + ms, tid, leaves
    return trace


def test_each_thread_has_its_run_and_its_wait(tmp_path):
    recording = imported(tmp_path, in_turn([(7, 30, "R"), (9, 50, "X"), (7, 10, "S")]))
    columns = "tenant", "thread", "host_tid", "role", "cpu_ns", "wait_ns"
    assert [tuple(row[name] for name in columns) for row in recording.rows("threads")] == [
        ("vm-7", VCPU, 7, "vcpu", 40 * MS, 50 * MS),
        ("host", "sh", 9, "task", 50 * MS, 0),
    ]
    assert recording.row("threads", "--process", "s?")["host_tid"] == 9


def test_a_storm_of_threads_makes_few_rows_and_crowds_no_tenant_out(tmp_path):
    storm = [(tid, 2, "X") for tid in range(1000, 1400)]
    recording = imported(tmp_path, in_turn([(7, 1.5, "S"), *storm, (9, 100, "S")]))
    assert len(recording.rows("threads")) == 256 + 1
    assert recording.row("threads", tenant="vm-7")["host_tid"] == 7
    assert recording.row("threads", host_tid=9)["cpu_ns"] == 100 * MS
    assert recording.row("threads", thread="[others]")["cpu_ns"] == (400 - 254) * 2 * MS


def test_the_rows_that_a_thinned_history_has_summed_are_among_the_others(tmp_path):
    script = """meta knows_threads=1
        thread_time tenant=3 role=task host_tid=34 thread=worker cpu_ns=450ms wait_ns=0
        thread_time tenant=3 role=task host_tid=0 cpu_ns=50ms wait_ns=0
    """
    rows = stage(tmp_path / "data", scene() + script + contended(1)).rows("threads", tenant="batch")
    assert [(row["thread"], row["cpu_ns"]) for row in rows] == [
        ("worker", 450 * MS),
        ("[others]", 150 * MS),
    ]
