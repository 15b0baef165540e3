"""A recording of each format version opens, whole. They were made in the lab, and never change."""

import lzma

import pytest

from harness.program import DATA
from harness.recording import Recording


@pytest.fixture
def format_1(tmp_path):
    """web-01 and the container batch ran spin, and db-02 ran dd, all on CPU 1, for 30 s."""
    path = tmp_path / "data"
    path.write_bytes(lzma.decompress((DATA / "format-1.data.xz").read_bytes()))
    return Recording(path)


def test_format_1_keeps_its_totals_and_its_blame(format_1):
    assert format_1.duration_ns == pytest.approx(30e9, rel=0.01)
    ran = {row["tenant"]: row["run_ns"] for row in format_1.rows("cpus", cpu=1)}
    assert format_1.share(ran["web-01"] + ran["db-02"] + ran["batch"]) == pytest.approx(1, abs=0.01)
    blamed = format_1.row("steal", victim="web-01", role="vcpu", culprit="batch")
    assert blamed["wait_ns"] == pytest.approx(ran["batch"], rel=0.01)
    vcpus = {(row["tenant"], row["host_tid"]) for row in format_1.rows("vcpus")}
    assert vcpus == {("web-01", 419), ("db-02", 425), ("db-02", 426)}


def test_format_1_keeps_its_exits_and_its_names(format_1):
    assert format_1.row("exits", tenant="web-01", reason="msr")["count"] == 3037
    process = format_1.row("processes", tenant="batch")
    assert (process["pid"], process["user"], process["samples"]) == (1, "app", 1156)
    assert format_1.rows("functions", "--victim", "web-01")[0]["function"] == "hot_alpha"
    assert (
        format_1.row("functions", tenant="db-02", function="chacha_permute")["self_samples"] == 211
    )
