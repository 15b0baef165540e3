"""What a report says of tenants on CPUs that were not sampled."""

import pytest

from harness.stage import stage

SCENE = """
    meta sample_hz=99
    tenant id=2 name=pinned key=pinned kind=vm
    tenant id=3 name=brief key=brief kind=container
    tenant id=4 name=busy key=busy kind=container
    vcpu id=5 tenant=2 vcpu=0
    usage tenant=2 role=vcpu cpu_ns=1000ms wait_ns=0
    budget vcpu=5 wall_ns=1000ms run_ns=1000ms guest_ns=1000ms
    placement tenant=2 cpu=2 run_ns=999ms
    placement tenant=2 cpu=0 run_ns=1ms
    usage tenant=3 role=task cpu_ns=1ms wait_ns=0
    placement tenant=3 cpu=0 run_ns=1ms
    usage tenant=4 role=task cpu_ns=900ms wait_ns=0
    placement tenant=4 cpu=1 run_ns=900ms
    sample tenant=4 space=host-user count=90
    seconds 10
"""


@pytest.mark.parametrize("choice", ["sampled_cpus=0-1", "unsampled_cpus=2-3"])
def test_their_samples_are_unknown_and_no_advice_is_wasted_on_them(tmp_path, choice):
    recording = stage(tmp_path / "staged.data", f"meta {choice}{SCENE}")
    samples = {row["tenant"]: row["samples"] for row in recording.rows("tenants")}
    assert samples == {"pinned": None, "brief": 0, "busy": 900}
    assert recording.rows("findings", code="few-samples") == []
    assert recording.report("functions")["warnings"] == []


def test_where_every_cpu_was_sampled_the_same_lack_is_pointed_out(tmp_path):
    recording = stage(tmp_path / "staged.data", SCENE)
    assert recording.row("tenants", tenant="pinned")["samples"] == 0
    assert recording.rows("findings", code="few-samples")
    assert "pinned ran guest code" in recording.report("functions")["warnings"][0]
