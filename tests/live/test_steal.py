"""Who waited, and because of whom, against the scheduler's own counters."""

import copy
import subprocess
from itertools import permutations
from types import SimpleNamespace

import pytest
from pytest import approx

from harness.host import everywhere
from harness.truth import Truth, assert_is_guest_time, unticked_ns

pytestmark = pytest.mark.slow


def stage_crowded_cpu(host):
    cpus = [host.cpu]
    idle = host.vm("napper", cpus=cpus, mode="idle")
    busy = [
        host.vm("left", cpus=cpus),
        host.vm("right", cpus=cpus),
        host.container("box", cpus=cpus),
    ]
    return busy, idle


@pytest.fixture(scope="module")
def crowded(module_host):
    busy, idle = stage_crowded_cpu(module_host)
    before_ns = unticked_ns(module_host.cpu)
    recording = module_host.record(seconds=4, watch=[*busy, idle])
    recording.missed = recording.share(unticked_ns(module_host.cpu) - before_ns)
    module_host.stop_all()
    return SimpleNamespace(recording=recording, busy=busy, idle=idle, cpu=module_host.cpu)


def wait_share(recording, tenant):
    return recording.share(recording.row("tenants", tenant=tenant.name)["wait_ns"])


def blamed_share(recording, victim, **where):
    return recording.share(recording.total("steal", "wait_ns", victim=victim.name, **where))


@everywhere
def test_each_wait_is_the_schedulers(crowded):
    recording = crowded.recording
    for tenant in [*crowded.busy, crowded.idle]:
        assert wait_share(recording, tenant) == approx(recording.truth.wait(tenant), abs=0.02)
    assert all(recording.truth.wait(tenant) > 0.5 for tenant in crowded.busy)


@everywhere
def test_each_culprit_is_blamed_for_its_run_time(crowded):
    recording = crowded.recording
    for victim in crowded.busy:
        for culprit in {*crowded.busy, crowded.idle} - {victim}:
            share = blamed_share(recording, victim, cause="neighbour", culprit=culprit.name)
            assert share == approx(recording.truth.run(culprit), abs=0.03)
        assert blamed_share(recording, victim, cause="unattributed") < 0.01
        assert blamed_share(recording, victim, cause="quota") == 0


@everywhere
def test_a_vcpus_states_sum_to_wall_time(crowded):
    recording = crowded.recording
    for vm in [*crowded.busy[:2], crowded.idle]:
        row = recording.row("vcpus", tenant=vm.name)
        states = row["run_ns"] + row["wait_ns"] + row["halted_ns"] + row["blocked_ns"]
        assert row["host_tid"] == vm.tids[0]
        assert states == row["wall_ns"] == approx(recording.duration_ns, rel=0.01)
        assert recording.share(row["run_ns"]) == approx(recording.truth.run(vm), abs=0.02)
        assert recording.share(row["wait_ns"]) == approx(recording.truth.wait(vm), abs=0.02)
    # It sleeps in its VMM, and its guest never halts.
    napper = recording.row("vcpus", tenant=crowded.idle.name)
    assert napper["halted_ns"] == 0 < napper["blocked_ns"]


@everywhere
def test_the_parts_of_run_time_are_the_kernels_or_unknown(crowded):
    recording, vm = crowded.recording, crowded.busy[0]
    row = recording.row("vcpus", tenant=vm.name)
    parts = [row[name] for name in ("guest_ns", "exit_ns", "vmm_ns", "poll_ns")]
    if recording.rows("exits"):
        assert sum(parts) == row["run_ns"]
        in_guest = recording.share(row["guest_ns"])
        assert_is_guest_time(in_guest, recording.truth.guest(vm), recording.missed)
        assert row["guest_ns"] > row["run_ns"] / 2
    else:
        assert parts == [None] * 4


@everywhere
def test_pinned_tenants_are_placed_on_their_cpu(crowded):
    for tenant in crowded.busy:
        usage = crowded.recording.row("tenants", tenant=tenant.name)
        place = crowded.recording.row("cpus", tenant=tenant.name)
        assert (place["cpu"], place["run_ns"]) == (crowded.cpu, usage["cpu_ns"])
        assert place["wait_ns"] == usage["wait_ns"]


@pytest.fixture(scope="module")
def side_by_side(module_host):
    """Several recorders at once, each in its own plight."""
    host = module_host
    busy, _ = stage_crowded_cpu(host)
    perf_data = host.new_path("perf")
    with Truth(busy) as truth:
        perf = host.process(
            ["perf", "record", "-q", "-e", "sched:sched_switch", "-C", host.cpu, "-o", perf_data]
            + ["--no-buildid", "--", "sleep", "5"],
            cpus=host.other_cpus,
        )
        recorders = {
            "without BPF": host.start_recording("-d", 4, "--without", "bpf"),
            "plain": host.start_recording("-d", 4),
            "few files": host.start_recording("-d", 4, prefix=["prlimit", "--nofile=1024:1024"]),
        }
        recordings = {name: recorder.wait() for name, recorder in recorders.items()}
        assert perf.process.wait() == 0
    host.stop_all()
    for recording in recordings.values():
        recording.truth = copy.copy(truth)
        recording.truth.window = recording.window()
    return SimpleNamespace(recordings=recordings, busy=busy, perf_data=perf_data)


@pytest.mark.parametrize("name", ["plain", "few files", "without BPF"])
def test_each_of_several_recorders_is_right(side_by_side, name):
    recording = side_by_side.recordings[name]
    for tenant in side_by_side.busy:
        assert wait_share(recording, tenant) == approx(recording.truth.wait(tenant), abs=0.02)


@pytest.mark.parametrize("name", ["plain", "few files"])
def test_each_of_several_recorders_blames_and_samples_the_right_tenants(side_by_side, name):
    recording = side_by_side.recordings[name]
    for victim, culprit in permutations(side_by_side.busy, 2):
        share = blamed_share(recording, victim, cause="neighbour", culprit=culprit.name)
        assert share == approx(recording.truth.run(culprit), abs=0.03)
    for tenant in side_by_side.busy:
        expected = 99 * recording.truth.run(tenant) * recording.duration_ns / 1e9
        samples = recording.row("tenants", tenant=tenant.name)["samples"]
        assert samples == approx(expected, abs=5 * expected**0.5)


def test_perf_beside_us_still_sees_the_switches(side_by_side, host):
    script = ["perf", "script", "-i", side_by_side.perf_data, "-F", "tid"]
    perf = host.process(script, stdout=subprocess.PIPE).process
    tids = set(map(int, perf.stdout.read().split()))
    assert {tenant.tids[0] for tenant in side_by_side.busy} <= tids


def test_without_bpf_what_needs_the_ledger_is_null_and_says_why(side_by_side):
    recording = side_by_side.recordings["without BPF"]
    vm = side_by_side.busy[0]
    row = recording.row("vcpus", tenant=vm.name)
    assert recording.share(row["run_ns"]) == approx(recording.truth.run(vm), abs=0.02)
    assert (row["halted_ns"], row["blocked_ns"], row["guest_ns"]) == (None, None, None)
    assert {row["cause"] for row in recording.rows("steal", victim=vm.name)} == {"unattributed"}
    assert any("BPF is turned off" in warning for warning in recording.warnings)
    assert any("schedstat" in warning for warning in recording.warnings)
