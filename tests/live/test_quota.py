"""A wait for quota blames nobody. cpu.stat books it a period at a time, hence the long windows."""

import pytest
from pytest import approx

from harness.host import everywhere
from harness.program import wait_for

pytestmark = pytest.mark.slow


def favour(tenant):
    """Whatever else this machine runs must not keep a tenant from reaching its limit."""
    tenant.cgroup.weigh(32)
    return tenant


def share(recording, **where):
    return recording.share(recording.total("steal", "wait_ns", victim="capped", **where))


def test_a_limited_vm_alone_waits_for_quota(host):
    vm = favour(host.vm("capped", cpus=[host.cpu], limit=0.25))
    recording = host.record(seconds=6, watch=[vm])
    assert share(recording) == approx(recording.truth.wait(vm), abs=0.02)
    assert share(recording) == approx(0.75, abs=0.03)
    assert share(recording, cause="quota") == approx(recording.truth.throttled(vm), abs=0.02)
    assert share(recording, cause="wakeup") + share(recording, cause="unattributed") < 0.02


def test_a_limited_vm_beside_a_hog_waits_for_both(host):
    vm = favour(host.vm("capped", cpus=[host.cpu], limit=0.25))
    favour(host.container("hog", cpus=[host.cpu]))
    recording = host.record(seconds=6, watch=[vm])
    wait, throttled = recording.truth.wait(vm), recording.truth.throttled(vm)
    assert share(recording) == approx(wait, abs=0.02)
    assert share(recording, cause="quota") == approx(throttled, abs=0.02)
    # Whatever else this machine runs on that CPU takes its time from the throttled part.
    hog, others = share(recording, culprit="hog"), share(recording, cause="host")
    assert hog + others == approx(wait - throttled, abs=0.03)
    assert hog == approx(0.25, abs=0.06)
    assert share(recording, cause="quota") + others == approx(0.50, abs=0.06)


@everywhere
def test_a_wait_that_is_open_at_both_edges_is_quota(host):
    """Each spell of throttling is longer than the recording."""
    vm = favour(host.vm("capped", cpus=[host.cpu]))
    vm.cgroup.limit(0.01, period_us=1_000_000)
    wait_for(vm.cgroup.throttled_ns, "the limit to bite")
    for _ in range(2):
        recording = host.record(seconds=0.6, watch=[vm])
        assert share(recording) > 0.85
        assert share(recording, cause="wakeup") + share(recording, cause="unattributed") < 0.1
        assert share(recording, cause="quota") > 0.75


@everywhere
def test_vcpus_under_one_limit_wait_for_each_other_and_never_for_an_idle_cpu(host):
    vm = favour(host.vm("capped", cpus=[host.cpu], limit=0.4, vcpus=3))
    recording = host.record(seconds=6, watch=[vm])
    run = recording.share(recording.row("tenants", tenant="capped")["cpu_ns"])
    # Whenever one of them runs, the two others wait.
    assert share(recording) == approx(3 - run, abs=0.03)
    assert share(recording, cause="self") == approx(2 * run, abs=0.15)
    assert share(recording, cause="wakeup") < 0.06


def test_without_bpf_quota_comes_from_cpu_stat(host):
    vm = favour(host.vm("capped", cpus=[host.cpu]))
    vm.cgroup.limit(0.25, period_us=20_000)
    recording = host.record("--without", "bpf", seconds=2, watch=[vm])
    assert share(recording, cause="quota") == approx(recording.truth.throttled(vm), abs=0.03)
    assert share(recording, cause="quota") > 0.4
