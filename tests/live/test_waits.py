"""Single waits and stalls, against perf's events, a freeze of known length, and cpu.stat."""

import math
import os
import re
import signal
import subprocess
import time

import pytest
from harness.cgroup import Cgroup, read_fields
from harness.host import everywhere
from harness.program import WORKLOADS, wait_for, words
from harness.traces import imported, perf
from harness.truth import read_counters
from pytest import approx

pytestmark = pytest.mark.slow

FREEZE_NS = 400_000_000
QUARTER_OCTAVE = 2**0.25


def freeze(cpu):
    """Returns times before and after it."""
    before = time.monotonic_ns()
    command = ["chrt", "-f", 60, "taskset", "-c", cpu, "timeout", FREEZE_NS / 1e9]
    status = subprocess.run(words([*command, "chrt", "-f", 10, WORKLOADS / "spin"])).returncode
    assert status == 124
    return before, time.monotonic_ns()


def test_each_freeze_of_a_vm_is_a_stall_that_names_the_process(host):
    vm = host.vm("web-01", cpus=[host.cpu])
    freezes = []

    def freeze_three_times():
        for _ in range(3):
            time.sleep(0.3)
            freezes.append(freeze(host.cpu))
        # On a busy CPU its last wait could outlast the recording.
        run_ns = read_counters(vm)["run"]
        wait_for(lambda: read_counters(vm)["run"] > run_ns, "the VM to run")

    recording = host.record(seconds=None, during=freeze_three_times)
    origin, _ = recording.window()
    stalls = recording.rows("stalls", tenant="web-01", role="vcpu", process="spin")
    assert len(stalls) == 3
    for row, (before, after) in zip(sorted(stalls, key=lambda row: row["start_ns"]), freezes):
        assert 0.9 * FREEZE_NS < row["duration_ns"] < max(1.1 * FREEZE_NS, after - before)
        assert before < origin + row["start_ns"] + row["duration_ns"] / 2 < after
        assert (row["cause"], row["vcpu"], row["host_tid"]) == ("host", 0, vm.tids[0])
        assert row["function"] in ("hot_alpha", "hot_beta")
    longest_ns = max(row["duration_ns"] for row in stalls)
    assert recording.row("waits", tenant="web-01", role="vcpu")["wait_max_ns"] == longest_ns


def bracket_waits(text, tid):
    """The least and the most that each wait took, which differ where the kernel hid an event."""
    waits, ready, since = [], None, None
    for time_s, event in re.findall(r"([\d.]+): +sched:(.*)", text):
        now = round(float(time_s) * 1e9)
        if event.startswith("sched_wak") and f" pid={tid} " in event:
            ready, since = ready or now, since or now
        elif f" next_pid={tid} " in event:
            waits.append((now - ready, now - ready) if ready else (0, now - (since or now)))
            ready = since = None
        elif f" prev_pid={tid} " in event:
            if since:
                waits.append((0, now - since))
            ready, since = now if " prev_state=R" in event else None, now
    return sorted(low for low, _ in waits), sorted(high for _, high in waits)


def test_the_tail_of_waits_is_that_of_perfs_events(host, tmp_path):
    host.container("hog", cpus=[host.cpu])
    victim = host.container("server", ("nap", 500), cpus=[host.cpu])
    os.sched_setscheduler(victim.pid, os.SCHED_BATCH, os.sched_param(0))  # It preempts nobody.
    os.kill(victim.pid, signal.SIGSTOP)
    data = tmp_path / "perf.data"
    work = f"kill -CONT {victim.pid}; sleep 2; kill -STOP {victim.pid}; sleep 0.2"
    options = ["-N", "--no-bpf-event", "--all-cgroups", "-o", data]
    live = host.record(
        seconds=None, during=lambda: perf("sched", "record", *options, "--", "sh", "-c", work)
    )
    host.stop_all()

    text = perf("script", "-i", data, "--ns", "-F", "time,event,trace").decode(errors="replace")
    lows, highs = bracket_waits(text, victim.pid)
    rank = math.ceil(0.99 * len(lows)) - 1
    assert len(lows) > 100
    for recording in live, imported(tmp_path, data):
        row = recording.row("waits", tenant="server")
        assert row["waits"] == approx(len(lows), abs=2 + recording.quality("switches_missed"))
        assert lows[rank - 1] / QUARTER_OCTAVE < row["wait_p99_ns"]
        assert row["wait_p99_ns"] < highs[rank + 1] * QUARTER_OCTAVE
        assert lows[-1] / QUARTER_OCTAVE < row["wait_max_ns"] < highs[-1] * QUARTER_OCTAVE


def record_throttling(host, victim, group):
    """Lets the victim run within a recording. Returns that, and in how many periods GROUP was held."""
    periods = []

    def let_run():
        for number in signal.SIGCONT, signal.SIGSTOP:
            periods.append(read_fields(group.file("cpu", "cpu.stat"))["nr_throttled"])
            os.kill(victim.pid, number)
            time.sleep(1.5 if number == signal.SIGCONT else 0.2)

    os.kill(victim.pid, signal.SIGSTOP)
    return host.record(seconds=None, during=let_run), periods[1] - periods[0]


@everywhere
def test_each_throttled_period_of_a_burst_is_a_stall(host):
    box = host.container("box", ("spin", 150_000, 100_000), cpus=[host.cpu], limit=0.2)
    recording, periods = record_throttling(host, box, box.cgroup)
    stalls = recording.rows("stalls", tenant="box", cause="quota")
    assert periods / 2 < len(stalls) <= periods + 2
    assert {row["culprit"] for row in stalls} == {None}
    quota_ns = recording.row("tenants", tenant="box")["quota_ns"]
    assert sum(row["duration_ns"] for row in stalls) > 0.8 * quota_ns


def test_a_stall_under_a_shared_limit_names_its_other_user(host):
    parent = Cgroup(f"virtprof-test-{os.getpid()}-pod")
    try:
        parent.limit(0.2)
        host.container("hog", cpus=[host.cpu], cgroup=f"{parent.path}/lxc.payload.hog")
        box = host.container("box", cpus=[host.cpu], cgroup=f"{parent.path}/lxc.payload.box")
        recording, periods = record_throttling(host, box, parent)
    finally:
        host.stop_all()
        parent.remove()
    stalls = recording.rows("stalls", tenant="box", cause="shared-quota", culprit="hog")
    assert periods / 2 < len(stalls) <= periods + 2
