"""The view `blocked` and the finding `vcpu-blocked`, on staged recordings."""

import pytest

from harness.stage import stage

MS = 1_000_000
VM = """
meta knows_blocked=1
tenant id=2 name=web-01 key=web-01#2 kind=vm
tenant id=3 name=hog key=hog#3 kind=container
vcpu id=5 tenant=2 vcpu=0
frame id=6 function=folio_wait_bit_common
stack id=7 frame=6
usage tenant=2 role=vcpu cpu_ns=300ms wait_ns=0
budget vcpu=5 wall_ns=1s run_ns=300ms wait_ns=0 halted_ns=0 blocked_ns=700ms
"""
BLOCK = "blocked_time tenant=2 role=vcpu vcpu=5"
LOCK = f"{BLOCK} cause=vmm-lock culprit=2 thread=qemu host_tid=77 blocked_ns=700ms"


@pytest.fixture
def record(tmp_path):
    return lambda script: stage(tmp_path / "staged.data", f"{script}\nseconds 1\n")


def test_what_no_cause_explains_is_the_vmms_choice_and_comes_last(record):
    recording = record(f"{VM}{BLOCK} cause=memory culprit=3 stack=7 blocked_ns=100ms")
    rows = [
        (r["cause"], r["culprit"], r["function"], r["blocked_ns"])
        for r in recording.rows("blocked")
    ]
    assert rows == [
        ("memory", "hog", "folio_wait_bit_common", 100 * MS),
        ("other", None, "[chosen by the VMM]", 600 * MS),
    ]
    assert recording.rows("findings", code="vcpu-blocked") == []


def test_with_a_victim_the_tenant_filter_chooses_culprits(record):
    recording = record(
        f"{VM}{BLOCK} cause=memory culprit=3 blocked_ns=100ms\n{BLOCK} cause=disk blocked_ns=600ms"
    )
    assert len(recording.rows("blocked", "--victim", "web-01")) == 2
    row = recording.row("blocked", "--victim", "web-01", "--tenant", "hog")
    assert (row["tenant"], row["blocked_ns"]) == ("web-01", 100 * MS)


def test_a_recording_without_causes_has_no_rows_and_keeps_its_finding(record):
    recording = record(VM.replace("meta knows_blocked=1", ""))
    assert recording.rows("blocked") == []
    assert "--view exits" in recording.row("findings", code="vcpu-blocked")["command"]


@pytest.mark.parametrize(
    "rows, claim, evidence",
    [
        (
            f"{LOCK} thread_cause=disk stack=7",
            "behind its VMM's lock, which its thread qemu held while it waited for storage.",
            "qemu (TID 77) held the lock and waited for storage in folio_wait_bit_common.",
        ),
        (f"{LOCK} thread_cause=paused", "held while it was stopped.", "and was stopped."),
        (
            f"{LOCK} stack=7\nblocked_time tenant=2 role=io cause=disk blocked_ns=650ms",
            "held while it slept.",
            "other threads waited for storage for 650 ms.",
        ),
        (LOCK, "which its thread qemu held.", "was not seen to sleep."),
        (f"{BLOCK} cause=vmm-lock blocked_ns=700ms", "behind its VMM's lock.", "no steal."),
        (
            f"{BLOCK} cause=disk stack=7 blocked_ns=400ms\n{BLOCK} cause=other blocked_ns=300ms",
            "waiting for the host's storage.",
            "For 400 ms of that it was in folio_wait_bit_common.",
        ),
    ],
)
def test_the_finding_says_the_cause(record, rows, claim, evidence):
    finding = record(VM + rows).row("findings", code="vcpu-blocked")
    assert "70% of the time that it wanted to run" in finding["finding"]
    assert finding["finding"].endswith(claim) and finding["evidence"].endswith(evidence)
    assert "--view blocked" in finding["command"]
