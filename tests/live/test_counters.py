"""-e: events counted by tenant, and samples driven by them."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness.host import everywhere
from harness.program import wait_for
from harness.recording import Recording
from harness.skips import skip_even_in_ci

pytestmark = pytest.mark.slow

PAGES = 100_000  # so that one time slice counts for little


def rounds(box):
    return (box.root / "tmp/log").stat().st_size


def start_faulter(host, name, pages):
    command = ["faults", pages, "/tmp/log"]
    box = host.container(name, command, cpus=[host.cpu], files={"tmp/log": ""})
    wait_for(lambda: rounds(box), "faults to start")
    return box


def fault(*boxes):
    before = {box: rounds(box) for box in boxes}
    for box in boxes:
        os.kill(box.pid, signal.SIGUSR1)
    wait_for(lambda: all(rounds(box) > before[box] for box in boxes), "the faults to end")


def count_with_perf(box):
    """perf stat runs a command that sets the faults off, and ends when told to."""
    command = ["perf", "stat", "-x,", "-e", "page-faults", "-p", str(box.pid), "--"]
    command += ["sh", "-c", "echo counting; read line"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as perf:
        assert perf.stdout.readline() == "counting\n"
        fault(box)
        _, report = perf.communicate("\n")
    [line] = [line for line in report.splitlines() if ",page-faults" in line]
    return int(line.split(",")[0])


@pytest.fixture(scope="module")
def faulters(module_host):
    """Two that take turns on one CPU."""
    boxes = [
        start_faulter(module_host, "much", 2 * PAGES),
        start_faulter(module_host, "less", PAGES),
    ]
    counts = {box.name: count_with_perf(box) for box in boxes}
    events = ["-e", "page-faults,page-faults:k", "-e", "syscalls:sys_enter_madvise"]
    recording = module_host.record(*events, "-c", 100, seconds=None, during=lambda: fault(*boxes))
    module_host.stop_all()
    return recording, counts


def test_page_faults_match_perf_stat(faulters):
    recording, counts = faulters
    assert counts["less"] == approx(PAGES, rel=0.02)
    for name, count in counts.items():
        row = recording.row("counters", tenant=name, event="page-faults")
        assert row["count"] == approx(count, rel=0.02)
        assert row["running_fraction"] == 1


def test_a_modifier_narrows_an_event(faulters):
    recording, _ = faulters
    assert recording.row("counters", tenant="much", event="page-faults:k")["count"] < 10


def test_a_tracepoint_is_counted(faulters):
    recording, _ = faulters
    row = recording.row("counters", tenant="less", event="syscalls:sys_enter_madvise")
    assert row["count"] == approx(PAGES / 250, rel=0.02)


def test_sampling_on_page_faults_names_the_function(faulters):
    recording, counts = faulters
    rows = recording.rows("functions", function="touch_pages")
    assert sum(row["self_samples"] for row in rows) * 100 == approx(sum(counts.values()), rel=0.02)


@everywhere
def test_a_tracepoint_drives_the_sampler_and_is_still_counted(host):
    box = start_faulter(host, "box", 2500)
    event = "syscalls:sys_enter_madvise"
    recording = host.record("-e", event, seconds=None, during=lambda: fault(box))
    assert recording.total("counters", "count", event=event) >= 10
    assert recording.row("processes", tenant="box")["samples"] == 10


@pytest.mark.parametrize("sampler", ["bpf", "perf"])
def test_samples_that_overflow_the_ring_are_counted_as_lost(host, sampler):
    pages = 20_000 * min(os.cpu_count(), 64)  # The ring grows with the CPUs.
    box = start_faulter(host, "box", pages)
    options = ["--without", "bpf"] if sampler == "perf" else []
    recorder = host.start_recording("-e", "page-faults", "-c", 1, *options)
    os.kill(recorder.pid, signal.SIGSTOP)
    fault(box)
    os.kill(recorder.pid, signal.SIGCONT)
    wait_for(lambda: Recording(recorder.path).rows("processes", tenant="box"), "the first samples")
    fault(box)  # perf tells of a loss only when the ring has room again.
    recording = recorder.stop()

    lost = recording.quality("samples_lost")
    assert lost > 0
    assert recording.rows("findings", code="lost-samples")
    if sampler == "bpf":
        # What was lost includes the faults of whatever else ran.
        missing = 2 * pages - recording.total("processes", "samples", tenant="box")
        others = recording.total("counters", "count") - 2 * pages
        assert 0 < missing <= lost <= missing + others + 0.02 * pages


def test_a_missing_pmu_is_said_plainly_and_the_rest_goes_on(host):
    if any(Path("/sys/bus/event_source/devices").glob("cpu*")):
        skip_even_in_ci("this machine has a PMU")
    host.container("box", cpus=[host.cpu])
    recording = host.record("-e", "cycles,r01c2,LLC-load-misses,task-clock", seconds=0.5)
    for event in "cycles", "r01c2", "LLC-load-misses":
        assert f"{event}: this host has no hardware counters" in recording.stderr
    assert {row["event"] for row in recording.rows("counters")} == {"task-clock"}
    assert recording.rows("functions", tenant="box", function="hot_alpha")


def test_a_mistyped_tracepoint_gets_the_nearest(host, virtprof):
    result = virtprof("record", "-o", host.new_path("data"), "-e", "sched:sched_swich", status=2)
    assert "sched:sched_switch" in result.stderr
