"""Steal in real guests, against the host's scheduler and the guest's own figure."""

import pytest

pytestmark = pytest.mark.lab

# The kernel books a throttled spell (75 ms) when it ends, so the truth can be off by that much.
SECONDS = 8

STATES = ("run_ns", "wait_ns", "halted_ns", "blocked_ns")
PARTS_OF_RUN = ("guest_ns", "exit_ns", "vmm_ns", "poll_ns")


def vcpu_wait(recording, **where):
    waited = recording.total("steal", "wait_ns", victim="web-01", role="vcpu", **where)
    return recording.share(waited)


@pytest.fixture(scope="module")
def busy_guest(lab):
    lab.web.pin([lab.cpu])
    lab.web.start(["spin"])
    return lab.web


@pytest.fixture(scope="module")
def beside_a_guest(lab, busy_guest):
    """Both guests share a CPU while web-01 prints its own counters, at the start and the end."""
    look = "read -r uptime _ </proc/uptime; read -ra cpu </proc/stat; echo $uptime ${cpu[8]}"
    with lab.scene():
        lab.db.pin([lab.cpu])
        lab.db.start(["spin"], cpus=[0])
        seen = []

        def ask_the_guest():
            seen.extend(busy_guest.run(f"{look}; sleep {SECONDS}; {look}").stdout.split())

        recording = lab.record(seconds=None, watch=[lab.web, lab.db], during=ask_the_guest)
    start, stolen_before, end, stolen_after = map(float, seen)
    recording.guests_own_steal = (stolen_after - stolen_before) / 100 / (end - start)
    return recording


def test_a_vcpus_states_sum_to_its_wall_time(lab, beside_a_guest):
    """test_exits.py holds the parts of run time to perf's and KVM's figures."""
    for guest in lab.web, lab.db:
        ran = beside_a_guest.share(beside_a_guest.total("vcpus", "run_ns", tenant=guest.name))
        assert ran == pytest.approx(beside_a_guest.truth.run(guest), abs=0.02)
    vcpus = beside_a_guest.rows("vcpus")
    assert len(vcpus) == 3
    for vcpu in vcpus:
        assert vcpu["wall_ns"] == pytest.approx(beside_a_guest.duration_ns, rel=0.01)
        assert sum(vcpu[state] for state in STATES) == pytest.approx(vcpu["wall_ns"], rel=0.01)
        assert sum(vcpu[part] for part in PARTS_OF_RUN) == pytest.approx(vcpu["run_ns"], rel=0.01)


def test_a_busy_vcpu_is_in_its_guest_and_an_idle_one_halted(beside_a_guest):
    busy = beside_a_guest.row("vcpus", tenant="db-02", vcpu=0)
    idle = beside_a_guest.row("vcpus", tenant="db-02", vcpu=1)
    assert max(PARTS_OF_RUN, key=busy.get) == "guest_ns"
    assert max(STATES, key=idle.get) == "halted_ns"


def test_the_wait_is_the_steal_that_the_guest_sees(lab, beside_a_guest):
    waited = beside_a_guest.share(beside_a_guest.row("vcpus", tenant="web-01")["wait_ns"])
    assert waited > 0.3
    assert waited == pytest.approx(beside_a_guest.truth.wait(lab.web), abs=0.02)
    assert waited == pytest.approx(beside_a_guest.guests_own_steal, abs=0.02)


def test_the_other_guest_is_blamed_for_the_time_that_it_ran(lab, beside_a_guest):
    blamed = vcpu_wait(beside_a_guest, cause="neighbour", culprit="db-02")
    assert blamed == pytest.approx(beside_a_guest.truth.run(lab.db), abs=0.03)


def test_a_guest_under_libvirts_quota_has_nobody_to_blame(lab, busy_guest):
    busy_guest.limit(0.25)
    recording = lab.record(seconds=SECONDS, watch=[busy_guest])

    assert vcpu_wait(recording) == pytest.approx(recording.truth.wait(busy_guest), abs=0.02)
    assert vcpu_wait(recording) == pytest.approx(0.75, abs=0.03)
    throttled = recording.truth.throttled(busy_guest)
    assert vcpu_wait(recording, cause="quota") == pytest.approx(throttled, abs=0.03)
    assert throttled > 0.65


def test_a_limited_guest_beside_a_hog_has_both_causes(lab, busy_guest):
    busy_guest.limit(0.25)
    lab.db.pin([lab.cpu])
    lab.db.start(["spin"], cpus=[0])
    recording = lab.record(seconds=SECONDS, watch=[busy_guest])

    waited, throttled = recording.truth.wait(busy_guest), recording.truth.throttled(busy_guest)
    assert vcpu_wait(recording) == pytest.approx(waited, abs=0.02)
    assert vcpu_wait(recording, cause="quota") == pytest.approx(throttled, abs=0.03)
    assert vcpu_wait(recording, culprit="db-02") == pytest.approx(waited - throttled, abs=0.03)
    assert throttled > 0.3 and waited - throttled > 0.1
