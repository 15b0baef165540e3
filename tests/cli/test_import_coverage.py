"""Traces that cover less than the whole host, or the whole of it for only a part of their time."""

import subprocess

import pytest
from harness.traces import CASES, PerfPipe, capture, imported, line, switch, wakeup
from pytest import approx

MS = 1000000
WRAPPED = (CASES / "wrapped-ring.txt").read_text()
HEADING = "# entries-in-buffer/entries-written: 70/2520   #P:2\n"
MARKER = "##### CPU 1 buffer started ####\n"


def assert_no_times(recording, reason):
    rows = recording.rows("tenants")
    assert rows and {(row["cpu_ns"], row["wait_ns"]) for row in rows} == {(None, None)}
    assert recording.rows("steal") == [] and recording.rows("findings") == []
    assert reason in recording.stderr


@pytest.mark.parametrize(
    "trace",
    [
        WRAPPED,
        WRAPPED.replace(MARKER, ""),
        WRAPPED.replace(HEADING, ""),
        WRAPPED.replace(HEADING, "").replace(MARKER, "CPU:1 [2450 EVENTS DROPPED]\n"),
        WRAPPED.replace(HEADING, "").replace(MARKER, "CPU:1 [LOST 2450 EVENTS]\n"),
    ],
    ids=["tracefs", "heading only", "marker only", "trace-cmd", "trace_pipe"],
)
def test_a_wrapped_ring_is_read_from_where_all_cpus_have_begun(tmp_path, trace):
    assert HEADING in WRAPPED and MARKER in WRAPPED
    recording = imported(tmp_path, trace)
    assert recording.duration_ns == approx(200 * MS, rel=0.02)
    for vm in "vm-701", "vm-801":
        row = recording.row("tenants", tenant=vm)
        assert recording.share(row["cpu_ns"]) == approx(0.5, abs=0.02)
        assert recording.share(row["wait_ns"]) == approx(0.5, abs=0.02)
    # CPU 0 is idle, so the host is not overcommitted.
    assert {row["code"] for row in recording.rows("findings")} == {"noisy-neighbour"}
    assert "lost events" not in recording.stderr


def test_a_late_cpu_is_waited_for_however_much_comes_first(tmp_path):
    """Until CPU 1 begins, the trace looks like one of CPU 0 alone."""
    early = "".join(
        switch(n / 10, 9, "R", 10) + wakeup(n / 10, 7, 1, 10) + switch(n / 10 + 0.05, 10, "R", 9)
        for n in range(20000)
    )
    late = switch(2500, 7, "R", 8, cpu=1) + switch(2600, 8, "R", 7, cpu=1)
    recording = imported(tmp_path, early + MARKER + late)
    assert recording.duration_ns == 100 * MS
    assert recording.row("vcpus", host_tid=7)["wait_ns"] == 100 * MS


@pytest.mark.parametrize(
    "heading, mark, kept_ms",
    [
        (HEADING, "", 999),
        (HEADING, MARKER, 999),
        ("", MARKER, 999),
        ("", "CPU:1 [LOST 2450 EVENTS]\n", 1),
    ],
    ids=["heading only", "tracefs", "marker only", "a loss of its own"],
)
def test_a_quiet_cpu_has_not_wrapped_unless_it_says_so(tmp_path, heading, mark, kept_ms):
    """CPU 1 is idle until the last moment. ftrace marks every CPU's start once any has wrapped."""
    busy = "".join(switch(ms, 7, "R", 9) + switch(ms + 1, 9, "R", 7) for ms in range(0, 998, 2))
    quiet = switch(998, 0, "R", 8, cpu=1) + switch(999, 8, "S", 0, cpu=1)
    recording = imported(tmp_path, heading + busy + mark + quiet + switch(999, 7, "S", 0))
    assert recording.duration_ns == kept_ms * MS
    assert recording.total("cpus", "run_ns", cpu=0) == kept_ms * MS


def test_a_thread_that_is_running_at_the_start_counts_from_there(tmp_path):
    trace = switch(0, 0, "R", 9) + switch(700, 7, "S", 0, cpu=1) + switch(1000, 9, "S", 0)
    assert imported(tmp_path, trace).row("vcpus")["run_ns"] == 700 * MS


@pytest.mark.parametrize("pattern", ["-583 ", "pid=583 "], ids=["its own lines", "its switches"])
def test_text_that_is_filtered_to_one_thread_gives_no_times(tmp_path, pattern):
    lines = capture("trace.txt").decode().splitlines(keepends=True)
    recording = imported(tmp_path, "".join(line for line in lines if pattern in line))
    assert_no_times(recording, "covers only some processes")


@pytest.mark.parametrize("name, reason", [("pid", "some processes"), ("mask", "some CPUs")])
def test_ftraces_own_filters_give_no_times(tmp_path, name, reason):
    assert_no_times(imported(tmp_path, capture(f"trace-{name}.txt")), f"covers only {reason}")


def test_a_real_wrapped_ring_keeps_its_spinners_cpu_busy(tmp_path):
    recording = imported(tmp_path, capture("trace-wrap.txt"))
    assert recording.duration_ns == (657772 - 299409) * 1000
    assert recording.share(recording.total("cpus", "run_ns", cpu=1)) == approx(1, abs=0.001)


def test_threads_that_are_woken_and_never_seen_to_run_show_a_filter(tmp_path):
    """ftrace's set_event_pid keeps every switch of thread 9, and the wake-ups that it makes."""
    trace = "".join(
        switch(ms, 0, "R", 9) + wakeup(ms + 1, 7, waker=9) + switch(ms + 2, 9, "S", 0)
        for ms in range(0, 1000, 10)
    )
    assert_no_times(imported(tmp_path, trace), "covers only some processes")


def test_a_thread_that_the_kernel_hides_costs_the_others_nothing(tmp_path):
    """Some sandboxes' kernels trace nothing while their own agent runs, not even its leaving."""
    busy = "".join(switch(ms, 7, "R", 9) + switch(ms + 5, 9, "R", 7) for ms in range(0, 1000, 10))
    hidden = switch(0, 0, "R", 8, cpu=1) + switch(400, 0, "R", 8, cpu=1)
    hidden += switch(900, 0, "R", 8, cpu=1)
    lines = sorted((busy + hidden).splitlines(keepends=True), key=lambda x: x.split("]")[1])
    recording = imported(tmp_path, "".join(lines))
    assert recording.total("cpus", "run_ns", cpu=0) == 995 * MS


def test_wakeups_that_a_cpu_never_answers_show_that_it_was_not_traced(tmp_path):
    trace = switch(0, 7, "R", 9) + wakeup(1, 8, 3, waker=9) + wakeup(50, 11, 3, waker=9)
    assert_no_times(imported(tmp_path, trace + switch(900, 9, "S", 0)), "covers only some CPUs")


def test_switches_without_cpu_numbers_give_no_times(tmp_path):
    trace = (CASES / "sample-after-switch.txt").read_text().replace(" [001]", "")
    recording = imported(tmp_path, trace)
    assert_no_times(recording, "no CPU numbers")
    assert recording.total("tenants", "samples") == 100


def test_one_busy_cpu_of_two_is_no_overcommitted_host(tmp_path):
    (tmp_path / "trace.dat").write_bytes(capture("trace-v7.dat"))
    command = ["trace-cmd", "report", "--cpu", "1", tmp_path / "trace.dat"]
    recording = imported(tmp_path, subprocess.check_output(command))
    assert recording.rows("findings", code="overcommitted") == []
    assert recording.row("tenants", tenant="vm-583")["switches"] == 130


def test_a_cut_perf_data_ends_where_it_still_has_every_cpu(tmp_path):
    names = ["prev_comm[16]", "prev_pid", "prev_state", "next_comm[16]", "next_pid"]
    places = [(8, 16), (24, 4), (32, 8), (40, 16), (56, 4)]
    fields = [(f"char {name}", *place) for name, place in zip(names, places)]
    trace = PerfPipe(sched_switch=fields)

    def run(cpu, tid, from_ms, to_ms):
        trace.tracepoint("sched_switch", from_ms * MS, 0, 0, cpu, next_pid=tid)
        trace.tracepoint("sched_switch", to_ms * MS, tid, tid, cpu, prev_pid=tid, prev_state=1)

    run(0, 7, 100, 150)
    run(1, 8, 100, 200)
    no_round = trace.data[:-8]
    trace.end_round()
    run(0, 7, 800, 900)
    run(1, 8, 200, 900)
    recording = imported(tmp_path, trace.data[:-200])
    assert (recording.duration_ns, recording.total("tenants", "cpu_ns")) == (100 * MS, 150 * MS)
    assert_no_times(imported(tmp_path, no_round), "ends earlier on some CPUs")


@pytest.mark.parametrize("tail", ["tlb_flush: pages:-1", "finish_task_switch <-__schedule"])
def test_an_event_just_after_a_switch_does_not_undo_it(tmp_path, tail):
    trace = "".join(
        switch(ms, 0, "R", 7)
        + line(ms + 0.002, 0, tail, comm="<idle>")
        + switch(ms + 1, 7, "S", 0)
        + line(ms + 1.002, 7, tail)
        for ms in range(0, 1000, 10)
    )
    row = imported(tmp_path, trace).row("tenants", tenant="vm-7")
    assert (row["cpu_ns"], row["switches"]) == (100 * MS, 100)


def test_a_wait_behind_the_idle_task_has_no_culprit(tmp_path):
    head = "swapper     0 [000] 100.{:03}000: 1000 cpu-clock: ffffffff81000100 idle ([kernel.kallsyms])\n"
    text = switch(0, 7, "R", 0) + "".join(head.format(ms) for ms in range(1, 900))
    recording = imported(tmp_path, text + switch(900, 0, "R", 7))
    assert [(row["cause"], row["culprit"]) for row in recording.rows("steal")] == [
        ("forced-idle", None)
    ]
    assert recording.rows("processes", "--victim", "vm-7") == []
    [finding] = recording.rows("findings")
    assert "host" not in finding["code"] + finding["finding"]


def test_a_wait_behind_nobody_known_is_not_blamed_on_the_host(tmp_path):
    """Thread 9 turns up on CPU 1, so it has left CPU 0 unseen, perhaps to the idle task."""
    trace = switch(0, 7, "R", 9) + switch(0, 0, "R", 10, cpu=1) + switch(0, 10, "S", 9, cpu=1)
    recording = imported(tmp_path, trace + switch(900, 0, "R", 7))
    assert [row["cause"] for row in recording.rows("steal", victim="vm-7")] == ["unattributed"]


@pytest.mark.parametrize(
    "middle, is_whole",
    [(wakeup(50, 7), True), ("", False), (wakeup(50, 7) + "CPU:0 [LOST 9 EVENTS]\n", False)],
)
def test_only_a_trace_with_all_waits_is_healthy(virtprof, middle, is_whole):
    trace = switch(0, 0, "R", 7) + switch(40, 7, "S", 0) + middle + switch(50, 0, "R", 7)
    assert ("Healthy" in virtprof("report", "-", input=trace.encode()).stdout) == is_whole


def test_a_window_lists_no_vm_that_has_exited(tmp_path):
    trace = switch(0, 0, "R", 7) + switch(500, 7, "X", 8) + switch(1500, 8, "S", 0)
    recording = imported(tmp_path, trace + switch(2500, 0, "R", 9) + switch(3500, 9, "S", 0))
    assert {row["tenant"] for row in recording.rows("tenants", "--from", 2)} == {"host", "vm-8"}
    assert recording.row("tenants", tenant="vm-7")["cpu_ns"] == 500 * MS
