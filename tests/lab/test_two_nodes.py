"""A small host with two NUMA nodes, which also runs out of memory."""

import os
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness.console import assert_sound
from harness.memory import MIB
from harness.program import CHECKOUT, VIRTPROF, WORKLOADS
from harness.recording import Recording

pytestmark = pytest.mark.lab


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-nodes")
    programs = [VIRTPROF, WORKLOADS / "tinyvm", WORKLOADS / "hoard"]
    programs += [f"/usr/bin/{name}" for name in ("numactl", "numastat", "migratepages")]
    command = [CHECKOUT / "dev", "lab", "bare", folder, Path(__file__).parent / "two_nodes.sh"]
    environment = {**os.environ, "NODES": "2", "DISK_MIB": "512"}
    subprocess.run([*command, *programs], stdin=subprocess.DEVNULL, env=environment, check=True)
    assert_sound(folder / "console.log")
    return folder / "out"


@pytest.mark.parametrize("tenant", ["far", "split", "box"])
def test_the_remote_fraction_is_numastats(results, tenant):
    """Each of them runs on node 0."""
    _, _, on_node_1, total = (results / f"{tenant}.numastat").read_text().splitlines()[-1].split()
    truth = float(on_node_1) / float(total)
    row = Recording(results / "remote.data").row("memory", tenant=tenant)
    print(f"numastat has {truth:.3f}, and we have {row['remote_fraction']}")
    assert truth > 0.4
    assert row["remote_fraction"] == approx(truth, abs=0.05)


def test_the_advice_keeps_to_the_node_that_has_the_memory(results):
    finding = Recording(results / "remote.data").row("findings", code="remote-memory")
    assert finding["tenant"] == "far" and finding["advice"].startswith("Keep it to node ")
    followed = Recording(results / "moved.data")
    assert followed.row("memory", "--to", "1.2", tenant="far")["remote_fraction"] < 0.05
    assert not followed.rows("findings", "--to", "1.2", code="remote-memory")


def test_those_who_move_pages_are_told_apart(results):
    moved = Recording(results / "moved.data")
    by_tool = moved.row("unmaps", tenant="split", cause="numa", process="migratepages")
    assert by_tool["bytes"] == approx(16 * MIB, abs=2 * MIB)
    assert moved.row("unmaps", tenant="far", cause="numa", process=None)["bytes"] > 16 * MIB


def test_on_a_full_host_the_culprit_is_the_container_and_not_kswapd(results):
    before, after = (
        int((results / f"{n}.vmstat").read_text().split()[1]) for n in ("before", "after")
    )
    assert after > before
    recording = Recording(results / "short.data")
    for view, column, cause in ("unmaps", "bytes", "reclaim"), ("blocked", "blocked_ns", "memory"):
        whole = recording.total(view, column, tenant="guest", cause=cause)
        assert recording.total(view, column, tenant="guest", culprit="hog") >= 0.9 * whole > 0
    finding = recording.row("findings", code="host-memory", tenant="guest")
    assert finding["culprit"] == "hog" and "the host was short" in finding["finding"]
