"""The states of tenants in staged recordings, and their findings."""

import pytest

from harness.stage import stage

SCENE = """meta states=1
tenant id=1 name=host key=host kind=host
tenant id=2 name=web key=k2 kind=vm runtime=libvirt-qemu runtime_id=u-2 host_pid=4002
tenant id=2 cgroup=/qemu-1-web.libvirt-qemu memory_bytes=1073741824 io_threads=0 balloon=plain
tenant id=3 name=batch key=k3 kind=container runtime=docker runtime_id=c3
tenant id=4 name=sink key=k4 kind=service runtime=systemd runtime_id=sink.service
vcpu id=5 tenant=2 vcpu=0
"""
CALM = "usage tenant=2 role=vcpu cpu_ns=900ms wait_ns=0 quota_ns=0\n"
MIB = 1 << 20


def state(name, reason, length="1s", tenant=2, moved=0):
    return f"state tenant={tenant} state={name} reason={reason} state_ns={length} bytes={moved}\n"


@pytest.fixture
def staged(tmp_path):
    """Each argument is the rows of one second."""
    return lambda *seconds: stage(
        tmp_path / "states.data", SCENE + "".join(f"{rows}seconds 1\n" for rows in seconds)
    )


def test_a_pause_has_its_times_and_no_command_once_it_is_over(staged):
    paused = [state("paused", "user", length) for length in ("300ms", "1s", "600ms")]
    recording = staged(CALM, *paused, CALM)
    finding = recording.row("findings")
    assert (finding["code"], finding["tenant"], finding["command"]) == ("vm-paused", "web", None)
    assert (finding["start_ns"], finding["end_ns"]) == (1.7e9, 3.6e9)
    assert recording.rows("findings", "--from", 4) == []
    assert recording.row("tenants", "--from", 4, tenant="web")["state"] == "running"


def test_pauses_that_keep_coming_are_one_finding(staged):
    recording = staged(*[state("paused", "snapshot", "200ms"), CALM, CALM, CALM, CALM] * 6)
    assert "in 6 spells" in recording.row("findings")["evidence"]


@pytest.mark.parametrize(
    "tenant, reason, severity, command",
    [
        (2, "user", "warning", "virsh resume web"),
        (2, "io-error", "critical", None),
        (2, "stopped", "warning", "kill -CONT 4002"),
        (2, "unknown", "warning", None),
        (3, "frozen", "warning", "docker unpause batch"),
    ],
)
def test_a_pause_that_goes_on_is_ended_as_it_began(staged, tenant, reason, severity, command):
    recording = staged(
        state("paused", "unknown", tenant=tenant), state("paused", reason, tenant=tenant)
    )
    finding = recording.row("findings", code="vm-paused")
    assert (finding["severity"], finding["command"]) == (severity, command)
    row = recording.row("tenants", tenant_key=f"k{tenant}")
    assert (row["state"], row["state_reason"]) == ("paused", reason)


def test_starting_and_getting_memory_back_are_no_trouble(staged):
    deflating = state("ballooning", "deflating", moved=100 * MIB)
    assert staged(state("paused", "starting"), deflating).rows("findings") == []


def test_a_vm_that_started_in_the_window_is_running(staged):
    recording = staged(state("paused", "starting"), CALM, CALM)
    assert recording.row("tenants", tenant="web")["state"] == "running"


def test_a_migration_is_blamed_on_nobody(staged):
    rows = """usage tenant=2 role=vcpu cpu_ns=400ms wait_ns=600ms quota_ns=0 switches=100
        budget vcpu=5 wall_ns=1s run_ns=400ms wait_ns=600ms guest_ns=100ms exit_ns=300ms
        exit tenant=2 reason=npf count=200000 handling_ns=300ms
        usage tenant=4 role=task cpu_ns=600ms wait_ns=0
        blame victim=2 role=vcpu cause=host culprit=4 wait_ns=600ms\n"""
    recording = staged(*[rows + state("migrating", "out")] * 2)
    assert "away from this host" in recording.row("findings", code="vm-migrating")["finding"]
    assert recording.rows("findings", code="exit-storm") == []
    assert [row["command"] for row in recording.rows("findings") if row["command"]] == []


@pytest.mark.parametrize(
    "rows",
    [
        state("ballooning", "inflating", moved=64 * MIB),
        f"unmap tenant=2 cause=balloon count=16384 bytes={64 * MIB}\n",
    ],
    ids=["from libvirt", "from unmaps"],
)
def test_a_balloon_is_named_with_what_it_took(staged, rows):
    finding = staged(CALM, rows, rows, CALM).row("findings", code="vm-ballooning")
    assert "took 128 MiB of its 1.00 GiB" in finding["finding"]
    assert finding["command"] == "virsh setmem web 1048576KiB --live"


def test_free_pages_that_a_guest_reports_are_no_balloon(staged):
    rows = (
        f"tenant id=2 balloon=reporting\nunmap tenant=2 cause=balloon count=1 bytes={512 * MIB}\n"
    )
    assert staged(rows).rows("findings") == []


def test_a_recording_without_states_has_none(tmp_path):
    recording = stage(tmp_path / "old.data", SCENE.partition("\n")[2] + CALM + "seconds 1")
    assert recording.row("tenants", tenant="web")["state"] is None


def test_whoever_stopped_a_vm_is_its_culprit(staged):
    rows = (
        "blocked_time tenant=2 role=vcpu vcpu=5 cause=paused culprit=4 thread=hook blocked_ns=1s\n"
    )
    finding = staged(*[rows + state("paused", "stopped")] * 2, CALM).row("findings")
    assert finding["culprit"] == "sink" and "by hook, in service sink" in finding["finding"]


def test_workers_that_queue_behind_each_other_in_a_boot_are_no_trouble(staged):
    rows = """usage tenant=2 role=vcpu cpu_ns=700ms wait_ns=20ms quota_ns=0
        usage tenant=2 role=io cpu_ns=300ms wait_ns=230ms quota_ns=0
        blame victim=2 role=io cause=self culprit=2 wait_ns=160ms
        blame victim=2 role=io cause=host culprit=1 wait_ns=70ms\n"""
    assert staged(rows, rows).rows("findings") == []
