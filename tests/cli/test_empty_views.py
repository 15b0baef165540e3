"""An empty view says whether nothing happened, or nothing was measured."""

import pytest

from harness.stage import stage

HOST = """
tenant id=2 name=web-01 key=vm/2 kind=vm
vcpu id=5 tenant=2 vcpu=0
"""

PROOFS = {
    "steal": "usage tenant=2 cpu_ns=1s wait_ns=0",
    "incidents": "usage tenant=2 cpu_ns=1s wait_ns=0",
    "waits": "meta stalls=1",
    "stalls": "meta stalls=1",
    "blocked": "meta knows_blocked=1",
    "exits": "budget vcpu=5 guest_ns=1s",
    "devices": "meta knows_devices=1",
    "processes": "meta sample_hz=99",
    "threads": "meta knows_threads=1",
    "functions": "meta sample_hz=99",
    "callers": "meta sample_hz=99",
    "memory": "meta measures_memory=1",
    "unmaps": "meta measures_unmaps=1",
    "storage": "meta knows_storage=1",
    "disks": "meta times_io_limits=0",
    "nets": "meta knows_nets=1",
    "interrupts": "meta knows_interrupts=1",
    "indirect": "meta knows_indirect=1",
}


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    return stage(tmp_path_factory.mktemp("blind") / "data", HOST + "seconds 1")


@pytest.mark.parametrize("view", PROOFS)
def test_it_says_which(virtprof, blind, tmp_path, view):
    assert "not measured" in virtprof("report", blind.path, "--view", view).stderr
    assert "not measured" in blind.report(view)["warnings"][0]
    quiet = stage(tmp_path / "data", f"{HOST}{PROOFS[view]}\nseconds 1")
    said = virtprof("report", quiet.path, "--view", view).stderr
    assert said.startswith("(") and "measured" not in said
    assert quiet.report(view)["warnings"] == []


@pytest.mark.parametrize("sampler, said", [("perf", "takes samples with BPF"), ("bpf", "filters")])
def test_a_victims_samples_need_bpf(virtprof, tmp_path, sampler, said):
    recording = stage(tmp_path / "data", f"{HOST}meta sampler={sampler}\nseconds 1")
    options = ["--view", "functions", "--victim", "web-01"]
    assert said in virtprof("report", recording.path, *options).stderr
